"""Xu and Yang's two experiments, our defaults, and the first paper's LSTM baselines, into docs/results.md.

    python -m benchmarks.light_experiments DATA --work DIR [--jobs N]

DATA holds sentiment/{shopping,hotel,weibo}/{train,dev,test}.*, lexicons/ and corpus/. Run again, it carries on.
"""

import argparse
import csv
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from benchmarks.harness import markdown_table
from cwsxlnet.configs.folders import replacing
from cwsxlnet.preprocess.readers import ReadOptions
from cwsxlnet.preprocess.readers.labelled import read_examples

DOCS = Path(__file__).parent.parent / "docs"
WEIBO_ROWS = 20_000
FEATURES = ["W2V", "SL-W2V", "SL-W2V-Plus"]
SINGLE = ["cnn", "lstm", "bilstm"]
SECOND = ["svm", *SINGLE, "cnn-bilstm", "cnn-bilstm-attention"]
NAMES = {"cnn": "CNN", "lstm": "LSTM", "bilstm": "BiLSTM", "svm": "SVM", "attention": "Attention"}
METRICS = {"accuracy": "Accuracy", "precision": "Precision", "recall": "Recall", "f1": "F1"}
Scores = dict[str, Any]


@dataclass
class Lab:
    data: Path
    work: Path
    threads: int

    def file(self, dataset: str, split: str) -> Path:
        whole = next((self.data / "sentiment" / dataset).glob(f"{split}.*"))
        if (dataset, split) != ("weibo", "train"):
            return whole
        if not (part := self.work / "weibo-train.csv").exists():
            rows = [example[:2] for example in read_examples(whole, ReadOptions())[:WEIBO_ROWS]]
            with replacing(part) as partial, partial.open("w", encoding="utf-8", newline="") as file:
                csv.writer(file).writerows([("text", "label"), *rows])
        return part

    def run(self, *words: object) -> str:
        command, threads = [sys.executable, "-m", "cwsxlnet", *map(str, words)], {"OMP_NUM_THREADS": str(self.threads)}
        return subprocess.check_output(command, env=os.environ | threads, text=True)

    def make(self, name: str, dataset: str, *words: object) -> Path:
        """Whatever is trained, the dataset's dev and test texts are kept out."""
        if not (self.work / name).exists():
            unseen = [word for split in ("dev", "test") for word in ("--exclude", self.file(dataset, split))]
            self.run(*words, *unseen, "--out", self.work / name)
        return self.work / name

    def vectors(self, dataset: str, features: str) -> Path:
        lexicons = self.data / "lexicons"
        words: list[object] = [self.file(dataset, "train")]
        if features in FEATURES:
            words += ["--config", "paper", "--stopwords", lexicons / "hit_stopwords.txt"]
        if features == "SL-W2V":
            words += ["--lexicon", lexicons / "hownet", "--lexicon", lexicons / "dutir"]
        if features == "SL-W2V-Plus":
            words = [self.data / "corpus", "--continue-from", self.vectors(dataset, "SL-W2V")]
        return self.make(f"{dataset}-{features}", dataset, "word2vec", *words, "--workers", self.threads)

    def scores(self, dataset: str, features: str, head: str) -> Scores:
        saved = self.work / f"{dataset}-{features}-{head}.json"
        if not saved.exists():
            model = ["tfidf"] if head == "tfidf" else [self.vectors(dataset, features), "--head", head]
            files = ["--train", self.file(dataset, "train"), "--dev", self.file(dataset, "dev")]
            classifier = self.make(saved.stem, dataset, "finetune", "--model", *model, *files)
            saved.write_text(self.run("evaluate", classifier, self.file(dataset, "test"), "--json"))
        return json.loads(saved.read_text())


def title(head: str) -> str:
    return "TF-IDF + SVM" if head == "tfidf" else "-".join(NAMES[part] for part in head.split("-"))


def table(columns: list[str], rows: list[tuple[list[str], Scores]]) -> str:
    def cell(scores: Scores, key: str) -> str:
        low, high = scores["intervals"][key]
        return f"{100 * scores[key]:.2f}" + f" ({100 * low:.1f}–{100 * high:.1f})" * (key in ("accuracy", "f1"))

    return markdown_table(
        [*columns, *METRICS.values()], [[*names, *(cell(s, key) for key in METRICS)] for names, s in rows]
    )


def draw(results: dict[tuple[str, str, str], Scores]) -> None:
    figure = Figure((10, 3.6), layout="constrained")
    for axes, key in zip(figure.subplots(1, 2, sharey=True), ("accuracy", "f1"), strict=True):
        for offset, features in enumerate(FEATURES, -1):
            found = [results["shopping", features, head] for head in SINGLE]
            values, bounds = (
                100 * np.array([s[key] for s in found]),
                100 * np.array([s["intervals"][key] for s in found]),
            )
            axes.bar(np.arange(3) + offset * 0.27, values, 0.25, yerr=abs(bounds.T - values), capsize=3, label=features)
        axes.set(
            title=f"{METRICS[key]} (%), with 95% intervals",
            ylim=(86, 94),
            xticks=range(3),
            xticklabels=map(title, SINGLE),
        )
    axes.legend(ncols=3, loc="upper center", frameon=False)
    figure.savefig(DOCS / "experiment-1.png", dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--work", type=Path, required=True, help="for the vectors and classifiers")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="trainings at once, which share the cores")
    arguments = parser.parse_args()
    lab = Lab(arguments.data, arguments.work, max(1, (os.cpu_count() or 1) // arguments.jobs))

    tables = {
        "experiment-1": [("shopping", features, head) for head in SINGLE for features in FEATURES],
        "experiment-2": [("shopping", "SL-W2V-Plus", head) for head in SECOND],
        "defaults": [("shopping", "defaults", head) for head in ("cnn-bilstm-attention", "tfidf")],
        **{name: [(name, "defaults", head) for head in ("lstm", "bilstm", "tfidf")] for name in ("hotel", "weibo")},
    }
    runs = list(dict.fromkeys(run for rows in tables.values() for run in rows))
    with ThreadPoolExecutor(arguments.jobs) as pool:
        # SL-W2V-Plus makes SL-W2V on its way.
        list(pool.map(lambda pair: lab.vectors(*pair), sorted({run[:2] for run in runs if run[1] != "SL-W2V"})))
        results = dict(zip(runs, pool.map(lambda run: lab.scores(*run), runs), strict=True))

    draw(results)
    page = (DOCS / "results.md").read_text(encoding="utf-8")
    for name, rows in tables.items():
        width = 2 if name == "experiment-1" else 1
        text = table(["Model", "Features"][:width], [([title(run[2]), run[1]][:width], results[run]) for run in rows])
        page = re.sub(rf"(<!-- {name} -->\n).*?(<!-- end -->)", rf"\g<1>{text}\n\2", page, flags=re.DOTALL)
    (DOCS / "results.md").write_text(page, encoding="utf-8")


if __name__ == "__main__":
    main()
