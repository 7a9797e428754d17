"""Cuts a pattern into cache-sized blocks for the CPU, leaving out the keys that a block can't see.

Shapes: b rows of a group, m queries and n keys of a block.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cwsxlnet.model.attention.pattern import Pattern

BLOCK_QUERIES = 256
BLOCK_SCORES = 2**18  # per head; short rows are grouped up to this size, which saves Python calls
# oneDNN generates code for each new matrix shape, so extents that depend on the data are rounded.
ALIGN = 32
_NO_WORD = -2  # equal to no key's tok_id


@dataclass(frozen=True)
class Block:
    queries: slice
    keys: slice
    band: slice  # the position keys that some pair in the block needs
    shift_bm: Tensor | None  # where each query's keys start in the band; None for m − 1, m − 2, ..., 0
    mask_bmn: Tensor | None  # 0 or −inf; None if all is visible
    sees_bm1: Tensor | None  # None if every query sees something
    other_segment_bmn: Tensor | None
    same_word: Tensor  # indices into the flattened bmn: such pairs are few


@dataclass(frozen=True)
class Group:
    """Rows that run in one direction, and so share their position keys."""

    rows: slice
    backwards: bool
    blocks: list[Block]


def cut_into_blocks(pattern: Pattern, dtype: torch.dtype) -> list[Group]:
    queries, keys = pattern.limit_BQ.shape[1], pattern.keys.rank_BK.shape[1]
    height = -(-queries // -(-queries // BLOCK_QUERIES))  # equal blocks, with no sliver at the end
    spans = [slice(start, min(start + height, queries)) for start in range(0, queries, height)]
    most = max(1, BLOCK_SCORES // (height * keys))
    directions = pattern.keys.direction_B.tolist()
    return [
        Group(rows, direction < 0, [_block(pattern, rows, span, dtype) for span in spans])
        for direction in (1, -1)
        for rows in _as_slices([row for row, found in enumerate(directions) if found == direction], most)
    ]


def _as_slices(rows: list[int], most: int) -> Iterator[slice]:
    """Evenly spaced runs, such as the odd lanes. A slice is read several times faster than a list of rows."""
    while rows:
        step = rows[1] - rows[0] if len(rows) > 1 else 1
        count = 1
        while count < min(most, len(rows)) and rows[count] - rows[count - 1] == step:
            count += 1
        yield slice(rows[0], rows[count - 1] + 1, step)
        rows = rows[count:]


def _block(pattern: Pattern, rows: slice, queries: slice, dtype: torch.dtype) -> Block:
    rank_bK, segment_bK, tok_id_bK = (vector[rows] for vector in pattern.keys[:3])
    position_bm, limit_bm = pattern.position_BQ[rows, queries], pattern.limit_BQ[rows, queries]
    count = rank_bK.shape[1]

    seen = (rank_bK <= limit_bm.amax(1, keepdim=True)).any(0).nonzero()[:, 0].tolist() or [0]
    keys = _aligned(seen[0], seen[-1] + 1, count)
    first, last = map(int, position_bm.aminmax())
    band = slice(count - 1 + keys.start - last, count - 1 + keys.stop - first)
    shift_bm = None
    if not pattern.consecutive:
        band = _aligned(band.start, band.stop, 2 * count - 1)
        shift_bm = count - 1 + keys.start - position_bm - band.start

    # NumPy compares small integer arrays several times faster than PyTorch.
    def pairs(vector_bK: Tensor, vector_bm: Tensor) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
        return vector_bK[:, None, keys].int().numpy(), vector_bm[:, :, None].int().numpy()

    tok_id_bm = tok_id_bK.gather(1, position_bm)
    hidden = np.greater(*pairs(rank_bK, limit_bm))
    other_segment = np.not_equal(*pairs(segment_bK, segment_bK.gather(1, position_bm)))
    same_word = np.equal(*pairs(tok_id_bK, torch.where(tok_id_bm > 0, tok_id_bm, _NO_WORD)))
    sees = np.logical_not(hidden.all(2, keepdims=True))
    hidden &= sees  # a row of −inf would give NaN; `sees_bm1` zeroes it instead

    def as_float(flags: NDArray[np.bool_]) -> Tensor:
        return torch.from_numpy(flags.view(np.uint8)).to(dtype)

    return Block(
        queries,
        keys,
        band,
        shift_bm,
        mask_bmn=torch.threshold_(as_float(~hidden).sub_(1), -0.5, -torch.inf) if hidden.any() else None,
        sees_bm1=None if sees.all() else as_float(sees),
        other_segment_bmn=as_float(other_segment) if other_segment.any() else None,
        same_word=torch.from_numpy(np.flatnonzero(same_word)),
    )


def _aligned(start: int, stop: int, limit: int) -> slice:
    return slice(start // ALIGN * ALIGN, min(-(-stop // ALIGN) * ALIGN, limit))
