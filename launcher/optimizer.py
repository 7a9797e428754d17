"""Pre-training's optimizer. The engine and the checkpoints know only what its groups say of themselves."""

import torch
from more_itertools import constrained_batches
from torch import Tensor, nn

from cwsxlnet.configs.settings import TrainSettings
from cwsxlnet.model.optimization import parameter_groups

# Two keys of each parameter group, which name the optimizer's state. All of it starts at zero.
BUFFERS = "buffers"  # each has the parameter's shape, and goes into checkpoints
COUNTERS = "counters"  # each is the number of updates so far

_CPU_GROUP = 2**22  # elements


def make_optimizer(model: nn.Module, train: TrainSettings, device: torch.device) -> torch.optim.Optimizer:
    groups = parameter_groups(
        model.named_parameters(), train.learning_rate, train.word_bias_learning_rate, train.weight_decay
    )
    groups = [group | {BUFFERS: ("exp_avg", "exp_avg_sq"), COUNTERS: ("step",)} for group in groups]
    if device.type == "cpu":
        # ZeRO copies a group's gradients several times. Small groups reuse memory that is still in cache.
        groups = [
            group | {"params": list(part)}
            for group in groups
            for part in constrained_batches(group["params"], _CPU_GROUP, get_len=Tensor.numel, strict=False)
        ]
    # PyTorch's AdamW is fused, as DeepSpeed's is, and needs no compiler.
    return torch.optim.AdamW(groups, eps=train.adam_epsilon, fused=True)
