"""What pre-training and fine-tuning share: parameter groups, the shape of the learning rate, and seeding."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import nn

from cwsxlnet.configs.settings import FinetuneSettings

Named = Iterable[tuple[str, nn.Parameter]]
Group = dict[str, Any]


def parameter_groups(parameters: Named, rate: float, word_bias_rate: float, weight_decay: float) -> list[Group]:
    """Each group remembers its `peak_lr`. A word bias is in logits, and would never move at the others' rate."""
    decayed, undecayed, word_biases = [], [], []
    for name, parameter in parameters:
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


def finetuning_groups(network: nn.Module, settings: FinetuneSettings) -> list[Group]:
    """The rate falls from the top layer down to the embeddings. Where it is 0, no gradient is worked out."""
    encoder, head = network.get_submodule("encoder"), network.get_submodule("head")
    named = list(encoder.named_parameters())
    embeddings = [(name, weight) for name, weight in named if not name.startswith(("layers.", "final_norm."))]
    layers = [list(layer.named_parameters()) for layer in getattr(encoder, "layers", [])]  # word vectors have none
    if layers:
        layers[-1] += [(name, weight) for name, weight in named if name.startswith("final_norm.")]
    frozen = round(settings.frozen * len(layers))
    learning = layers[frozen:] if frozen else [embeddings, *layers]
    if not settings.learning_rate:
        learning = []

    def groups_of(parameters: Named, rate: float) -> list[Group]:
        return parameter_groups(parameters, rate, settings.word_bias_learning_rate, settings.weight_decay)

    groups = []
    for depth, parameters in enumerate(reversed(learning)):
        groups += groups_of(parameters, settings.learning_rate * settings.layer_decay**depth)
    groups += groups_of(head.named_parameters(), settings.head_learning_rate)
    network.requires_grad_(False)
    for group in groups:
        for parameter in group["params"]:
            parameter.requires_grad_()
    return groups


def warm_up_and_decay(step: int, steps: int, warmup: float) -> float:
    """The share of the peak rate for a step counted from 0. It is never 0, so no step is wasted."""
    rising = int(steps * warmup)
    return (step + 1) / (rising + 1) if step < rising else (steps - step) / (steps - rising)


def set_rates(groups: list[Group], share: float) -> None:
    for group in groups:
        group["lr"] = group["peak_lr"] * share


def step_seed(*keys: int) -> int:
    """Seeding each step leaves no random state for a checkpoint to hold."""
    return int(np.random.SeedSequence(keys).generate_state(1)[0])


def seed_step(*keys: int) -> None:
    """For a process of our own. Elsewhere, `seeding.seeded` gives the caller's random state back."""
    torch.manual_seed(step_seed(*keys))
