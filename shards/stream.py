"""One epoch as an endless ring of tokens, which can be read from anywhere."""

from bisect import bisect_right
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from cwsxlnet.shards.mixture import Pieces
from cwsxlnet.shards.shard_set import Split

# The rows of what `Stream.read` returns.
ID, TOK_ID, WORD_LENGTH, SENTENCE = range(4)
_DISTINCT_WORDS = 2**30


class Stream:
    """The pieces in a shuffled order.

    A word's `tok_id` comes from its place in the ring. It is then the same in every step that meets the
    word, as memory needs, and no nearby word shares it.
    """

    def __init__(self, splits: Sequence[Split], pieces: Pieces, rng: np.random.Generator, held_samples: int) -> None:
        self._splits, self._pieces = splits, pieces
        self._order = rng.permutation(len(pieces.length))
        self._starts = np.cumulative_sum(pieces.length[self._order], include_initial=True)
        self.tokens = int(self._starts[-1])
        # Even a set of one sample is then cut in new places each epoch.
        self._rotation = int(rng.integers(self.tokens))
        self._sample = lru_cache(held_samples)(self._load)

    def read(self, start: int, out: NDArray[np.int32]) -> None:
        """Fills `out`, of shape (4, count), with the tokens from `start` on."""
        start += self._rotation
        while out.shape[1]:
            lap, place = divmod(start, self.tokens)
            slot = bisect_right(self._starts.data, place) - 1
            offset = place - self._starts.data[slot]
            piece = self._sample(lap, slot)[:, offset : offset + out.shape[1]]
            out[:, : piece.shape[1]] = piece
            start, out = start + piece.shape[1], out[:, piece.shape[1] :]

    def _load(self, lap: int, slot: int) -> NDArray[np.int32]:
        split, number, start, length = (int(column[self._order[slot]]) for column in self._pieces)
        sample = self._splits[split].sample(number)
        count = len(sample.ids)
        run_starts = np.flatnonzero(np.diff(sample.tok_id, prepend=-2))
        run_lengths = np.diff(run_starts, append=count)
        place = lap * self.tokens + self._starts[slot] + (run_starts - start).clip(0)

        columns = np.empty((4, count), np.int32)
        columns[ID] = sample.ids
        columns[TOK_ID] = np.where(sample.tok_id > 0, (place % _DISTINCT_WORDS + 1).repeat(run_lengths), sample.tok_id)
        columns[WORD_LENGTH] = run_lengths.repeat(run_lengths)
        columns[SENTENCE] = sample.sentences.repeat(np.diff(sample.sentences, append=count))
        return columns[:, start : start + length]
