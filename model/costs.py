"""What a pre-training step costs, calculated from the settings."""

import torch

from cwsxlnet.configs.settings import Backend, ModelSettings, Settings
from cwsxlnet.model.attention import blocked


def parameters(model: ModelSettings, vocab_size: int) -> int:
    width, inner = model.d_model, model.d_inner
    layer = 5 * width**2 + 2 * width * inner + inner + 10 * width + model.n_head * (model.word_bias == "learned")
    for_bert = width * (model.n_layer + model.max_positions + width + 7) * (model.style == "bert")
    ends = vocab_size * (width + 1) + width * (1 + model.word_dimensions + 2 * model.pre_norm)
    return model.n_layer * layer + ends + for_bert


def state_bytes(settings: Settings, vocab_size: int, dtype: torch.dtype, ranks: int) -> float:
    """On each rank: what ZeRO keeps for the parameters, and the lanes' memory."""
    model, stage = settings.model, settings.train.zero_stage
    weights = dtype.itemsize / (ranks if stage >= 3 else 1)
    gradients = dtype.itemsize / (ranks if stage >= 2 else 1)
    optimizer = 16 / ranks  # in fp32: weights, gradients and Adam's two moments
    lanes = settings.train.batch_size / ranks * model.n_layer * settings.data.mem_len * model.d_model * dtype.itemsize
    return parameters(model, vocab_size) * (weights + gradients + optimizer) + lanes


def activation_bytes(
    settings: Settings, vocab_size: int, dtype: torch.dtype, backend: Backend, recompute: bool, on_gpu: bool = True
) -> float:
    """What one sequence keeps for the backward pass, roughly."""
    model, data = settings.model, settings.data
    queries, keys = data.seq_len + data.num_predict, data.mem_len + data.seq_len
    # On a GPU, `reference` keeps no scores either: see `workspace_bytes`.
    copies_of_scores = {"cpu": 1.25, "reference": 0 if on_gpu else 6}.get(backend, 0)
    layer = queries * (12 * model.d_model + 3 * model.d_inner + copies_of_scores * model.n_head * keys)
    layer += 3 * keys * model.d_model
    kept = layer + model.n_layer * queries * model.d_model if recompute else model.n_layer * layer
    if backend == "triton":  # the targets' scores by distance and their gradient, for one layer at a time
        kept += 2 * model.n_head * data.num_predict * 2 * keys
    return kept * dtype.itemsize + 12 * data.num_predict * vocab_size


def workspace_bytes(backend: Backend, on_gpu: bool = True) -> int:
    """What attention needs for a moment besides, whatever the batch's size."""
    return blocked.BLOCK_SCORES * blocked.BYTES_PER_SCORE if on_gpu and backend == "reference" else 0


def flops(settings: Settings, vocab_size: int) -> float:
    """The matrix products that one sequence needs, forward and backward."""
    model, data = settings.model, settings.data
    width, layers = model.d_model, model.n_layer
    rows = (layers - 1) * data.seq_len + layers * data.num_predict  # the last layer has no content stream
    # On average over the queries: those of the reuse half don't look at the second half.
    keys = data.mem_len + data.seq_len - data.stride * (1 - data.stride / data.seq_len)
    with_both_gradients = (
        rows * (2 * width**2 + 2 * width * model.d_inner + 3 * keys * width)
        + layers * data.seq_len * 2 * width**2
        + data.num_predict * width * vocab_size
    )
    return 6 * with_both_gradients + 4 * layers * data.mem_len * 2 * width**2
