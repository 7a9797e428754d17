"""The training and dev rows of a fine-tuning job, and what their owner should know about them first."""

import hashlib
import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cwsxlnet.files.readers import ReadOptions, Source, source_name
from cwsxlnet.files.readers.labelled import Example, Labelled, read_labelled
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
    columns: dict[str, Any] | None = None  # those that the texts and labels came from


def read_dataset(
    train: Sequence[Source], dev: Sequence[Source], exclude: Sequence[Source], options: ReadOptions, dev_share: float
) -> Dataset:
    rows, columns = _with_text(train, options)
    # The other files are read by the columns that training uses, where they have them.
    options = replace(options, remembered=columns)
    excluded = excluded_keys(exclude, options)
    kept = [example for example in rows if not is_excluded(clean(example.text), excluded)]
    require(kept, f"--exclude leaves nothing of {_named(train)}.")
    if exclude:
        log.info("Leaving out %d rows of %s that --exclude names.", len(rows) - len(kept), _named(train))
    labels = Labels.of(kept)
    if dev:
        return Dataset(kept, _with_text(dev, options).examples, labels, columns)
    kept, set_aside = _split_off_dev(kept, dev_share)
    require(set_aside, f"{_named(train)} has too few rows to set some aside for choosing the best epoch.")
    return Dataset(kept, set_aside, labels, columns)


def describe(dataset: Dataset) -> dict[str, Any]:
    """Texts count as the same if they differ only in punctuation, spacing and width."""
    train, dev, labels = dataset.train, dataset.dev, dataset.labels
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


def _with_text(sources: Sequence[Source], options: ReadOptions) -> Labelled:
    examples, columns = read_labelled(sources, options)
    kept = [example for example in examples if clean(example.text)]
    require(kept, f"Every text in {_named(sources)} is empty.")
    if len(kept) < len(examples):
        log.info("Leaving out %d rows of %s that have no text.", len(examples) - len(kept), _named(sources))
    return Labelled(kept, columns)


def _named(sources: Sequence[Source]) -> str:
    return ", ".join(map(source_name, sources))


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
