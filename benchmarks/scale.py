"""How long the loader takes to give its first batch, and its memory, for a shard set the size of a large corpus.

    python -m benchmarks.scale SHARDS [--gigabytes 1 100]

The manifest and the index have their real sizes, but every entry points at the first shard of SHARDS.
"""

import argparse
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.harness import isolated, print_table
from cwsxlnet.configs.settings import DataSettings
from cwsxlnet.shards.lanes import Lanes
from cwsxlnet.shards.mixture import Mixture
from cwsxlnet.shards.read_ahead import read_ahead
from cwsxlnet.shards.shard_set import ShardSet, finish_shard_set

LANES, RANKS, STEPS = 2_048, 64, 200


def inflate(source: ShardSet, gigabytes: float, folder: Path) -> None:
    train = source.splits["train"]
    shard, rows = train.shards[0], train.index[train.index["shard"] == 0]
    (folder / shard.name).symlink_to((source.folder / shard.name).resolve())
    count = round(gigabytes * 1e9 / 3 / shard.characters)  # a Han character takes three bytes
    written = {"train": [(shard, rows)] * count, "held_out": []}
    finish_shard_set(folder, written, source.tokenizer_fingerprint, source.vocab_size, source.special, documents={})


def resume(folder: Path, step: int) -> tuple[int, float, float]:
    before, start = psutil.Process().memory_info().rss, time.perf_counter()
    shards = ShardSet(folder)
    lanes = Lanes(Mixture([shards.splits["train"]]), shards.special, DataSettings(), LANES, seed=0)
    with read_ahead(lanes, range(step, step + STEPS), range(LANES // RANKS)) as batches:
        next(batches)
        seconds = time.perf_counter() - start
        for _ in batches:
            pass
    return len(shards.splits["train"].shards), seconds, (psutil.Process().memory_info().rss - before) / 2**20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shards", type=Path)
    parser.add_argument("--gigabytes", type=float, nargs="+", default=[1, 100])
    arguments = parser.parse_args()
    rows = []
    for gigabytes in arguments.gigabytes:
        with tempfile.TemporaryDirectory() as folder:
            inflate(ShardSet(arguments.shards), gigabytes, Path(folder))
            rows += ([gigabytes, step, *isolated(resume, Path(folder), step)] for step in (0, 1_000_000))
    print_table(["GB of text", "Step", "Shards", "Seconds to the first batch", f"MiB after {STEPS} steps"], rows)


if __name__ == "__main__":
    main()
