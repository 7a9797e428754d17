"""Fine-tunes each model on the five tasks, and prints its scores and the first model's lead over it.

    python -m benchmarks.yardstick DATA --work DIR MODEL... [--test] [--quick] [--set SECTION.KEY=VALUE]...

A model is a folder or `tfidf`. Scores are on dev rows until `--test` is given. Run again, it carries on.
"""

import argparse
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from benchmarks.harness import markdown_table
from benchmarks.yardstick.arms import Arm
from benchmarks.yardstick.tasks import ENTITIES, TASKS, Marks, gain, score
from cwsxlnet.configs.loading import parse_overrides
from cwsxlnet.runtime.allocator import keep_freed_memory

SEEDS = 3
FOUR = [task for task in TASKS if task != ENTITIES]
COLUMNS = {task: [task] for task in FOUR} | {"Mean of four": FOUR, ENTITIES: [ENTITIES], "Mean of five": list(TASKS)}
Results = Mapping[str, Marks]  # by task


def scores(results: Results) -> list[str]:
    return [
        f"{np.mean([score(results[task]) for task in tasks]):.1f}" if results.keys() >= set(tasks) else ""
        for tasks in COLUMNS.values()
    ]


def leads(ours: Results, theirs: Results) -> list[str]:
    shared = ours.keys() & theirs.keys()
    return [
        "{:+.1f} ({:+.1f} to {:+.1f})".format(*gain(ours, theirs, tasks)) if shared >= set(tasks) else ""
        for tasks in COLUMNS.values()
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--test", action="store_true", help="score the test rows")
    parser.add_argument("--quick", action="store_true", help="one seed, at the model's own rate")
    parser.add_argument("--task", action="append", choices=list(TASKS), help="only these")
    parser.add_argument("--set", action="append", default=[], help="a fine-tuning setting")
    arguments = parser.parse_args()
    keep_freed_memory()
    arguments.work.mkdir(parents=True, exist_ok=True)

    results = {}
    for model in arguments.models:
        split = "test" if arguments.test else "dev"
        arm = Arm(model, parse_overrides(arguments.set), arguments.data, arguments.work, split)
        tasks = [task for task in arm.tasks if task in (arguments.task or TASKS)]
        seeds = 1 if arguments.quick else SEEDS
        results[Path(model).name] = {task: arm.marks(task, seeds, tune=not arguments.quick) for task in tasks}

    first, *others = results
    rows = [[name, *scores(found)] for name, found in results.items()]
    rows += [[f"{first} over {name}", *leads(results[first], results[name])] for name in others]
    print(markdown_table(["Model", *COLUMNS], rows))


if __name__ == "__main__":
    main()
