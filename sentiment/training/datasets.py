"""The training and dev rows of a fine-tuning job, and what their owner should know about them first."""

import hashlib
import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cwsxlnet.files.readers import ReadOptions
from cwsxlnet.files.readers.labelled import Example, read_examples
from cwsxlnet.preprocess.cleaning import clean
from cwsxlnet.preprocess.exclusion import excluded_keys, is_excluded
from cwsxlnet.preprocess.matching import loose_key
from cwsxlnet.runtime.errors import require
from cwsxlnet.sentiment.serving.labels import Labels
from cwsxlnet.sentiment.serving.windows import Floats
from cwsxlnet.shards.format import Ints

log = logging.getLogger(__name__)


class Dataset(NamedTuple):
    train: list[Example]
    dev: list[Example]
    labels: Labels


def read_dataset(
    train_file: Path, dev_file: Path | None, exclude: Sequence[str], options: ReadOptions, dev_share: float
) -> Dataset:
    rows, excluded = _with_text(train_file, options), excluded_keys(exclude)
    train = [example for example in rows if not is_excluded(clean(example.text), excluded)]
    require(train, f"--exclude leaves nothing of {train_file}.")
    if exclude:
        log.info("Leaving out %d rows of %s that --exclude names.", len(rows) - len(train), train_file)
    labels = Labels.of(train)
    if dev_file:
        return Dataset(train, _with_text(dev_file, options), labels)
    train, dev = _split_off_dev(train, dev_share)
    require(dev, f"{train_file} has too few rows to set some aside for choosing the best epoch.")
    return Dataset(train, dev, labels)


def describe(dataset: Dataset) -> dict[str, Any]:
    """Texts count as the same if they differ only in punctuation, spacing and width."""
    train, dev, labels = dataset
    classes = labels.encode(train).tolist()
    classes_of: dict[str, set[int]] = defaultdict(set)
    for example, number in zip(train, classes, strict=True):
        classes_of[_key(example)].add(number)
    counts = Counter(classes)
    return {
        "train_rows": len(train),
        "dev_rows": len(dev),
        "classes": {name: counts[number] for number, name in enumerate(labels.names)},
        "duplicate_rows": len(train) - len(classes_of),
        "texts_with_conflicting_labels": sum(len(found) > 1 for found in classes_of.values()),
        "dev_rows_also_in_train": sum(_key(example) in classes_of for example in dev),
    }


def class_weights(truth: Ints, classes: int, balance: float) -> Floats:
    """For each row of a class. They lift rare classes to `balance` times the largest, and average 1."""
    rows = np.bincount(truth, minlength=classes).clip(1)
    weights: Floats = np.maximum(1, balance * rows.max() / rows)
    return weights / float(weights[truth].mean())


def _with_text(file: Path, options: ReadOptions) -> list[Example]:
    examples = read_examples(file, options)
    kept = [example for example in examples if clean(example.text)]
    require(kept, f"Every text in {file} is empty.")
    if len(kept) < len(examples):
        log.info("Leaving out %d rows of %s that have no text.", len(examples) - len(kept), file)
    return kept


def _split_off_dev(examples: Sequence[Example], share: float) -> tuple[list[Example], list[Example]]:
    """The same share of each class, by hash: copies of a text stay together, and the rows' order doesn't matter."""
    keys = [_key(example) for example in examples]
    by_class: dict[str, set[str]] = defaultdict(set)
    for example, key in zip(examples, keys, strict=True):
        by_class[example.label.casefold()].add(key)
    chosen: set[str] = set()
    for texts in by_class.values():
        ordered = sorted(texts, key=_digest)
        chosen.update(ordered[: min(max(1, round(share * len(texts))), len(texts) - 1)])
    train = [example for example, key in zip(examples, keys, strict=True) if key not in chosen]
    return train, [example for example, key in zip(examples, keys, strict=True) if key in chosen]


def _key(example: Example) -> str:
    return loose_key(clean(example.text))


def _digest(key: str) -> bytes:
    return hashlib.sha256(key.encode()).digest()
