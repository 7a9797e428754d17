"""From logits to probabilities that mean what they say."""

from bisect import bisect_left

import numpy as np

from cwsxlnet.sentiment.serving.windows import Floats
from cwsxlnet.shards.format import Ints

_TEMPERATURES = np.geomspace(1 / 32, 32, 401)
_CELLS_AT_ONCE = 2**20


def softmax(logits: Floats) -> Floats:
    return np.exp(_log_softmax(logits))


def cross_entropy(logits: Floats, truth: Ints, doubt: float = 0, temperature: float = 1) -> float:
    """`doubt` is the share of each label that is spread evenly over the classes."""
    total, rows = 0.0, max(1, _CELLS_AT_ONCE // logits.shape[1])
    for start in range(0, len(truth), rows):
        logs = _log_softmax(logits[start : start + rows] / temperature)
        of_truth = logs[np.arange(len(logs)), truth[start : start + rows]]
        total -= (1 - doubt) * of_truth.sum() + doubt * logs.mean(1).sum()
    return float(total / len(truth))


def fit_temperature(logits: Floats, truth: Ints) -> float:
    """The divisor with the lowest loss. It changes no label."""
    # Laplace's rule: a few dev rows that are all right don't justify certainty.
    doubt = 2 / (len(truth) + 2)

    def rises_after(place: int) -> bool:
        here, after = (cross_entropy(logits, truth, doubt, each) for each in _TEMPERATURES[place : place + 2])
        return after >= here

    # The loss is convex in 1 / temperature, so it falls to one lowest point, and then rises.
    return float(_TEMPERATURES[bisect_left(range(len(_TEMPERATURES) - 1), True, key=rises_after)])


def _log_softmax(logits: Floats) -> Floats:
    shifted = logits - logits.max(1, keepdims=True)
    logs: Floats = shifted - np.log(np.exp(shifted).sum(1, keepdims=True))
    return logs
