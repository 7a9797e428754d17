"""Compiles the attention kernels for real cards, without needing one, and prints what the compiler reports."""

import itertools
import re
import subprocess
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from cwsxlnet.model.attention import fused, kernels

KERNELS = ("forward", "backward_queries", "backward_keys")
_TYPES = {torch.bfloat16: "*bf16", torch.float16: "*fp16", torch.float32: "*fp32"}
_FIXED_TYPES = {
    **dict.fromkeys(["Queries", "Keys", "Direction"], "*i32"),
    **dict.fromkeys(["LogSum", "Mean", "DTable", "DWordBias"], "*fp32"),
    "Seed": "*i64",
    "Q": "i32",
    "K": "i32",
    "dropout": "fp32",
}


class Report(NamedTuple):
    registers: int
    spilled_bytes: int
    shared_bytes: int
    tensor_cores: bool


def compile_kernel(name: str, capability: int, consecutive: bool, dtype: torch.dtype, size: int = 64) -> Report:
    kernel: Any = getattr(kernels, name)
    options = fused.launch_options(name, size, dtype, consecutive)
    constants = {"H": 12, "D": size, "T": options.pop("T"), "CONSECUTIVE": consecutive, "DROPOUT": True}
    signature = {
        argument: "constexpr" if argument in constants else _FIXED_TYPES.get(argument, _TYPES[dtype])
        for argument in kernel.arg_names
    }
    # A real launch tells the compiler that PyTorch's allocations are aligned.
    aligned = {(i,): [["tt.divisibility", 16]] for i, kind in enumerate(signature.values()) if kind.startswith("*")}
    source = ASTSource(kernel, signature, constants, aligned)
    compiled = triton.compile(source, target=GPUTarget("cuda", capability, 32), options=options)

    with tempfile.TemporaryDirectory() as folder:
        ptx = Path(folder, "kernel.ptx")
        ptx.write_text(compiled.asm["ptx"])
        card = f"sm_{capability}" + "a" * (capability >= 90)
        command = [triton.knobs.nvidia.ptxas.path, "-v", f"--gpu-name={card}", ptx, "-o", ptx.with_suffix(".o")]
        log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    registers, spilled = (int(re.findall(rf"(\d+) {what}", log)[0]) for what in ("registers", "bytes spill stores"))
    return Report(registers, spilled, compiled.metadata.shared, "mma" in compiled.asm["ptx"])


def main() -> None:
    print("| Card | Kernel | Stream | Registers | Spilled bytes | Shared bytes | Tensor cores |\n" + "|---" * 7 + "|")
    for capability, name, consecutive in itertools.product((80, 90), KERNELS, (True, False)):
        report = compile_kernel(name, capability, consecutive, torch.bfloat16)
        print("", f"sm_{capability}", name, "content" if consecutive else "query", *report, "", sep=" | ")


if __name__ == "__main__":
    main()
