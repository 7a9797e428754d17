"""The shard sets that a job trains on, and their weights."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from cwsxlnet.files.folders import fingerprint
from cwsxlnet.files.storage import locate
from cwsxlnet.preprocess.tokenizer import Tokenizer
from cwsxlnet.runtime.errors import require
from cwsxlnet.shards.mixture import Mixture
from cwsxlnet.shards.shard_set import ShardSet, SplitName


@dataclass(frozen=True)
class Sources:
    sets: list[ShardSet]
    weights: list[float]  # shares of the tokens that are trained on

    @classmethod
    def open(cls, names: Sequence[str], weights: Sequence[float]) -> "Sources":
        """Without weights, each set counts by its size."""
        require(names, "Name at least one shard set in --data.")
        require(len(weights) in (0, len(names)), f"Give a --weight for each of the {len(names)} --data, or none.")
        require(all(0 < weight < math.inf for weight in weights), "Each --weight must be above 0.")
        first, *others = sets = [ShardSet(locate(name)) for name in names]
        require(len({shards.fingerprint for shards in sets}) == len(sets), "--data names the same shards twice.")
        for other in others:
            other.require_tokenizer(first.tokenizer_fingerprint, first.folder)
        weights = weights or [shards.splits["train"].tokens for shards in sets]
        return cls(sets, [weight / sum(weights) for weight in weights])

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer.of(self.sets[0].folder)

    @property
    def fingerprint(self) -> str:
        return fingerprint([(shards.fingerprint, round(weight, 9)) for shards, weight in self._pairs])

    @property
    def tokens(self) -> int:
        """For training, in all the sets."""
        return sum(shards.splits["train"].tokens for shards in self.sets)

    @property
    def characters_per_token(self) -> float:
        return sum(shards.characters_per_token * weight for shards, weight in self._pairs)

    def mixture(self, split: SplitName) -> Mixture | None:
        """Of the sets that have any text in this split."""
        filled = [(shards, weight) for shards, weight in self._pairs if shards.splits[split].tokens]
        if not filled:
            return None
        return Mixture([shards.splits[split] for shards, _ in filled], [weight for _, weight in filled])

    @property
    def _pairs(self) -> list[tuple[ShardSet, float]]:
        return list(zip(self.sets, self.weights, strict=True))
