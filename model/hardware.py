"""The device and precision that suit this machine."""

import logging
import resource
import sys
import time

import torch

from cwsxlnet.configs.settings import Precision
from cwsxlnet.runtime.errors import UserError, headline

log = logging.getLogger(__name__)

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def best_device(index: int = 0, *, or_cpu: bool = False) -> torch.device:
    """A card that can't be used is an error, since training would take a hundred times as long without it.

    With `or_cpu`, as for prediction, it gets a warning instead.
    """
    if torch.cuda.is_available():
        return torch.device("cuda", index)
    if obstacle := driver_obstacle():
        if not or_cpu:
            raise UserError(f"{obstacle} To use the CPU instead, set CUDA_VISIBLE_DEVICES to nothing.")
        log.warning("%s Using the CPU.", obstacle)
    return torch.device("cpu")


def driver_obstacle() -> str | None:
    """Why this machine's cards can't be used, with the remedy. PyTorch counts them without starting CUDA."""
    if torch.cuda.is_available() or not torch.cuda.device_count():
        return None
    try:
        torch.cuda.init()
    except RuntimeError as error:
        cause = headline(error).partition(". ")[0].rstrip(".")
        return (
            f"This machine has a GPU, but CUDA {torch.version.cuda} can't start: {cause}. "
            "Update the NVIDIA driver, or install a PyTorch built for the CUDA version that `nvidia-smi` shows."
        )
    return None


def has_native_bf16(device: torch.device) -> bool:
    """Elsewhere bf16 is emulated, and slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()


def choose_precision(asked: Precision, device: torch.device) -> Precision:
    if asked != "auto":
        return asked
    return "bf16" if has_native_bf16(device) else "fp32"


def peak_flops(device: torch.device, dtype: torch.dtype) -> float:
    """Measured: the best of a few large matrix products."""
    size = 8192 if device.type == "cuda" else 1536
    matrix, seconds = torch.randn(size, size, device=device).to(dtype), []
    for _ in range(4):
        start = time.perf_counter()
        float(torch.mm(matrix, matrix.T)[0, 0])  # reading a value waits for a GPU
        seconds.append(time.perf_counter() - start)
    return 2 * size**3 / min(seconds)


def peak_memory(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
