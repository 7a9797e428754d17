"""Batches for pre-training. Each row is a lane, which carries on where it stopped so that memory makes sense.

A lane's sequence is a pure function of (shards, seed, step, lane): nothing here needs saving, and it makes no
difference which rank asks. Shapes: B rows, L sequence length, P target slots.
"""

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
_SHUFFLE, _DRAW = 0, 1  # keep the two uses of the seed apart


class Batch(NamedTuple):
    ids_BL: Ints
    tok_id_BL: Ints
    segment_BL: Ints
    rank_BL: Ints
    direction_B: Ints
    position_BP: Ints  # of the targets, ascending
    used_BP: NDArray[np.bool_]


def tokens_needed(data: DataSettings) -> int:
    """The smallest ring that holds memory, a sequence, and a random B that overlaps neither."""
    return data.mem_len + data.seq_len + 2 * (data.seq_len - data.reuse_len)


class Lanes:
    def __init__(self, text: Mixture, special: SpecialIds, data: DataSettings, count: int, seed: int) -> None:
        require(
            text.tokens >= tokens_needed(data),
            f"There are {text.tokens:,} tokens, but these lengths need at least {tokens_needed(data):,}.",
        )
        self._text, self._special, self._data, self._seed = text, special, data, seed
        self._stretch = text.tokens // count  # each lane's part of an epoch
        self.steps_per_epoch = max(1, self._stretch // data.reuse_len)
        self._reach = min(REACH, text.tokens - tokens_needed(data))
        self._pair = data.seq_len - data.reuse_len - 3  # tokens of A and B together
        self._epoch: tuple[int, Stream] | None = None

        # (first position, end, most targets). The reuse half is kept apart for memory's sake, and a BERT has none.
        reuse, budget = data.reuse_len, -(-data.num_predict * data.reuse_len // data.seq_len)
        halves = [(0, reuse, budget), (reuse, data.seq_len, data.num_predict - budget)]
        self._parts = [(0, data.seq_len, data.num_predict)] if special.cls_first else halves

    def jumps(self, step: int) -> bool:
        """Whether the text of this step doesn't follow that of the last, so that memory must be cleared."""
        return step % self.steps_per_epoch == 0

    def batch(self, step: int, lanes: range) -> Batch:
        data = self._data
        draws = [2, self._pair, *(span_draws(stop - start, data) for start, stop, _ in self._parts), data.seq_len]
        bits = np.random.PCG64([self._seed, _DRAW, step]).advance(lanes.start * sum(draws))
        uniform = np.random.Generator(bits).random((len(lanes), sum(draws)))
        for_b, for_cut, *for_spans, for_order = np.split(uniform, np.cumsum(draws[:-1]), 1)

        direction_B = np.where(data.bi_data & (np.array(lanes) % 2 == 1), -1, 1)
        own, other = self._read(step, lanes, direction_B, for_b[:, 0])
        joined = self._join(own, other, for_b[:, 1] < 0.5, for_cut)
        ids_BL, tok_id_BL, word_length_BL, segment_BL = joined
        closing_BL = (ids_BL == self._special.sep) | (ids_BL == self._special.cls)
        if self._special.cls_first:  # a BERT's heads rest on its control tokens, so every position sees them
            ids_BL, tok_id_BL, word_length_BL, segment_BL = np.roll(joined, 1, 2)
            segment_BL[:, 0], closing_BL[:] = SEGMENT_A, False

        target_BL, rank_BL = np.empty(ids_BL.shape, bool), np.empty(ids_BL.shape, np.int32)
        for (start, stop, budget), for_part in zip(self._parts, for_spans, strict=True):
            part = np.s_[:, start:stop]
            target_BL[part] = choose_targets(tok_id_BL[part], word_length_BL[part], budget, data, for_part)
            ordered = target_BL[part] | closing_BL[part]
            rank_BL[part] = (start and start + 1) + ordered * (1 + places(for_order[part], data.perm_size))

        used_BP = np.arange(data.num_predict) < target_BL.sum(1, keepdims=True)
        position_BP = np.full(used_BP.shape, data.seq_len - 1)
        position_BP[used_BP] = target_BL.nonzero()[1]
        return Batch(ids_BL, tok_id_BL, segment_BL, rank_BL, direction_B, position_BP, used_BP)

    def _read(self, step: int, lanes: range, direction_B: Ints, uniform_B: Uniform) -> tuple[Ints, Ints]:
        """Each lane's own text, and some from further on, in reading order: (stream rows, B, tokens)."""
        epoch, step_in_epoch = divmod(step, self.steps_per_epoch)
        if self._epoch is None or self._epoch[0] != epoch:
            rng = np.random.default_rng([self._seed, _SHUFFLE, epoch])
            self._epoch = epoch, Stream(self._text.splits, self._text.pieces(self._seed, epoch), rng, 4 * len(lanes))
        stream = self._epoch[1]

        own = np.empty((4, len(lanes), self._data.reuse_len + self._pair), np.int32)
        other = np.empty((4, len(lanes), 2 * self._pair), np.int32)
        done = step_in_epoch * self._data.reuse_len
        ahead = (self._data.seq_len + uniform_B * self._reach).astype(int).tolist()
        for row, (lane, direction) in enumerate(zip(lanes, direction_B.tolist(), strict=True)):
            for out, offset in (own[:, row], done), (other[:, row], done + ahead[row]):
                if direction > 0:
                    stream.read(lane * self._stretch + offset, out)
                else:
                    stream.read((lane + 1) * self._stretch - offset - out.shape[1], out[:, ::-1])
        return own, other

    def _join(self, own: Ints, other: Ints, follows_B: NDArray[np.bool_], uniform: Uniform) -> Ints:
        """`reuse | A <sep> B <sep> <cls>` as ids, tok_id, word lengths and segment ids."""
        reuse, end = self._data.reuse_len, own.shape[2]
        cut_B = reuse + 1 + (_boundary_strength(own[:, :, reuse:]) + uniform[:, 1:]).argmax(1)
        other_start_B = 1 + _boundary_strength(other[:, :, : self._pair]).argmax(1)

        own, other = own[: WORD_LENGTH + 1], other[: WORD_LENGTH + 1]
        joined = np.empty((3, len(cut_B), self._data.seq_len), np.int32)
        joined[:, :, :end] = own
        sep = np.array([self._special.sep, CONTROL_TOK_ID, 1])
        for row, (cut, follows, start) in enumerate(
            zip(cut_B.tolist(), follows_B, other_start_B.tolist(), strict=True)
        ):
            joined[:, row, cut] = sep
            joined[:, row, cut + 1 : end + 1] = (
                own[:, row, cut:] if follows else other[:, row, start : start + end - cut]
            )
        joined[:, :, -2:] = sep[:, None, None]
        joined[ID, :, -1] = self._special.cls

        segment_BL = np.where(np.arange(self._data.seq_len) <= cut_B[:, None], SEGMENT_A, SEGMENT_B)
        segment_BL[:, -1] = SEGMENT_CLS
        return np.concatenate([joined, segment_BL[None]], dtype=np.int32)


def _boundary_strength(text: Ints) -> Ints:
    """Between each token and the next: best where a sentence ends, then where a word does."""
    differs = text[:, :, 1:] != text[:, :, :-1]
    strength: Ints = 2 * differs[SENTENCE].view(np.int8) + differs[TOK_ID]
    return strength
