"""DeepSpeed: its settings, and its state in a form that no ZeRO stage or rank count shows through.

This is the only file that imports it.
"""

import logging
import warnings
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

import deepspeed
import torch
from deepspeed import utils as zero
from more_itertools import constrained_batches
from torch import Tensor

from cwsxlnet.launcher.plan import Plan
from cwsxlnet.model.language_model import LanguageModel
from cwsxlnet.model.optimization import parameter_groups, set_rates

_MOMENTS = ("exp_avg", "exp_avg_sq")
_SCALER = ("cur_scale", "cur_iter", "last_overflow_iter", "cur_hysteresis")
_CPU_GROUP = 2**22  # elements
_BUCKET = 2**24  # elements; the default reserves gigabytes for a model of any size


def deepspeed_config(plan: Plan) -> dict[str, Any]:
    train = plan.settings.train
    return {
        "train_batch_size": train.batch_size,
        "train_micro_batch_size_per_gpu": plan.micro_batch_size,
        "gradient_accumulation_steps": plan.micro_batches,
        "gradient_clipping": train.clip,
        "zero_optimization": {"stage": train.zero_stage, "reduce_bucket_size": _BUCKET},
        "bf16": {"enabled": plan.precision == "bf16", "check_grad_overflow": True},
        "fp16": {"enabled": plan.precision == "fp16", "initial_scale_power": 14},
    }


class Engine:
    def __init__(self, model: LanguageModel, plan: Plan) -> None:
        # Otherwise DeepSpeed spends a minute compiling a shared-memory op, and needs a C++ compiler for it.
        deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
        zero.logger.setLevel(logging.ERROR)  # it logs to standard output
        warnings.filterwarnings("ignore", "`torch.distributed.* is deprecated", FutureWarning)  # DeepSpeed's calls

        train = plan.settings.train
        # The group that DeepSpeed would make for itself waits half an hour for a silent rank.
        zero.groups._WORLD_GROUP = torch.distributed.new_group(timeout=timedelta(minutes=train.timeout_minutes))
        groups = parameter_groups(
            model.named_parameters(), train.learning_rate, train.word_bias_learning_rate, train.weight_decay
        )
        if plan.world.device.type == "cpu":
            # ZeRO copies a group's gradients several times. Small groups reuse memory that is still in cache.
            groups = [
                group | {"params": list(part)}
                for group in groups
                for part in constrained_batches(group["params"], _CPU_GROUP, get_len=Tensor.numel, strict=False)
            ]
        # PyTorch's AdamW is fused too, and needs no compiler either.
        self._adam = torch.optim.AdamW(groups, eps=train.adam_epsilon, fused=True)
        self.module, self._zero, _, _ = deepspeed.initialize(
            model=model, optimizer=self._adam, config=deepspeed_config(plan)
        )
        self._parameters = dict(model.named_parameters())
        self._world, self._stage = plan.world, train.zero_stage
        self._start_adam()

    def _start_adam(self) -> None:
        """Adam would make its state on its first step: too late for a checkpoint to fill it, and too late for
        ZeRO 1 and 2, which look for every group's state as soon as the first group has stepped."""
        flats = "fp32_partitioned_groups_flat" if self._stage == 3 else "single_partition_of_fp32_groups"
        for flat in getattr(self._zero, flats):
            self._adam.state[flat] = {"step": flat.new_zeros(())} | {name: torch.zeros_like(flat) for name in _MOMENTS}
        if self._stage < 3:
            self._zero._lazy_init_hp_params_optimizer_state()

    def set_rates(self, share: float) -> None:
        set_rates(self._adam.param_groups, share)

    def backward(self, loss: Tensor) -> None:
        """For one micro-batch. After the last of a step, the weights are updated."""
        self.module.backward(loss)
        self.module.step()

    @property
    def skipped(self) -> bool:
        """Whether the last step had a non-finite gradient, and so left the weights alone."""
        return bool(self._zero.overflow)

    @property
    def gradient_norm(self) -> float:
        return float(self.module.get_global_grad_norm() or 0)

    # Every rank must call the rest together. Only the leader keeps what is gathered.

    def weights(self, ending: str = "") -> dict[str, Tensor]:
        """The fp32 originals of the parameters whose names end like this."""
        gathered = ((n, zero.safe_get_full_fp32_param(p)) for n, p in self._parameters.items() if n.endswith(ending))
        return {name: tensor.to("cpu", copy=True) for name, tensor in gathered if self._world.leads}

    def moments(self) -> dict[str, Tensor]:
        gathered = (
            (f"{name}.{moment}", zero.safe_get_full_optimizer_state(parameter, moment))
            for name, parameter in self._parameters.items()
            for moment in _MOMENTS
        )
        return {name: tensor.to("cpu", copy=True) for name, tensor in gathered if self._world.leads}

    def scaler(self) -> dict[str, float]:
        return {name: getattr(self._zero.loss_scaler, name) for name in _SCALER if self._zero.dynamic_loss_scale}

    def set_weights(self, weights: Mapping[str, Tensor]) -> None:
        """Restores the digits that bf16 lost when the engine was made from these weights."""
        assign = zero.safe_set_local_fp32_param if self._stage == 3 else zero.safe_set_full_fp32_param
        for name, parameter in self._parameters.items():
            assign(parameter, self._ours(weights[name]))

    def set_optimizer(self, moments: Mapping[str, Tensor], updates: int, scaler: Mapping[str, float]) -> None:
        assign = zero.safe_set_local_optimizer_state if self._stage == 3 else zero.safe_set_full_optimizer_state
        for name, parameter in self._parameters.items():
            for moment in _MOMENTS:
                assign(parameter, self._ours(moments[f"{name}.{moment}"]), moment)
        for state in self._adam.state.values():
            state["step"].fill_(updates)
        vars(self._zero.loss_scaler).update(scaler)

    def _ours(self, whole: Tensor) -> Tensor:
        """ZeRO 3 gets this rank's slice, because its own slicing fails on a size that the ranks don't divide."""
        world = self._world
        if self._stage == 3:
            padded = torch.nn.functional.pad(whole.flatten(), (0, -whole.numel() % world.size))
            return padded.chunk(world.size)[world.rank].to(world.device)
        return whole.to(world.device)
