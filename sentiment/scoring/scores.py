"""Accuracy, precision, recall and F1, with intervals. All are functions of the confusion matrix."""

from typing import Any

import numpy as np

from cwsxlnet.sentiment.serving.labels import Labels
from cwsxlnet.sentiment.serving.windows import Floats
from cwsxlnet.shards.format import Ints

_DRAWS = 2_000
_CELLS_AT_ONCE = 2**22
_BINS = 10


def confusion(truth: Ints, predicted: Ints, labels: Labels) -> Ints:
    """A row for each true label."""
    classes = len(labels.names)
    return np.bincount(truth * classes + predicted, minlength=classes**2).reshape(classes, classes)


def score(counts: Ints, labels: Labels) -> dict[str, Any]:
    found = _rates(counts.astype(float), counts, labels)
    return {"rows": int(counts.sum()), **{name: float(value) for name, value in found.items()}}


def intervals(counts: Ints, labels: Labels) -> dict[str, list[float]]:
    """At 95%, from the Bayesian bootstrap. Its prior of two rows keeps a perfect score from looking certain."""
    rng, parts = np.random.default_rng(0), -(-_DRAWS * counts.size // _CELLS_AT_ONCE)
    shape = (-(-_DRAWS // parts), *counts.shape)
    drawn = [_rates(rng.gamma(counts + 2 / counts.size, size=shape), counts, labels) for _ in range(parts)]
    found = {}
    for name, value in _rates(counts.astype(float), counts, labels).items():
        low, high = np.quantile(np.concatenate([part[name] for part in drawn]), [0.025, 0.975])
        found[name] = [round(float(min(low, value)), 4), round(float(max(high, value)), 4)]
    return found


def reliability(probabilities: Floats, truth: Ints) -> tuple[Floats, Floats, Floats]:
    """For each tenth of the range of confidence that has rows: their share, mean confidence and accuracy."""
    confidence, right = probabilities.max(1), probabilities.argmax(1) == truth
    _, group, rows = np.unique((confidence * _BINS).astype(int).clip(max=_BINS - 1), False, True, True)
    return rows / len(truth), np.bincount(group, confidence) / rows, np.bincount(group, right) / rows


def calibration_error(probabilities: Floats, truth: Ints) -> float:
    share, confidence, accuracy = reliability(probabilities, truth)
    return float(share @ abs(confidence - accuracy))


def _rates(matrices: Floats, counts: Ints, labels: Labels) -> dict[str, Floats]:
    """Averages are over the classes that occur in `counts`, in the truth or in the predictions."""
    right, true, predicted = matrices.diagonal(0, -2, -1), matrices.sum(-1), matrices.sum(-2)
    occurring = np.flatnonzero(counts.sum(0) + counts.sum(1)).tolist()
    chosen = occurring if labels.positive is None else [labels.names.index(labels.positive)]

    def mean(whole: Floats, classes: list[int]) -> Floats:
        return np.asarray((right / whole.clip(1e-300))[..., classes].mean(-1))

    return {
        "accuracy": right.sum(-1) / true.sum(-1),
        "precision": mean(predicted, chosen),
        "recall": mean(true, chosen),
        "f1": mean((true + predicted) / 2, chosen),
        "macro_f1": mean((true + predicted) / 2, occurring),
    }
