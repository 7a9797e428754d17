"""What the benchmarks share: running our commands, isolating a peer, and printing a table."""

import json
import multiprocessing
import platform
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import torch


def cwsxlnet(*words: object, **options: Any) -> float:
    """Runs a command as a user would, and returns its seconds."""
    start = time.perf_counter()
    done = subprocess.run([sys.executable, "-m", "cwsxlnet", *map(str, words)], capture_output=True, **options)
    if done.returncode:
        raise RuntimeError(done.stderr.decode())
    return time.perf_counter() - start


def isolated[T](function: Callable[..., T], *arguments: object) -> T:
    """In a new process, so that its memory is its own and neither side warms the other up."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def read_metrics(run: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]


def markdown_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    def cell(value: object) -> str:
        if isinstance(value, float):
            return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
        return str(value)

    return "\n".join("| " + " | ".join(map(cell, row)) + " |" for row in [header, ["---"] * len(header), *rows])


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    device = torch.cuda.get_device_name() if torch.cuda.is_available() else platform.machine()
    print(f"\n{device}, {torch.get_num_threads()} threads, torch {torch.__version__}\n")
    print(markdown_table(header, rows))
