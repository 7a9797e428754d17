"""Making and using a classifier. A table is a path, a list of rows, or a pandas, Arrow or `datasets` table."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from more_itertools import countable

from cwsxlnet.api.arguments import Column, Columns, Name, Overrides, Tables, local, read_options, table, tables
from cwsxlnet.api.inspection import manifest_facts
from cwsxlnet.api.results import ClassifierFolder, Predictions
from cwsxlnet.configs.stages import TFIDF
from cwsxlnet.files.outputs import Inputs, OutputFile, OutputFolder
from cwsxlnet.files.readers import Source, source_name
from cwsxlnet.files.saved import Saved
from cwsxlnet.files.writers import WRITERS
from cwsxlnet.runtime.errors import require
from cwsxlnet.runtime.progress import tracked
from cwsxlnet.sentiment.scoring import evaluation
from cwsxlnet.sentiment.serving.classifier import Classifier
from cwsxlnet.sentiment.serving.prediction import predict_rows


def finetune(
    model: Name,
    train: Tables,
    out: Name,
    *,
    dev: Tables | None = None,
    head: str | None = None,
    exclude: Tables | None = None,
    config: Name | None = None,
    settings: Overrides | None = None,
    positive: str | int | None = None,
    text_column: Columns | None = None,
    label_column: Column | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    skip_bad_rows: bool = False,
    overwrite: bool = False,
) -> ClassifierFolder:
    """Makes a classifier from a model, a finished run, a checkpoint, word vectors or "tfidf".

    `dev` chooses the epoch, and is a tenth of `train` by default. `settings`, such as {"finetune.epochs": 5}, are laid
    over the model's own, or over `config`. Called again after a stop, it carries on.
    """
    from cwsxlnet.sentiment.training import finetuning
    from cwsxlnet.sentiment.training.datasets import read_dataset

    name, train, dev, exclude = os.fspath(model), tables(train), tables(dev), tables(exclude)
    require(train, "There are no training rows.")
    inputs = Inputs([*train, *dev, *exclude, config], saved=[] if name == TFIDF else [name])
    output = OutputFolder(local(out), "classifier", inputs, overwrite)
    start, chosen = finetuning.starting_point(name, os.fspath(config) if config else None, settings or {}, head)

    options = read_options(encoding, text_column, label_column, delimiter, skip_bad_rows)
    dataset = read_dataset(train, dev, exclude, options, chosen.finetune.dev_share)
    labels = dataset.labels.with_positive(None if positive is None else str(positive))
    finetuning.finetune(start, dataset._replace(labels=labels), chosen, output)
    return ClassifierFolder(output.path, manifest_facts(output.path))


def evaluate(
    classifier: Name | Classifier,
    data: Source,
    *,
    report: Name | None = None,
    positive: str | int | None = None,
    text_column: Columns | None = None,
    label_column: Column | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    skip_bad_rows: bool = False,
    overwrite: bool = False,
) -> evaluation.Evaluation:
    """Scores a classifier on labelled texts, by default in the columns that it learned from.

    `report` names an HTML page to write, with plots and the worst mistakes.
    """
    folder, data = _folder(classifier), table(data)
    page = OutputFile(local(report), Inputs([data], [folder]), overwrite) if report else None
    options = read_options(encoding, text_column, label_column, delimiter, skip_bad_rows)
    result = evaluation.evaluate(_loaded(classifier), data, options, None if positive is None else str(positive))
    if page:
        from cwsxlnet.sentiment.scoring.report import write_report

        write_report(result, f"{folder.resolve().name} on {source_name(data).rstrip('/').split('/')[-1]}", page)
    return result


def predict(
    classifier: Name | Classifier,
    data: Source,
    *,
    out: Name | None = None,
    explain: bool = False,
    text_column: Columns | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    skip_bad_rows: bool = False,
    overwrite: bool = False,
) -> Predictions:
    """Labels a table or a list of texts: a row of text, label, probability and the other columns for each.

    `out` names a .jsonl, .csv or .xlsx file to stream them into. `explain` adds the words that weighed most.
    """
    options = read_options(encoding, text_column, None, delimiter, skip_bad_rows)
    if not out:
        kept = list(tracked(predict_rows(_loaded(classifier), table(data), options, explain), "Predicting"))
        return Predictions(len(kept), None, kept)

    path, suffix = local(out), local(out).suffix.lower()
    output = OutputFile(path, Inputs([table(data)], [_folder(classifier)]), overwrite)
    require(suffix in WRITERS, f"--out must end in one of {', '.join(WRITERS)}.")
    rows = predict_rows(_loaded(classifier), table(data), options, explain, keep_looks=suffix == ".xlsx")
    counted = countable(tracked(rows, "Predicting"))
    with output.writing() as partial:
        WRITERS[suffix](counted, partial)
    return Predictions(counted.items_seen, path)


def predictions(
    classifier: Name | Classifier,
    data: Source,
    *,
    explain: bool = False,
    text_column: Columns | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    skip_bad_rows: bool = False,
) -> Iterator[dict[str, Any]]:
    """The rows of `predict` one at a time, for input that is too large to hold, or that is still arriving."""
    options = read_options(encoding, text_column, None, delimiter, skip_bad_rows)
    return predict_rows(_loaded(classifier), table(data), options, explain)


def export(classifier: Name, out: Name, *, int8: bool = False, overwrite: bool = False) -> ClassifierFolder:
    """Converts a classifier to ONNX, for CPUs without PyTorch. `int8` is smaller, faster and slightly less exact."""
    saved = Saved.open(local(classifier), "classifier")
    output = OutputFolder(local(out), "classifier", Inputs(saved=[saved.folder]), overwrite)
    from cwsxlnet.sentiment.serving.export import export as write_export

    write_export(saved, output, int8)
    return ClassifierFolder(output.path, manifest_facts(output.path))


def _loaded(classifier: Name | Classifier) -> Classifier:
    return classifier if isinstance(classifier, Classifier) else Classifier.load(local(classifier))


def _folder(classifier: Name | Classifier) -> Path:
    return classifier.saved.folder if isinstance(classifier, Classifier) else local(classifier)
