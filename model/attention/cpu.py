"""Attention for CPUs: block by block, in place, with the backward pass written out.

Heads come first here, so that the rows of a group meet their shared position keys in one product.
Shapes: H heads, b rows of a group, m queries, n keys and w position keys of a block, D head size.
"""

from typing import Any

import torch
from torch import Tensor

from cwsxlnet.model.attention.cpu_blocks import Block, Group, cut_into_blocks
from cwsxlnet.model.attention.pattern import Pattern, Projections
from cwsxlnet.model.dropout import keep_mask


def attend(x: Projections, pattern: Pattern, dropout: float) -> Tensor:
    groups = pattern.derived(cut_into_blocks, x.key_value_BK2HD.dtype)
    with torch.autocast("cpu", enabled=False):
        output_BQHD: Tensor = _BlockedAttention.apply(groups, dropout, torch.is_grad_enabled(), *x)
    return output_BQHD


class _BlockedAttention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, groups: list[Group], dropout: float, training: bool, *inputs: Tensor) -> Tensor:
        x = Projections(*inputs)
        output_BQHD = x.content_query_BQHD.new_empty(x.content_query_BQHD.shape)
        saved: list[Tensor | None] = []
        ctx.groups, ctx.kept_share = groups, 1.0
        for group in groups:
            for block in group.blocks:
                content_HbmD = _take(x.content_query_BQHD, group, block.queries)
                position_HbmD = _take(x.position_query_BQHD, group, block.queries)
                key_HbnD, value_HbnD = (_take(part, group, block.keys) for part in x.key_value_BK2HD.unbind(2))

                band_Hbmw = _per_head(position_HbmD, _band(x.position_key_RHD, group, block).mT)
                score_Hbmn = _skew(band_Hbmw, block)
                if block.other_segment_bmn is not None:
                    gain_Hbm1 = _take(x.segment_gain_BQH[..., None], group, block.queries)
                    score_Hbmn.addcmul_(gain_Hbm1, block.other_segment_bmn)
                score_Hbmn.flatten(1)[:, block.same_word] += x.word_bias_H[:, None]
                score_Hbmn.flatten(0, 1).baddbmm_(content_HbmD.flatten(0, 1), key_HbnD.flatten(0, 1).mT)

                weight_Hbmn = torch.softmax(score_Hbmn, 3, out=score_Hbmn)
                if block.sees_bm1 is not None:
                    weight_Hbmn *= block.sees_bm1
                keep_Hbmn = None
                if dropout:
                    keep_Hbmn, ctx.kept_share = keep_mask(weight_Hbmn, dropout)
                output_HbmD = _kept(weight_Hbmn, keep_Hbmn) @ value_HbnD
                output_BQHD[group.rows, block.queries] = output_HbmD.permute(1, 2, 0, 3)
                if training:
                    saved += weight_Hbmn, keep_Hbmn
        if dropout:
            output_BQHD /= ctx.kept_share
        ctx.save_for_backward(output_BQHD, *inputs, *saved)
        return output_BQHD

    @staticmethod
    def backward(ctx: Any, d_output_BQHD: Tensor) -> tuple[Tensor | None, ...]:
        saved = iter(ctx.saved_tensors)
        output_BQHD = next(saved)
        x = Projections(*(next(saved) for _ in Projections._fields))
        exact = torch.promote_types(output_BQHD.dtype, torch.float32)  # for sums over the whole batch
        d = Projections(
            torch.empty_like(output_BQHD),
            torch.empty_like(output_BQHD),
            torch.zeros_like(x.segment_gain_BQH),
            torch.empty_like(x.key_value_BK2HD),
            torch.zeros_like(x.position_key_RHD, dtype=exact),
            torch.zeros_like(x.word_bias_H, dtype=exact),
        )
        # Softmax's gradient subtracts each row's weighted mean of d_weight, which equals output · d_output.
        mean_BQH1 = (output_BQHD * d_output_BQHD).sum(3, keepdim=True)
        d_output_BQHD = d_output_BQHD / ctx.kept_share
        _, count, _, heads, size = x.key_value_BK2HD.shape

        for group in ctx.groups:
            d_key_value_2HbKD = output_BQHD.new_zeros(2, heads, len(output_BQHD[group.rows]), count, size)
            for block in group.blocks:
                weight_Hbmn = next(saved)
                kept_Hbmn = _kept(weight_Hbmn, next(saved))
                here = (group.rows, block.queries)
                content_HbmD = _take(x.content_query_BQHD, group, block.queries)
                position_HbmD = _take(x.position_query_BQHD, group, block.queries)
                d_output_HbmD = _take(d_output_BQHD, group, block.queries)
                key_HbnD, value_HbnD = (_take(part, group, block.keys) for part in x.key_value_BK2HD.unbind(2))

                d_score_Hbmn = (d_output_HbmD @ value_HbnD.mT).mul_(kept_Hbmn)
                d_score_Hbmn.addcmul_(weight_Hbmn, _take(mean_BQH1, group, block.queries), value=-1)
                d_key_value_2HbKD[0, :, :, block.keys] += d_score_Hbmn.mT @ content_HbmD
                d_key_value_2HbKD[1, :, :, block.keys] += kept_Hbmn.mT @ d_output_HbmD
                d.content_query_BQHD[here] = (d_score_Hbmn @ key_HbnD).permute(1, 2, 0, 3)
                d.word_bias_H.add_(d_score_Hbmn.flatten(1)[:, block.same_word].sum(1, dtype=exact))

                d_band_Hbmw = _unskew(d_score_Hbmn, block)
                d_position_HbmD = _per_head(d_band_Hbmw, _band(x.position_key_RHD, group, block))
                d.position_query_BQHD[here] = d_position_HbmD.permute(1, 2, 0, 3)
                d_band_wHD = (d_band_Hbmw.flatten(1, 2).mT @ position_HbmD.flatten(1, 2)).transpose(0, 1)
                d.position_key_RHD[_distances(x.position_key_RHD, group, block)] += (
                    d_band_wHD.flip(0) if group.backwards else d_band_wHD
                )
                if block.other_segment_bmn is not None:
                    d.segment_gain_BQH[here] = d_score_Hbmn.mul_(block.other_segment_bmn).sum(3).permute(1, 2, 0)
            d.key_value_BK2HD[group.rows] = d_key_value_2HbKD.permute(2, 3, 0, 1, 4)
        return None, None, None, *d


