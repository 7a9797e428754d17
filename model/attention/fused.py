"""Attention for GPUs: launches the Triton kernels and joins them to autograd."""

from typing import Any

import torch
from torch import Tensor

from cwsxlnet.model.attention import kernels
from cwsxlnet.model.attention.candidates import SMALL, Tile
from cwsxlnet.model.attention.pattern import Pattern, Projections


def attend(x: Projections, pattern: Pattern, dropout: float, forward: Tile = SMALL, backward: Tile = SMALL) -> Tensor:
    inputs = (tensor.contiguous() for tensor in x)
    output_BQHD: Tensor = _FusedAttention.apply(pattern, dropout, forward, backward, *inputs)
    return output_BQHD


def launch_options(kernel: str, size: int, dtype: torch.dtype, consecutive: bool) -> dict[str, int]:
    return {"T": 32, "num_warps": 8, "num_stages": 2}


class _FusedAttention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, pattern: Pattern, dropout: float, forward: Tile, backward: Tile, *inputs: Tensor) -> Tensor:
        content_BQHD = inputs[0]
        # The seed stays on the device, so drawing it makes the host wait for nothing.
        seed = torch.randint(2**62, (1,), device=content_BQHD.device)
        output_BQHD = torch.empty_like(content_BQHD)
        log_sum_BQH = content_BQHD.new_empty(content_BQHD.shape[:3], dtype=torch.float32)
        ctx.pattern, ctx.dropout, ctx.tiles = pattern, dropout, (forward, backward)
        _launch("forward", ctx, Projections(*inputs), seed, output_BQHD, log_sum_BQH)
        ctx.save_for_backward(seed, output_BQHD, log_sum_BQH, *inputs)
        return output_BQHD

    @staticmethod
    def backward(ctx: Any, d_output_BQHD: Tensor) -> tuple[Tensor | None, ...]:
        seed, output_BQHD, log_sum_BQH, *inputs = ctx.saved_tensors
        x = Projections(*inputs)
        # Programs add into the last two, which the whole batch shares.
        d = Projections(*map(torch.empty_like, x[:4]), *(torch.zeros_like(t, dtype=torch.float32) for t in x[4:]))
        mean_BQH = (output_BQHD.float() * d_output_BQHD).sum(3).contiguous()
        upstream = (seed, d_output_BQHD.contiguous(), log_sum_BQH, mean_BQH)
        _launch("backward_queries", ctx, x, *upstream, *d[:3], *d[4:])
        _launch("backward_keys", ctx, x, *upstream, d.key_value_BK2HD)
        return None, None, None, None, *d


def _launch(kernel: str, ctx: Any, x: Projections, *tensors: Tensor) -> None:
    rows, queries, heads, size = x.content_query_BQHD.shape
    keys = x.key_value_BK2HD.shape[1]
    tile = ctx.tiles[kernel != "forward"]
    options = {"T": tile.rows, "num_warps": tile.warps, "num_stages": tile.stages}
    tiles = -(-(keys if kernel == "backward_keys" else queries) // options["T"])
    getattr(kernels, kernel)[tiles, heads, rows](
        *x, *ctx.pattern.derived(_pack), *tensors, queries, keys, float(ctx.dropout),
        H=heads, D=size, CONSECUTIVE=ctx.pattern.consecutive, DROPOUT=ctx.dropout > 0, **options,
    )  # fmt: skip


def _pack(pattern: Pattern) -> tuple[Tensor, Tensor, Tensor]:
    queries_B4Q = torch.stack([pattern.position_BQ, pattern.limit_BQ, pattern.segment_BQ, pattern.tok_id_BQ], 1)
    return queries_B4Q.int(), torch.stack(pattern.keys[:3], 1).int(), pattern.keys.direction_B.int().contiguous()
