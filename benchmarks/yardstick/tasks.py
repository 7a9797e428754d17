"""The five tasks, and how their scores are compared. Shapes: S seeds, N rows."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# For each row, what it earned and what it could have. That is 1 or 0 out of 1 for accuracy. For F1, it is twice the
# spans that are right, out of those found and those that are there.
Marks = NDArray[np.float64]

_DRAWS = 2_000


class Task(NamedTuple):
    folder: str
    train: str

    def file(self, data: Path, split: str) -> Path:
        return data / self.folder / (self.train if split == "train" else split + Path(self.train).suffix)


ENTITIES = "entities"
TASKS = {
    "eprstmt": Task("sentiment/eprstmt", "train.csv"),
    "shopping": Task("sentiment/shopping", "train-500.csv"),
    "emotion": Task("sentiment/emotion", "train-1000.csv"),
    "titles": Task("tasks/news-titles", "train-1000.csv"),
    ENTITIES: Task("tasks/cluener", "train-3000.jsonl"),
}


def score(marks_SN2: Marks) -> float:
    earned, possible = marks_SN2.sum(1).T
    return float(100 * (earned / possible).mean())


def gain(ours: Mapping[str, Marks], theirs: Mapping[str, Marks], tasks: Sequence[str]) -> tuple[float, float, float]:
    """In the mean over these tasks, with its 95% interval. Both sides get the same rows, and their own seeds."""
    rng, gains = np.random.default_rng(0), np.zeros(_DRAWS)
    for task in tasks:
        rows = ours[task].shape[1]
        times_DN = rng.multinomial(rows, np.full(rows, 1 / rows), _DRAWS)
        gains += (_redrawn(ours[task], times_DN, rng) - _redrawn(theirs[task], times_DN, rng)) / len(tasks)
    low, high = np.quantile(gains, [0.025, 0.975])
    return float(np.mean([score(ours[task]) - score(theirs[task]) for task in tasks])), float(low), float(high)


def _redrawn(marks_SN2: Marks, times_DN: NDArray[np.int64], rng: np.random.Generator) -> NDArray[np.float64]:
    earned_DS, possible_DS = (times_DN @ marks_SN2[..., part].T for part in range(2))
    seeds_DS = rng.integers(len(marks_SN2), size=earned_DS.shape)
    return 100 * np.take_along_axis(earned_DS / possible_DS, seeds_DS, 1).mean(1)
