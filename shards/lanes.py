"""Batches for pre-training. Each row is a lane, which carries on where it stopped so that memory makes sense.

A lane's sequence is a pure function of (shards, seed, step, lane): nothing here needs saving, and it makes no
difference which rank asks. Shapes: B rows, L sequence length, P target slots.
"""

from concurrent.futures import Executor
from itertools import groupby
from math import ceil
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cwsxlnet.configs.settings import DataSettings
from cwsxlnet.configs.tokens import CONTROL_TOK_ID, SEGMENT_A, SEGMENT_B, SEGMENT_CLS, SpecialIds
from cwsxlnet.runtime.errors import require
from cwsxlnet.shards.format import Ints
from cwsxlnet.shards.mixture import Mixture
from cwsxlnet.shards.stream import ID, SENTENCE, TOK_ID, WORD_LENGTH, Stream
from cwsxlnet.shards.targets import Uniform, choose_targets, places, span_draws

# A random B comes from this far ahead at most, which the lane holds or is about to. Text behind the lane
# would leak, because deeper layers of its memory have seen further back than `mem_len`.
REACH = 8_192
STEPS_AHEAD = 72  # the lanes have room for the text of this many coming steps
_SHUFFLE, _DRAW = 0, 1  # keep the two uses of the seed apart


class Batch(NamedTuple):
    ids_BL: Ints
    tok_id_BL: Ints
    segment_BL: Ints
    rank_BL: Ints
    direction_B: Ints
    position_BP: Ints  # of the targets, ascending
    used_BP: NDArray[np.bool_]

    def rows(self, which: slice) -> "Batch":
        return Batch(**{field: array[which] for field, array in self._asdict().items()})


class _Part(NamedTuple):
    """The positions of a sequence that get their targets and their order together."""

    start: int
    stop: int
    most_targets: int


def tokens_needed(data: DataSettings) -> int:
    """The smallest ring that holds memory, a sequence, and a random B that overlaps neither."""
    return data.mem_len + data.seq_len + 2 * (data.seq_len - data.stride)


