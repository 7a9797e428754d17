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
    embeddings = [named for named in encoder.named_parameters() if not named[0].startswith("layers.")]
    layers = [list(layer.named_parameters()) for layer in getattr(encoder, "layers", [])]  # word vectors have none
    frozen = round(settings.frozen * len(layers))
    learning = (layers[frozen:] if frozen else [embeddings, *layers]) if settings.learning_rate else []

    rest, groups = (settings.word_bias_learning_rate, settings.weight_decay), []
    for depth, parameters in enumerate(reversed(learning)):
        groups += parameter_groups(parameters, settings.learning_rate * settings.layer_decay**depth, *rest)
    groups += parameter_groups(head.named_parameters(), settings.head_learning_rate, *rest)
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


def seed_step(*keys: int) -> None:
    """Seeding each step leaves no random state for a checkpoint to hold."""
    torch.manual_seed(int(np.random.SeedSequence(keys).generate_state(1)[0]))
