"""Trains an LTP perceptron from word-separated text."""

import logging
import re
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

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
_TRAINER = """
import sys
from ltp_extension.perceptron import CWSTrainer

trainer = CWSTrainer()
trainer.epoch = int(sys.argv[3])
trainer.load_train_data(sys.argv[1])
trainer.train().save(sys.argv[2])
"""


def train_segmenter(gold: Sequence[str], out: OutputFolder, epochs: int, encoding: str | None) -> None:
    sentences = [words for path in out.without_own_files(find_files(gold)) for words in _read_gold(path, encoding)]
    count = sum(map(len, sentences))
    log.info("Training on %s words in %s lines.", f"{count:,}", f"{len(sentences):,}")

    with out.building() as folder:
        (folder / "gold.txt").write_text("\n".join(map(" ".join, sentences)), encoding="utf-8")
        _train(folder / "gold.txt", folder / perceptron.MODEL, epochs)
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


def _train(gold: Path, model: Path, epochs: int) -> None:
    """In another process: LTP's trainer holds the interpreter until it is done, so here Ctrl-C would have to wait."""
    command = [sys.executable, "-P", "-c", _TRAINER, str(gold), str(model), str(epochs)]
    # It prints scores of 0, having no test data.
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as trainer:
        try:
            with progress("Training the segmenter (seconds)", None) as advance:
                while trainer.poll() is None:
                    with suppress(subprocess.TimeoutExpired):
                        trainer.wait(1)
                    advance()
        finally:
            trainer.kill()
    require(trainer.returncode == 0, f"LTP's trainer stopped with status {trainer.returncode}. Is the disk full?")
