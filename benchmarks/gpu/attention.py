"""The content stream's attention, forward and backward and without dropout, which FlexAttention lacks."""

import statistics
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor
from torch.nn.attention.flex_attention import create_block_mask, flex_attention
from triton.runtime.errors import OutOfResources

from cwsxlnet.configs.settings import ModelSettings
from cwsxlnet.model.attention import Shape, blocked, fused, load_backend, reference, settle_backend
from cwsxlnet.model.attention.candidates import Tile, candidates
from cwsxlnet.model.attention.pattern import Attend, Pattern, Projections
from cwsxlnet.model.attention.selfcheck import mismatches, random_case

_TOKENS = 8192  # in a batch, at every length
OTHER_TILES = {
    "forward": [Tile(64, 32, 4, 2), Tile(64, 64, 4, 3)],
    "backward": [Tile(64, 32, 4, 1), Tile(64, 32, 8, 2), Tile(64, 64, 4, 1)],
}


def flex(pattern: Pattern) -> Attend:
    """FlexAttention has no relative positions, so their scores are one dense table, which it looks up."""
    (rank, segment, tok_id, direction), limit = pattern.keys, pattern.limit_BQ
    (rows, count), length = rank.shape, limit.shape[1]
    mask = create_block_mask(lambda b, h, i, j: rank[b, j] <= limit[b, i], rows, None, length, count, rank.device)

    def attend(x: Projections, _: Pattern, __: float) -> Tensor:
        by_distance = torch.einsum("bqhd,rhd->bhqr", x.position_query_BQHD, x.position_key_RHD)

        def add_terms(score: Tensor, b: Tensor, h: Tensor, i: Tensor, j: Tensor) -> Tensor:
            at = count - length + i
            score = score + by_distance[b, h, i, count - 1 - direction[b] * (at - j)]
            score = score + x.segment_gain_BQH[b, i, h] * (segment[b, at] != segment[b, j])
            return score + x.word_bias_H[h] * ((tok_id[b, at] == tok_id[b, j]) & (tok_id[b, j] > 0))

        query, key, value = (t.transpose(1, 2) for t in (x.content_query_BQHD, *x.key_value_BK2HD.unbind(2)))
        return flex_attention(query, key, value, add_terms, mask, scale=1.0).transpose(1, 2)

    return attend


def rows(length: int, model: ModelSettings, dtype: torch.dtype, device: torch.device) -> Iterator[tuple[str, str]]:
    x, pattern = _case(length, model, dtype, device)
    kernel = replace(model, attention="triton", attention_dropout=0)
    shape = Shape(len(x.content_query_BQHD), length, 3 * length // 4, targets=0)
    settle_backend(kernel, device, dtype, training=True, shape=shape, gather=lambda alone: [alone])  # for each length
    yield "ours", _measure(load_backend(kernel, device, dtype, training=True, shape=shape), x, pattern)
    yield "PyTorch, in blocks", _measure(blocked.attend, x, pattern)
    if device.type == "cpu":  # where FlexAttention has no backward pass
        torch.testing.assert_close(flex(pattern)(x, pattern, 0.0), reference.attend(x, pattern, 0.0))
        return
    torch.compiler.reset()
    for name, peer in ("compiled reference", reference.attend), ("FlexAttention", flex(pattern)):
        try:
            yield name, _measure(torch.compile(peer, dynamic=False), x, pattern)
        except torch.OutOfMemoryError:
            yield name, "out of memory"


def launch_options(
    length: int, model: ModelSettings, dtype: torch.dtype, device: torch.device
) -> Iterator[tuple[str, str]]:
    """The tiles that tuning chooses among, and some that it could. A clear winner belongs in `candidates.py`."""
    x, pattern = _case(length, model, dtype, device)
    small = random_case((2, min(length, 150), model.n_head, model.d_head), 19, None, dtype, device)
    first = {stage: candidates(stage, dtype, model.d_head)[0] for stage in OTHER_TILES}
    for stage, others in OTHER_TILES.items():
        for tile in candidates(stage, dtype, model.d_head) + (others if device.type == "cuda" else []):
            attend = partial(fused.attend, **first | {stage: tile})
            try:
                wrong = mismatches(attend, *small)
                yield f"{stage} {tile}", f"WRONG: {wrong[0]}" if wrong else _measure(attend, x, pattern)
            except OutOfResources:
                yield f"{stage} {tile}", "too large for this card"


def _case(length: int, model: ModelSettings, dtype: torch.dtype, device: torch.device) -> tuple[Projections, Pattern]:
    rows = _TOKENS // length if device.type == "cuda" else 2
    return random_case((rows, length, model.n_head, model.d_head), 3 * length // 4, None, dtype, device)


def _measure(attend: Attend, x: Projections, pattern: Pattern) -> str:
    x = Projections(*(tensor.detach().requires_grad_() for tensor in x))
    upstream, on_gpu = torch.randn_like(x.content_query_BQHD), x.word_bias_H.is_cuda
    seconds = []
    for _ in range(20 if on_gpu else 1):
        if on_gpu:
            torch.cuda.synchronize()
            torch.cuda.reset_peak_memory_stats()
        start = time.perf_counter()
        torch.autograd.grad(attend(x, pattern, 0.0), x, upstream)[-1].tolist()
        seconds.append(time.perf_counter() - start)
    memory = torch.cuda.max_memory_allocated() if on_gpu else 0
    return f"{statistics.median(seconds) * 1e3:.2f} ms, {memory / 2**20:,.0f} MiB"
