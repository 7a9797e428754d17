"""The device and precision that suit this machine."""

import resource
import sys
import time

import torch

from cwsxlnet.configs.settings import Precision

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def best_device(index: int = 0) -> torch.device:
    return torch.device("cuda", index) if torch.cuda.is_available() else torch.device("cpu")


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
