"""Dropout that is cheap on a CPU, where drawing a Bernoulli mask costs more than the matrix product before it."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn


def keep_mask(like: Tensor, rate: float) -> tuple[Tensor, float]:
    """Ones and zeros from a random byte each, and the share of ones: the rate is rounded to 256ths."""
    threshold = max(1, round(rate * 256))
    # Seeding from PyTorch keeps `torch.manual_seed` in charge.
    words = np.random.SFC64(int(torch.randint(2**62, ()))).random_raw(like.numel() // 8 + 1)
    noise = torch.from_numpy(words.view(np.uint8)[: like.numel()]).view(like.shape)
    return torch.ge(noise, threshold, out=like.new_empty(like.shape)), 1 - threshold / 256


class Dropout(nn.Module):
    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or not self.rate:
            return x
        if not x.is_cpu or torch.compiler.is_compiling():
            return nn.functional.dropout(x, self.rate)
        dropped: Tensor = _ByteDropout.apply(x, self.rate)
        return dropped


class _ByteDropout(torch.autograd.Function):
    # The scale stays out of the mask because bf16 would round it, and bias every activation.

    @staticmethod
    def forward(ctx: Any, x: Tensor, rate: float) -> Tensor:
        keep, ctx.share = keep_mask(x, rate)
        ctx.save_for_backward(keep)
        return torch.addcmul(x.new_zeros(()), x, keep, value=1 / ctx.share)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return torch.addcmul(grad.new_zeros(()), grad, ctx.saved_tensors[0], value=1 / ctx.share), None
