"""What a lane remembers from its earlier steps. Shapes: Y layers, B rows, M memory slots, E model width."""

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
            torch.zeros(rows, model.n_layer, slots, model.d_model, dtype=dtype, device=device),
            torch.zeros(rows, slots, dtype=torch.int64, device=device),
            torch.zeros(rows, slots, dtype=torch.bool, device=device),
        )

    def extended(self, hidden_BYLE: Tensor, tok_id_BL: Tensor) -> "Memory":
        """Drops the oldest positions to make room for these."""

        def shift(old: Tensor, new: Tensor, dim: int) -> Tensor:
            slots, count = old.shape[dim], min(new.shape[dim], old.shape[dim])
            return torch.cat(
                [old.narrow(dim, count, slots - count), new.narrow(dim, new.shape[dim] - count, count)], dim
            )

        return Memory(
            shift(self.hidden_BYME, hidden_BYLE, 2),
            shift(self.tok_id_BM, tok_id_BL, 1),
            shift(self.filled_BM, torch.ones_like(tok_id_BL, dtype=torch.bool), 1),
        )