def _kept(weight_Hbmn: Tensor, keep_Hbmn: Tensor | None) -> Tensor:
    return weight_Hbmn if keep_Hbmn is None else keep_Hbmn.to(weight_Hbmn.dtype).mul_(weight_Hbmn)


def _take(tensor_BLHD: Tensor, group: Group, span: slice) -> Tensor:
    return tensor_BLHD[group.rows, span].permute(2, 0, 1, 3).contiguous()


def _per_head(left_Hbmx: Tensor, right_Hxy: Tensor) -> Tensor:
    return (left_Hbmx.flatten(1, 2) @ right_Hxy).view(*left_Hbmx.shape[:3], -1)


def _distances(position_key_RHD: Tensor, group: Group, block: Block) -> slice:
    """A row that runs backwards reads the table from its other end."""
    size = len(position_key_RHD)
    return slice(size - block.band.stop, size - block.band.start) if group.backwards else block.band


def _band(position_key_RHD: Tensor, group: Group, block: Block) -> Tensor:
    band_wHD = position_key_RHD[_distances(position_key_RHD, group, block)]
    return (band_wHD.flip(0) if group.backwards else band_wHD).transpose(0, 1).contiguous()


def _skew(band_Hbmw: Tensor, block: Block) -> Tensor:
    """From scores by distance to masked scores by key: each query's keys are one run in its row of the band."""
    if block.shift_bm is None:
        diagonal_Hbmn = _diagonal(band_Hbmw, block)
        score_Hbmn = band_Hbmw.new_empty(diagonal_Hbmn.shape)
        if block.mask_bmn is None:
            return score_Hbmn.copy_(diagonal_Hbmn)
        return torch.add(diagonal_Hbmn, block.mask_bmn, out=score_Hbmn)
    runs, starts = _runs(band_Hbmw, block.shift_bm, block)
    score_Hbmn = runs.index_select(0, starts).view(*band_Hbmw.shape[:3], -1)
    return score_Hbmn if block.mask_bmn is None else score_Hbmn.add_(block.mask_bmn)


def _unskew(d_score_Hbmn: Tensor, block: Block) -> Tensor:
    d_band_Hbmw = d_score_Hbmn.new_zeros(*d_score_Hbmn.shape[:3], block.band.stop - block.band.start)
    if block.shift_bm is None:
        _diagonal(d_band_Hbmw, block).copy_(d_score_Hbmn)
    else:
        runs, starts = _runs(d_band_Hbmw, block.shift_bm, block)
        runs.index_copy_(0, starts, d_score_Hbmn.flatten(0, 2))
    return d_band_Hbmw


def _diagonal(band_Hbmw: Tensor, block: Block) -> Tensor:
    """Consecutive queries' runs, as a view: each starts one column before the last."""
    heads, rows, height, width = band_Hbmw.shape
    shape = (heads, rows, height, block.keys.stop - block.keys.start)
    return band_Hbmw.as_strided(shape, (*band_Hbmw.stride()[:2], width - 1, 1), height - 1)


def _runs(band_Hbmw: Tensor, shift_bm: Tensor, block: Block) -> tuple[Tensor, Tensor]:
    """Every run of n cells in the flattened band, as a view, and which of them is each query's."""
    row_starts = torch.arange(0, band_Hbmw.numel(), band_Hbmw.shape[3]).view(band_Hbmw.shape[:3])
    return band_Hbmw.view(-1).unfold(0, block.keys.stop - block.keys.start, 1), (row_starts + shift_bm).flatten()
