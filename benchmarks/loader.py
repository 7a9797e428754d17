"""Building batches on one core, beside `DataCollatorForPermutationLanguageModeling`.

python -m benchmarks.loader SHARDS
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch
from transformers import BertTokenizer, DataCollatorForPermutationLanguageModeling

from benchmarks.harness import print_table
from cwsxlnet.configs.settings import DataSettings
from cwsxlnet.shards.lanes import Lanes
from cwsxlnet.shards.mixture import Mixture
from cwsxlnet.shards.shard_set import ShardSet

SECONDS = 3


def rate(build: Callable[[int], object], size: int) -> float:
    build(0)
    start, steps = time.perf_counter(), 0
    while time.perf_counter() - start < SECONDS:
        steps += 1
        build(steps)
    return steps * size / (time.perf_counter() - start)


def compare(shards: ShardSet, size: int) -> list[object]:
    """We read and check the shards as we go. The peer is handed its tokens."""
    lanes = Lanes(Mixture([shards.splits["train"]]), shards.special, DataSettings(), size, seed=0)
    special = {name: number for number, name in enumerate(["[UNK]", "[PAD]", "[MASK]", "[SEP]", "[CLS]"])}
    collator = DataCollatorForPermutationLanguageModeling(BertTokenizer(vocab=special))
    rows = list(torch.from_numpy(lanes.batch(0, range(size)).ids_BL).long())
    ours, theirs = rate(lambda step: lanes.batch(step, range(size)), size), rate(lambda _: collator(rows), size)
    return [size, ours, theirs, ours / theirs]


if __name__ == "__main__":
    torch.set_num_threads(1)
    results = [compare(ShardSet(Path(sys.argv[1])), size) for size in (8, 32, 256)]
    print_table(["Batch", "Our seq/s", "Peer's seq/s", "Ratio"], results)
