"""Compiles the attention kernels for real cards, without needing one, and prints what the compiler reports."""

import argparse
import re
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from cwsxlnet.model.attention import kernels
from cwsxlnet.model.attention.candidates import Tile, candidates

CARDS = (80, 86, 89, 90)
KERNELS = {"forward": ["forward"], "backward": ["backward_queries", "backward_keys"]}
_TYPES = {torch.bfloat16: "*bf16", torch.float16: "*fp16", torch.float32: "*fp32"}
_FIXED_TYPES = {
    **dict.fromkeys(["Queries", "Keys", "Direction"], "*i32"),
    **dict.fromkeys(["LogSum", "Mean", "DWordBias"], "*fp32"),
    **dict.fromkeys(["B", "Q", "K"], "i32"),
    "Seed": "*i64",
    "dropout": "fp32",
}


class Report(NamedTuple):
    registers: int
    stack_bytes: int  # spilled registers
    spills_in_loop: int  # instructions that move them, in the main loop
    loop_instructions: int
    shared_bytes: int
    products: str  # wgmma is Hopper's warp-group instruction, and mma the older one


def variants(dtype: torch.dtype, size: int) -> Iterator[tuple[str, bool, Tile]]:
    """Each binary that tuning may build: its kernel, whether it is the content stream's, and its tile."""
    for stage, names in KERNELS.items():
        tiles = candidates(stage, dtype, size)
        for name in names:
            yield from ((name, True, tile) for tile in tiles)
            yield from ((name, False, tile) for tile in dict.fromkeys(tile.for_targets() for tile in tiles))


def compile_kernel(name: str, consecutive: bool, tile: Tile, card: int, dtype: torch.dtype, size: int) -> Any:
    kernel: Any = getattr(kernels, name)
    constants = {"H": 12, "D": size, "M": tile.rows, "N": tile.keys, "CONSECUTIVE": consecutive}
    types = _FIXED_TYPES | dict.fromkeys(constants, "constexpr") | ({"DTable": "*fp32"} if consecutive else {})
    signature = {argument: types.get(argument, _TYPES[dtype]) for argument in kernel.arg_names}
    # A real launch tells the compiler that PyTorch's allocations are aligned.
    aligned = {
        (parameter.num,): [["tt.divisibility", 16]]
        for parameter in kernel.params
        if signature[parameter.name].startswith("*") and not parameter.do_not_specialize
    }
    return triton.compile(ASTSource(kernel, signature, constants, aligned), GPUTarget("cuda", card, 32), tile.options)


def report(compiled: Any) -> Report:
    """Read from the binary itself, which saves running ptxas again."""
    with tempfile.TemporaryDirectory() as folder:
        binary = Path(folder, "kernel.cubin")
        binary.write_bytes(compiled.asm["cubin"])
        usage = subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, "-res-usage", binary], text=True)
        code = subprocess.check_output(
            [triton.knobs.nvidia.nvdisasm.path, "-c", "-ndf", binary], text=True, stderr=subprocess.DEVNULL
        )
    registers, stack = (int(re.findall(rf"{what}:(\d+)", usage)[0]) for what in ("REG", "STACK"))
    loop = _main_loop(code)
    products = "wgmma" if "HGMMA" in loop else "mma" if "HMMA" in loop else "none"
    if products == "wgmma" and loop.count("WARPGROUP.DEPBAR") >= loop.count("HGMMA"):
        products = "wgmma, serialised"  # ptxas has made each wait for the last
    spills = len(re.findall(r"\b(STL|LDL)\b", loop))
    return Report(registers, stack, spills, loop.count(";"), compiled.metadata.shared, products)


def _main_loop(code: str) -> str:
    """The longest stretch from a label to a branch back to it."""
    labels = {found[1]: found.start() for found in re.finditer(r"^(\.L_x_\d+):", code, re.MULTILINE)}
    branches = re.finditer(r"BRA.*(\.L_x_\d+)", code)
    return max((code[labels[branch[1]] : branch.end()] for branch in branches), key=len)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cards", type=int, nargs="+", default=CARDS, help="compute capabilities, such as 90")
    parser.add_argument("--head-size", type=int, default=64)
    parser.add_argument("--dtype", choices=["bfloat16", "float16", "float32"], default="bfloat16")
    arguments = parser.parse_args()
    dtype, size = getattr(torch, arguments.dtype), arguments.head_size

    columns = ["card", "kernel", "stream", "tile", *Report._fields]
    print("", *columns, "", sep=" | ")
    print("|---" * len(columns) + "|")
    for card in arguments.cards:
        for name, consecutive, tile in variants(dtype, size):
            found = report(compile_kernel(name, consecutive, tile, card, dtype, size))
            print(
                "", f"sm_{card}", name, "content" if consecutive else "query", tile, *found, "", sep=" | ", flush=True
            )


if __name__ == "__main__":
    main()
