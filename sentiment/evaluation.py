"""`cwsxlnet evaluate`: how well a classifier does on labelled texts."""

from pathlib import Path
from typing import Any

import numpy as np
from more_itertools import chunked
from sklearn.metrics import confusion_matrix, precision_recall_fscore_support

from cwsxlnet.configs.errors import require
from cwsxlnet.configs.progress import progress
from cwsxlnet.preprocess.readers import ReadOptions
from cwsxlnet.preprocess.readers.labelled import read_examples
from cwsxlnet.sentiment.classifier import Classifier
from cwsxlnet.sentiment.labels import Labels
from cwsxlnet.sentiment.prediction import ROWS_AT_ONCE
from cwsxlnet.shards.format import Ints


def evaluate(folder: Path, file: Path, options: ReadOptions, positive: str | None) -> dict[str, Any]:
    examples = read_examples(file, options)
    classifier = Classifier.load(folder)
    labels = classifier.labels.with_positive(positive)
    truth = labels.encode(examples)

    predicted: list[int] = []
    with progress("Evaluating", len(examples)) as advance:
        for chunk in chunked(examples, ROWS_AT_ONCE):
            predictions = classifier.predict(example.text for example in chunk)
            predicted += (-1 if p.label is None else labels.names.index(p.label) for p in predictions)
            advance(len(chunk))
    has_text = np.array(predicted) >= 0
    require(has_text.any(), f"Every text in {file} is empty.")
    return score(truth[has_text], np.array(predicted)[has_text], labels) | {"empty_rows": int((~has_text).sum())}


def score(truth: Ints, predicted: Ints, labels: Labels) -> dict[str, Any]:
    """Averages are over the classes that occur, in the truth or in the predictions."""
    macro = precision_recall_fscore_support(truth, predicted, average="macro", zero_division=0)
    chosen = macro
    if labels.positive is not None:
        only = [labels.names.index(labels.positive)]
        chosen = precision_recall_fscore_support(truth, predicted, labels=only, average="macro", zero_division=0)
    return {
        "rows": len(truth),
        "accuracy": float((truth == predicted).mean()),
        **{name: float(value) for name, value in zip(("precision", "recall", "f1"), chosen, strict=False)},
        "macro_f1": float(macro[2]),
        "positive": labels.positive,
        "labels": list(labels.names),
        "confusion": confusion_matrix(truth, predicted, labels=range(len(labels.names))).tolist(),
    }
