"""Attention as the equations state it. The other back ends are checked against this one."""

import torch
from torch import Tensor

from cwsxlnet.model.attention.pattern import Pattern, Projections


def attend(x: Projections, pattern: Pattern, dropout: float) -> Tensor:
    keys = pattern.keys
    key_BHKD, value_BHKD = x.key_value_BK2HD.transpose(1, 3).unbind(2)
    _, heads, count, _ = key_BHKD.shape

    def per_query(vector_BQ: Tensor) -> Tensor:
        return vector_BQ[:, None, :, None]

    def per_key(vector_BK: Tensor) -> Tensor:
        return vector_BK[:, None, None, :]

    offset = per_query(pattern.position_BQ) - torch.arange(count, device=key_BHKD.device)
    distance = keys.direction_B[:, None, None, None] * offset
    visible = per_key(keys.rank_BK) <= per_query(pattern.limit_BQ)
    other_segment = per_key(keys.segment_BK) != per_query(pattern.segment_BQ)
    same_word = (per_key(keys.tok_id_BK) == per_query(pattern.tok_id_BQ)) & per_key(keys.tok_id_BK > 0)

    # Exports use this back end, and ONNX Runtime takes twice as long over `einsum` as over `@`.
    by_distance_BHQR = x.position_query_BQHD.transpose(1, 2) @ x.position_key_RHD.permute(1, 2, 0)
    score_BHQK = (
        x.content_query_BQHD.transpose(1, 2) @ key_BHKD.mT
        + by_distance_BHQR.gather(3, (count - 1 - distance).expand(-1, heads, -1, -1))
        + x.segment_gain_BQH.transpose(1, 2)[..., None] * other_segment
        + x.word_bias_H[:, None, None] * same_word
    )
    # A finite floor, then the mask again, turns a row that sees nothing into zeros rather than NaN.
    weight_BHQK = score_BHQK.masked_fill(~visible, torch.finfo(score_BHQK.dtype).min).softmax(3) * visible
    return (torch.nn.functional.dropout(weight_BHQK, dropout) @ value_BHKD).transpose(1, 2)
