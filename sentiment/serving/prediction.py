"""One output row for each input row, in order, as a stream."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from more_itertools import constrained_batches

from cwsxlnet.files.readers import MAX_RECORD_CHARACTERS, STANDARD_INPUT, ReadOptions, Source, source_name
from cwsxlnet.files.readers.labelled import Entry, read_entries
from cwsxlnet.files.readers.looks import with_looks
from cwsxlnet.files.storage import is_remote, locate
from cwsxlnet.runtime.arrivals import as_they_arrive
from cwsxlnet.runtime.errors import require
from cwsxlnet.sentiment.serving.classifier import Classifier, Prediction

ROWS_AT_ONCE = 1_024  # enough to sort into batches of even length
_WORDS_SHOWN = 8

Row = dict[str, Any]


def predict_rows(
    classifier: Classifier, source: Source, options: ReadOptions, explain: bool, keep_looks: bool = False
) -> Iterator[Row]:
    """With `keep_looks`, a workbook's other columns come as the `Cell`s that an xlsx output takes."""
    entries = read_entries(source, replace(options, remembered=classifier.saved.manifest["columns"]))
    is_pipe = name_files = False
    if isinstance(source, str | os.PathLike):
        path = locate(os.fspath(source))
        is_pipe = source == STANDARD_INPUT or (path.exists() and not path.is_file() and not path.is_dir())
        name_files = not is_pipe and not path.is_file()
        if keep_looks and path.is_file() and not is_remote(path):
            entries = with_looks(entries, path)

    chunk: Sequence[Entry] = ()
    for chunk in _chunks(as_they_arrive(entries) if is_pipe else [entries]):
        for entry, prediction in zip(chunk, classifier.predict(entry.text for entry in chunk), strict=True):
            row = _answer(entry, prediction)
            if explain:
                row["words"] = _weightiest(classifier.explain(entry.text))
            if name_files:
                row["file"] = entry.file
            yield _with_other_columns(row, entry)
    require(chunk, f"There is no text in {source_name(source)}.")


def _chunks(bursts: Iterable[Iterable[Entry]]) -> Iterator[Sequence[Entry]]:
    for burst in bursts:
        yield from constrained_batches(
            burst, MAX_RECORD_CHARACTERS, ROWS_AT_ONCE, get_len=lambda entry: len(entry.text), strict=False
        )


def _answer(entry: Entry, prediction: Prediction) -> Row:
    probability = None if prediction.probability is None else round(prediction.probability, 6)
    return {"text": entry.text, "label": prediction.label, "probability": probability}


def _weightiest(words: list[tuple[str, float]]) -> list[list[Any]]:
    ranked = sorted(words, key=lambda pair: abs(pair[1]), reverse=True)
    return [[word, round(weight, 3)] for word, weight in ranked[:_WORDS_SHOWN]]


def _with_other_columns(row: Row, entry: Entry) -> Row:
    for name, value in entry.others:
        while name in row:
            name = f"input_{name}"
        row[name] = value
    return row
