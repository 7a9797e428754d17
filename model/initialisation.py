"""Starting weights for training from scratch."""

import torch
from torch import Tensor, nn

_PEAK_LOGITS = 8.0
_QUERY_BIAS = 4.0


@torch.no_grad()
def randomise(module: nn.Module, width: int) -> None:
    """XLNet's normal weights. Its deviation of 0.02 suits a width of 768, and is scaled to others."""
    for name, parameter in module.named_parameters():
        if name.endswith((".bias", "word_bias")):
            parameter.zero_()
        elif "norm" not in name:
            parameter.normal_(std=0.02 * (768 / width) ** 0.5)


@torch.no_grad()
def look_nearby(position_key_HDE: Tensor, position_bias_HD: Tensor, neighbours_2E: Tensor) -> None:
    """Starts each head attending around its left or right neighbour, whose sinusoids are given.

    A query stream knows nothing but its position. From random weights it sits at the unigram loss for
    hundreds of steps, until it has found its neighbours. The product of two sinusoids falls with the
    logarithm of their distance, so one dimension of each head can point the way.
    """
    heads, size, width = position_key_HDE.shape
    fast_E = torch.arange(width) % (width // 2) < width / 4  # the slower half would only add a constant
    neighbour_HE = neighbours_2E[torch.arange(heads) % 2] * fast_E
    position_key_HDE[:, 0] = neighbour_HE / (fast_E.sum() / 2) * _PEAK_LOGITS * size**0.5 / _QUERY_BIAS
    position_bias_HD[:, 0] = _QUERY_BIAS