class Lanes:
    def __init__(self, text: Mixture, special: SpecialIds, data: DataSettings, count: int, seed: int) -> None:
        require(
            text.tokens >= tokens_needed(data),
            f"There are {text.tokens:,} tokens, but these lengths need at least {tokens_needed(data):,}.",
        )
        self._text, self._special, self._data, self._seed = text, special, data, seed
        self._stretch = text.tokens // count  # each lane's part of an epoch
        self.steps_per_epoch = max(1, self._stretch // data.stride)
        self._reach = 0 if data.plain else min(REACH, text.tokens - tokens_needed(data))
        self._pair = 0 if data.plain else data.seq_len - data.reuse_len - 3  # tokens of A and B together
        self._sight = data.seq_len + self._reach + 2 * self._pair  # a step reads no further ahead than this
        self._streams: dict[int, Stream] = {}  # by epoch

        if data.plain or special.cls_first:  # these have no memory
            self._parts = [_Part(0, data.seq_len, data.num_predict)]
        else:  # the reuse half is kept apart, since it becomes memory
            share = ceil(data.num_predict * data.reuse_len / data.seq_len)
            self._parts = [
                _Part(0, data.reuse_len, share),
                _Part(data.reuse_len, data.seq_len, data.num_predict - share),
            ]

    def jumps(self, step: int) -> bool:
        """Whether the text of this step doesn't follow that of the last, so that memory must be cleared."""
        return step % self.steps_per_epoch == 0

    def batch(self, step: int, lanes: range) -> Batch:
        data = self._data
        for_b, for_cut, *for_spans, for_order = self._draw(step, lanes)
        direction_B = self._directions(lanes)
        own = self._read(step, lanes, ahead_B=np.zeros(len(lanes), int), count=data.stride + self._pair)
        if data.plain:
            joined = np.stack([own[ID], own[TOK_ID], own[WORD_LENGTH], np.full_like(own[ID], SEGMENT_A)])
        else:
            ahead_B, follows_B = (data.seq_len + for_b[:, 0] * self._reach).astype(int), for_b[:, 1] < 0.5
            joined = self._join(own, self._read(step, lanes, ahead_B, count=2 * self._pair), follows_B, for_cut)
        ids_BL, tok_id_BL, word_length_BL, segment_BL = joined
        closing_BL = (ids_BL == self._special.sep) | (ids_BL == self._special.cls)
        if self._special.cls_first:  # a BERT's heads rest on its control tokens, so every position sees them
            ids_BL, tok_id_BL, word_length_BL, segment_BL = np.roll(joined, 1, axis=2)
            segment_BL[:, 0] = SEGMENT_A
            closing_BL[:] = False

        target_BL, rank_BL = np.empty(ids_BL.shape, bool), np.empty(ids_BL.shape, np.int32)
        for part, for_part in zip(self._parts, for_spans, strict=True):
            here = np.s_[:, part.start : part.stop]
            target_BL[here] = choose_targets(tok_id_BL[here], word_length_BL[here], part.most_targets, data, for_part)
            ordered = target_BL[here] | closing_BL[here]
            rank_BL[here] = _ranks(part, ordered, places(for_order[here], data.perm_size))

        used_BP = np.arange(data.num_predict) < target_BL.sum(axis=1, keepdims=True)
        position_BP = np.full(used_BP.shape, data.seq_len - 1)
        position_BP[used_BP] = target_BL.nonzero()[1]
        return Batch(
            ids_BL=ids_BL,
            tok_id_BL=tok_id_BL,
            segment_BL=segment_BL,
            rank_BL=rank_BL,
            direction_B=direction_B,
            position_BP=position_BP,
            used_BP=used_BP,
        )

    def expect(self, steps: range, lanes: range, readers: Executor) -> None:
        """Has the samples that these steps may read fetched. It changes no batch."""
        for epoch, in_epoch in groupby(steps, lambda step: step // self.steps_per_epoch):
            stream, done = self._stream(epoch, lanes), [self._done(step) for step in in_epoch]
            count = done[-1] - done[0] + self._sight
            for lane, direction in zip(lanes, self._directions(lanes).tolist(), strict=True):
                start = self._place(lane, direction, done[0], count)
                stream.expect(start, start + count, readers)

    def _draw(self, step: int, lanes: range) -> list[Uniform]:
        """A row for each lane, in blocks: for B, for the cut before it, for each part's spans, and for the order."""
        for_spans = [span_draws(part.stop - part.start, self._data) for part in self._parts]
        widths = [2, self._pair, *for_spans, self._data.seq_len]
        bits = np.random.PCG64([self._seed, _DRAW, step])
        bits.advance(lanes.start * sum(widths))  # past the rows of other ranks
        uniform = np.random.Generator(bits).random((len(lanes), sum(widths)))
        return np.split(uniform, np.cumsum(widths[:-1]), axis=1)

    def _directions(self, lanes: range) -> Ints:
        direction_B: Ints = np.where(self._data.bi_data & (np.array(lanes) % 2 == 1), -1, 1)
        return direction_B

    def _done(self, step: int) -> int:
        """The tokens of its stretch that each lane has left behind."""
        return step % self.steps_per_epoch * self._data.stride

    def _place(self, lane: int, direction: int, offset: int, count: int) -> int:
        """Where in the ring the `count` tokens start that a lane comes to after `offset` others."""
        if direction > 0:
            return lane * self._stretch + offset
        return (lane + 1) * self._stretch - offset - count

    def _stream(self, epoch: int, lanes: range) -> Stream:
        if epoch not in self._streams:
            pieces = self._text.pieces(self._seed, epoch)
            in_view = self._sight + STEPS_AHEAD * self._data.stride
            held_by_each = ceil(in_view / pieces.length.mean()) + 2  # one more at each end, partly in view
            rng = np.random.default_rng([self._seed, _SHUFFLE, epoch])
            self._streams[epoch] = Stream(self._text.splits, pieces, rng, held_by_each * len(lanes))
        return self._streams[epoch]

    def _read(self, step: int, lanes: range, ahead_B: Ints, count: int) -> Ints:
        """Text from this far ahead of each lane, in reading order: (stream rows, B, count)."""
        epoch, done = step // self.steps_per_epoch, self._done(step)
        self._streams = {number: stream for number, stream in self._streams.items() if number >= epoch}
        stream = self._stream(epoch, lanes)

        text = np.empty((4, len(lanes), count), np.int32)
        places = zip(lanes, self._directions(lanes).tolist(), ahead_B.tolist(), strict=True)
        for row, (lane, direction, ahead) in enumerate(places):
            stream.read(self._place(lane, direction, done + ahead, count), text[:, row, ::direction])
        return text

    def _join(self, own: Ints, other: Ints, follows_B: NDArray[np.bool_], uniform: Uniform) -> Ints:
        """`reuse | A <sep> B <sep> <cls>` as ids, tok_id, word lengths and segment ids."""
        reuse, end = self._data.reuse_len, own.shape[2]
        strength = _boundary_strength(own[:, :, reuse:]) + uniform[:, 1:]  # the noise only breaks ties
        cut_B = reuse + 1 + strength.argmax(1)
        other_start_B = 1 + _boundary_strength(other[:, :, : self._pair]).argmax(1)

        own, other = own[: WORD_LENGTH + 1], other[: WORD_LENGTH + 1]
        joined = np.empty((3, len(cut_B), self._data.seq_len), np.int32)
        joined[:, :, :end] = own
        sep = np.array([self._special.sep, CONTROL_TOK_ID, 1])
        for row, (cut, start) in enumerate(zip(cut_B.tolist(), other_start_B.tolist(), strict=True)):
            b_length = end - cut
            b = own[:, row, cut:] if follows_B[row] else other[:, row, start : start + b_length]
            joined[:, row, cut] = sep
            joined[:, row, cut + 1 : end + 1] = b
        joined[:, :, -2:] = sep[:, None, None]
        joined[ID, :, -1] = self._special.cls

        segment_BL = np.where(np.arange(self._data.seq_len) <= cut_B[:, None], SEGMENT_A, SEGMENT_B)
        segment_BL[:, -1] = SEGMENT_CLS
        return np.concatenate([joined, segment_BL[None]], dtype=np.int32)


def _ranks(part: _Part, ordered_BL: NDArray[np.bool_], place_BL: Ints) -> Ints:
    """Each position's rank in the factorisation order. A position sees none of a higher rank.

    A part's plain context shares one rank, and its `ordered` positions follow that, each at its own place.
    """
    highest_before = part.start  # the positions before this part can't have used more ranks than their number
    context_rank = highest_before + 1 if part.start else 0
    return np.where(ordered_BL, context_rank + 1 + place_BL, context_rank)


def _boundary_strength(text: Ints) -> Ints:
    """Between each token and the next: best where a sentence ends, then where a word does."""
    differs = text[:, :, 1:] != text[:, :, :-1]
    strength: Ints = 2 * differs[SENTENCE].view(np.int8) + differs[TOK_ID]
    return strength
