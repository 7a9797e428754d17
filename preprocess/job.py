"""`cwsxlnet preprocess`: corpus files in, a shard set out. Run again, it carries on where it stopped."""

import json
import logging
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from more_itertools import constrained_batches

from cwsxlnet.configs.errors import UserError, require
from cwsxlnet.configs.folders import (
    TOKENIZER,
    building,
    check_output,
    checksums,
    copy_tokenizer,
    fingerprint,
    partial_path,
    read_manifest,
    write_json,
)
from cwsxlnet.configs.progress import progress
from cwsxlnet.configs.settings import Settings
from cwsxlnet.preprocess.cleaning import clean, loose_key
from cwsxlnet.preprocess.cluster import Map, ray_workers
from cwsxlnet.preprocess.fates import FATES, Fate, decide_fates
from cwsxlnet.preprocess.readers import ReadOptions, Unreadable
from cwsxlnet.preprocess.readers.corpus import read_corpus
from cwsxlnet.preprocess.readers.files import find_files, read_lines
from cwsxlnet.preprocess.readers.labelled import read_entries
from cwsxlnet.preprocess.segmenters import DEFAULT_SEGMENTER, install_segmenter, segmenter_kind
from cwsxlnet.preprocess.tokenizer import SEGMENTER, Tokenizer
from cwsxlnet.preprocess.units import EXCLUDED, WORK, Worker
from cwsxlnet.preprocess.vocabulary import count_pieces, train_vocabulary
from cwsxlnet.shards.format import INDEX_ROW
from cwsxlnet.shards.shard_set import SPLITS, Shard, SplitName, finish_shard_set

log = logging.getLogger(__name__)

UNREADABLE = "unreadable.jsonl"
_BYTES_PER_READER = 16 * 2**20  # small files are read together, so that they don't each make a shard
_FILES_TRIED_FIRST = 100
_VOCABULARY_UNITS = 64  # spread over the corpus


@dataclass(frozen=True)
class Job:
    inputs: Sequence[str]
    out: Path
    settings: Settings
    options: ReadOptions
    segmenter: str | None = None
    tokenizer: Path | None = None  # a shard set, model or classifier whose tokenizer is used again
    characters: Path | None = None  # a list to make the vocabulary from, in place of the corpus
    exclude: Sequence[str] = ()
    workers: int | None = None  # one for each core
    overwrite: bool = False


def preprocess(job: Job) -> None:
    check_output(job.out, "shard set", job.overwrite)
    files = _check_inputs(job)
    reused = None
    if job.tokenizer:
        require(not (job.segmenter or job.characters), "--tokenizer brings its own segmenter and characters.")
        read_manifest(job.tokenizer, "shard set", "model", "classifier")
        reused = Tokenizer.of(job.tokenizer)
        job = replace(job, settings=replace(job.settings, tokenizer=reused.settings))
    characters = _listed_characters(job)
    simplify = job.settings.tokenizer.simplify
    # Columns named for the corpus say nothing about these files.
    entries = (entry for name in job.exclude for entry in read_entries(name, ReadOptions()))
    excluded = sorted({loose_key(clean(entry.text, simplify)) for entry in entries})

    with building(job.out, resumable=True) as folder:
        _prepare(job, folder, reused, [[_identity(file) for file in files], excluded, sorted(characters)])
        write_json(folder / WORK / EXCLUDED, excluded)
        worker = Worker(folder, job.settings, job.options)
        with ray_workers(worker, job.workers, segmenter_kind(folder / TOKENIZER / SEGMENTER) == "LTP neural") as run:
            units, dropped = _split(run, worker, files)
            fates = _survey(run, worker, units)
            dropped += {fate.name.lower(): count for fate, count in fates.items() if fate > Fate.HELD_OUT}
            report = _report(worker, fates, dropped)
            if not reused:
                counts = characters or _count(run, units)
                vocabulary = train_vocabulary(counts, job.settings.tokenizer)
                Tokenizer.finish(folder / TOKENIZER, job.settings.tokenizer, vocabulary)
            _encode(run, worker, units, report)
        shutil.rmtree(folder / WORK)


def _check_inputs(job: Job) -> list[Path]:
    """Opens the first files, so that a wrong format or column is known before Ray starts."""
    ours = (job.out.resolve(), partial_path(job.out))
    files = [file for file in find_files(job.inputs) if not any(map(file.resolve().is_relative_to, ours))]
    firsts = [next(read_corpus(file, job.options), None) for file in files[:_FILES_TRIED_FIRST]]
    require(any(firsts) or len(files) > len(firsts), f"There is no text in {', '.join(job.inputs)}.")
    return [file.absolute() for file in files]


def _listed_characters(job: Job) -> Counter[str]:
    if not job.characters:
        return Counter()
    text = clean("".join(read_lines(find_files([str(job.characters)])[0], job.options.encoding)))
    listed, limit = set(text), job.settings.tokenizer.max_characters
    require(listed, f"{job.characters} is empty.")
    # A dictionary's list has no punctuation, which would otherwise take three tokens a mark.
    listed |= set(map(chr, range(33, 127))) | set("，。、；：？！“”‘’（）《》【】「」『』—…·～％")
    require(len(listed) <= limit, f"{job.characters} needs tokenizer.max_characters={len(listed)}, not {limit}.")
    return count_pieces(" ".join(listed))


