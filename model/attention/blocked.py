"""The reference for GPUs that don't get the kernel: a block of scores at a time, recomputed for the backward pass."""

from functools import partial

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from cwsxlnet.model.attention import reference
from cwsxlnet.model.attention.pattern import Pattern, Projections

BLOCK_SCORES = 2**24  # over all heads
BYTES_PER_SCORE = 32  # at a block's peak, in the backward pass
_HEADROOM = 16  # fp16 ends at 65,504, so its scores are worked out this much smaller


def attend(x: Projections, pattern: Pattern, dropout: float) -> Tensor:
    _, queries, heads, _ = x.content_query_BQHD.shape
    scores_per_query = heads * x.key_value_BK2HD.shape[1]
    height = min(queries, max(1, BLOCK_SCORES // scores_per_query))
    rows = max(1, BLOCK_SCORES // (height * scores_per_query))

    # Every block adds to the gradients of these two, and such a sum needs fp32.
    shared = (_at_least_fp32(x.position_key_RHD), _at_least_fp32(x.word_bias_H))
    needs_gradient = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in x)
    attend_block = partial(checkpoint, _attend_block, use_reentrant=False) if needs_gradient else _attend_block

    # `split` joins its parts' gradients once, where slices would each fill a tensor of the whole size.
    by_row = (x.content_query_BQHD, x.position_query_BQHD, x.segment_gain_BQH, x.key_value_BK2HD)
    outputs = []
    for i, (*by_query, key_value) in enumerate(zip(*(tensor.split(rows) for tensor in by_row), strict=True)):
        blocks = []
        for j, parts in enumerate(zip(*(tensor.split(height, 1) for tensor in by_query), strict=True)):
            part = pattern.part(slice(i * rows, (i + 1) * rows), slice(j * height, (j + 1) * height))
            blocks.append(attend_block(part, dropout, *parts, key_value, *shared))
        outputs.append(torch.cat(blocks, 1))
    return torch.cat(outputs)


def _attend_block(pattern: Pattern, dropout: float, *inputs: Tensor) -> Tensor:
    dtype = inputs[0].dtype
    x = Projections(*(tensor.to(dtype) for tensor in inputs))
    score_BHQK = _fp16_scores(x, pattern) if dtype == torch.float16 else reference.scores(x, pattern)
    weight_BHQK = reference.weights(score_BHQK, pattern).to(dtype)
    return reference.mix(torch.nn.functional.dropout(weight_BHQK, dropout), x)


def _fp16_scores(x: Projections, pattern: Pattern) -> Tensor:
    """In fp32, from products in fp16 that are kept clear of overflow."""
    smaller = x._replace(
        content_query_BQHD=x.content_query_BQHD / _HEADROOM,
        position_query_BQHD=x.position_query_BQHD / _HEADROOM,
        segment_gain_BQH=x.segment_gain_BQH / _HEADROOM,
        word_bias_H=x.word_bias_H / _HEADROOM,
    )
    return reference.scores(smaller, pattern).float() * _HEADROOM


def _at_least_fp32(tensor: Tensor) -> Tensor:
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))
