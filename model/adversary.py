"""Adversarial training on token vectors (Miyato, Dai and Goodfellow, 2017). Shapes: B rows, L tokens, E width."""

from collections.abc import Callable

import torch
from torch import Tensor, nn


def with_adversary(backward: Callable[[], Tensor], embedding: nn.Embedding, size: float) -> Tensor:
    """Runs a forward and backward pass, then again with each row's vectors nudged the way that hurts it most.

    A row's whole nudge is `size` times as long as a typical vector. Returns the first pass's loss.
    """
    if not size:
        return backward()
    vectors = []

    def keep(module: nn.Module, ids: object, vectors_BLE: Tensor) -> None:
        vectors.append(vectors_BLE.requires_grad_())  # they may be frozen
        vectors_BLE.retain_grad()

    with embedding.register_forward_hook(keep):
        loss = backward()
    (vectors_BLE,) = vectors
    assert vectors_BLE.grad is not None
    uphill_BLE = torch.nn.functional.normalize(vectors_BLE.grad, dim=(1, 2), eps=1e-30)
    nudge_BLE = uphill_BLE * size * vectors_BLE.detach().norm(dim=2).mean()
    with embedding.register_forward_hook(lambda module, ids, output: output + nudge_BLE):
        backward()
    return loss
