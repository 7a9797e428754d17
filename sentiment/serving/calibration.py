"""From logits to probabilities that mean what they say."""

import numpy as np

from cwsxlnet.sentiment.serving.windows import Floats
from cwsxlnet.shards.format import Ints

_TEMPERATURES = np.geomspace(1 / 32, 32, 401)


def softmax(logits: Floats) -> Floats:
    return np.exp(_log_softmax(logits))


def cross_entropy(logits: Floats, truth: Ints, doubt: float = 0) -> float:
    """`doubt` is the share of each label that is spread evenly over the classes."""
    logs = _log_softmax(logits)
    return float(-(1 - doubt) * logs[np.arange(len(truth)), truth].mean() - doubt * logs.mean())


def fit_temperature(logits: Floats, truth: Ints) -> float:
    """The divisor with the lowest loss. It changes no label."""
    # Laplace's rule: a few dev rows that are all right don't justify certainty.
    doubt = 2 / (len(truth) + 2)
    return float(min(_TEMPERATURES, key=lambda temperature: cross_entropy(logits / temperature, truth, doubt)))


def _log_softmax(logits: Floats) -> Floats:
    logs: Floats = logits - np.logaddexp.reduce(logits, 1, keepdims=True)
    return logs
