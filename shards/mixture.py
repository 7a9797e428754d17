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

    @classmethod
    def joined(cls, parts: Sequence["Pieces"]) -> "Pieces":
        return cls(**{field: np.concatenate([getattr(part, field) for part in parts]) for field in cls._fields})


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
        return Pieces.joined([self._pieces_of(number, seed, epoch) for number in range(len(self.splits))])

    def _pieces_of(self, number: int, seed: int, epoch: int) -> Pieces:
        split, share = self.splits[number], self.shares[number]
        order = np.random.default_rng([seed, _CYCLE, number]).permutation(len(split.index))
        lengths = split.index["tokens"][order].astype(np.int64)
        starts = lengths.cumsum() - lengths
        first = epoch * share % split.tokens  # where the last epoch stopped
        parts = []
        for lap in 0, split.tokens:  # the share may run over the end of the cycle
            # The part of each sample that lies within the share, counted from the sample's own start.
            start = (first - lap - starts).clip(0, lengths)
            stop = (first + share - lap - starts).clip(0, lengths)
            taken = np.flatnonzero(start < stop)
            splits = np.full(len(taken), number)
            parts.append(Pieces(split=splits, sample=order[taken], start=start[taken], length=(stop - start)[taken]))
        return Pieces.joined(parts)
