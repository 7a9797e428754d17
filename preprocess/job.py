"""`cwsxlnet preprocess`: corpus files in, a shard set out. Run again, it carries on where it stopped."""

import logging
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from more_itertools import constrained_batches

from cwsxlnet.configs.errors import require
from cwsxlnet.configs.folders import (
    STARTED,
    TOKENIZER,
    building,
    check_output,
    checksums,
    copy_tokenizer,
    fingerprint,
    partial_path,
    read_manifest,
    write_bytes,
    write_json,
)
from cwsxlnet.configs.progress import progress
from cwsxlnet.configs.settings import Settings
from cwsxlnet.configs.storage import identity, remove_tree
from cwsxlnet.preprocess.cleaning import clean
from cwsxlnet.preprocess.cluster import Map, ray_workers
from cwsxlnet.preprocess.exclusion import excluded_keys
from cwsxlnet.preprocess.fates import FATES, Fate, decide_fates
from cwsxlnet.preprocess.readers import ReadOptions
from cwsxlnet.preprocess.readers.corpus import read_corpus
from cwsxlnet.preprocess.readers.documents import UNREADABLE, Tally
from cwsxlnet.preprocess.readers.files import find_files, read_lines
from cwsxlnet.preprocess.segmenters import DEFAULT_SEGMENTER, install_segmenter, segmenter_kind
from cwsxlnet.preprocess.tokenizer import SEGMENTER, Tokenizer
from cwsxlnet.preprocess.units import EXCLUDED, WORK, Worker
from cwsxlnet.preprocess.vocabulary import count_pieces, train_vocabulary
from cwsxlnet.shards.format import INDEX_ROW
from cwsxlnet.shards.shard_set import SPLITS, Shard, SplitName, finish_shard_set

log = logging.getLogger(__name__)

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
    ray_address: str | None = None  # of a running cluster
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
    excluded = sorted(excluded_keys(job.exclude, job.settings.tokenizer.simplify))

    with TemporaryDirectory() as scratch:
        # The tokenizer's libraries need it on a disk, wherever the shards go.
        tokenizer = Path(scratch, TOKENIZER)
        if reused:
            copy_tokenizer(reused.folder.parent, tokenizer.parent)
        else:
            install_segmenter(job.segmenter or DEFAULT_SEGMENTER, tokenizer / SEGMENTER)
        shaping = [asdict(job.settings.tokenizer), asdict(job.settings.preprocess) | {"max_unreadable": None}]
        inputs = [list(map(identity, files)), excluded, sorted(characters), asdict(job.options), checksums(tokenizer)]
        with building(job.out, resumable=True) as folder:
            _prepare(folder, fingerprint([inputs, shaping]))
            write_json(folder / WORK / EXCLUDED, excluded)
            _make_shards(job, Worker(folder, job.settings, job.options), files, tokenizer, characters)
            _tidy(folder)


def _make_shards(job: Job, worker: Worker, files: list[Path], tokenizer: Path, characters: Counter[str]) -> None:
    folder, use_gpus = worker.folder, segmenter_kind(tokenizer / SEGMENTER) == "LTP neural"
    with ray_workers(worker, job.workers, use_gpus, job.ray_address, [folder / STARTED, files[0], files[-1]]) as run:
        units, tally = _split(run, worker, files)
        fates = _survey(run, worker, units)
        tally.kept = fates[Fate.TRAIN] + fates[Fate.HELD_OUT]
        tally.dropped += {fate.name.lower(): count for fate, count in fates.items() if fate > Fate.HELD_OUT}
        report = tally.report(job.settings.preprocess.max_unreadable, folder / UNREADABLE)
        require(fates[Fate.TRAIN], "Every document was held out. Lower preprocess.held_out, or add text.")
        if not job.tokenizer:
            vocabulary = train_vocabulary(characters or _count(run, units), job.settings.tokenizer)
            Tokenizer.finish(tokenizer, job.settings.tokenizer, vocabulary)
        copy_tokenizer(tokenizer.parent, folder)
        _encode(run, worker, units, report)


def _check_inputs(job: Job) -> list[Path]:
    """Opens the first files, so that a wrong format or column is known before Ray starts."""
    ours = tuple(f"{path}/" for path in (job.out.resolve(), partial_path(job.out)))
    files = [file for file in find_files(job.inputs) if not str(file.resolve()).startswith(ours)]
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


def _prepare(folder: Path, job: str) -> None:
    """Throws away earlier work if it was for another job."""
    started = folder / STARTED
    if started.exists() and started.read_text() == job:
        log.info("Carrying on from where this job stopped.")
        return
    if started.exists():
        log.info("The inputs or settings have changed since this job stopped, so it starts again.")
    write_bytes(started, b"")  # it stays, so that the folder is known to be ours
    for stale in [*folder.iterdir(), *started.parent.iterdir()]:
        if stale not in (started, started.parent):
            remove_tree(stale) if stale.is_dir() else stale.unlink()
    write_bytes(started, job.encode())


def _tidy(folder: Path) -> None:
    for half_written in folder.glob(".*.partial"):  # by a worker that was killed
        half_written.unlink()
    remove_tree(folder / WORK)


def _split(run: Map, worker: Worker, files: list[Path]) -> tuple[list[str], Tally]:
    groups = constrained_batches(files, _BYTES_PER_READER, get_len=lambda file: file.stat().st_size, strict=False)
    calls = [(f"{number:05d}", list(group)) for number, group in enumerate(groups)]
    units: list[str] = []
    tally, asides = Tally(), []
    for (name, _), receipt in zip(calls, _tracked(run, "Reading", "split", calls), strict=True):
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

        return decide_fates(files(), held_out)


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
