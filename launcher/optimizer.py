"""Pre-training's optimizer. The engine and the checkpoints know only what its groups say of themselves."""

import torch
from more_itertools import constrained_batches
from torch import Tensor, nn

from cwsxlnet.launcher.muon import MOMENTUM, MuonAndAdamW
from cwsxlnet.launcher.plan import Plan
from cwsxlnet.model.optimization import Group, parameter_groups

# Two keys of each parameter group, which name the optimizer's state. All of it starts at zero.
BUFFERS = "buffers"  # each has the parameter's shape, and goes into checkpoints
COUNTERS = "counters"  # each is the number of updates so far

_CPU_GROUP = 2**22  # elements
_MUON_MOMENTUM = 0.95


def make_optimizer(model: nn.Module, plan: Plan) -> torch.optim.Optimizer:
    train, named = plan.settings.train, dict(model.named_parameters())
    matrices = {name: named.pop(name) for name in list(named) if train.optimizer == "muon" and _suits_muon(name)}
    for_adam = {BUFFERS: ("exp_avg", "exp_avg_sq"), COUNTERS: ("step",)}
    for_muon = {BUFFERS: (MOMENTUM,), COUNTERS: (), MOMENTUM: _MUON_MOMENTUM}
    rates = (train.learning_rate, train.word_bias_learning_rate, train.weight_decay)
    groups: list[Group] = [group | for_adam for group in parameter_groups(named.items(), *rates)]
    groups += [group | for_muon for group in parameter_groups(matrices.items(), *rates)]
    if plan.world.device.type == "cpu":
        # ZeRO copies a group's gradients several times. Small groups reuse memory that is still in cache.
        groups = [
            group | {"params": list(part)}
            for group in groups
            for part in constrained_batches(group["params"], _CPU_GROUP, get_len=Tensor.numel, strict=False)
        ]
    # PyTorch's AdamW is fused, as DeepSpeed's is, and needs no compiler.
    adam = {"betas": (0.9, train.adam_beta2), "eps": train.adam_epsilon, "fused": True}
    dtype = torch.float32 if plan.precision == "fp16" else plan.dtype  # an unscaled momentum would underflow
    return MuonAndAdamW(groups, dtype, plan.world.sum, **adam)


def _suits_muon(name: str) -> bool:
    """The layers' products, except the position keys, which `look_nearby` gives one very large row."""
    return name.endswith(("query.weight", "key_value.weight", "output.weight", "expand.weight", "contract.weight"))
