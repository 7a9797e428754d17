"""`cwsxlnet evaluate`: how well a classifier does on labelled texts."""

from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
from more_itertools import chunked

from cwsxlnet.files.readers import ReadOptions
from cwsxlnet.files.readers.labelled import Example, read_examples
from cwsxlnet.files.saved import SEEN, Saved
from cwsxlnet.preprocess.cleaning import clean
from cwsxlnet.runtime.errors import require
from cwsxlnet.runtime.progress import progress
from cwsxlnet.sentiment.scoring.scores import calibration_error, confusion, intervals, score
from cwsxlnet.sentiment.scoring.seen import text_hashes
from cwsxlnet.sentiment.serving.classifier import Classifier
from cwsxlnet.sentiment.serving.labels import Labels
from cwsxlnet.sentiment.serving.prediction import ROWS_AT_ONCE
from cwsxlnet.sentiment.serving.windows import Floats
from cwsxlnet.shards.format import Ints


@dataclass(frozen=True)
class Evaluation:
    labels: Labels
    examples: list[Example]  # those with a text
    truth: Ints
    probabilities: Floats
    unseen: Ints  # the rows whose text was not in the training set
    empty_rows: int

    def scores(self) -> dict[str, Any]:
        labels, predicted = self.labels, self.probabilities.argmax(1)
        counts = confusion(self.truth, predicted, labels)
        unseen = confusion(self.truth[self.unseen], predicted[self.unseen], labels)
        return score(counts, labels) | {
            "calibration_error": calibration_error(self.probabilities, self.truth),
            "positive": labels.positive,
            "labels": list(labels.names),
            "confusion": counts.tolist(),
            "empty_rows": self.empty_rows,
            "intervals": intervals(counts, labels),
            "unseen": score(unseen, labels) if unseen.any() else {"rows": 0},
        }


def evaluate(folder: Path, file: Path, options: ReadOptions, positive: str | None = None) -> Evaluation:
    rows = read_examples(file, options)
    classifier = Classifier.load(folder)
    labels = classifier.labels.with_positive(positive)
    has_text = [bool(clean(example.text)) for example in rows]
    truth, examples = labels.encode(rows)[has_text], list(compress(rows, has_text))
    require(examples, f"Every text in {file} is empty.")

    parts = []
    with progress("Evaluating", len(examples)) as advance:
        for chunk in chunked(examples, ROWS_AT_ONCE):
            parts.append(classifier.probabilities([example.text for example in chunk]))
            advance(len(chunk))
    seen = np.isin(text_hashes(row.text for row in examples), np.load(Saved.open(folder, "classifier").file(SEEN)))
    return Evaluation(labels, examples, truth, np.concatenate(parts), np.flatnonzero(~seen), len(rows) - len(examples))