def _prepare(job: Job, folder: Path, reused: Tokenizer | None, inputs: object) -> None:
    """Puts the tokenizer's known parts in place, and throws away earlier work if it was for another job."""
    shutil.rmtree(folder / TOKENIZER, ignore_errors=True)
    try:
        if reused:
            copy_tokenizer(reused.folder.parent, folder)
        else:
            install_segmenter(job.segmenter or DEFAULT_SEGMENTER, folder / TOKENIZER / SEGMENTER)
    except UserError:
        if not (folder / WORK).exists():
            shutil.rmtree(folder)
        raise

    shaping = [asdict(job.settings.tokenizer), asdict(job.settings.preprocess) | {"max_unreadable": None}]
    mark = folder / WORK / fingerprint([inputs, shaping, asdict(job.options), checksums(folder / TOKENIZER)])
    if mark.exists():
        log.info("Carrying on from where this job stopped.")
        return
    if mark.parent.exists():
        log.info("The inputs or settings have changed since this job stopped, so it starts again.")
        shutil.rmtree(mark.parent)
    for stale in folder.iterdir():
        if stale.is_file():
            stale.unlink()
    mark.mkdir(parents=True)


def _split(run: Map, worker: Worker, files: list[Path]) -> tuple[list[str], Counter[str]]:
    groups = constrained_batches(files, _BYTES_PER_READER, get_len=lambda file: file.stat().st_size, strict=False)
    calls = [(f"{number:05d}", list(group)) for number, group in enumerate(groups)]
    units: list[str] = []
    dropped: Counter[str] = Counter()
    for receipt in _tracked(run, "Reading", "split", calls):
        units += receipt["units"]
        dropped.update(receipt["dropped"])
    if dropped["unreadable"]:
        with (worker.folder / UNREADABLE).open("wb") as gathered:
            for name, _ in calls:
                with worker.path(name, "unreadable").open("rb") as part:
                    shutil.copyfileobj(part, gathered)
    return units, dropped


def _survey(run: Map, worker: Worker, units: list[str]) -> Counter[Fate]:
    characters = 0
    for unit, receipt in zip(units, _tracked(run, "Cleaning", "survey", [(unit,) for unit in units]), strict=True):
        characters += receipt["characters"]
        worker.path(unit, "raw").unlink(missing_ok=True)
    settings = worker.settings.preprocess
    held_out = min(settings.held_out, settings.max_held_out_characters / max(1, characters))
    with progress("Finding duplicates", len(units)) as advance:

        def files() -> Iterator[tuple[Path, Path]]:
            for unit in units:
                yield worker.path(unit, "survey.npy"), worker.path(unit, FATES)
                advance()

        return decide_fates(files(), held_out, worker.path("hashes", "sqlite"))


def _report(worker: Worker, fates: Counter[Fate], dropped: Counter[str]) -> dict[str, Any]:
    """Counts the documents, and stops the job if too many are unreadable or none is left."""
    kept = fates[Fate.TRAIN] + fates[Fate.HELD_OUT]
    read, allowed = kept + dropped.total(), worker.settings.preprocess.max_unreadable
    if dropped["unreadable"] > allowed * read:
        with (worker.folder / UNREADABLE).open(encoding="utf-8") as file:
            first = Unreadable(**json.loads(file.readline())).error()
        raise UserError(
            f"{dropped['unreadable']:,} of {read:,} records are unreadable, more than preprocess.max_unreadable "
            f"({allowed}) allows. They are listed in {worker.folder / UNREADABLE}. The first is {first}"
        )
    require(fates[Fate.TRAIN], f"Of {read:,} documents, none is left to train on (dropped: {dict(dropped)}).")
    return {"read": read, "kept": kept, "dropped": dict(sorted(dropped.items()))}


def _count(run: Map, units: list[str]) -> Counter[str]:
    counts: Counter[str] = Counter()
    sample = units[:: -(-len(units) // _VOCABULARY_UNITS)]
    for found in _tracked(run, "Counting characters", "count", [(unit,) for unit in sample]):
        counts.update(found)
    return counts


def _encode(run: Map, worker: Worker, units: list[str], report: dict[str, Any]) -> None:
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
        unigram_entropy=round(float(-(shares * np.log(shares)).sum()), 6),
        settings=asdict(worker.settings.preprocess),
    )


def _tracked(run: Map, task: str, method: str, calls: Sequence[tuple[Any, ...]]) -> Iterator[Any]:
    with progress(task, len(calls)) as advance:
        for result in run(method, calls):
            advance()
            yield result


def _identity(file: Path) -> tuple[str, int, int]:
    return str(file), file.stat().st_size, file.stat().st_mtime_ns
