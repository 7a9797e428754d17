"""`cwsxlnet preprocess`: corpus files in, a shard set out. Run again, it carries on where it stopped."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from cwsxlnet.configs.settings import Settings
from cwsxlnet.files.atomic import write_bytes, write_json
from cwsxlnet.files.folders import MANIFEST, STARTED, TOKENIZER, checksums, copy_tokenizer, fingerprint, read_manifest
from cwsxlnet.files.outputs import OutputFolder
from cwsxlnet.files.readers import ReadOptions, Source
from cwsxlnet.files.readers.corpus import announce, read_corpus
from cwsxlnet.files.readers.documents import UNREADABLE
from cwsxlnet.files.readers.lines import find_files, read_lines
from cwsxlnet.files.storage import identity, is_remote, remove_file, remove_tree
from cwsxlnet.preprocess import stages
from cwsxlnet.preprocess.cleaning import clean
from cwsxlnet.preprocess.cluster import ray_workers
from cwsxlnet.preprocess.exclusion import excluded_keys
from cwsxlnet.preprocess.fates import Fate
from cwsxlnet.preprocess.segmenters import DEFAULT_SEGMENTER, install_segmenter, segmenter_kind
from cwsxlnet.preprocess.tokenizer import SEGMENTER, Tokenizer
from cwsxlnet.preprocess.units import EXCLUDED, WORK, Worker
from cwsxlnet.preprocess.vocabulary import count_pieces, train_vocabulary
from cwsxlnet.runtime.errors import require

log = logging.getLogger(__name__)

_FILES_TRIED_FIRST = 100
# In object storage the set is built in place, perhaps beside a user's objects, so we remove ours by name.
_SCRAPS = (f"{WORK}/[0-9]*", f"{WORK}/{EXCLUDED}", ".*.partial", f"{WORK}/.*.partial")
_RESULTS = ("train-[0-9]*.tar", "held_out-[0-9]*.tar", "*.index.npy", TOKENIZER, UNREADABLE, MANIFEST)


@dataclass(frozen=True)
class ShardingJob:
    corpus: Sequence[str]
    out: OutputFolder
    settings: Settings
    options: ReadOptions
    segmenter: str | None = None
    tokenizer: Path | None = None  # a shard set, model or classifier whose tokenizer is used again
    characters: Path | None = None  # a list to make the vocabulary from, in place of the corpus
    exclude: Sequence[Source] = ()
    workers: int | None = None  # one for each core
    ray_address: str | None = None  # of a running cluster


def make_shard_set(job: ShardingJob) -> None:
    files = _check_inputs(job)
    reused = None
    if job.tokenizer:
        require(not (job.segmenter or job.characters), "--tokenizer brings its own segmenter and characters.")
        read_manifest(job.tokenizer, "shard set", "model", "classifier")
        reused = Tokenizer.of(job.tokenizer)
        job = replace(job, settings=replace(job.settings, tokenizer=reused.settings))
    characters = _listed_characters(job)
    excluded = sorted(excluded_keys(job.exclude, job.options, job.settings.tokenizer.simplify))

    with TemporaryDirectory() as scratch:
        # The tokenizer's libraries need it on a disk, wherever the shards go.
        tokenizer = Path(scratch, TOKENIZER)
        if reused:
            copy_tokenizer(reused.folder.parent, tokenizer.parent)
        else:
            install_segmenter(job.segmenter or DEFAULT_SEGMENTER, tokenizer / SEGMENTER)
        shaping = [asdict(job.settings.tokenizer), asdict(job.settings.preprocess) | {"max_unreadable": None}]
        inputs = [list(map(identity, files)), excluded, sorted(characters), asdict(job.options), checksums(tokenizer)]
        with job.out.building(resumable=True) as folder:
            _prepare(folder, fingerprint([inputs, shaping]))
            if not (folder / MANIFEST).exists():
                write_json(folder / WORK / EXCLUDED, excluded)
                _make_shards(job, Worker(folder, job.settings, job.options), files, tokenizer, characters)
            _remove(folder, _SCRAPS)
    # Last of all: without its mark, a killed job would start again.
    remove_file(job.out.path / STARTED)
    if not is_remote(folder) and not any((job.out.path / WORK).iterdir()):
        (job.out.path / WORK).rmdir()


def _make_shards(
    job: ShardingJob, worker: Worker, files: list[Path], tokenizer: Path, characters: Counter[str]
) -> None:
    folder, use_gpus = worker.folder, segmenter_kind(tokenizer / SEGMENTER) == "LTP neural"
    with ray_workers(worker, job.workers, use_gpus, job.ray_address, [folder / STARTED, files[0], files[-1]]) as run:
        units, tally = stages.split(run, worker, files)
        fates = stages.survey(run, worker, units)
        tally.kept = fates[Fate.TRAIN] + fates[Fate.HELD_OUT]
        tally.dropped += {fate.name.lower(): count for fate, count in fates.items() if fate > Fate.HELD_OUT}
        report = tally.report(job.settings.preprocess.max_unreadable, folder / UNREADABLE)
        require(fates[Fate.TRAIN], "Every document was held out. Lower preprocess.held_out, or add text.")
        if not job.tokenizer:
            vocabulary = train_vocabulary(characters or stages.count(run, units), job.settings.tokenizer)
            Tokenizer.finish(tokenizer, job.settings.tokenizer, vocabulary)
        copy_tokenizer(tokenizer.parent, folder)
        stages.encode(run, worker, units, report)


def _check_inputs(job: ShardingJob) -> list[Path]:
    """Opens the first files, so that a wrong format or column is known before Ray starts."""
    files = job.out.without_own_files(find_files(job.corpus))
    announce(files, job.options, job.settings.preprocess.documents)
    firsts = [
        next(read_corpus(file, job.options, job.settings.preprocess.documents), None)
        for file in files[:_FILES_TRIED_FIRST]
    ]
    require(any(firsts) or len(files) > len(firsts), f"There is no text in {', '.join(job.corpus)}.")
    return [file.absolute() for file in files]


def _listed_characters(job: ShardingJob) -> Counter[str]:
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
    _remove(folder, _SCRAPS + _RESULTS)
    write_bytes(started, job.encode())


def _remove(folder: Path, patterns: Sequence[str]) -> None:
    for path in [path for pattern in patterns for path in folder.glob(pattern)]:
        if path.is_dir():
            remove_tree(path)
        else:
            remove_file(path)
