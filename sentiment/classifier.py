"""The classifier that users ship."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from cwsxlnet.configs.settings import Settings
from cwsxlnet.model.hardware import best_device
from cwsxlnet.model.heads import ClassifierNetwork
from cwsxlnet.model.saved import Saved
from cwsxlnet.model.weights import assign
from cwsxlnet.preprocess.tokenizer import Tokenizer
from cwsxlnet.sentiment.labels import Labels
from cwsxlnet.sentiment.windows import Window, batches_by_length, collate, cut_into_windows

_TOKENS_PER_BATCH = {"cpu": 4_096, "cuda": 32_768}


@dataclass(frozen=True)
class Prediction:
    """For an empty text, `label` and `probability` are None."""

    label: str | None
    probability: float | None
    probabilities: dict[str, float]  # of every class


class Classifier:
    def __init__(self, tokenizer: Tokenizer, settings: Settings, labels: Labels, device: torch.device) -> None:
        """An untrained one. Use `Classifier.load`."""
        self.tokenizer, self.settings, self.labels, self.device = tokenizer, settings, labels, device
        sizes = len(tokenizer.vocabulary), len(labels.names)
        self.network = ClassifierNetwork(settings.model, settings.finetune, *sizes).to(device)

    @classmethod
    def load(cls, path: str | PathLike[str], device: str | torch.device | None = None) -> "Classifier":
        """Opens a folder that `cwsxlnet finetune` wrote: on a GPU if there is one, unless `device` says otherwise."""
        saved = Saved.classifier(Path(path))
        labels = Labels(tuple(saved.manifest["labels"]), saved.manifest["positive"])
        tokenizer = Tokenizer.of(saved.folder)
        _ = tokenizer.segmenter  # read now, so that the folder may be replaced while we serve
        with torch.random.fork_rng([]):  # the caller's random numbers are not ours to use up
            classifier = cls(tokenizer, saved.settings, labels, torch.device(device or best_device()))
        assign(classifier.network, saved.weights())
        return classifier

    def predict(self, texts: Iterable[str]) -> list[Prediction]:
        """One prediction for each text, in order. A text's result doesn't depend on the others."""
        if isinstance(texts, str):
            raise TypeError("predict takes a list of texts. For one text, write predict([text])[0].")
        texts = list(texts)
        for number, text in enumerate(texts):
            if not isinstance(text, str):
                raise TypeError(f"Text {number} is {text!r}, not a string.")
        return [self._prediction(row) for row in self.probabilities(self.windows(texts), len(texts))]

    def windows(self, texts: Sequence[str]) -> list[Window]:
        return cut_into_windows(self.tokenizer, texts, self.settings.finetune.window)

    @torch.inference_mode()
    def probabilities(self, windows: Sequence[Window], texts: int) -> NDArray[np.float64]:
        """A row for each text, from the mean of its windows' logits; NaN where it has no window."""
        self.network.eval()
        logits = np.zeros((texts, len(self.labels.names)))
        for batch in batches_by_length(windows, _TOKENS_PER_BATCH.get(self.device.type, 4_096)):
            found = self.network(collate(batch, self.tokenizer.vocabulary.special, self.device)).cpu().numpy()
            np.add.at(logits, [window.text for window in batch], found * [[window.share] for window in batch])
        logits[np.setdiff1d(np.arange(texts), [window.text for window in windows])] = np.nan
        return torch.from_numpy(logits).softmax(1).numpy()

    def _prediction(self, row: NDArray[np.float64]) -> Prediction:
        if np.isnan(row[0]):
            return Prediction(None, None, {})
        best = int(row.argmax())
        return Prediction(
            self.labels.names[best], float(row[best]), dict(zip(self.labels.names, row.tolist(), strict=True))
        )
