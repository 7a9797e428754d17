"""Fits the linear baselines."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import save_file
from scipy.sparse import csr_matrix
from sklearn.svm import LinearSVC

from cwsxlnet.configs.settings import FinetuneSettings, Settings
from cwsxlnet.files.atomic import write_json
from cwsxlnet.files.saved import WEIGHTS, Saved
from cwsxlnet.files.tensors import writing_safetensors
from cwsxlnet.runtime.errors import require
from cwsxlnet.runtime.progress import progress
from cwsxlnet.sentiment.scoring.scores import macro_f1
from cwsxlnet.sentiment.serving.linear import NGRAMS, MeanVector
from cwsxlnet.sentiment.serving.ngrams import Ngrams
from cwsxlnet.sentiment.serving.windows import Floats
from cwsxlnet.sentiment.training.datasets import Dataset, class_weights
from cwsxlnet.sentiment.vectors.vector_set import Vectors
from cwsxlnet.shards.format import Ints

_COSTS = (0.1, 0.3, 1.0, 3.0, 10.0)  # the SVM's C, chosen on the dev rows
_CLASSES_AT_ONCE = 64  # liblinear and scikit-learn each hold their own copy of these classes' weights, in fp64
_OTHERS = -1  # stands for all the classes outside a block


class _Choice(NamedTuple):
    macro_f1: float
    cost: float
    dev_logits: Floats


def fit_linear(
    start: Saved | None, dataset: Dataset, settings: Settings, folder: Path
) -> tuple[Floats, dict[str, Any]]:
    """Leaves its arrays in the folder. Returns its logits on the dev rows, and the C that they chose."""
    texts, labels = [example.text for example in dataset.train], dataset.labels
    features: Ngrams | MeanVector
    arrays: dict[str, NDArray[Any]]
    if start:
        vectors = Vectors(start)
        features = MeanVector(vectors.tokenizer, vectors.embedding())
        train, arrays = features(texts), {"embedding": features.embedding}
    else:
        features = Ngrams.learn(texts)
        require(len(features.keys), "No character occurs in two training texts, so there is nothing to learn from.")
        rows, arrays = features(texts), {"idf": features.idf}
        train = csr_matrix((rows.values, rows.columns, rows.starts), shape=(len(texts), len(features.keys)))
        write_json(folder / NGRAMS, features.names())
    dev, dev_truth = features([example.text for example in dataset.dev]), labels.encode(dataset.dev)

    svm = _OneAgainstTheRest(train, labels.encode(dataset.train), len(labels.names), settings.finetune)
    best = _Choice(-math.inf, math.nan, np.empty(0))
    with progress("Fitting", len(_COSTS) * len(svm.blocks)) as advance:
        for cost in _COSTS:
            svm.fit(cost, advance)
            logits = np.asarray(dev @ svm.weight + svm.bias)
            if (merit := macro_f1(dev_truth, logits.argmax(1))) > best.macro_f1:
                best = _Choice(merit, cost, logits)
                # The best so far waits on the disk, so that memory holds one set of weights.
                with writing_safetensors(folder / WEIGHTS):
                    save_file(arrays | {"weight": svm.weight, "bias": svm.bias}, folder / WEIGHTS)
    return best.dev_logits, {"C": best.cost}


class _OneAgainstTheRest:
    """Each class's boundary is independent of the others', so they are found a block of classes at a time."""

    def __init__(self, features: Any, truth: Ints, classes: int, settings: FinetuneSettings) -> None:
        self._features, self._truth, self._seed = features, truth, settings.seed % 2**32
        self._class_weights = dict(enumerate(class_weights(truth, classes, settings.balance))) | {_OTHERS: 1.0}
        present = np.unique(truth)
        require(len(present) > 1, "The training rows that are left all have one label.")
        self.blocks = np.array_split(present, math.ceil(len(present) / _CLASSES_AT_ONCE))
        self.weight = np.zeros((features.shape[1], classes), np.float32)
        self.bias = np.full(classes, -1.0)  # the SVM's "no", for a class whose only text went to the dev rows

    def fit(self, cost: float, advance: Callable[[], None]) -> None:
        weight, bias = self.weight, self.bias
        for block in self.blocks:
            svm = LinearSVC(C=cost, class_weight=self._class_weights, random_state=self._seed)
            svm.fit(self._features, np.where(np.isin(self._truth, block), self._truth, _OTHERS))
            if len(block) == 2:  # one boundary serves both classes
                weight[:, block[1]], bias[block] = svm.coef_[0], (0, svm.intercept_[0])
            else:
                in_block = svm.classes_ != _OTHERS
                weight[:, block], bias[block] = svm.coef_[in_block].T, svm.intercept_[in_block]
            advance()
