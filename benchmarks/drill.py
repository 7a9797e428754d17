"""Kills `preprocess` and `pretrain` at random moments, and checks that each ends as an undisturbed job does.

python -m benchmarks.drill CORPUS... [--kills 15] [--ranks 1]
"""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.harness import cwsxlnet, read_metrics
from cwsxlnet.files.atomic import partial_path
from cwsxlnet.files.folders import checksums

STEPS_PER_KILL = 30


def kill_during(words: list[object], progress: Callable[[], object], longest_wait: float, rng: random.Random) -> bool:
    """Waits for `progress()` to change and a random time more, then kills every process. False if it ended first."""
    command, before = [sys.executable, "-m", "cwsxlnet", *map(str, words)], progress()
    with psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as job:
        while job.poll() is None and progress() in (before, None):
            time.sleep(0.002)
        with suppress(psutil.TimeoutExpired):
            if job.wait(rng.uniform(0, longest_wait)):
                raise RuntimeError(f"{command} failed by itself")
            return False
        job.suspend()  # so that it starts nothing new
        for process in [*job.children(recursive=True), job]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
    return True


def preprocess_words(corpus: list[str], out: Path, workers: int) -> list[object]:
    options = ["--segmenter", "jieba", "--config", "tiny", "preprocess.shard_characters=50000"]
    return ["preprocess", *corpus, "--out", out, "--workers", workers, *options]


def pretrain_words(folder: Path, name: str, steps: int) -> list[object]:
    settings = [f"train.steps={steps}", "train.batch_size=4", "model.dropout=0.1", "model.attention_dropout=0.1"]
    settings += ["train.checkpoint_every=5", "train.log_every=3", "train.eval_every=20", "train.eval_batches=1"]
    return ["pretrain", "--config", "tiny", "--data", folder / "shards", "--out", folder / name, *settings]


def outcome(run: Path) -> object:
    curve = [(line["step"], line["loss"], line.get("held_out_loss")) for line in read_metrics(run)]
    return curve, checksums(run / "model")


def drill_preprocess(corpus: list[str], folder: Path, kills: int, rng: random.Random) -> None:
    def words(name: str, workers: int) -> list[object]:
        return preprocess_words(corpus, folder / name, workers)

    def receipts() -> int | None:
        return len(list(partial_path(folder / "killed").glob("work/0*.json"))) or None

    cwsxlnet(*words("shards", 2))
    done = 0
    while done < kills and kill_during(words("killed", rng.choice([1, 2])), receipts, 0.4, rng):
        done += 1
    if not (folder / "killed").exists():
        cwsxlnet(*words("killed", 2))
    assert checksums(folder / "killed") == checksums(folder / "shards")
    print(f"preprocess: killed {done} times; every file is the same, byte for byte")


def drill_pretrain(folder: Path, kills: int, ranks: int, rng: random.Random) -> None:
    def words(name: str) -> list[object]:
        return [*pretrain_words(folder, name, STEPS_PER_KILL * kills), "--ranks", ranks]

    def saving() -> frozenset[Path] | None:
        return frozenset((folder / "killed-run" / "checkpoints").glob(".step-*")) or None

    cwsxlnet(*words("run"))
    done = mid_save = 0
    while done < kills and kill_during(words("killed-run"), saving, rng.choice([0.02, 1.0]), rng):
        done, mid_save = done + 1, mid_save + bool(saving())
    cwsxlnet(*words("killed-run"))
    assert outcome(folder / "killed-run") == outcome(folder / "run")
    print(f"pretrain: killed {done} times, {mid_save} of them mid-save; the losses and weights are the same")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", nargs="+")
    parser.add_argument("--kills", type=int, default=15, help="of each job, at most")
    parser.add_argument("--ranks", type=int, default=1)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    rng = random.Random(arguments.seed)
    with tempfile.TemporaryDirectory() as folder:
        drill_preprocess(arguments.corpus, Path(folder), arguments.kills, rng)
        drill_pretrain(Path(folder), arguments.kills, arguments.ranks, rng)


if __name__ == "__main__":
    main()
