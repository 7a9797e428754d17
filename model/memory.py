"""What a lane remembers from its earlier steps. Shapes: Y layers, B rows, M memory slots, E model width."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from cwsxlnet.configs.settings import ModelSettings


class Memory(NamedTuple):
    hidden_BYME: Tensor  # each layer's input
    tok_id_BM: Tensor
    filled_BM: Tensor

    @classmethod
    def empty(cls, model: ModelSettings, rows: int, slots: int, dtype: torch.dtype, device: torch.device) -> "Memory":
        return cls(
            hidden_BYME=torch.zeros(rows, model.n_layer, slots, model.d_model, dtype=dtype, device=device),
            tok_id_BM=torch.zeros(rows, slots, dtype=torch.int64, device=device),
            filled_BM=torch.zeros(rows, slots, dtype=torch.bool, device=device),
        )

    @classmethod
    def joined(cls, parts: Sequence["Memory"]) -> "Memory":
        """The rows of all these."""
        return cls(**{field: torch.cat([getattr(part, field) for part in parts]) for field in cls._fields})

    def rows(self, which: slice) -> "Memory":
        return Memory(**{field: tensor[which] for field, tensor in self._asdict().items()})

    def to(self, device: torch.device, dtype: torch.dtype) -> "Memory":
        return Memory(
            hidden_BYME=self.hidden_BYME.to(device, dtype),
            tok_id_BM=self.tok_id_BM.to(device),
            filled_BM=self.filled_BM.to(device),
        )

    def extended(self, hidden_BYLE: Tensor, tok_id_BL: Tensor) -> "Memory":
        """Drops the oldest positions to make room for these."""
        return Memory(
            hidden_BYME=_shifted(self.hidden_BYME, hidden_BYLE, dim=2),
            tok_id_BM=_shifted(self.tok_id_BM, tok_id_BL, dim=1),
            filled_BM=_shifted(self.filled_BM, torch.ones_like(tok_id_BL, dtype=torch.bool), dim=1),
        )


def _shifted(old: Tensor, new: Tensor, dim: int) -> Tensor:
    """The end of `old` followed by `new`, as long as `old` was."""
    slots, offered = old.shape[dim], new.shape[dim]
    taken = min(offered, slots)
    return torch.cat([old.narrow(dim, taken, slots - taken), new.narrow(dim, offered - taken, taken)], dim)
