"""Muon (Jordan et al., 2024) for the layers' matrices, inside the AdamW that takes the other parameters.

ZeRO hands an optimizer one flat tensor for each group, which holds this rank's slices of its parameters. Momentum and
weight decay work on those as they are. Only the orthogonalisation needs whole matrices.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from cwsxlnet.model.optimization import Group

MOMENTUM = "momentum"  # a key of Muon's groups, and the name of their state
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
_ITERATIONS = 5
_ADAM_RMS = 0.2  # of an update. At the same size, the two can share a rate (Liu et al., 2025).


class Slice(NamedTuple):
    """What this rank holds of a matrix, which may be nothing."""

    shape: torch.Size
    of_matrix: slice  # once that is flattened
    of_flat: slice


class MuonAndAdamW(torch.optim.AdamW):
    def __init__(self, groups: list[Group], dtype: torch.dtype, add_up: Callable[[Tensor], Tensor], **adam: Any):
        """`dtype` is that of the orthogonalisation, and `add_up` sums a tensor over the ranks."""
        super().__init__(groups, **adam)
        self._dtype, self._add_up = dtype, add_up
        self.slices: dict[Tensor, list[Slice]] = {}  # by flat tensor, once ZeRO has made those

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for flat in group["params"] if MOMENTUM in group else []:
                self._update(flat, group)
                flat.grad = None  # so AdamW passes over it
        super().step()

    def _update(self, flat: Tensor, group: Group) -> None:
        assert flat.grad is not None
        momentum = self.state[flat][MOMENTUM].lerp_(flat.grad, 1 - group[MOMENTUM])
        direction = flat.grad.lerp(momentum, group[MOMENTUM])  # Nesterov's
        flat.mul_(1 - group["lr"] * group["weight_decay"])
        slices = self.slices[flat]
        alike = defaultdict(list)  # matrices of one shape go together, which saves a GPU most of its launches
        for own, matrix in zip(slices, self._whole(direction, slices), strict=True):
            if own.of_flat.start < own.of_flat.stop:
                alike[own.shape].append((own, matrix))
        for shape, members in alike.items():
            updates = orthogonalised(torch.stack([matrix for _, matrix in members])).flatten(1)
            for (own, _), update in zip(members, updates, strict=True):
                flat[own.of_flat].add_(update[own.of_matrix], alpha=-group["lr"] * _ADAM_RMS * max(shape) ** 0.5)

    def _whole(self, flat: Tensor, slices: list[Slice]) -> list[Tensor]:
        """Each rank fills in its slices, and leaves zeros for the others'."""
        sizes = [own.shape.numel() for own in slices]
        together = flat.new_zeros(sum(sizes), dtype=self._dtype)
        for own, matrix in zip(slices, together.split(sizes), strict=True):
            matrix[own.of_matrix] = flat[own.of_flat]
        matrices = self._add_up(together).split(sizes)
        return [matrix.view(own.shape) for own, matrix in zip(slices, matrices, strict=True)]


def orthogonalised(matrices: Tensor) -> Tensor:
    """Each of a stack, with its singular values brought near 1."""
    is_tall = matrices.shape[1] > matrices.shape[2]
    x = (matrices.mT if is_tall else matrices).contiguous()
    x = x / x.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    a, b, c = _NEWTON_SCHULZ
    for _ in range(_ITERATIONS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x.mT if is_tall else x
