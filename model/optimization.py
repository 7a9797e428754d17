"""What pre-training and fine-tuning share: parameter groups, the shape of the learning rate, and seeding."""

from typing import Any

import numpy as np
import torch
from torch import nn


def parameter_groups(
    module: nn.Module, rate: float, word_bias_rate: float, weight_decay: float
) -> list[dict[str, Any]]:
    """Each group remembers its `peak_lr`. A word bias is in logits, and would never move at the others' rate."""
    decayed, undecayed, word_biases = [], [], []
    for name, parameter in module.named_parameters():
        if name.endswith("word_bias"):
            word_biases.append(parameter)
        elif parameter.ndim == 1 or name.endswith("bias"):
            undecayed.append(parameter)
        else:
            decayed.append(parameter)
    groups = [(decayed, rate, weight_decay), (undecayed, rate, 0.0), (word_biases, word_bias_rate, 0.0)]
    return [
        {"params": params, "lr": lr, "peak_lr": lr, "weight_decay": decay} for params, lr, decay in groups if params
    ]


def warm_up_and_decay(step: int, steps: int, warmup: float) -> float:
    """The share of the peak rate for a step counted from 0. It is never 0, so no step is wasted."""
    rising = int(steps * warmup)
    return (step + 1) / (rising + 1) if step < rising else (steps - step) / (steps - rising)


def set_rates(groups: list[dict[str, Any]], share: float) -> None:
    for group in groups:
        group["lr"] = group["peak_lr"] * share


def seed_step(*keys: int) -> None:
    """Seeding each step leaves no random state for a checkpoint to hold."""
    torch.manual_seed(int(np.random.SeedSequence(keys).generate_state(1)[0]))
