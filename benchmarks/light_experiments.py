"""Xu and Yang's two experiments, our defaults, and the first paper's LSTM baselines, into docs/results.md.

    python -m benchmarks.light_experiments DATA --work DIR [--jobs N]

DATA holds sentiment/{shopping,hotel,weibo}/{train,dev,test}.*, lexicons/ and corpus/. Run again, it carries on.
"""

import argparse
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.lab import DOCS, METRICS, Lab, Scores, publish, score_table

FEATURES = ["W2V", "SL-W2V", "SL-W2V-Plus"]
SINGLE = ["cnn", "lstm", "bilstm"]
SECOND = ["svm", *SINGLE, "cnn-bilstm", "cnn-bilstm-attention"]
NAMES = {"cnn": "CNN", "lstm": "LSTM", "bilstm": "BiLSTM", "svm": "SVM", "attention": "Attention"}


def vectors(lab: Lab, dataset: str, features: str) -> Path:
    lexicons = lab.data / "lexicons"
    words: list[object] = [lab.file(dataset, "train")]
    if features in FEATURES:
        words += ["--config", "paper", "--stopwords", lexicons / "hit_stopwords.txt"]
    if features == "SL-W2V":
        words += ["--lexicon", lexicons / "hownet", "--lexicon", lexicons / "dutir"]
    if features == "SL-W2V-Plus":
        words = [lab.data / "corpus", "--continue-from", vectors(lab, dataset, "SL-W2V")]
    return lab.make(f"{dataset}-{features}", "word2vec", *words, "--workers", lab.threads, *lab.unseen(dataset))


def scores(lab: Lab, dataset: str, features: str, head: str) -> Scores:
    model = ["tfidf"] if head == "tfidf" else [vectors(lab, dataset, features), "--head", head]
    return lab.scores(lab.classifier(f"{dataset}-{features}-{head}", dataset, *model), dataset)


def title(head: str) -> str:
    return "TF-IDF + SVM" if head == "tfidf" else "-".join(NAMES[part] for part in head.split("-"))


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
    lab, _ = Lab.from_arguments(argparse.ArgumentParser(description=__doc__), os.cpu_count())
    tables = {
        "experiment-1": [("shopping", features, head) for head in SINGLE for features in FEATURES],
        "experiment-2": [("shopping", "SL-W2V-Plus", head) for head in SECOND],
        "defaults": [("shopping", "defaults", head) for head in ("cnn-bilstm-attention", "tfidf")],
        **{name: [(name, "defaults", head) for head in ("lstm", "bilstm", "tfidf")] for name in ("hotel", "weibo")},
    }
    runs = list(dict.fromkeys(run for rows in tables.values() for run in rows))
    with ThreadPoolExecutor(lab.jobs) as pool:
        # SL-W2V-Plus makes SL-W2V on its way.
        list(pool.map(lambda pair: vectors(lab, *pair), sorted({run[:2] for run in runs if run[1] != "SL-W2V"})))
        results = dict(zip(runs, pool.map(lambda run: scores(lab, *run), runs), strict=True))

    draw(results)
    for name, rows in tables.items():
        width = 2 if name == "experiment-1" else 1
        named = [([title(run[2]), run[1]][:width], results[run]) for run in rows]
        publish(name, score_table(["Model", "Features"][:width], named))


if __name__ == "__main__":
    main()
