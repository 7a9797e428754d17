"""One epoch as an endless ring of tokens, which can be read from anywhere."""

from bisect import bisect_right
from collections import OrderedDict
from collections.abc import Sequence
from concurrent.futures import Executor, Future

import numpy as np
from numpy.typing import NDArray

from cwsxlnet.shards.mixture import Pieces
from cwsxlnet.shards.shard_set import Split

# The rows of what `Stream.read` returns.
ID, TOK_ID, WORD_LENGTH, SENTENCE = range(4)
Columns = NDArray[np.int32]
_DISTINCT_WORDS = 2**30
_NO_TOK_ID = -2  # unlike that of any token, so that the first starts a run


class Stream:
    """The pieces in a shuffled order.

    A word's `tok_id` comes from its place in the ring. It is then the same in every step that meets the
    word, as memory needs, and no nearby word shares it.
    """

    def __init__(self, splits: Sequence[Split], pieces: Pieces, rng: np.random.Generator, held_pieces: int) -> None:
        self._splits, self._pieces = splits, pieces
        self._order = rng.permutation(len(pieces.length))
        self._starts = np.cumulative_sum(pieces.length[self._order], include_initial=True)
        self.tokens = int(self._starts[-1])
        # Even a set of one sample is then cut in new places each epoch.
        self._rotation = int(rng.integers(self.tokens))
        # By (lap, slot), the one that was used longest ago first.
        self._held: OrderedDict[tuple[int, int], Future[Columns]] = OrderedDict()
        self._most_held = held_pieces

    def read(self, start: int, out: Columns) -> None:
        """Fills `out`, of shape (4, count), with the tokens from `start` on."""
        while out.shape[1]:
            lap, slot, offset = self._find(start)
            piece = self._fetch(lap, slot).result()[:, offset : offset + out.shape[1]]
            count = piece.shape[1]
            out[:, :count] = piece
            start, out = start + count, out[:, count:]

    def expect(self, start: int, stop: int, readers: Executor) -> None:
        """Has the pieces under these tokens fetched. A failure is raised only if they come to be read."""
        while start < stop:
            lap, slot, offset = self._find(start)
            self._fetch(lap, slot, readers)
            start += self._starts.data[slot + 1] - self._starts.data[slot] - offset

    def _find(self, position: int) -> tuple[int, int, int]:
        """The lap of the ring, the piece's slot in the shuffled order, and the offset within the piece."""
        lap, place = divmod(position + self._rotation, self.tokens)
        slot = bisect_right(self._starts.data, place) - 1
        return lap, slot, place - self._starts.data[slot]

    def _fetch(self, lap: int, slot: int, readers: Executor | None = None) -> Future[Columns]:
        piece = self._held.pop((lap, slot), None)
        if piece is None or piece.cancelled():
            if readers:
                piece = readers.submit(self._load, lap, slot)
            else:
                piece = Future()
                piece.set_result(self._load(lap, slot))
        self._held[lap, slot] = piece
        if len(self._held) > self._most_held:
            self._held.popitem(last=False)
        return piece

    def _load(self, lap: int, slot: int) -> Columns:
        pieces, number = self._pieces, self._order[slot]
        start, length = int(pieces.start[number]), int(pieces.length[number])
        sample = self._splits[pieces.split[number]].sample(int(pieces.sample[number]))
        count = len(sample.ids)

        run_starts = np.flatnonzero(np.diff(sample.tok_id, prepend=_NO_TOK_ID))
        run_lengths = np.diff(run_starts, append=count)
        run_places = lap * self.tokens + self._starts[slot] + (run_starts - start).clip(0)
        run_tok_ids = run_places % _DISTINCT_WORDS + 1

        columns = np.empty((4, count), np.int32)
        columns[ID] = sample.ids
        columns[TOK_ID] = np.where(sample.tok_id > 0, run_tok_ids.repeat(run_lengths), sample.tok_id)
        columns[WORD_LENGTH] = run_lengths.repeat(run_lengths)
        columns[SENTENCE] = sample.sentences.repeat(np.diff(sample.sentences, append=count))
        return columns[:, start : start + length]
