"""Trains an LTP perceptron from word-separated text."""

import logging
import multiprocessing
import os
import re
from collections.abc import Sequence
from pathlib import Path

from ltp_extension.perceptron import CWSTrainer

from cwsxlnet.files.atomic import write_json
from cwsxlnet.files.folders import checksums, write_manifest
from cwsxlnet.files.outputs import OutputFolder
from cwsxlnet.files.readers.lines import find_files, read_lines
from cwsxlnet.preprocess.cleaning import clean
from cwsxlnet.preprocess.segmenters import CONFIG, perceptron
from cwsxlnet.runtime.errors import require
from cwsxlnet.runtime.progress import progress

log = logging.getLogger(__name__)

# The People's Daily style: word/tag, with [ ... ]tag around some phrases.
_TAGGED = re.compile(r"(?:\[(?=[^/]))?(.+)/[A-Za-z]+(?:\][A-Za-z]+)?")


def train_segmenter(gold: Sequence[str], out: OutputFolder, epochs: int, encoding: str | None) -> None:
    sentences = [words for path in find_files(gold) for words in _read_gold(path, encoding)]
    count = sum(map(len, sentences))
    log.info("Training on %s words in %s lines.", f"{count:,}", f"{len(sentences):,}")

    with out.building() as folder:
        (folder / "gold.txt").write_text("\n".join(map(" ".join, sentences)), encoding="utf-8")
        # LTP's trainer holds the interpreter until it is done, so in this process Ctrl-C would have to wait.
        trainer = multiprocessing.get_context("spawn").Process(target=_train, args=(folder, epochs), daemon=True)
        trainer.start()
        with progress("Training the segmenter (seconds)", None) as advance:
            while trainer.is_alive():
                trainer.join(1)
                advance()
        require(trainer.exitcode == 0, f"LTP's trainer stopped with status {trainer.exitcode}.")
        (folder / "gold.txt").unlink()
        write_json(folder / CONFIG, perceptron.LTP_CONFIG)
        write_manifest(folder, "segmenter", words=count, epochs=epochs, files=checksums(folder))


def _read_gold(path: Path, encoding: str | None) -> list[list[str]]:
    sentences = [words for line in read_lines(path, encoding) if (words := clean(line).split())]
    require(
        sum(len(words) > 1 for words in sentences) > len(sentences) / 2,
        f"{path} is not word-separated text: most of its lines have no spaces.",
    )
    sample = [word for words in sentences[:1000] for word in words]
    if sum(bool(_TAGGED.fullmatch(word)) for word in sample) < 0.9 * len(sample):
        return sentences
    return [[tagged[1] if (tagged := _TAGGED.fullmatch(word)) else word for word in words] for words in sentences]


def _train(folder: Path, epochs: int) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # it prints scores of 0, having no test data
    trainer = CWSTrainer()
    trainer.epoch = epochs
    trainer.load_train_data(str(folder / "gold.txt"))
    trainer.train().save(str(folder / perceptron.MODEL))
