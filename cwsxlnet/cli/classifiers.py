"""The commands that make and use a classifier."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from cwsxlnet.cli import (
    AsJson,
    Config,
    Encoding,
    Exclude,
    LabelColumn,
    Overrides,
    Overwrite,
    Positive,
    TextColumn,
    show,
)
from cwsxlnet.configs.loading import parse_overrides
from cwsxlnet.files.outputs import OutputFile, OutputFolder

app = typer.Typer()
ClassifierFolder = Annotated[Path, Argument(help="A folder that finetune or export wrote.")]


@app.command()
def finetune(
    model: Annotated[str, Option(help="A model (or a run or checkpoint that holds one), a vector set, or tfidf.")],
    train: Annotated[Path, Option(help="A table of texts and labels, or a folder with a file or folder per class.")],
    out: Annotated[Path, Option(help="The classifier to write.")],
    overrides: Overrides = None,
    dev: Annotated[Path | None, Option(help="For choosing the epoch. Default: a tenth of --train.")] = None,
    head: Annotated[
        str | None,
        Option(
            help="For a model: bigru-attention (the default) or cls. "
            "For vectors: cnn-bilstm-attention (the default), cnn-bilstm, cnn, bilstm, lstm or svm."
        ),
    ] = None,
    exclude: Exclude = None,
    config: Config = None,
    positive: Positive = None,
    text_column: TextColumn = None,
    label_column: LabelColumn = None,
    encoding: Encoding = None,
    overwrite: Overwrite = False,
) -> None:
    """Make a classifier. Settings default to the model's own. Run again, it carries on where it stopped."""
    from cwsxlnet.files.readers import ReadOptions
    from cwsxlnet.sentiment.training import finetuning
    from cwsxlnet.sentiment.training.datasets import read_dataset

    start, settings = finetuning.starting_point(model, config, parse_overrides(overrides or ()), head)
    options = ReadOptions(encoding, (text_column,) if text_column else (), label_column)
    dataset = read_dataset([train], [dev] if dev else [], exclude or (), options, settings.finetune.dev_share)
    dataset = dataset._replace(labels=dataset.labels.with_positive(positive))
    show({"dev": finetuning.finetune(start, dataset, settings, OutputFolder(out, "classifier", overwrite=overwrite))})


@app.command()
def evaluate(
    classifier: ClassifierFolder,
    file: Annotated[Path, Argument(help="Texts and labels, as for finetune.")],
    as_json: AsJson = False,
    report: Annotated[Path | None, Option(help="Also write an HTML page with plots and the worst mistakes.")] = None,
    positive: Positive = None,
    text_column: TextColumn = None,
    label_column: LabelColumn = None,
    encoding: Encoding = None,
    overwrite: Overwrite = False,
) -> None:
    """Score a classifier on labelled texts."""
    from cwsxlnet.files.readers import ReadOptions
    from cwsxlnet.sentiment.scoring import evaluation

    result = evaluation.evaluate(
        classifier, file, ReadOptions(encoding, (text_column,) if text_column else (), label_column), positive
    )
    show(result.scores(), as_json)
    if report:
        from cwsxlnet.sentiment.scoring.report import write_report

        write_report(result, f"{classifier.resolve().name} on {file.name}", OutputFile(report, overwrite=overwrite))


@app.command()
def predict(
    classifier: ClassifierFolder,
    file: Annotated[str, Argument(help="A table, or a text a line. - is standard input.")] = "-",
    out: Annotated[Path | None, Option(help="A .jsonl, .csv or .xlsx file. Default: standard output.")] = None,
    explain: Annotated[bool, Option("--explain", help="Add the words that weighed most. Takes a pass a word.")] = False,
    text_column: TextColumn = None,
    encoding: Encoding = None,
    overwrite: Overwrite = False,
) -> None:
    """Label texts: one row of text, label and probability for each."""
    from cwsxlnet.files.readers import ReadOptions
    from cwsxlnet.sentiment.serving import prediction

    prediction.predict(
        classifier,
        file,
        OutputFile(out, overwrite=overwrite) if out else None,
        ReadOptions(encoding, (text_column,) if text_column else ()),
        explain,
    )


@app.command()
def export(
    classifier: Annotated[Path, Argument(help="A folder that finetune wrote.")],
    out: Annotated[Path, Option(help="The folder to write. evaluate and predict take it too.")],
    int8: Annotated[bool, Option("--int8", help="Smaller and faster, and slightly less exact.")] = False,
    overwrite: Overwrite = False,
) -> None:
    """Convert a classifier to ONNX, for prediction on CPUs."""
    from cwsxlnet.sentiment.serving import export as exporting

    exporting.export(classifier, OutputFolder(out, "classifier", overwrite=overwrite), int8)
    print(out)
