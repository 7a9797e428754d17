"""`cwsxlnet predict`: one output row for each input row, in order, as a stream."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from more_itertools import constrained_batches, peekable

from cwsxlnet.files.outputs import OutputFile
from cwsxlnet.files.readers import MAX_RECORD_CHARACTERS, STANDARD_INPUT, ReadOptions
from cwsxlnet.files.readers.labelled import Entry, read_entries
from cwsxlnet.files.writers import WRITERS, print_json_lines
from cwsxlnet.runtime.errors import require
from cwsxlnet.runtime.progress import progress
from cwsxlnet.sentiment.serving.classifier import Classifier, Prediction

ROWS_AT_ONCE = 1_024  # enough to sort into batches of even length
_WORDS_SHOWN = 8


def predict(folder: Path, source: str, out: OutputFile | None, options: ReadOptions, explain: bool) -> None:
    if out:
        require(out.path.suffix.lower() in WRITERS, f"--out must end in one of {', '.join(WRITERS)}.")
    classifier = Classifier.load(folder)
    typed = source == STANDARD_INPUT and sys.stdin.isatty()
    entries = peekable(read_entries(source, options))
    require(entries, "There is no text on standard input.")
    if typed:
        chunks: Iterable[Sequence[Entry]] = ([entry] for entry in entries)
    else:
        chunks = constrained_batches(entries, MAX_RECORD_CHARACTERS, ROWS_AT_ONCE, lambda e: len(e.text), strict=False)
    # A bar would be drawn over results that go to the same terminal.
    rows = _rows(classifier, chunks, explain, quiet=not out and sys.stdout.isatty())
    if not out:
        print_json_lines(rows, sys.stdout.buffer)
        return
    with out.writing() as partial:
        WRITERS[out.path.suffix.lower()](rows, partial)


def _rows(
    classifier: Classifier, chunks: Iterable[Sequence[Entry]], explain: bool, quiet: bool
) -> Iterator[dict[str, Any]]:
    with progress("Predicting", None, quiet=quiet) as advance:
        for chunk in chunks:
            for entry, prediction in zip(chunk, classifier.predict(entry.text for entry in chunk), strict=True):
                yield _row(entry, prediction, classifier.explain(entry.text) if explain else None)
                advance()


def _row(entry: Entry, prediction: Prediction, words: list[tuple[str, float]] | None) -> dict[str, Any]:
    probability = None if prediction.probability is None else round(prediction.probability, 6)
    row: dict[str, Any] = {"text": entry.text, "label": prediction.label, "probability": probability}
    if words is not None:
        weightiest = sorted(words, key=lambda pair: -abs(pair[1]))[:_WORDS_SHOWN]
        row["words"] = [[word, round(weight, 3)] for word, weight in weightiest]
    for name, value in entry.others:
        while name in row:
            name = f"input_{name}"
        row[name] = value
    return row
