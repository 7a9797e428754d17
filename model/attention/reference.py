"""Attention as the equations state it. The other back ends are checked against this one."""

import torch
from torch import Tensor

from cwsxlnet.model.attention.pattern import Pattern, Projections


def attend(x: Projections, pattern: Pattern, dropout: float) -> Tensor:
    weight_BHQK = weights(scores(x, pattern), pattern)
    return mix(torch.nn.functional.dropout(weight_BHQK, dropout), x)


def scores(x: Projections, pattern: Pattern) -> Tensor:
    keys = pattern.keys
    key_BHKD = x.key_value_BK2HD[:, :, 0].transpose(1, 2)
    _, heads, count, _ = key_BHKD.shape

    offset = _per_query(pattern.position_BQ) - torch.arange(count, device=key_BHKD.device)
    distance = keys.direction_B[:, None, None, None] * offset
    other_segment = _per_key(keys.segment_BK) != _per_query(pattern.segment_BQ)
    same_word = (_per_key(keys.tok_id_BK) == _per_query(pattern.tok_id_BQ)) & _per_key(keys.tok_id_BK > 0)

    # Exports use this back end, and ONNX Runtime takes twice as long over `einsum` as over `@`.
    by_distance_BHQR = x.position_query_BQHD.transpose(1, 2) @ x.position_key_RHD.permute(1, 2, 0)
    return (
        x.content_query_BQHD.transpose(1, 2) @ key_BHKD.mT
        + by_distance_BHQR.gather(3, (count - 1 - distance).expand(-1, heads, -1, -1))
        + x.segment_gain_BQH.transpose(1, 2)[..., None] * other_segment
        + x.word_bias_H[:, None, None] * same_word
    )


def visible(pattern: Pattern) -> Tensor:
    return _per_key(pattern.keys.rank_BK) <= _per_query(pattern.limit_BQ)


def weights(score_BHQK: Tensor, pattern: Pattern) -> Tensor:
    visible_B1QK = visible(pattern)
    # A finite floor, then the mask again, turns a row that sees nothing into zeros rather than NaN.
    return score_BHQK.masked_fill(~visible_B1QK, torch.finfo(score_BHQK.dtype).min).softmax(3) * visible_B1QK


def mix(weight_BHQK: Tensor, x: Projections) -> Tensor:
    value_BHKD = x.key_value_BK2HD[:, :, 1].transpose(1, 2)
    return (weight_BHQK @ value_BHKD).transpose(1, 2)


def _per_query(vector_BQ: Tensor) -> Tensor:
    return vector_BQ[:, None, :, None]


def _per_key(vector_BK: Tensor) -> Tensor:
    return vector_BK[:, None, None, :]
