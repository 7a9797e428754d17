"""An evaluation, for a person at a terminal."""

from collections.abc import Sequence

from rich.cells import cell_len

from cwsxlnet.cli import show
from cwsxlnet.sentiment.scoring.evaluation import MOST_CLASSES_SHOWN, Evaluation

_HEADLINES = "rows accuracy precision recall f1 macro_f1 calibration_error positive empty_rows intervals unseen".split()


def show_evaluation(result: Evaluation) -> None:
    facts = {name: getattr(result, name) for name in _HEADLINES}
    if result.positive is None:
        facts["positive"] = "none: precision, recall and f1 are averages over the classes"
    show(facts)

    classes = [[name, *scores.values()] for name, scores in result.classes.items()]
    _table(["class", "precision", "recall", "f1", "support"], classes)
    if len(result.labels) <= MOST_CLASSES_SHOWN:
        rows = [[name, *counts] for name, counts in zip(result.labels, result.confusion, strict=True)]
        _table(["label ↓ prediction →", *result.labels], rows)
    else:
        _table(["label", "mistaken for", "rows"], result.commonest_mistakes())


def _table(header: list[str], rows: Sequence[Sequence[object]]) -> None:
    """Chinese characters are two cells wide."""
    lines = [header, *([f"{cell:.4f}" if isinstance(cell, float) else str(cell) for cell in row] for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    print()
    for line in lines:
        cells = (cell + " " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True))
        print("  ".join(cells).rstrip())
