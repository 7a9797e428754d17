"""Decides from hashes alone which documents are dropped, held out or trained on."""

import sqlite3
from collections import Counter
from collections.abc import Iterable
from contextlib import closing
from enum import IntEnum
from pathlib import Path

import numpy as np

from cwsxlnet.files.storage import load_array

FATES = "fates"  # the suffix of a unit's file, which has a byte for each document
SURVEY_ROW = np.dtype([("hash", "V16"), ("characters", "<u4"), ("excluded", "?")])


class Fate(IntEnum):
    TRAIN = 0
    HELD_OUT = 1
    EMPTY = 2
    EXCLUDED = 3
    DUPLICATE = 4


def decide_fates(units: Iterable[tuple[Path, Path]], held_out: float) -> Counter[Fate]:
    """For each (survey, fates) pair of files, in input order. The hashes seen so far stay on disk."""
    totals: Counter[Fate] = Counter()
    with closing(sqlite3.connect("")) as seen:  # a temporary file, which is gone however we end
        seen.executescript(
            "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -32768;"
            "CREATE TABLE seen (hash BLOB PRIMARY KEY) WITHOUT ROWID"
        )

        def fate(digest: bytes, characters: int, excluded: bool) -> Fate:
            if not characters:
                return Fate.EMPTY
            if excluded:
                return Fate.EXCLUDED
            if not seen.execute("INSERT OR IGNORE INTO seen VALUES (?)", (digest,)).rowcount:
                return Fate.DUPLICATE
            return Fate.HELD_OUT if int.from_bytes(digest[:8]) < held_out * 2**64 else Fate.TRAIN

        for survey, out in units:
            fates = [fate(*row) for row in load_array(survey).tolist()]
            out.write_bytes(bytes(fates))
            totals.update(fates)
    return totals
