"""A whole pre-training step, through `deepspeed launcher/pretrain.py`, beside `XLNetLMHeadModel`.

python -m benchmarks.pretraining SHARDS [--case NAME]... [--compiled] [--as-installed]

The peer gets the allocator setting that our commands give themselves, except under --as-installed.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.harness import isolated, print_table, read_metrics
from benchmarks.peers import pretraining_steps
from cwsxlnet.configs.loading import load_settings, parse_overrides
from cwsxlnet.configs.settings import Settings
from cwsxlnet.configs.stages import PRETRAIN
from cwsxlnet.files.folders import read_manifest
from cwsxlnet.launcher.tensors import to_tensors
from cwsxlnet.model.encoder import Sequences, Targets
from cwsxlnet.model.hardware import DTYPES, best_device, choose_precision, peak_memory
from cwsxlnet.runtime.allocator import keep_freed_memory
from cwsxlnet.shards.lanes import Lanes
from cwsxlnet.shards.mixture import Mixture
from cwsxlnet.shards.shard_set import ShardSet


def lengths(length: int) -> list[str]:
    shares = {"seq_len": 1, "reuse_len": 1 / 2, "perm_size": 1 / 2, "mem_len": 3 / 4, "num_predict": 1 / 6}
    return [f"data.{key}={int(length * share)}" for key, share in shares.items()]


# The preset, its overrides, and how many of the peer's steps to time. Ours are quicker, so we time twice as many.
CASES = {
    "paper-size": ("base", ["train.batch_size=4"], 6),
    "fp32": ("base", ["train.batch_size=4", "train.precision=fp32"], 2),
    "tiny": ("tiny", [], 40),
    "12-layers": ("base", ["model.n_layer=12", "train.batch_size=4"], 2),
    "length-128": ("base", [*lengths(128), "train.batch_size=32"], 2),
    "length-1024": ("base", [*lengths(1024), "train.batch_size=2"], 2),
}
WARM_UP = 4  # our memory is full from the third step, and the heap has stopped growing by the fifth


def ours(shards: Path, preset: str, overrides: list[str], steps: int) -> tuple[float, float, int]:
    """Sequences a second, peak GiB, and the micro-batch size that it chose."""
    script = Path(__file__).parent.parent / "launcher" / "pretrain.py"
    with tempfile.TemporaryDirectory() as run:
        command = [Path(sys.executable).with_name("deepspeed"), "--num_gpus", "1", script, "--config", preset]
        command += ["--data", shards, "--out", run, *overrides]
        command += [f"train.steps={WARM_UP + 2 * steps}", "train.log_every=1", "train.eval_batches=1"]
        subprocess.run(command, check=True, capture_output=True)
        lines = read_metrics(Path(run))[WARM_UP:]
        micro_batch_size = read_manifest(Path(run))["plan"]["micro_batch_size"]
    return (
        statistics.median(line["sequences_per_second"] for line in lines),
        lines[-1]["peak_memory_gib"],
        micro_batch_size,
    )


def peer(folder: Path, settings: Settings, steps: int, size: int, mode: str) -> tuple[float, float]:
    compiled = mode == "compiled"
    if mode != "as installed":
        keep_freed_memory()
    shards, device, count = ShardSet(folder), best_device(), settings.train.batch_size
    lanes = Lanes(Mixture([shards.splits["train"]]), shards.special, settings.data, count, seed=0)

    def micro_batch(step: int, first: int) -> tuple[Sequences, Targets]:
        return to_tensors(lanes.batch(step, range(first, first + size)), device)

    batches = ([micro_batch(step, first) for first in range(0, count, size)] for step in range(1 + compiled + steps))
    dtype = DTYPES[choose_precision(settings.train.precision, device)]
    seconds = pretraining_steps(settings, shards.vocab_size, batches, dtype, device, compiled)
    return count / statistics.median(seconds[-steps:]), peak_memory(device) / 2**30


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shards", type=Path)
    parser.add_argument("--case", action="append", choices=CASES, help="default: paper-size")
    parser.add_argument("--compiled", action="store_true", help="also time the peer under torch.compile")
    parser.add_argument("--as-installed", action="store_true", help="also time it with glibc's own allocator settings")
    arguments = parser.parse_args()
    modes = ["eager"] + ["compiled"] * arguments.compiled + ["as installed"] * arguments.as_installed

    rows = []
    for case in arguments.case or ["paper-size"]:
        preset, overrides, steps = CASES[case]
        settings = load_settings(PRETRAIN, preset, parse_overrides(overrides))
        speed, memory, size = ours(arguments.shards, preset, overrides, steps)
        size = max(2, size)  # the peer reverses half of each micro-batch
        precision = choose_precision(settings.train.precision, best_device())
        for mode in modes:
            peer_speed, peer_memory = isolated(peer, arguments.shards, settings, steps, size, mode)
            rows.append([case, precision, mode, speed, peer_speed, speed / peer_speed, memory, peer_memory])
    print_table(["Case", "Precision", "Peer", "Our seq/s", "Peer's seq/s", "Ratio", "Our GiB", "Peer's GiB"], rows)


if __name__ == "__main__":
    main()
