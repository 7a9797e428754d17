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

_LARGEST_SHARE_OF_DEV = 0.05  # that the copies of one text may be


class Dataset(NamedTuple):
    train: list[Example]
    dev: list[Example]
    labels: Labels
    columns: dict[str, Any] | None = None  # those that the texts and labels came from
    dev_is_split_off: bool = False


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
    return Dataset(kept, set_aside, labels, columns, dev_is_split_off=True)


def describe(dataset: Dataset) -> dict[str, Any]:
    """Texts count as the same if they differ only in punctuation, spacing and width."""
    train, dev, labels = dataset.train, dataset.dev, dataset.labels
    # Repeats are counted in all that the user gave for training, wherever the split put them.
    given = train + dev if dataset.dev_is_split_off else train
    keys = list(map(_key, given))
    classes_of: dict[str, set[str]] = defaultdict(set)
    for example, key in zip(given, keys, strict=True):
        classes_of[key].add(example.label.casefold())
    in_train = set(keys[: len(train)])
    counts = Counter(labels.encode(train).tolist())
    return {
        "train_rows": len(train),
        "dev_rows": len(dev),
        "classes": {name: counts[number] for number, name in enumerate(labels.names)},
        "duplicate_rows": len(given) - len(classes_of),
        "texts_with_conflicting_labels": sum(len(found) > 1 for found in classes_of.values()),
        "dev_rows_also_in_train": sum(_key(example) in in_train for example in dev),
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
    # A much-repeated text, such as a shop's placeholder for no review, would decide the dev scores alone.
    most_copies = max(1, _LARGEST_SHARE_OF_DEV * share * len(examples))
    repeated = {key: copies for key, copies in Counter(keys).items() if copies > most_copies}
    chosen: set[str] = set()
    for texts in by_class.values():
        ordered = sorted(texts, key=lambda key: (repeated.get(key, 0), _digest(key)))
        chosen.update(ordered[: min(max(1, round(share * len(texts))), len(texts) - 1)])
    train = [example for example, key in zip(examples, keys, strict=True) if key not in chosen]
    return train, [example for example, key in zip(examples, keys, strict=True) if key in chosen]


def _key(example: Example) -> str:
    return loose_key(clean(example.text))


def _digest(key: str) -> bytes:
    return hashlib.sha256(key.encode()).digest()
