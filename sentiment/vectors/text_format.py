"""Word vectors in word2vec's text format, such as the published Chinese Word Vectors."""

import re
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cwsxlnet.files.readers.lines import read_lines
from cwsxlnet.preprocess.cleaning import clean
from cwsxlnet.runtime.errors import UserError, require

_HEADER = re.compile(r"(\d+)[ \t]+(\d+)\s*")


def read_text_format(path: Path) -> dict[str, NDArray[np.float32]]:
    """The words as our tokenizer spells them, in the file's order. Of two that become one, the first stays."""
    vectors: dict[str, NDArray[np.float32]] = {}
    promised, dimensions, rows = None, 0, 0
    for number, line in enumerate(read_lines(path, None), 1):
        if number == 1 and (header := _HEADER.fullmatch(line)):
            promised, dimensions = int(header[1]), int(header[2])
        elif line.strip():
            fields = line.rstrip(" \t\r\n").replace("\t", " ").split(" ")  # a word may hold U+3000
            dimensions = dimensions or len(fields) - 1  # GloVe's files have no header
            word, vector = _word_and_vector(fields, dimensions, f"{path}, line {number}")
            vectors.setdefault(clean(word).lower() or word, vector)
            rows += 1
    require(vectors, f"{path} has no word vectors in it.")
    require(promised in (None, rows), f"{path} has {rows:,} vectors, but its first line says {promised}.")
    return vectors


def _word_and_vector(fields: list[str], dimensions: int, place: str) -> tuple[str, NDArray[np.float32]]:
    mistake = UserError(f"{place}: in word2vec's text format, this would be a word and then its numbers.")
    if not 0 < dimensions < len(fields):
        raise mistake
    try:
        vector = np.array(fields[-dimensions:], np.float32)
    except ValueError:
        raise mistake from None
    require(np.isfinite(vector).all(), f"{place}: a number is not finite.")
    return " ".join(fields[:-dimensions]), vector
