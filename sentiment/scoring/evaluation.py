"""How well a classifier does on labelled texts."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from itertools import compress
from typing import Any

import numpy as np
from more_itertools import chunked

from cwsxlnet.files.readers import ReadOptions, Source, source_name
from cwsxlnet.files.readers.labelled import Example, read_examples
from cwsxlnet.files.saved import SEEN
from cwsxlnet.preprocess.cleaning import clean
from cwsxlnet.runtime.errors import require
from cwsxlnet.runtime.progress import progress
from cwsxlnet.sentiment.scoring import scores
from cwsxlnet.sentiment.scoring.seen import was_seen
from cwsxlnet.sentiment.serving.classifier import Classifier
from cwsxlnet.sentiment.serving.labels import Labels
from cwsxlnet.sentiment.serving.prediction import ROWS_AT_ONCE
from cwsxlnet.sentiment.serving.windows import Floats
from cwsxlnet.shards.format import Ints

MOST_CLASSES_SHOWN = 20  # a larger confusion table can't be read


@dataclass(frozen=True)
class Answers:
    """A value for each row that has a text."""

    examples: list[Example]
    truth: Ints
    predicted: Ints
    confidence: Floats
    positive_probability: Floats  # NaN if no class is the positive one

    @property
    def right(self) -> Ints:
        return np.where(self.predicted == self.truth, 1, 0)


@dataclass(frozen=True)
class Evaluation:
    """docs/commands.md explains each field."""

    rows: int
    accuracy: float
    precision: float
    recall: float
    f1: float
    macro_f1: float
    calibration_error: float
    positive: str | None
    empty_rows: int
    labels: list[str] = field(repr=False)
    classes: dict[str, dict[str, float]] = field(repr=False)
    intervals: dict[str, list[float]] = field(repr=False)
    unseen: dict[str, float] = field(repr=False)
    answers: Answers = field(repr=False, compare=False)

    @property
    def confusion(self) -> list[list[int]]:
        """A row for each true label."""
        counts = scores.confusion(self.answers.truth, self.answers.predicted, Labels(tuple(self.labels), None))
        return list(counts.tolist())

    def commonest_mistakes(self) -> list[tuple[str, str, int]]:
        """The true label, the predicted one and the number of rows."""
        pairs = zip(self.answers.truth.tolist(), self.answers.predicted.tolist(), strict=True)
        wrong = Counter(pair for pair in pairs if pair[0] != pair[1]).most_common(MOST_CLASSES_SHOWN)
        return [(self.labels[true], self.labels[predicted], rows) for (true, predicted), rows in wrong]

    def as_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        values = {part.name: getattr(self, part.name) for part in fields(self) if part.name != "answers"}
        return values | {"confusion": self.confusion}


def evaluate(classifier: Classifier, source: Source, options: ReadOptions, positive: str | None = None) -> Evaluation:
    rows = read_examples(source, replace(options, remembered=classifier.saved.manifest["columns"]))
    labels = classifier.labels.with_positive(positive)
    has_text = [bool(clean(example.text)) for example in rows]
    truth, examples = labels.encode(rows)[has_text], list(compress(rows, has_text))
    require(examples, f"Every text in {source_name(source)} is empty.")

    answers = _answer(classifier, labels, examples, truth)
    predicted = answers.predicted
    unseen = ~was_seen([example.text for example in examples], np.load(classifier.saved.file(SEEN)))
    return Evaluation(
        **scores.summary(truth, predicted, labels),
        calibration_error=scores.calibration_error(answers.confidence, answers.right),
        positive=labels.positive,
        empty_rows=len(rows) - len(examples),
        labels=list(labels.names),
        classes=scores.class_scores(truth, predicted, labels),
        intervals=scores.intervals(truth, predicted, labels),
        unseen=scores.summary(truth[unseen], predicted[unseen], labels) if unseen.any() else {"rows": 0},
        answers=answers,
    )


def _answer(classifier: Classifier, labels: Labels, examples: Sequence[Example], truth: Ints) -> Answers:
    predicted, confidence = np.empty(len(truth), int), np.empty(len(truth))
    positive = np.full(len(truth), np.nan)
    with progress("Evaluating", len(examples)) as advance:
        for numbers in chunked(range(len(examples)), ROWS_AT_ONCE):
            probabilities = classifier.probabilities([examples[number].text for number in numbers])
            predicted[numbers], confidence[numbers] = probabilities.argmax(1), probabilities.max(1)
            if labels.positive is not None:
                positive[numbers] = probabilities[:, labels.names.index(labels.positive)]
            advance(len(numbers))
    return Answers(list(examples), truth, predicted, confidence, positive)
