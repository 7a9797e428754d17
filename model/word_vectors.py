"""Gives each token the vector of its word. Shapes are as in `encoder.py`, with W words of D dimensions.

A word is known by a hash of its tokens, so `ids` and `tok_id` are all that a caller needs. Every operation here is
one that ONNX has.
"""

import torch
from torch import Tensor, nn

from cwsxlnet.model.linear import Linear

_PRIME = 2**31 - 1  # the product of two numbers below it fits 64 bits
# There are as many buckets as words, so one bucket in a million holds more than this. Its last words go unfound.
_BUCKET_ROWS = 8


class WordVectors(nn.Module):
    """A fixed table, and a learned projection. Row 0 is zeros, for no word, an unknown one or a hidden one."""

    key_W: Tensor  # in order of their buckets
    first_row_W: Tensor  # of each bucket
    vector_WD: Tensor

    def __init__(self, dimensions: int, width: int) -> None:
        super().__init__()
        self.projection = Linear(dimensions, width, bias=False)
        self.fill(torch.zeros(0, dtype=torch.int64), torch.zeros(0, dimensions))

    def fill(self, key_W: Tensor, vector_WD: Tensor) -> None:
        """With these words, each by its `word_keys`, in place of any others."""
        key_W, vector_WD = nn.functional.pad(key_W, (1, 0)), nn.functional.pad(vector_WD, (0, 0, 1, 0))
        bucket_W, order_W = (key_W % len(key_W)).sort(stable=True)
        self.register_buffer("key_W", key_W[order_W])
        self.register_buffer("first_row_W", torch.searchsorted(bucket_W, torch.arange(len(key_W))))
        self.register_buffer("vector_WD", vector_WD[order_W].half())

    def rows(self, key_BL: Tensor) -> Tensor:
        words = len(self.key_W)
        first_BL1 = self.first_row_W[key_BL % words][..., None]
        candidates = (first_BL1 + torch.arange(_BUCKET_ROWS, device=key_BL.device)).clamp(max=words - 1)
        return torch.where(self.key_W[candidates] == key_BL[..., None], candidates, 0).amax(2)

    def forward(self, ids_BL: Tensor, tok_id_BL: Tensor, target_BL: Tensor | None = None) -> Tensor:
        """A word that holds a target has no vector, or each of its tokens would give the others away."""
        row_BL = self.rows(word_keys(ids_BL, tok_id_BL))
        if target_BL is not None:
            row_BL = row_BL.masked_fill(_sum_over_word(target_BL.long(), word_numbers(tok_id_BL)) > 0, 0)
        vector_BLD = nn.functional.embedding(row_BL, self.vector_WD).to(self.projection.weight.dtype)
        output_BLE: Tensor = self.projection(vector_BLD)
        return output_BLE


def word_keys(ids_BL: Tensor, tok_id_BL: Tensor) -> Tensor:
    """For each token, a hash of its word's ids and their order; 0 outside words. Saved tables depend on it."""
    word_BL = word_numbers(tok_id_BL)
    ones_BL = torch.ones_like(ids_BL)
    length_BL = torch.zeros_like(ids_BL).scatter_add(1, word_BL, ones_BL)  # by word number
    start_BL = (length_BL.cumsum(1) - length_BL).gather(1, word_BL)
    place_BL = ones_BL.cumsum(1) - start_BL

    mixed_BL = (ids_BL * 1_000_003 + place_BL * 998_244_353) % _PRIME
    cubed_BL = mixed_BL * mixed_BL % _PRIME * mixed_BL % _PRIME  # a linear mix would sum alike in any order
    return torch.where(tok_id_BL > 0, 1 + _sum_over_word(cubed_BL, word_BL), 0)


def word_numbers(tok_id_BL: Tensor) -> Tensor:
    """The runs of equal `tok_id`, counted from 0 in each row."""
    before_BL = torch.cat([tok_id_BL[:, :1], tok_id_BL[:, :-1]], 1)
    return (tok_id_BL != before_BL).long().cumsum(1)


def _sum_over_word(value_BL: Tensor, word_BL: Tensor) -> Tensor:
    return torch.zeros_like(value_BL).scatter_add(1, word_BL, value_BL).gather(1, word_BL)
