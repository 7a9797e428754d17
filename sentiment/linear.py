"""The baselines: a linear SVM on character n-grams' TF-IDF, or on the mean of a text's word vectors."""

import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import rjieba
from numpy.typing import NDArray
from safetensors.numpy import load_file, save
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.svm import LinearSVC

from cwsxlnet.configs.errors import UserError
from cwsxlnet.configs.folders import write_json
from cwsxlnet.configs.progress import progress
from cwsxlnet.configs.settings import Settings
from cwsxlnet.model.saved import WEIGHTS, Saved
from cwsxlnet.preprocess.cleaning import clean
from cwsxlnet.preprocess.words import WordTokenizer
from cwsxlnet.sentiment.datasets import Dataset, class_weights
from cwsxlnet.sentiment.scores import confusion, score
from cwsxlnet.sentiment.vectors import Vectors
from cwsxlnet.sentiment.windows import Floats

log = logging.getLogger(__name__)

_NGRAMS = "ngrams.json"
_COSTS = (0.1, 0.3, 1.0, 3.0, 10.0)  # the SVM's C, chosen on the dev rows


class Ngrams:
    def __init__(self, ngrams: list[str] | None = None) -> None:
        self.tfidf = TfidfVectorizer(
            analyzer="char", ngram_range=(1, 3), min_df=2, sublinear_tf=True, vocabulary=ngrams
        )

    def __call__(self, texts: Sequence[str]) -> Any:
        return self.tfidf.transform(map(clean, texts))

    def words(self, text: str) -> list[str]:
        return list(rjieba.cut(text))


@dataclass
class MeanVector:
    tokenizer: WordTokenizer
    embedding: NDArray[np.float32]

    def __call__(self, texts: Sequence[str]) -> Any:
        encoded = self.tokenizer.encode_each(list(map(clean, texts)))
        return np.array([self.embedding[ids].mean(0) for ids, _ in encoded], np.float64)

    def words(self, text: str) -> list[str]:
        return self.tokenizer.words(text)


@dataclass
class LinearScorer:
    features: Ngrams | MeanVector
    weight: Floats
    bias: Floats

    @classmethod
    def load(cls, saved: Saved) -> "LinearScorer":
        arrays = load_file(saved.file())
        if "embedding" in arrays:
            return cls(
                MeanVector(WordTokenizer.of(saved.folder), arrays["embedding"]), arrays["weight"], arrays["bias"]
            )
        ngrams = Ngrams(json.loads(saved.file(_NGRAMS).read_bytes()))
        ngrams.tfidf.idf_ = arrays["idf"]
        return cls(ngrams, arrays["weight"], arrays["bias"])

    def logits(self, texts: Sequence[str]) -> Floats:
        return np.asarray(self.features(texts) @ self.weight + self.bias)

    def words(self, text: str) -> list[str]:
        return self.features.words(clean(text))


def fit_linear(
    start: Saved | None, dataset: Dataset, settings: Settings, folder: Path
) -> tuple[Floats, dict[str, Any]]:
    """Leaves its arrays in the folder. Returns its logits on the dev rows, and the C that they chose."""
    texts, dev_texts = ([example.text for example in rows] for rows in dataset[:2])
    truth, dev_truth = (dataset.labels.encode(rows) for rows in dataset[:2])
    features: Ngrams | MeanVector
    if start:
        features = MeanVector(WordTokenizer.of(start.folder), Vectors(start).embedding())
        train, arrays = features(texts), {"embedding": features.embedding}
    else:
        features = Ngrams()
        try:
            train = features.tfidf.fit_transform(map(clean, texts))
        except ValueError:
            raise UserError("No character occurs in two training texts, so there is nothing to learn from.") from None
        arrays = {"idf": features.tfidf.idf_}
        write_json(folder / _NGRAMS, features.tfidf.get_feature_names_out().tolist())

    dev, labels, candidates = features(dev_texts), dataset.labels, []
    weights = dict(enumerate(class_weights(truth, len(labels.names), settings.finetune.balance)))
    with progress("Fitting", len(_COSTS)) as advance:
        for cost in _COSTS:
            svm = LinearSVC(C=cost, class_weight=weights, random_state=settings.finetune.seed).fit(train, truth)
            weight, bias = svm.coef_.T, svm.intercept_
            if len(labels.names) == 2:  # one boundary serves both classes
                weight, bias = weight * [0, 1], bias * [0, 1]
            merit = score(confusion(dev_truth, (dev @ weight + bias).argmax(1), labels), labels)["macro_f1"]
            candidates.append((merit, cost, weight, bias))
            advance()
    _, cost, weight, bias = max(candidates, key=lambda candidate: candidate[0])
    (folder / WEIGHTS).write_bytes(save(arrays | {"weight": np.ascontiguousarray(weight), "bias": bias}))
    return dev @ weight + bias, {"C": cost}
