"""What keeps the fused kernel from running here, as far as can be told without building it."""

import os
import shutil
import subprocess
import sysconfig
from importlib.util import find_spec

import torch

MAX_HEAD_SIZE = 128


def kernel_obstacle(device: torch.device, dtype: torch.dtype, head_size: int) -> str | None:
    if device.type == "cuda" and torch.cuda.get_device_capability(device) < (8, 0):
        return "it needs a card of compute capability 8.0 or later"
    if not find_spec("triton"):
        return "Triton is not installed (pip install triton)"
    if head_size > MAX_HEAD_SIZE:
        return f"it takes heads of up to {MAX_HEAD_SIZE} dimensions, not {head_size}"
    if device.type == "cuda":
        return compiler_obstacle()
    if device.type != "cpu" or os.environ.get("TRITON_INTERPRET") != "1":
        return "it needs an NVIDIA GPU"
    return "Triton's interpreter miscalculates in bf16" if dtype == torch.bfloat16 else None


def compiler_obstacle() -> str | None:
    """Why Triton, and so `torch.compile` on a GPU, can't build its launcher here, with the remedy."""
    # The compiler and the headers are looked for as in triton/runtime/build.py.
    compiler = os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")
    if not compiler or not shutil.which(compiler):
        missing = f"CC names {compiler}, which is not a program" if compiler else "there is no C compiler"
        return f"{missing} (install gcc, as with `apt install build-essential`, or set CC to a C compiler)"
    scheme = sysconfig.get_default_scheme().replace("posix_local", "posix_prefix")
    command = [compiler, "-fsyntax-only", f"-I{sysconfig.get_path('include', scheme)}", "-x", "c", "-"]
    if subprocess.run(command, input=b"#include <Python.h>\n", capture_output=True).returncode:
        package = f"python{sysconfig.get_python_version()}-dev"
        return f"{compiler} can't compile Python.h (install the headers, as with `apt install {package} libc6-dev`)"
    return None
