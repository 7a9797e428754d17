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
from torch import Tensor

from cwsxlnet.launcher.muon import MuonAndAdamW, Slice
from cwsxlnet.launcher.optimizer import BUFFERS, COUNTERS, make_optimizer
from cwsxlnet.launcher.plan import Plan
from cwsxlnet.model.language_model import LanguageModel
from cwsxlnet.model.optimization import Group, set_rates
from cwsxlnet.model.weights import tables

_SCALER = ("cur_scale", "cur_iter", "last_overflow_iter", "cur_hysteresis")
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
        "zero_allow_untested_optimizer": True,
        "timers": {"throughput": {"enabled": False}},  # it would wait for the GPU twice a micro-batch
    }


class Engine:
    def __init__(self, model: LanguageModel, plan: Plan) -> None:
        # We use none of DeepSpeed's C++ ops. Left to itself it probes for each, prints what it lacks, and then spends
        # a minute compiling one for shared memory.
        deepspeed.ops.__compatible_ops__ = {}
        zero.logger.setLevel(logging.ERROR)  # it logs to standard output
        warnings.filterwarnings("ignore", "`torch.distributed.* is deprecated", FutureWarning)  # DeepSpeed's calls

        train = plan.settings.train
        # The group that DeepSpeed would make for itself waits half an hour for a silent rank.
        zero.groups._WORLD_GROUP = torch.distributed.new_group(timeout=timedelta(minutes=train.timeout_minutes))
        self._optimizer = make_optimizer(model, plan)
        self._parameters = dict(model.named_parameters())
        groups = self._optimizer.param_groups  # in which ZeRO is about to put flat tensors
        group_of = {parameter: group for group in groups for parameter in group["params"]}
        self._buffers = {name: group_of[parameter][BUFFERS] for name, parameter in self._parameters.items()}
        shapes = {parameter: parameter.shape for parameter in model.parameters()}  # ZeRO 3 empties them
        self._tables = tables(model)

        self.module, self._zero, _, _ = deepspeed.initialize(
            model=model, optimizer=self._optimizer, config=deepspeed_config(plan)
        )
        self._zero.loss_scaler.raise_error_at_min_scale = False  # the loop counts such steps, and says why it ends
        self._world, self._stage = plan.world, train.zero_stage
        self._start_optimizer()
        if isinstance(self._optimizer, MuonAndAdamW):
            members = self._zero.bit16_groups if self._stage < 3 else self._zero.fp16_groups
            for (flat, _), parameters in zip(self._flats(), members, strict=True):
                self._optimizer.slices[flat] = [self._slice(parameter, shapes[parameter]) for parameter in parameters]

    def _start_optimizer(self) -> None:
        """It would make its state on its first step: too late for a checkpoint to fill it, and too late for
        ZeRO 1 and 2, which look for every group's state as soon as the first group has stepped."""
        for flat, group in self._flats():
            counters = {name: flat.new_zeros(()) for name in group[COUNTERS]}
            self._optimizer.state[flat] = counters | {name: torch.zeros_like(flat) for name in group[BUFFERS]}
        if self._stage < 3:
            self._zero._lazy_init_hp_params_optimizer_state()

    def _flats(self) -> list[tuple[Tensor, Group]]:
        """The tensors that the optimizer really updates, each with its group."""
        groups = self._optimizer.param_groups
        if self._stage < 3:
            return list(zip(self._zero.single_partition_of_fp32_groups, groups, strict=True))
        flats, group_numbers = self._zero.fp32_partitioned_groups_flat, self._zero.sub_group_to_group_id
        return [(flat, groups[group_numbers[index]]) for index, flat in enumerate(flats)]

    def _slice(self, parameter: Any, shape: torch.Size) -> Slice:
        if self._stage == 3:
            _, in_flat, size = self._zero.grad_position[self._zero.get_param_id(parameter)]
            start = self._world.rank * size
            count = max(0, min(size, shape.numel() - start))  # the rest is padding
        elif held := parameter._hp_mapping:
            start, in_flat = held.lp_fragment_address.start, held.hp_fragment_address.start
            count = held.hp_fragment_address.numel
        else:
            start = in_flat = count = 0
        return Slice(shape, of_matrix=slice(start, start + count), of_flat=slice(in_flat, in_flat + count))

    def forget_steps(self) -> None:
        """After steps at a rate of 0, this leaves everything as it was before them."""
        for state in self._optimizer.state.values():
            for tensor in state.values():
                tensor.zero_()

    def set_rates(self, share: float) -> None:
        set_rates(self._optimizer.param_groups, share)

    def backward(self, loss: Tensor) -> None:
        """For one micro-batch. After the last of a step, the weights are updated."""
        self.module.backward(loss)
        self.module.step()

    @property
    def skipped(self) -> bool:
        """Whether the last step had a non-finite gradient, and so left the weights alone."""
        return bool(self._zero.overflow)

    @property
    def loss_scale(self) -> float:
        """That of the next step. It is 1 except in fp16."""
        return float(self._zero.loss_scaler.cur_scale)

    @property
    def gradient_norm(self) -> float:
        return float(self.module.get_global_grad_norm() or 0)

    # Every rank must call the rest together. Only the leader keeps what is gathered.

    def weights(self, ending: str = "") -> dict[str, Tensor]:
        """The fp32 originals of the parameters, and the fixed tables, whose names end like this."""
        gathered = ((n, zero.safe_get_full_fp32_param(p)) for n, p in self._parameters.items() if n.endswith(ending))
        weights = {name: tensor.to("cpu", copy=True) for name, tensor in gathered if self._world.leads}
        return weights | {name: table.cpu() for name, table in self._tables.items() if name.endswith(ending)}

    def optimizer_state(self) -> dict[str, Tensor]:
        gathered = (
            (f"{name}.{buffer}", zero.safe_get_full_optimizer_state(parameter, buffer))
            for name, parameter in self._parameters.items()
            for buffer in self._buffers[name]
        )
        return {name: tensor.to("cpu", copy=True) for name, tensor in gathered if self._world.leads}

    def scaler(self) -> dict[str, float]:
        return {name: getattr(self._zero.loss_scaler, name) for name in _SCALER if self._zero.dynamic_loss_scale}

    def set_weights(self, weights: Mapping[str, Tensor]) -> None:
        """Restores the digits that bf16 lost when the engine was made from these weights."""
        assign = zero.safe_set_local_fp32_param if self._stage == 3 else zero.safe_set_full_fp32_param
        for name, parameter in self._parameters.items():
            assign(parameter, self._ours(weights[name]))

    def set_optimizer(self, state: Mapping[str, Tensor], updates: int, scaler: Mapping[str, float]) -> None:
        assign = zero.safe_set_local_optimizer_state if self._stage == 3 else zero.safe_set_full_optimizer_state
        for name, parameter in self._parameters.items():
            for buffer in self._buffers[name]:
                assign(parameter, self._ours(state[f"{name}.{buffer}"]), buffer)
        for flat, group in self._flats():
            for counter in group[COUNTERS]:
                self._optimizer.state[flat][counter].fill_(updates)
        vars(self._zero.loss_scaler).update(scaler)

    def _ours(self, whole: Tensor) -> Tensor:
        """ZeRO 3 gets this rank's slice, because its own slicing fails on a size that the ranks don't divide."""
        world = self._world
        if self._stage == 3:
            padded = torch.nn.functional.pad(whole.flatten(), (0, -whole.numel() % world.size))
            return padded.chunk(world.size)[world.rank].to(world.device)
        return whole.to(world.device)
