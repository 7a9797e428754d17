"""Dropout that is cheap on a CPU, where drawing a Bernoulli mask costs more than the matrix product before it."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn


def keep_mask(like: Tensor, rate: float) -> tuple[Tensor, float]:
    """Ones and zeros in a random byte each, and the share of ones: the rate is rounded to 256ths."""
    threshold = max(1, round(rate * 256))
    # Seeding from PyTorch keeps `torch.manual_seed` in charge.
    words = np.random.SFC64(int(torch.randint(2**62, ()))).random_raw(like.numel() // 8 + 1)
    noise = words.view(np.uint8)[: like.numel()]
    np.greater_equal(noise, threshold, out=noise.view(np.bool_))
    return torch.from_numpy(noise).view(like.shape), 1 - threshold / 256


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
    @staticmethod
    def forward(ctx: Any, x: Tensor, rate: float) -> Tensor:
        keep, ctx.share = keep_mask(x, rate)
        ctx.save_for_backward(keep)
        return _scale_kept(x, keep, ctx.share)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return _scale_kept(grad, ctx.saved_tensors[0], ctx.share), None


def _scale_kept(x: Tensor, keep: Tensor, share: float) -> Tensor:
    # Scaling the mask instead would round the factor in bf16, and bias every activation.
    mask = keep.to(x.dtype)
    return torch.addcmul(x.new_zeros(()), x, mask, value=1 / share, out=mask)
