"""`cwsxlnet finetune`: labelled texts in, a classifier out, whatever it starts from."""

import logging
from pathlib import Path
from typing import Any, get_args

import numpy as np

from cwsxlnet.configs.loading import Overrides, load_settings
from cwsxlnet.configs.settings import EncoderHead, Settings, WordHead
from cwsxlnet.configs.stages import FINETUNE, TFIDF, finetuning
from cwsxlnet.files.folders import copy_tokenizer
from cwsxlnet.files.outputs import OutputFolder
from cwsxlnet.files.saved import SEEN, Saved, seal
from cwsxlnet.preprocess.cleaning import CLEANING_VERSION
from cwsxlnet.preprocess.words import WordTokenizer
from cwsxlnet.runtime.errors import require
from cwsxlnet.sentiment.scoring.scores import confusion, score
from cwsxlnet.sentiment.scoring.seen import text_hashes
from cwsxlnet.sentiment.serving.calibration import fit_temperature
from cwsxlnet.sentiment.training.datasets import Dataset, describe

log = logging.getLogger(__name__)


def starting_point(
    model: str, config: str | None, overrides: Overrides, head: str | None
) -> tuple[Saved | None, Settings]:
    if model == TFIDF:
        require(not head, f"--model {TFIDF} takes no --head.")
        return None, load_settings(finetuning(TFIDF), config, overrides, system="light")
    start = Saved.model(Path(model), "vector set")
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
    labels = dataset.labels
    dev_truth = labels.encode(dataset.dev)  # an unknown label is refused before any work
    if start and start.manifest["kind"] == "vector set":
        dataset = _without_short_texts(dataset, WordTokenizer.of(start.folder))
    facts = describe(dataset)
    for name, value in (facts | {"positive_class": labels.positive}).items():
        log.info("%s: %s", name.replace("_", " ").capitalize(), value)

    is_network = start is not None and settings.finetune.head != "svm"
    with out.building(resumable=is_network) as folder:
        # Each of the two takes seconds to import.
        if start and is_network:
            from cwsxlnet.sentiment.training.fitting import fit_network

            dev_logits, choices = fit_network(start, dataset, settings, folder)
        else:
            from cwsxlnet.sentiment.training.svm import fit_linear

            dev_logits, choices = fit_linear(start, dataset, settings, folder)
        if start:
            copy_tokenizer(start.folder, folder)
        np.save(folder / SEEN, np.unique(text_hashes(row.text for row in dataset.train)))
        scores = score(confusion(dev_truth, dev_logits.argmax(1), labels), labels)
        scores |= {"positive": labels.positive, **choices}
        seal(
            folder,
            "classifier",
            settings,
            runtime="pytorch" if is_network else "linear",
            labels=labels.names,
            positive=labels.positive,
            temperature=fit_temperature(dev_logits, dev_truth),
            model=start.manifest["fingerprint"] if start else TFIDF,
            cleaning=CLEANING_VERSION,
            columns=dataset.columns,
            data=facts,
            dev=scores,
        )
    return scores


def _without_short_texts(dataset: Dataset, tokenizer: WordTokenizer) -> Dataset:
    kept = [example for example in dataset.train if tokenizer.is_long_enough(tokenizer.clean(example.text))]
    limit = f"words.min_characters={tokenizer.settings.min_characters}"
    require(len(set(dataset.labels.encode(kept))) == len(dataset.labels.names), f"{limit} leaves a class with no text.")
    if len(kept) < len(dataset.train):
        log.info("Leaving out %d training texts that are shorter than %s.", len(dataset.train) - len(kept), limit)
    return dataset._replace(train=kept)
