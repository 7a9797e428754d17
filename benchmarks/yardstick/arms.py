"""One model's fine-tunings. Each is done once, and leaves only its marks on the dev and the test rows."""

import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.yardstick.entities import Tagger
from benchmarks.yardstick.tasks import ENTITIES, TASKS, Marks, score
from cwsxlnet import api
from cwsxlnet.configs.stages import TFIDF
from cwsxlnet.files.atomic import replacing
from cwsxlnet.files.folders import fingerprint
from cwsxlnet.files.readers import ReadOptions
from cwsxlnet.files.readers.labelled import read_examples
from cwsxlnet.sentiment.training.finetuning import starting_point

_RATE_STEP = 2.5


@dataclass(frozen=True)
class Arm:
    model: str
    settings: Mapping[str, Any]
    data: Path
    work: Path
    split: str  # whose marks are wanted

    @property
    def tasks(self) -> list[str]:
        return [task for task in TASKS if self.model != TFIDF or task != ENTITIES]

    def marks(self, task: str, seeds: int, tune: bool) -> Marks:
        """The rate is chosen on dev, with the first seed."""
        if self.model == TFIDF:  # `finetune` chooses its C on dev, and nothing in it is random
            return self._trial(task, {}, self.split)[None]
        rate = starting_point(self.model, None, self.settings, None)[1].finetune.learning_rate

        def trial(rate: float, seed: int, split: str) -> Marks:
            return self._trial(task, {"finetune.learning_rate": float(f"{rate:.3g}"), "finetune.seed": seed}, split)

        if tune:
            rate *= _RATE_STEP ** climb(lambda power: score(trial(rate * _RATE_STEP**power, 0, "dev")[None]))
        return np.stack([trial(rate, seed, self.split) for seed in range(seeds)])

    def _trial(self, task: str, choices: Mapping[str, Any], split: str) -> Marks:
        settings = {**self.settings, **choices}
        start, chosen = starting_point(self.model, None, settings, None)
        name = fingerprint([start and start.manifest["fingerprint"], repr(chosen), task])
        if (saved := self.work / f"{name}-{split}.npy").exists():
            return np.load(saved)

        files = {part: TASKS[task].file(self.data, part) for part in ("train", "dev", "test")}
        with tempfile.TemporaryDirectory(dir=self.work) as scratch:
            if start and task == ENTITIES:
                tagger = Tagger(start, chosen, files["train"])
                tagger.fit()
                mark = tagger.marks
            else:
                made = api.finetune(
                    self.model, files["train"], Path(scratch, "out"), dev=files["dev"], settings=settings
                )
                mark = _marker(made)
            for part in {"dev", self.split}:  # test rows are never read unless they were asked for
                with replacing(self.work / f"{name}-{part}.npy") as partial, partial.open("wb") as file:
                    np.save(file, mark(files[part]))
        return np.load(saved)


def climb(height: Callable[[int], float]) -> int:
    """From 0, to a whole number that is no lower than either of its neighbours."""
    best = 0
    for direction in 1, -1:
        while height(best + direction) > height(best):
            best += direction
    return best


def _marker(made: api.ClassifierFolder) -> Callable[[Path], Marks]:
    def mark(file: Path) -> Marks:
        rows = read_examples(file, ReadOptions())
        answers = made.predict([row.text for row in rows])
        return np.array([(answer.label == row.label, 1) for row, answer in zip(rows, answers, strict=True)], float)

    return mark
