"""The checks that need no other rank."""

import logging
import shutil

import torch

from cwsxlnet.doctor.findings import Finding
from cwsxlnet.doctor.ray_probe import start_a_worker
from cwsxlnet.launcher.spawning import run_processes
from cwsxlnet.model.attention import compiler_obstacle
from cwsxlnet.model.hardware import driver_obstacle, has_native_bf16
from cwsxlnet.runtime.cores import usable_cores
from cwsxlnet.runtime.errors import UserError

log = logging.getLogger(__name__)


def driver() -> Finding:
    version = f"PyTorch {torch.__version__}"
    if obstacle := driver_obstacle():
        return Finding("driver", "failed", f"{version} can't use the GPU", obstacle)
    if torch.cuda.is_available():
        card = torch.cuda.get_device_properties(0)
        cards = f"{torch.cuda.device_count()} × {card.name}, {card.total_memory / 2**30:.0f} GiB"
        return Finding("driver", "ok", f"{cards}, capability {card.major}.{card.minor}; {version}")
    if not torch.version.cuda and shutil.which("nvidia-smi"):
        remedy = "For the GPU, install a CUDA build of PyTorch: https://pytorch.org/get-started/locally/"
        return Finding("driver", "warning", f"there is an NVIDIA driver, but {version} is built for CPUs", remedy)
    bf16 = "with" if has_native_bf16(torch.device("cpu")) else "without"
    return Finding("driver", "ok", f"no GPU; {usable_cores()} CPU cores {bf16} bf16; {version}")


def compiler() -> Finding:
    obstacle = compiler_obstacle()
    if not obstacle:
        return Finding("compiler", "ok", "a C compiler builds against Python.h")
    if not torch.cuda.is_available():
        return Finding("compiler", "skipped", f"only a GPU would need one, and {obstacle}")
    return Finding(
        "compiler", "warning", "neither the fused kernel nor torch.compile can be built", f"Here {obstacle}."
    )


def ray() -> Finding:
    log.info("Checking Ray.")
    try:
        (seconds,) = run_processes(start_a_worker, [{}])
    except (UserError, OSError, RuntimeError) as error:
        remedy = "`preprocess` needs Ray, loopback ports, and room in $TMPDIR. A plain `pip install` brings Ray."
        return Finding.of_error("Ray", error, remedy)
    return Finding("Ray", "ok", f"a worker answered on loopback after {seconds:.0f} s")
