"""Accuracy, precision, recall and F1, with intervals. The work grows with the rows, not with the classes' square."""

import math
from typing import Any, NamedTuple

import numpy as np

from cwsxlnet.sentiment.serving.labels import Labels
from cwsxlnet.sentiment.serving.windows import Floats
from cwsxlnet.shards.format import Ints

_DRAWS = 2_000
_CELLS_AT_ONCE = 2**20
_PRIOR_ROWS = 2  # they keep a perfect score from looking certain
_BINS = 10


class Cells(NamedTuple):
    """The cells of a confusion matrix that aren't empty."""

    truth: Ints
    predicted: Ints
    rows: Floats  # in each cell; the bootstrap adds a first axis, of draws

    @classmethod
    def of(cls, truth: Ints, predicted: Ints) -> "Cells":
        pairs, rows = np.unique(np.stack([truth, predicted]), axis=1, return_counts=True)
        return cls(pairs[0], pairs[1], rows.astype(float))

    def occurring(self) -> Ints:
        """The classes that are in the truth or in the predictions. Averages are over these."""
        return np.union1d(self.truth, self.predicted)

    def by_class(self, classes: int) -> dict[str, Floats]:
        right = _totals(self.rows * (self.truth == self.predicted), self.truth, classes)
        true = _totals(self.rows, self.truth, classes)
        predicted = _totals(self.rows, self.predicted, classes)
        wholes = {"precision": predicted, "recall": true, "f1": (true + predicted) / 2}
        return {name: right / whole.clip(1e-300) for name, whole in wholes.items()}


def confusion(truth: Ints, predicted: Ints, labels: Labels) -> Ints:
    """A row for each true label."""
    classes = len(labels.names)
    return np.bincount(truth * classes + predicted, minlength=classes**2).reshape(classes, classes)


def macro_f1(truth: Ints, predicted: Ints) -> float:
    cells = Cells.of(truth, predicted)
    occurring = cells.occurring()
    return float(cells.by_class(occurring.max() + 1)["f1"][occurring].mean())


def summary(truth: Ints, predicted: Ints, labels: Labels) -> dict[str, Any]:
    cells = Cells.of(truth, predicted)
    rates = _rates(cells, cells.occurring(), labels)
    return {"rows": len(truth), **{name: float(rate) for name, rate in rates.items()}}


def class_scores(truth: Ints, predicted: Ints, labels: Labels) -> dict[str, dict[str, float]]:
    """For each class that occurs. Its support is its number of true rows."""
    cells, support = Cells.of(truth, predicted), np.bincount(truth, minlength=len(labels.names))
    rates = cells.by_class(len(labels.names))
    return {
        labels.names[number]: {name: float(rate[number]) for name, rate in rates.items()}
        | {"support": int(support[number])}
        for number in cells.occurring()
    }


def intervals(truth: Ints, predicted: Ints, labels: Labels) -> dict[str, list[float]]:
    """At 95%, from the Bayesian bootstrap."""
    cells = Cells.of(truth, predicted)
    occurring, padded, rng = cells.occurring(), _with_prior(cells, len(labels.names)), np.random.default_rng(0)
    at_once = min(_DRAWS, max(1, _CELLS_AT_ONCE // len(padded.rows)))
    parts = []
    for _ in range(math.ceil(_DRAWS / at_once)):
        drawn = rng.gamma(padded.rows, size=(at_once, len(padded.rows)))
        parts.append(_rates(padded._replace(rows=drawn), occurring, labels))
    found = {}
    for name, value in _rates(cells, occurring, labels).items():
        low, high = np.quantile(np.concatenate([part[name] for part in parts]), [0.025, 0.975])
        found[name] = [round(min(float(low), float(value)), 4), round(max(float(high), float(value)), 4)]
    return found


def reliability(confidence: Floats, right: Ints) -> tuple[Floats, Floats, Floats]:
    """For each tenth of the range of confidence that has rows: their share, mean confidence and accuracy."""
    tenth = (confidence * _BINS).astype(int).clip(max=_BINS - 1)
    _, group, rows = np.unique(tenth, return_inverse=True, return_counts=True)
    return rows / len(right), np.bincount(group, confidence) / rows, np.bincount(group, right) / rows


def calibration_error(confidence: Floats, right: Ints) -> float:
    share, mean_confidence, accuracy = reliability(confidence, right)
    return float(share @ abs(mean_confidence - accuracy))


def _rates(cells: Cells, occurring: Ints, labels: Labels) -> dict[str, Floats]:
    by_class = cells.by_class(len(labels.names))
    chosen = occurring if labels.positive is None else [labels.names.index(labels.positive)]
    return {
        "accuracy": cells.rows[..., cells.truth == cells.predicted].sum(-1) / cells.rows.sum(-1),
        **{name: rates[..., chosen].mean(-1) for name, rates in by_class.items()},
        "macro_f1": by_class["f1"][..., occurring].mean(-1),
    }


def _totals(rows: Floats, class_of_cell: Ints, classes: int) -> Floats:
    totals = np.zeros((classes, *rows.shape[:-1]))
    np.add.at(totals, class_of_cell, rows.T)
    return totals.T


def _with_prior(cells: Cells, classes: int) -> Cells:
    """The prior is even over the matrix. Each class's mistakes go to the next class, which leaves every sum of a
    row or a column as it would be."""
    each, every = _PRIOR_ROWS / classes**2, np.arange(classes)
    return Cells(
        np.concatenate([cells.truth, every, every]),
        np.concatenate([cells.predicted, every, np.roll(every, 1)]),
        np.concatenate([cells.rows, np.full(classes, each), np.full(classes, each * (classes - 1))]),
    )
