"""One output row for each input row, in order, as a stream."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from more_itertools import constrained_batches

from cwsxlnet.files.readers import MAX_RECORD_CHARACTERS, STANDARD_INPUT, ReadOptions, Source, source_name
from cwsxlnet.files.readers.labelled import Entry, read_entries
from cwsxlnet.files.saved import Saved
from cwsxlnet.files.storage import locate
from cwsxlnet.runtime.arrivals import as_they_arrive
from cwsxlnet.runtime.errors import require
from cwsxlnet.sentiment.serving.classifier import Classifier, Prediction

ROWS_AT_ONCE = 1_024  # enough to sort into batches of even length
_WORDS_SHOWN = 8

Row = dict[str, Any]


def predict_rows(saved: Saved, source: Source, options: ReadOptions, explain: bool) -> Iterator[Row]:
    classifier = Classifier.load(saved.folder)
    entries = read_entries(source, replace(options, remembered=saved.manifest["columns"]))
    path = locate(os.fspath(source)) if isinstance(source, str | os.PathLike) else None
    is_pipe = path is not None and (str(path) == STANDARD_INPUT or _is_stream(path))
    name_files = path is not None and not is_pipe and not path.is_file()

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


def _is_stream(path: Any) -> bool:
    return bool(path.exists() and not path.is_file() and not path.is_dir())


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
