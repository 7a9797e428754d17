"""How many rows a second some classifiers label, beside SnowNLP, on the same texts.

    python -m benchmarks.prediction TABLE CLASSIFIER... [--seconds 10]

Each gets as many of the table's first rows as it labels in about that time, and all of them if it is quick.
`Classifier.predict` is timed once it is loaded, and `cwsxlnet predict` whole. Speeds are scaled by the rows'
characters to the table's mean length, so that the shorter samples compare fairly.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks.harness import cwsxlnet, isolated, print_table
from cwsxlnet import Classifier
from cwsxlnet.files.readers import ReadOptions
from cwsxlnet.files.readers.labelled import read_entries

_WARM_UP_ROWS = 32


def timed(label: Callable[[list[str]], object], texts: list[str], seconds: float) -> tuple[int, float]:
    label(texts[-2:])
    start = time.perf_counter()
    label(texts[-_WARM_UP_ROWS:])
    sample = texts[: int(_WARM_UP_ROWS * seconds / (time.perf_counter() - start)) + 1]
    start = time.perf_counter()
    label(sample)
    return len(sample), time.perf_counter() - start


def ours(folder: Path, texts: list[str], seconds: float, singly: bool) -> tuple[int, float]:
    predict = Classifier.load(folder).predict
    return timed((lambda sample: [predict([text]) for text in sample]) if singly else predict, texts, seconds)


def snownlp(texts: list[str], seconds: float) -> tuple[int, float]:
    from snownlp import SnowNLP

    return timed(lambda sample: [SnowNLP(text).sentiments for text in sample], texts, seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table")
    parser.add_argument("classifiers", type=Path, nargs="+")
    parser.add_argument("--seconds", type=float, default=10)
    arguments = parser.parse_args()
    texts = [
        " ".join(entry.text.split()) for entry in read_entries(arguments.table, ReadOptions()) if entry.text.strip()
    ]

    def speed(count: int, seconds: float) -> float:
        return sum(map(len, texts[:count])) / sum(map(len, texts)) * len(texts) / seconds

    count, seconds = isolated(snownlp, texts, arguments.seconds)
    rows: list[list[object]] = [["SnowNLP", count, "", speed(count, seconds), ""]]
    for folder in arguments.classifiers:
        singly = speed(*isolated(ours, folder, texts, arguments.seconds, True))
        count, seconds = isolated(ours, folder, texts, arguments.seconds, False)
        with tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=".txt") as file:
            print(*texts[:count], sep="\n", file=file, flush=True)
            as_command = speed(count, cwsxlnet("predict", folder, file.name))
        rows.append([folder.name, count, speed(count, seconds), singly, as_command])
    print_table(["Classifier", "Rows", "Rows/s, all in one call", "A text a call", "As a command"], rows)


if __name__ == "__main__":
    main()
