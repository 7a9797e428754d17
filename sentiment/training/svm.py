"""Fits the linear baselines."""

from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import save
from sklearn.svm import LinearSVC

from cwsxlnet.configs.settings import Settings
from cwsxlnet.files.atomic import write_json
from cwsxlnet.files.saved import WEIGHTS, Saved
from cwsxlnet.preprocess.cleaning import clean
from cwsxlnet.preprocess.words import WordTokenizer
from cwsxlnet.runtime.errors import UserError
from cwsxlnet.runtime.progress import progress
from cwsxlnet.sentiment.scoring.scores import confusion, score
from cwsxlnet.sentiment.serving.linear import NGRAMS, MeanVector, Ngrams
from cwsxlnet.sentiment.serving.windows import Floats
from cwsxlnet.sentiment.training.datasets import Dataset, class_weights
from cwsxlnet.sentiment.vectors.vector_set import Vectors

_COSTS = (0.1, 0.3, 1.0, 3.0, 10.0)  # the SVM's C, chosen on the dev rows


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
        write_json(folder / NGRAMS, features.tfidf.get_feature_names_out().tolist())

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
