"""What every attention back end is given: a few vectors in place of L×L masks, and one layer's projections.

Shapes: B rows, Q queries, K keys (memory, then the sequence), H heads, D head size, R = 2K − 1 distances.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor

from cwsxlnet.configs.tokens import UNSEEN


class Shape(NamedTuple):
    """The size of a job's typical batch."""

    rows: int
    length: int
    memory: int
    targets: int  # 0 without a query stream


class Keys(NamedTuple):
    rank_BK: Tensor
    segment_BK: Tensor
    tok_id_BK: Tensor
    direction_B: Tensor  # 1, or −1 where the row's text runs backwards


@dataclass(frozen=True)
class Pattern:
    """Who sees whom in one stream: query q sees key k iff `rank[k] <= limit[q]`."""

    keys: Keys
    position_BQ: Tensor  # the key at which each query stands
    limit_BQ: Tensor
    consecutive: bool  # each query stands one key after the last
    _derived: dict[Hashable, Any] = field(default_factory=dict, repr=False)

    @classmethod
    def content(cls, keys: Keys, length: int) -> "Pattern":
        """The last `length` positions, which see their own rank and below."""
        rows, count = keys.rank_BK.shape
        position_BQ = torch.arange(count - length, count, device=keys.rank_BK.device).expand(rows, -1)
        return cls(keys, position_BQ, keys.rank_BK[:, count - length :].clamp(max=UNSEEN - 1), consecutive=True)

    @classmethod
    def query(cls, keys: Keys, position_BQ: Tensor, used_BQ: Tensor) -> "Pattern":
        """The targets, which see only lower ranks and so never themselves. Unused slots see nothing."""
        return cls(keys, position_BQ, torch.where(used_BQ, keys.rank_BK.gather(1, position_BQ) - 1, -1), False)

    @property
    def segment_BQ(self) -> Tensor:
        return self.keys.segment_BK.gather(1, self.position_BQ)

    @property
    def tok_id_BQ(self) -> Tensor:
        return self.keys.tok_id_BK.gather(1, self.position_BQ)

    def part(self, rows: slice, queries: slice) -> "Pattern":
        keys = Keys(*(vector[rows] for vector in self.keys))
        return Pattern(keys, self.position_BQ[rows, queries], self.limit_BQ[rows, queries], self.consecutive)

    def derived[T](self, derive: Callable[..., T], *arguments: Hashable) -> T:
        """`derive(self, *arguments)`, worked out once for all the layers."""
        key = (derive, *arguments)
        if key not in self._derived:
            self._derived[key] = derive(self, *arguments)
        result: T = self._derived[key]
        return result


class Projections(NamedTuple):
    """The differentiable inputs. The first three are already divided by √D."""

    content_query_BQHD: Tensor  # q + u
    position_query_BQHD: Tensor  # q + v
    segment_gain_BQH: Tensor  # (q + w)·(s[1] − s[0]): softmax ignores the rest of the segment term
    key_value_BK2HD: Tensor
    position_key_RHD: Tensor  # row K − 1 − x holds r[x], for x = direction · (query − key)
    word_bias_H: Tensor


# (projections, pattern, dropout rate) -> output_BQHD
Attend = Callable[[Projections, Pattern, float], Tensor]
