"""The commands that make and use a classifier."""

import sys
from typing import Annotated

import typer
from typer import Argument, Option

from cwsxlnet.cli import (
    AsJson,
    Config,
    Delimiter,
    Encoding,
    Exclude,
    LabelColumn,
    Overrides,
    Overwrite,
    Positive,
    SkipBadRows,
    TextColumn,
    show,
)

app = typer.Typer()
ClassifierFolder = Annotated[str, Argument(help="A folder that finetune or export wrote.")]


@app.command()
def finetune(
    model: Annotated[str, Option(help="A model (or a run or checkpoint that holds one), word vectors, or tfidf.")],
    train: Annotated[list[str], Option(help="A table of texts and labels, or a folder of classes. May be repeated.")],
    out: Annotated[str, Option(help="The classifier to write.")],
    overrides: Overrides = None,
    dev: Annotated[list[str] | None, Option(help="For choosing the epoch. Default: a tenth of --train.")] = None,
    head: Annotated[
        str | None,
        Option(
            help="For a model: mean, bigru-attention or cls; by default its recipe's. "
            "For vectors: cnn-bilstm-attention (the default), cnn-bilstm, cnn, bilstm, lstm or svm."
        ),
    ] = None,
    exclude: Exclude = None,
    config: Config = None,
    positive: Positive = None,
    text_column: TextColumn = None,
    label_column: LabelColumn = None,
    encoding: Encoding = None,
    delimiter: Delimiter = None,
    skip_bad_rows: SkipBadRows = False,
    overwrite: Overwrite = False,
) -> None:
    """Make a classifier. Settings default to the model's own. Run again, it carries on where it stopped."""
    from cwsxlnet import api
    from cwsxlnet.configs.loading import parse_overrides
    from cwsxlnet.runtime.allocator import keep_freed_memory

    if model != "tfidf":
        keep_freed_memory()
    result = api.finetune(
        model,
        train,
        out,
        dev=dev,
        head=head,
        exclude=exclude,
        config=config,
        settings=parse_overrides(overrides or ()),
        positive=positive,
        label_column=label_column,
        text_column=text_column,
        encoding=encoding,
        delimiter=delimiter,
        skip_bad_rows=skip_bad_rows,
        overwrite=overwrite,
    )
    show({"dev": result.dev})


@app.command()
def evaluate(
    classifier: ClassifierFolder,
    file: Annotated[str, Argument(help="Texts and labels, as for finetune.")],
    as_json: AsJson = False,
    report: Annotated[str | None, Option(help="Also write an HTML page with plots and the worst mistakes.")] = None,
    positive: Positive = None,
    text_column: TextColumn = None,
    label_column: LabelColumn = None,
    encoding: Encoding = None,
    delimiter: Delimiter = None,
    skip_bad_rows: SkipBadRows = False,
    overwrite: Overwrite = False,
) -> None:
    """Score a classifier on labelled texts."""
    from cwsxlnet import api
    from cwsxlnet.cli.scores import show_evaluation

    result = api.evaluate(
        classifier,
        file,
        report=report,
        positive=positive,
        label_column=label_column,
        text_column=text_column,
        encoding=encoding,
        delimiter=delimiter,
        skip_bad_rows=skip_bad_rows,
        overwrite=overwrite,
    )
    if as_json:
        show(result.as_dict(), as_json)
    else:
        show_evaluation(result)


@app.command()
def predict(
    classifier: ClassifierFolder,
    file: Annotated[str, Argument(help="A table, a text a line, or a folder of them. - is standard input.")] = "-",
    out: Annotated[str | None, Option(help="A .jsonl, .csv or .xlsx file. Default: standard output.")] = None,
    explain: Annotated[bool, Option("--explain", help="Add the words that weighed most. Takes a pass a word.")] = False,
    text_column: TextColumn = None,
    encoding: Encoding = None,
    delimiter: Delimiter = None,
    skip_bad_rows: SkipBadRows = False,
    overwrite: Overwrite = False,
) -> None:
    """Label texts: one row of text, label and probability for each."""
    from cwsxlnet import api
    from cwsxlnet.files.writers import print_json_lines
    from cwsxlnet.runtime.progress import tracked

    if out:
        api.predict(
            classifier,
            file,
            out=out,
            explain=explain,
            text_column=text_column,
            encoding=encoding,
            delimiter=delimiter,
            skip_bad_rows=skip_bad_rows,
            overwrite=overwrite,
        )
        return
    rows = api.predictions(
        classifier,
        file,
        explain=explain,
        text_column=text_column,
        encoding=encoding,
        delimiter=delimiter,
        skip_bad_rows=skip_bad_rows,
    )
    # A bar would be drawn over results that go to the same terminal.
    print_json_lines(rows if sys.stdout.isatty() else tracked(rows, "Predicting"), sys.stdout.buffer)


@app.command()
def export(
    classifier: Annotated[str, Argument(help="A folder that finetune wrote.")],
    out: Annotated[str, Option(help="The folder to write. evaluate and predict take it too.")],
    int8: Annotated[bool, Option("--int8", help="Smaller and faster, and slightly less exact.")] = False,
    overwrite: Overwrite = False,
) -> None:
    """Convert a classifier to ONNX, for prediction on CPUs."""
    from cwsxlnet import api

    print(api.export(classifier, out, int8=int8, overwrite=overwrite))
