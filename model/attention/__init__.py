"""One attention function with three back ends, and the choice between them."""

import logging
import os
from functools import cache
from importlib.util import find_spec

import torch

from cwsxlnet.configs.settings import Backend
from cwsxlnet.model.attention import cpu, reference, selfcheck
from cwsxlnet.model.attention.pattern import Attend
from cwsxlnet.runtime.errors import UserError, require

log = logging.getLogger(__name__)

MAX_FUSED_HEAD_SIZE = 128


@cache
def choose_backend(asked: Backend, device: torch.device, dtype: torch.dtype, head_size: int) -> Backend:
    """The back end that will run. Only `auto` may settle for a slower one."""
    if asked == "triton":
        obstacle = _obstacle_to_triton(device, dtype, head_size)
        require(not obstacle, f"model.attention=triton can't run here: {obstacle}.")
    require(asked != "cpu" or device.type == "cpu", "model.attention=cpu can't run on a GPU.")
    if asked != "auto":
        return asked
    if device.type == "cpu":
        return "cpu"
    if obstacle := _obstacle_to_triton(device, dtype, head_size):
        log.warning("Using plain PyTorch attention instead of the fused kernel: %s.", obstacle)
        return "reference"
    return "triton"


@cache
def load_backend(asked: Backend, device: torch.device, dtype: torch.dtype, heads: int, head_size: int) -> Attend:
    name = choose_backend(asked, device, dtype, head_size)
    if name != "triton":
        return cpu.attend if name == "cpu" else reference.attend

    from cwsxlnet.model.attention import fused

    if device.type == "cuda":
        check_kernel(fused.attend, device, dtype, heads, head_size)
    return fused.attend


def check_kernel(attend: Attend, device: torch.device, dtype: torch.dtype, heads: int, head_size: int) -> None:
    """A compiler or a card that gets the kernel wrong would otherwise spoil a run without a sign."""
    # The check must work inside prediction too, and leave the run's random numbers as they were.
    with (
        torch.inference_mode(False),
        torch.autocast(device.type, enabled=False),
        torch.random.fork_rng([device] if device.type == "cuda" else []),
    ):
        for targets in (None, 37):
            case = selfcheck.random_case((2, 101, heads, head_size), 45, targets, dtype, device)
            if found := selfcheck.mismatches(attend, *case):
                raise UserError(
                    f"The fused attention kernel disagrees with the reference on {device} in {dtype}: {found[0]}. "
                    "Please report this. model.attention=reference avoids the kernel."
                )


def _obstacle_to_triton(device: torch.device, dtype: torch.dtype, head_size: int) -> str | None:
    if not find_spec("triton"):
        return "Triton is not installed"
    if head_size > MAX_FUSED_HEAD_SIZE:
        return f"it takes heads of up to {MAX_FUSED_HEAD_SIZE} dimensions, not {head_size}"
    if device.type == "cuda":
        too_old = torch.cuda.get_device_capability(device) < (8, 0)
        return "it needs a card of compute capability 8.0 or later" if too_old else None
    if os.environ.get("TRITON_INTERPRET") != "1":
        return "it needs an NVIDIA GPU"
    return "Triton's interpreter miscalculates in bf16" if dtype == torch.bfloat16 else None
