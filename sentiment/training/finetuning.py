"""`cwsxlnet finetune`: labelled texts in, a classifier out, whatever it starts from."""

import logging
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, get_args

import numpy as np

from cwsxlnet.configs.loading import Overrides, flatten, load_settings
from cwsxlnet.configs.settings import EncoderHead, Settings, WordHead
from cwsxlnet.configs.stages import FINETUNE, TFIDF, finetuning
from cwsxlnet.files.folders import TOKENIZER, copy_tokenizer, fingerprint, read_manifest
from cwsxlnet.files.outputs import OutputFolder
from cwsxlnet.files.readers.labelled import Example
from cwsxlnet.files.saved import SEEN, TENSORBOARD, Saved, seal
from cwsxlnet.preprocess.cleaning import CLEANING_VERSION
from cwsxlnet.preprocess.words import WordTokenizer
from cwsxlnet.runtime.errors import require
from cwsxlnet.sentiment.scoring.seen import text_hashes
from cwsxlnet.sentiment.training import older_jobs
from cwsxlnet.sentiment.training.datasets import Dataset, describe
from cwsxlnet.sentiment.training.snapshots import SNAPSHOTS, Recipe, Snapshots, saved_states
from cwsxlnet.sentiment.training.tasks import task_of
from cwsxlnet.sentiment.vectors.vector_set import Vectors

log = logging.getLogger(__name__)


def starting_point(
    model: str, config: str | None, overrides: Overrides, head: str | None
) -> tuple[Saved | None, Settings]:
    if model == TFIDF:
        require(not head, f"--model {TFIDF} takes no --head.")
        return None, load_settings(finetuning(TFIDF), config, overrides, system="light")
    path = Path(model)
    start = Vectors.open(path).saved if path.is_file() else Saved.model(path, "vector set")
    kind = start.manifest["kind"]
    if head:
        require(overrides.get("finetune.head", head) == head, "--head and finetune.head disagree. Give only one.")
        overrides = {**overrides, "finetune.head": head}
    settings = load_settings(FINETUNE, config, overrides, start.settings, "xlnet" if kind == "model" else "light")
    *others, last = heads = get_args(EncoderHead if kind == "model" else WordHead)
    require(settings.finetune.head in heads, f"{model} is a {kind}, so the head must be {', '.join(others)} or {last}.")
    finetuning(settings.finetune.head).require_used(overrides)
    return start, settings


def finetune(start: Saved | None, dataset: Dataset, settings: Settings, out: OutputFolder) -> dict[str, Any]:
    """From a model, a vector set, or nothing for TF-IDF. Returns the dev scores of what was kept."""
    dataset.labels.encode(dataset.dev)  # an unknown label is refused before any work
    is_long_enough = _length_check(start)
    # Even a linear model, which saves no progress, must not sweep away that of a network.
    with out.building(resumable=True) as folder, _leaving_only_progress(folder):
        dataset = older_jobs.as_it_was_begun(folder, start, dataset, settings, out, is_long_enough)
        dataset = _without_short_texts(dataset, is_long_enough, settings)
        snapshots = Snapshots(folder, _recipe(start, dataset, settings))
        snapshots.take_up(out)
        older_jobs.inherit_progress(folder, snapshots)
        _clear(folder, but=[SNAPSHOTS, TENSORBOARD] if saved_states(folder) else [])

        scores = _make_classifier(start, dataset, settings, folder, snapshots)
        snapshots.delete()
    return scores


def _make_classifier(
    start: Saved | None, dataset: Dataset, settings: Settings, folder: Path, snapshots: Snapshots
) -> dict[str, Any]:
    facts = describe(dataset)
    for name, value in (facts | {"positive_class": dataset.labels.positive}).items():
        log.info("%s: %s", name.replace("_", " ").capitalize(), value)

    is_network = start is not None and settings.finetune.head != "svm"
    # Each of the two takes seconds to import.
    if start and is_network:
        from cwsxlnet.sentiment.training.loop import fit_network

        dev_logits, choices = fit_network(start, dataset, settings, folder, snapshots)
    else:
        from cwsxlnet.sentiment.training.svm import fit_linear

        dev_logits, choices = fit_linear(start, dataset, settings, folder)

    if start:
        copy_tokenizer(start.folder, folder)
    np.save(folder / SEEN, text_hashes(example.text for example in dataset.train))
    task = task_of(dataset, settings.finetune)
    dev_targets = task.targets(dataset.dev)
    scores = task.summary(dev_logits, dev_targets) | choices
    seal(
        folder,
        "classifier",
        settings,
        runtime="pytorch" if is_network else "linear",
        **task.for_serving(dev_logits, dev_targets),
        model=_name(start),
        cleaning=read_manifest(folder / TOKENIZER)["cleaning"] if start else CLEANING_VERSION,
        columns=dataset.columns,
        data=facts,
        dev=scores,
    )
    return scores


def _name(start: Saved | None) -> str:
    return str(start.manifest["fingerprint"]) if start else TFIDF


def _recipe(start: Saved | None, dataset: Dataset, settings: Settings) -> Recipe:
    def identity(examples: list[Example]) -> str:
        return fingerprint([dataset.labels.names, [(example.text, example.label) for example in examples]])

    values, stage = flatten(settings), finetuning(settings.finetune.head if start else TFIDF)
    used = {key: values[key] for key in stage.uses}
    return Recipe(_name(start), identity(dataset.train), identity(dataset.dev), used)


@contextmanager
def _leaving_only_progress(folder: Path) -> Iterator[None]:
    """A job that fails before it has saved any leaves nothing in the way of the next."""
    try:
        yield
    except BaseException:
        if not saved_states(folder) and not older_jobs.older_snapshot(folder):
            shutil.rmtree(folder, ignore_errors=True)
        raise


def _clear(folder: Path, but: list[str]) -> None:
    """Of what an earlier attempt left in our hidden folder."""
    for entry in folder.iterdir():
        if entry.name in but:
            continue
        if entry.is_dir():
            shutil.rmtree(entry)
        else:
            entry.unlink()


def _length_check(start: Saved | None) -> Callable[[Example], bool]:
    """Only a vector set's settings leave short texts out of training."""
    if not start or start.manifest["kind"] != "vector set":
        return lambda example: True
    tokenizer = WordTokenizer.of(start.folder)
    return lambda example: tokenizer.is_long_enough(tokenizer.clean(example.text))


def _without_short_texts(dataset: Dataset, is_long_enough: Callable[[Example], bool], settings: Settings) -> Dataset:
    kept = list(filter(is_long_enough, dataset.train))
    if len(kept) == len(dataset.train):
        return dataset
    limit = f"words.min_characters={settings.words.min_characters}"
    require(len(set(dataset.labels.encode(kept))) == len(dataset.labels.names), f"{limit} leaves a class with no text.")
    log.info("Leaving out %d training texts that are shorter than %s.", len(dataset.train) - len(kept), limit)
    return dataset._replace(train=kept)
