"""Attention for GPUs: launches the Triton kernels and joins them to autograd."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from cwsxlnet.configs.tokens import UNSEEN
from cwsxlnet.model.attention import kernels, tiles
from cwsxlnet.model.attention.candidates import SMALL, Tile
from cwsxlnet.model.attention.pattern import Pattern, Projections

TARGETS_AT_ONCE = 256  # their position scores pass through memory, and this keeps those linear in length
_WORDS = 2**28  # that tags tell apart; no row spans so many


def attend(x: Projections, pattern: Pattern, dropout: float, forward: Tile = SMALL, backward: Tile = SMALL) -> Tensor:
    count = pattern.limit_BQ.shape[1]
    if pattern.consecutive or count <= TARGETS_AT_ONCE:
        inputs = (tensor.contiguous() for tensor in x)
        output_BQHD: Tensor = _FusedAttention.apply(pattern, dropout, forward, backward, *inputs)
        return output_BQHD
    outputs = []
    for start in range(0, count, TARGETS_AT_ONCE):
        some = slice(start, start + TARGETS_AT_ONCE)
        part = x._replace(
            content_query_BQHD=x.content_query_BQHD[:, some].clone(),  # a view might not be aligned
            position_query_BQHD=x.position_query_BQHD[:, some].clone(),
            segment_gain_BQH=x.segment_gain_BQH[:, some].clone(),
        )
        outputs.append(attend(part, pattern.part(slice(None), some), dropout, forward, backward))
    return torch.cat(outputs, 1)


class _FusedAttention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, pattern: Pattern, dropout: float, forward: Tile, backward: Tile, *inputs: Tensor) -> Tensor:
        x = Projections(*inputs)
        ctx.pattern, ctx.dropout, ctx.tile = pattern, dropout, backward
        # The seed stays on the device, so drawing it makes the host wait for nothing.
        seed = x.word_bias_H.new_zeros(1, dtype=torch.int64)
        if dropout:
            seed.random_(2**62)
        output_BQHD = torch.empty_like(x.content_query_BQHD)
        log_sum_BQH = torch.empty_like(x.segment_gain_BQH, dtype=torch.float32)
        _launch("forward", forward, _for_kernel(x, pattern), pattern, dropout, seed, output_BQHD, log_sum_BQH)
        ctx.save_for_backward(seed, output_BQHD, log_sum_BQH, *inputs)
        return output_BQHD

    @staticmethod
    def backward(ctx: Any, d_output_BQHD: Tensor) -> tuple[Tensor | None, ...]:
        seed, output_BQHD, log_sum_BQH, *inputs = ctx.saved_tensors
        x, pattern = Projections(*inputs), ctx.pattern
        given = _for_kernel(x, pattern)
        d_content, d_position, d_gain, d_key_value = map(torch.empty_like, inputs[:4])
        # Every program adds into what the whole batch shares, so that is kept in fp32.
        d_table = torch.zeros_like(given.position_key_RHD, dtype=torch.float32 if pattern.consecutive else None)
        d_word_bias = torch.zeros_like(x.word_bias_H, dtype=torch.float32)

        # Softmax's gradient subtracts each row's weighted mean of d_weight, which equals output · d_output.
        mean_BQH = (output_BQHD.float() * d_output_BQHD).sum(3).contiguous()
        common = (ctx.tile, given, pattern, ctx.dropout, seed, d_output_BQHD.contiguous(), log_sum_BQH, mean_BQH)
        _launch("backward_queries", *common, d_content, d_position, d_gain, d_table, d_word_bias)
        _launch("backward_keys", *common, d_key_value)
        if not pattern.consecutive:
            query_HND, table_HRD = _position_factors(x)
            d_position = (d_table @ table_HRD).transpose(0, 1).unflatten(0, d_position.shape[:2])
            d_table = (d_table.mT @ query_HND).transpose(0, 1)[: len(x.position_key_RHD)]
        return None, None, None, None, d_content, d_position, d_gain, d_key_value, d_table, d_word_bias


def _for_kernel(x: Projections, pattern: Pattern) -> Projections:
    """Targets are few and far apart, so one dense product scores them at every distance, in place of the table."""
    if pattern.consecutive:
        return x
    query_HND, table_HRD = _position_factors(x)
    return x._replace(position_key_RHD=torch.bmm(query_HND, table_HRD.mT))


def _position_factors(x: Projections) -> tuple[Tensor, Tensor]:
    """N is the queries of all rows."""
    return x.position_query_BQHD.flatten(0, 1).transpose(0, 1), _padded(x.position_key_RHD.permute(1, 2, 0), 0).mT


def _launch(kernel: str, tile: Tile, x: Projections, pattern: Pattern, dropout: float, *tensors: Tensor) -> None:
    rows, queries, heads, size = x.content_query_BQHD.shape
    keys, device = x.key_value_BK2HD.shape[1], x.key_value_BK2HD.device
    tile = tile if pattern.consecutive else tile.for_targets()
    count, edge = (keys, tile.keys) if kernel == "backward_keys" else (queries, tile.rows)
    # Triton launches on the current device, whatever its tensors'. −1 leaves that as it is.
    with torch.cuda.device(device if device.type == "cuda" else -1):
        getattr(kernels, kernel)[rows * len(range(0, count, edge)), heads](
            *x, *pattern.derived(_pack), *tensors, rows, queries, keys, float(dropout),
            H=heads, D=size, M=tile.rows, N=tile.keys, CONSECUTIVE=pattern.consecutive, **tile.options,
        )  # fmt: skip


def _pack(pattern: Pattern) -> tuple[Tensor, Tensor, Tensor]:
    """The kernels' `Queries`, `Keys` and `Direction`. Padding sees nothing and is not seen."""
    keys = pattern.keys
    # Queries and keys outside any word get different stand-ins, which never match.
    query_tag_BQ = _tag(pattern.tok_id_BQ, pattern.segment_BQ, _WORDS)
    key_tag_BK = _tag(keys.tok_id_BK, keys.segment_BK, _WORDS + 1)
    queries_B3Q = _padded(torch.stack([pattern.limit_BQ, query_tag_BQ, pattern.position_BQ], 1), -1)
    keys_B2K = _padded(torch.stack([keys.rank_BK, key_tag_BK], 1), UNSEEN)
    return queries_B3Q.int(), keys_B2K.int(), keys.direction_B.to(torch.int32, copy=True)


def _tag(tok_id: Tensor, segment: Tensor, no_word: int) -> Tensor:
    """Both in one integer, which saves the kernel many registers."""
    word = torch.where(tok_id > 0, tok_id.long() % _WORDS, no_word)
    return word * int(tiles.SEGMENTS.value) + segment


def _padded(tensor: Tensor, value: int) -> Tensor:
    return pad(tensor, (0, -tensor.shape[-1] % tiles.PAD.value), value=value)
