"""What the accuracy experiments share: the data sets, resumable steps, and their tables in docs/results.md."""

import argparse
import csv
import json
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.harness import markdown_table
from cwsxlnet.files.atomic import replacing
from cwsxlnet.files.folders import MANIFEST
from cwsxlnet.files.readers import ReadOptions
from cwsxlnet.files.readers.labelled import read_examples

DOCS = Path(__file__).parent.parent / "docs"
METRICS = {"accuracy": "Accuracy", "precision": "Precision", "recall": "Recall", "f1": "F1"}
WEIBO_ROWS = 20_000
Scores = dict[str, Any]


@dataclass
class Lab:
    data: Path
    work: Path
    jobs: int

    @classmethod
    def from_arguments(cls, parser: argparse.ArgumentParser, jobs: int | None) -> tuple["Lab", argparse.Namespace]:
        parser.add_argument("data", type=Path)
        parser.add_argument("--work", type=Path, required=True, help="for all that is trained")
        parser.add_argument("--jobs", type=int, default=jobs or 1, help="trainings at once, which share the cores")
        arguments = parser.parse_args()
        return cls(arguments.data, arguments.work, arguments.jobs), arguments

    @property
    def threads(self) -> int:
        return max(1, (os.cpu_count() or 1) // self.jobs)

    def file(self, dataset: str, split: str) -> Path:
        """`weibo-plain` is `weibo` without its bracketed emoticons."""
        name, _, plain = dataset.partition("-")
        whole = next((self.data / "sentiment" / name).glob(f"{split}.*"))
        if name != "weibo":
            return whole
        if not (part := self.work / f"{dataset}-{split}.csv").exists():
            examples = read_examples(whole, ReadOptions())[:WEIBO_ROWS]
            rows = [(re.sub(r"\[[^][]*\]", "", e.text) if plain else e.text, e.label) for e in examples]
            with replacing(part) as partial, partial.open("w", encoding="utf-8", newline="") as file:
                csv.writer(file).writerows([("text", "label"), *rows])
        return part

    def unseen(self, dataset: str) -> list[object]:
        """The options that keep its dev and test texts out of a training."""
        return [word for split in ("dev", "test") for word in ("--exclude", self.file(dataset, split))]

    def run(self, *words: object) -> str:
        command, threads = [sys.executable, "-m", "cwsxlnet", *map(str, words)], {"OMP_NUM_THREADS": str(self.threads)}
        return subprocess.check_output(command, env=os.environ | threads, text=True)

    def make(self, name: str, *words: object) -> Path:
        if not (self.work / name / MANIFEST).exists():
            self.run(*words, "--out", self.work / name)
        return self.work / name

    def classifier(self, name: str, dataset: str, model: object, *words: object) -> Path:
        files = ["--train", self.file(dataset, "train"), "--dev", self.file(dataset, "dev")]
        # ChnSentiCorp's published split has copies on both sides, and others' figures include them.
        unseen = [] if dataset == "chnsenticorp" else self.unseen(dataset)
        return self.make(name, "finetune", "--model", model, *words, *files, *unseen)

    def scores(self, classifier: Path, dataset: str) -> Scores:
        saved = self.work / f"{classifier.name}.json"
        if not saved.exists():
            saved.write_text(self.run("evaluate", classifier, self.file(dataset, "test"), "--json"))
        return json.loads(saved.read_text())


def percent(value: float, interval: list[float] | None = None) -> str:
    return f"{100 * value:.2f}" + (f" ({100 * interval[0]:.1f}–{100 * interval[1]:.1f})" if interval else "")


def score_cells(scores: Scores) -> list[str]:
    return [percent(scores[key], scores["intervals"][key] * (key in ("accuracy", "f1"))) for key in METRICS]


def score_table(columns: list[str], rows: list[tuple[list[str], Scores]]) -> str:
    return markdown_table([*columns, *METRICS.values()], [[*names, *score_cells(scores)] for names, scores in rows])


def published_rows(name: str) -> list[list[str]]:
    return [line.strip("| ").split(" | ") for line in _around(name)[1].splitlines()[2:]]


def publish(name: str, table: str) -> None:
    before, _, after = _around(name)
    (DOCS / "results.md").write_text(f"{before}{table}\n{after}", encoding="utf-8")


def _around(name: str) -> list[str]:
    """docs/results.md in three parts, of which the second is the table that follows the comment of this name."""
    page = (DOCS / "results.md").read_text(encoding="utf-8")
    return re.split(rf"(?<=<!-- {name} -->\n)(.*?)(?=<!-- end -->)", page, maxsplit=1, flags=re.DOTALL)
