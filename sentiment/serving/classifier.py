"""The classifier that users ship."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import numpy as np
from more_itertools import chunked

from cwsxlnet.files.saved import Saved
from cwsxlnet.sentiment.serving.calibration import softmax
from cwsxlnet.sentiment.serving.labels import Labels
from cwsxlnet.sentiment.serving.windows import Floats

if TYPE_CHECKING:
    import torch

_PASSAGE_WORDS = 200  # a longer text is explained in parts, or the work would grow with its square


class Scorer(Protocol):
    """Its methods take raw texts. It holds all that it needs in memory, and pickles."""

    def clean(self, text: str) -> str: ...

    def logits(self, texts: Sequence[str]) -> Floats:
        """A row for each text, none of which is empty."""

    def words(self, text: str) -> list[str]: ...


@dataclass(frozen=True)
class Prediction:
    """For an empty text, `label` and `probability` are None."""

    label: str | None
    probability: float | None
    probabilities: dict[str, float] = field(default_factory=dict)  # of every class


@dataclass(frozen=True)
class Classifier:
    """Once loaded it needs its folder no longer. It pickles whole, for process pools, Ray and Spark."""

    scorer: Scorer
    labels: Labels
    saved: Saved = field(repr=False)  # where it came from

    @classmethod
    def load(cls, path: str | PathLike[str], device: "str | torch.device | None" = None) -> "Classifier":
        """Opens a folder that `finetune` or `export` wrote. PyTorch takes a GPU, unless `device` says otherwise."""
        saved = Saved.open(Path(path), "classifier")
        labels = Labels(tuple(saved.manifest["labels"]), saved.manifest["positive"])
        return cls(_load_scorer(saved, device), labels, saved)

    @property
    def temperature(self) -> float:
        return float(self.saved.manifest["temperature"])

    def predict(self, texts: Iterable[str]) -> list[Prediction]:
        """One prediction for each text, in order. A text's result doesn't depend on the others."""
        if isinstance(texts, str):
            raise TypeError("predict takes a list of texts. For one text, write predict([text])[0].")
        texts = list(texts)
        for number, text in enumerate(texts):
            if not isinstance(text, str):
                raise TypeError(f"Text {number} is {text!r}, not a string.")
        return list(map(self._prediction, self.probabilities(texts)))

    def probabilities(self, texts: Sequence[str]) -> Floats:
        """A row for each text and a column for each label. An empty text's row is NaN."""
        found = np.full((len(texts), len(self.labels.names)), np.nan)
        if filled := [number for number, text in enumerate(texts) if self.scorer.clean(text)]:
            found[filled] = softmax(self.scorer.logits([texts[number] for number in filled]) / self.temperature)
        return found

    def explain(self, text: str) -> list[tuple[str, float]]:
        """The text's words in order, each with how far the log-odds of the predicted label fall without it."""
        (whole,) = self.probabilities([text])
        words = self.scorer.words(text)
        if np.isnan(whole[0]):
            return []
        label = whole.argmax()
        weights: list[float] = []
        for passage in chunked(words, _PASSAGE_WORDS):
            without = ["".join(passage[:place] + passage[place + 1 :]) for place in range(len(passage))]
            # With no word left, there is nothing to go on.
            found = np.nan_to_num(self.probabilities(["".join(passage), *without]), nan=1 / len(whole)).clip(1e-300)
            log_odds = np.log(found[:, label] / np.delete(found, label, 1).sum(1))
            falls = log_odds[0] - log_odds[1:]
            weights += (falls * len(passage) / len(words)).tolist()
        return [(word, weight) for word, weight in zip(words, weights, strict=True) if not word.isspace()]

    def _prediction(self, row: Floats) -> Prediction:
        if np.isnan(row[0]):
            return Prediction(None, None)
        names, best = self.labels.names, int(row.argmax())
        return Prediction(names[best], float(row[best]), dict(zip(names, row.tolist(), strict=True)))


def _load_scorer(saved: Saved, device: "str | torch.device | None") -> Scorer:
    """Each runtime takes seconds to import, and only one is needed."""
    if saved.manifest["runtime"] == "linear":
        from cwsxlnet.sentiment.serving.linear import LinearScorer

        return LinearScorer.load(saved)
    if saved.manifest["runtime"] == "onnx":
        from cwsxlnet.sentiment.serving.onnx_scorer import OnnxScorer

        return OnnxScorer(saved)
    from cwsxlnet.sentiment.serving.network import NetworkScorer

    return NetworkScorer.load(saved, device)
