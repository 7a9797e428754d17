"""Which back end runs: a guess for planning, and the decision that is made once on the device."""

import logging
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import torch

from cwsxlnet.configs.settings import Backend, ModelSettings
from cwsxlnet.model.attention import blocked, cpu, reference
from cwsxlnet.model.attention.obstacles import kernel_obstacle
from cwsxlnet.model.attention.pattern import Attend, Shape
from cwsxlnet.model.attention.tuning import Gather, Job, Unusable, tune
from cwsxlnet.runtime.errors import UserError, require

log = logging.getLogger(__name__)

CLASSIFYING = Shape(rows=32, length=256, memory=0, targets=0)  # for a caller that names no shape


class _Decision(NamedTuple):
    job: Job
    backend: Backend
    attend: Attend


_decisions: dict[Backend, list[_Decision]] = {"auto": [], "triton": []}  # by what was asked, latest first


def choose_backend(asked: Backend, device: torch.device, dtype: torch.dtype, head_size: int) -> Backend:
    """The back end that should run. Under `auto`, `settle_backend` may yet turn `triton` into `reference`."""
    if not _wants_kernel(asked, device, dtype):
        return _plain_backend(asked, device)
    obstacle = kernel_obstacle(device, dtype, head_size)
    if obstacle and asked == "triton":
        raise _refusal(obstacle)
    return "reference" if obstacle else "triton"


def settle_backend(
    settings: ModelSettings,
    device: torch.device,
    dtype: torch.dtype,
    *,
    training: bool,
    shape: Shape | None = None,
    gather: Gather | None = None,
) -> Backend:
    """Builds, checks and times the kernel, remembers the outcome for `load_backend`, and returns what will run.

    With several ranks, all must call this, and `gather(value)` returns every rank's value.
    """
    if not _wants_kernel(settings.attention, device, dtype):
        return _plain_backend(settings.attention, device)
    return _settle(settings, device, dtype, training, shape or CLASSIFYING, gather).backend


def load_backend(
    settings: ModelSettings, device: torch.device, dtype: torch.dtype, *, training: bool, shape: Shape
) -> Attend:
    """What a layer calls. If nothing is settled yet for such a job, it is settled now."""
    if not _wants_kernel(settings.attention, device, dtype):
        if _plain_backend(settings.attention, device) == "cpu":
            return cpu.attend
        return reference.attend if device.type == "cpu" else blocked.attend
    # Pre-training's batches are all alike, while a classifier's first says little about the rest.
    shape = shape if shape.targets else CLASSIFYING
    decision = _uncompiled(_settle)(settings, device, dtype, training, shape, None)
    return _uncompiled(decision.attend)


def _wants_kernel(asked: Backend, device: torch.device, dtype: torch.dtype) -> bool:
    # In fp32 the kernel uses no tensor cores, so it isn't worth building.
    return asked == "triton" or (asked == "auto" and device.type == "cuda" and dtype.itemsize == 2)


def _plain_backend(asked: Backend, device: torch.device) -> Backend:
    require(asked != "cpu" or device.type == "cpu", "model.attention=cpu can't run on a GPU. Use model.attention=auto.")
    return "cpu" if device.type == "cpu" and asked != "reference" else "reference"


def _settle(
    settings: ModelSettings,
    device: torch.device,
    dtype: torch.dtype,
    training: bool,
    shape: Shape,
    gather: Gather | None,
) -> _Decision:
    if device.type == "cuda" and device.index is None:
        device = torch.device("cuda", torch.cuda.current_device())
    dropout = settings.attention_dropout if training else 0.0
    job = Job(device, dtype, settings.n_head, settings.d_head, dropout, training, shape)
    decisions = _decisions[settings.attention]
    if not gather:  # or other ranks would wait for this one
        for decision in decisions:
            if decision.job.covers(job):
                return decision

    try:
        attend = tune(job, must_win=settings.attention == "auto", gather=gather or _alone)
        decision = _Decision(job, "triton", attend)
    except Unusable as reason:
        if settings.attention == "triton":
            raise _refusal(str(reason)) from reason
        log.warning("Using plain PyTorch attention instead of the fused kernel: %s.", reason)
        decision = _Decision(job, "reference", blocked.attend)
    decisions.insert(0, decision)
    return decision


def _alone(value: Any) -> list[Any]:
    return [value]


def _refusal(reason: str) -> UserError:
    return UserError(f"model.attention=triton can't run here: {reason}. model.attention=auto does without the kernel.")


def _uncompiled[F: Callable[..., Any]](function: F) -> F:
    """Keeps `torch.compile` from tracing or rebuilding the kernel.

    As a decorator, `torch.compiler.disable` would make every command import the compiler.
    """
    return cast(F, torch.compiler.disable(function)) if torch.compiler.is_compiling() else function
