"""The door through which a fine-tuning that stopped under format version 1 carries on.

Its dev rows and the order of its classes may not be today's, and its weights only fit those. So its snapshot stays
until the job ends: on each rerun, that file's name is how they are found again.
"""

import logging
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file

from cwsxlnet.configs.loading import flatten
from cwsxlnet.configs.resuming import carries_on
from cwsxlnet.configs.settings import Settings
from cwsxlnet.configs.stages import finetuning
from cwsxlnet.files import migrations
from cwsxlnet.files.outputs import OutputFolder
from cwsxlnet.files.readers.labelled import Example
from cwsxlnet.files.saved import Saved
from cwsxlnet.preprocess.cleaning import clean
from cwsxlnet.sentiment.training.datasets import Dataset
from cwsxlnet.sentiment.training.snapshots import SNAPSHOTS, Snapshots, saved_states

log = logging.getLogger(__name__)


def as_it_was_begun(
    building: Path,
    start: Saved | None,
    dataset: Dataset,
    settings: Settings,
    out: OutputFolder,
    is_trained_on: Callable[[Example], bool],
) -> Dataset:
    """The dataset as such a job had it. Without one, or with --overwrite over a different one, it stays as it is."""
    snapshot = older_snapshot(building)
    if not snapshot or not _opens(snapshot):
        return dataset
    used = finetuning(settings.finetune.head).uses
    for candidate in dataset, _split_as_in_version_1(dataset, settings.finetune.dev_share):
        rows = [_pairs(filter(is_trained_on, candidate.train)), _pairs(candidate.dev)]
        if start and migrations.is_snapshot_of(snapshot, start.folder, flatten(settings), used, rows):
            (building / SNAPSHOTS).mkdir(exist_ok=True)
            snapshot.rename(building / SNAPSHOTS / snapshot.name)
            names = migrations.classes_in_version_1(dataset.labels.names)
            return candidate._replace(labels=replace(dataset.labels, names=names))
    carries_on(out.path, ["other settings, data or model, stopped by an earlier release"], out.overwrite)
    snapshot.unlink()
    return dataset


def inherit_progress(building: Path, snapshots: Snapshots) -> None:
    snapshot = older_snapshot(building)
    if snapshot and not saved_states(building):
        snapshots.save(migrations.snapshot_from_version_1(load_file(snapshot)))


def older_snapshot(building: Path) -> Path | None:
    return next(building.rglob(migrations.FINETUNING_SNAPSHOT), None)


def _opens(snapshot: Path) -> bool:
    """Such a file has no checksum, but its header gives its length."""
    try:
        with safe_open(snapshot, "numpy"):
            return True
    except SafetensorError:
        log.warning("%s is damaged, and is left out.", snapshot)
        snapshot.unlink()
        return False


def _split_as_in_version_1(dataset: Dataset, share: float) -> Dataset:
    rows = sorted(dataset.train + dataset.dev, key=_place_in_the_files)
    texts, labels = [clean(row.text, version=1) for row in rows], [row.label for row in rows]
    is_dev = migrations.dev_rows_in_version_1(texts, labels, share)
    return dataset._replace(
        train=[row for row, set_aside in zip(rows, is_dev, strict=True) if not set_aside],
        dev=[row for row, set_aside in zip(rows, is_dev, strict=True) if set_aside],
    )


def _place_in_the_files(example: Example) -> tuple[Path, int]:
    """From a source such as "reviews.csv, line 12"."""
    file, _, line = example.source.rpartition(" ")
    return (Path(file), int(line)) if line.isdecimal() else (Path(example.source), 0)


def _pairs(examples: Iterable[Example]) -> list[tuple[str, str]]:
    return [(example.text, example.label) for example in examples]
