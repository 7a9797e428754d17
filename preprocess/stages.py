"""The driver's side of each stage in `units.py`: it hands out the work, and sees only receipts and hashes."""

import math
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
from more_itertools import constrained_batches

from cwsxlnet.files.folders import STARTED
from cwsxlnet.files.readers import Span
from cwsxlnet.files.readers.corpus import cut_into_spans
from cwsxlnet.files.readers.documents import UNREADABLE, Tally
from cwsxlnet.files.storage import remove_file
from cwsxlnet.preprocess.cluster import Map
from cwsxlnet.preprocess.fates import FATES, Fate, decide_fates
from cwsxlnet.preprocess.tokenizer import Tokenizer
from cwsxlnet.preprocess.units import Worker
from cwsxlnet.runtime.progress import progress, tracked
from cwsxlnet.shards.format import INDEX_ROW
from cwsxlnet.shards.shard_set import SPLITS, Shard, SplitName, finish_shard_set

_SHARDS_PER_READER = 16  # times a shard's characters, in bytes: small files are read together, and large ones apart
_VOCABULARY_UNITS = 64  # spread over the corpus


def split(run: Map, worker: Worker, files: list[Path]) -> tuple[list[str], Tally]:
    calls = _readings(run, worker, files)
    units: list[str] = []
    tally, asides = Tally(), []
    for (name, *_), receipt in zip(calls, _tracked(run, "Reading", "split", calls), strict=True):
        units += receipt["units"]
        tally.dropped.update(receipt["dropped"])
        if receipt["first_unreadable"]:
            tally.first_unreadable = tally.first_unreadable or receipt["first_unreadable"]
            asides.append(worker.path(name, "unreadable"))
    if asides:
        with (worker.folder / UNREADABLE).open("wb") as gathered:
            for aside in asides:
                with aside.open("rb") as part:
                    shutil.copyfileobj(part, gathered)
    return units, tally


def survey(run: Map, worker: Worker, units: list[str]) -> Counter[Fate]:
    characters = 0
    for unit, receipt in zip(units, _tracked(run, "Cleaning", "survey", [(unit,) for unit in units]), strict=True):
        characters += receipt["characters"]
        remove_file(worker.path(unit, "raw"))
    settings = worker.settings.preprocess
    held_out = min(settings.held_out, settings.max_held_out_characters / max(1, characters))
    with progress("Finding duplicates", len(units)) as advance:

        def files() -> Iterator[tuple[Path, Path]]:
            for unit in units:
                yield worker.path(unit, "survey.npy"), worker.path(unit, FATES)
                advance()

        return decide_fates(files(), held_out)


def count(run: Map, units: list[str]) -> Counter[str]:
    counts: Counter[str] = Counter()
    sample = units[:: math.ceil(len(units) / _VOCABULARY_UNITS)]
    for found in _tracked(run, "Counting characters", "count", [(unit,) for unit in sample]):
        counts.update(found)
    return counts


def encode(run: Map, worker: Worker, units: list[str], report: dict[str, Any]) -> None:
    tokenizer = Tokenizer.of(worker.folder)
    written: dict[SplitName, list[Any]] = {split: [] for split in SPLITS}
    counts = np.zeros(len(tokenizer.vocabulary), np.int64)
    for receipt in _tracked(run, "Segmenting", "encode", [(unit,) for unit in units]):
        for split, done in receipt.items():
            written[split].append((Shard(*done["shard"]), np.array(list(map(tuple, done["rows"])), INDEX_ROW)))
            counts += done["counts"]
    shares = counts[counts > 0] / counts.sum()
    finish_shard_set(
        worker.folder,
        written,
        tokenizer.fingerprint,
        len(tokenizer.vocabulary),
        tokenizer.vocabulary.special,
        documents=report,
        logs=[UNREADABLE, STARTED],
        unigram_entropy=round(float(-(shares * np.log(shares)).sum()), 6),
        settings=asdict(worker.settings.preprocess),
    )


def _readings(run: Map, worker: Worker, files: list[Path]) -> list[tuple[str, list[Path], Span | None]]:
    """What each reader gets, in input order."""
    settings = worker.settings.preprocess
    size = _SHARDS_PER_READER * settings.shard_characters
    readings: list[tuple[str, list[Path], Span | None]] = []
    for number, group in enumerate(constrained_batches(files, size, get_len=lambda f: f.stat().st_size, strict=False)):
        spans = cut_into_spans(group[0], worker.options, settings.documents, size)  # a large file is a group alone
        if not spans:
            readings.append((f"{number:05d}", list(group), None))
            continue
        # Messages name lines, so each span must know how many come before it.
        calls = [(f"{number:05d}-{place:05d}", group[0], span) for place, span in enumerate(spans)]
        lines = (receipt["lines"] for receipt in _tracked(run, "Counting lines", "count_lines", calls))
        for (name, file, span), first_line in zip(calls, list(accumulate(lines, initial=1)), strict=False):
            readings.append((name, [file], span._replace(first_line=first_line)))
    return readings


def _tracked(run: Map, task: str, method: str, calls: Sequence[tuple[Any, ...]]) -> Iterator[Any]:
    return tracked(run(method, calls), task, len(calls))
