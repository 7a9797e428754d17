"""What an epoch reads: one shard set whole, or some of each of several, in proportion to their weights."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cwsxlnet.shards.format import Ints
from cwsxlnet.shards.shard_set import Split

_CYCLE = 2  # keeps this use of the seed apart from the lanes' two


class Pieces(NamedTuple):
    """Runs of tokens, each within one sample."""

    split: Ints
    sample: Ints
    start: Ints
    length: Ints


class Mixture:
    """An epoch is as long as it can be without repeating any text. A set that it doesn't use up carries on in
    the next from where it stopped."""

    def __init__(self, splits: Sequence[Split], weights: Sequence[float] | None = None) -> None:
        """Without weights, each set counts by its size."""
        self.splits, sizes = splits, [split.tokens for split in splits]
        weights = weights or sizes
        scale = min(size / weight for size, weight in zip(sizes, weights, strict=True))
        self.shares = [max(1, round(weight * scale)) for weight in weights]  # each set's tokens in an epoch
        self.tokens = sum(self.shares)

    def pieces(self, seed: int, epoch: int) -> Pieces:
        parts = [self._pieces_of(number, seed, epoch) for number in range(len(self.splits))]
        return Pieces(*map(np.concatenate, zip(*parts, strict=True)))

    def _pieces_of(self, number: int, seed: int, epoch: int) -> Pieces:
        split, share = self.splits[number], self.shares[number]
        order = np.random.default_rng([seed, _CYCLE, number]).permutation(len(split.index))
        lengths = split.index["tokens"][order].astype(np.int64)
        starts, first = lengths.cumsum() - lengths, epoch * share % split.tokens
        parts = []
        for lap in 0, split.tokens:  # the share may run over the end of the cycle
            start, stop = ((edge - lap - starts).clip(0, lengths) for edge in (first, first + share))
            taken = np.flatnonzero(start < stop)
            parts.append((np.full(len(taken), number), order[taken], start[taken], (stop - start)[taken]))
        return Pieces(*map(np.concatenate, zip(*parts, strict=True)))
