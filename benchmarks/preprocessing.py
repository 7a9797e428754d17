"""`cwsxlnet preprocess` beside the bare LTP perceptron on as many cores, and its memory as the corpus grows.

python -m benchmarks.preprocessing SEGMENTER CORPUS... [--megabytes 30 300] [--workers 1 2]
"""

import argparse
import multiprocessing
import random
import re
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
from ltp_extension.perceptron import CWSModel

from benchmarks.harness import print_table
from cwsxlnet.files.readers import ReadOptions
from cwsxlnet.files.readers.corpus import Document, read_corpus
from cwsxlnet.files.readers.lines import find_files
from cwsxlnet.preprocess.segmenters.perceptron import MODEL


def write_corpus(sentences: list[str], path: Path, megabytes: int) -> int:
    """Documents of random sentences, so that none repeats. Returns the number of characters."""
    rng, characters = random.Random(0), 0
    with path.open("wb") as file:
        while file.tell() < megabytes * 10**6:
            document = "".join(rng.choices(sentences, k=rng.randint(3, 25)))
            characters += len(document)
            file.write(f"{document}\n".encode())
    return characters


def ours(corpus: Path, segmenter: Path, workers: int) -> tuple[float, float]:
    """Seconds, and the most GiB that all its processes held together."""
    command = [sys.executable, "-m", "cwsxlnet", "preprocess", corpus, "--out", corpus.with_name("shards")]
    command += ["--overwrite", "--segmenter", segmenter, "--workers", str(workers)]
    start, peak = time.perf_counter(), 0
    with psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as job:
        while job.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, sum(process.memory_info().rss for process in [job, *job.children(recursive=True)]))
                job.wait(0.5)
    if job.returncode:
        raise subprocess.CalledProcessError(job.returncode, command)
    return time.perf_counter() - start, peak / 2**30


def bare(segmenter: Path, sentences: list[str]) -> float:
    """Characters a second, with the model loaded and the sentences in memory."""
    model, start = CWSModel.load(str(segmenter / MODEL)), time.perf_counter()
    for first in range(0, len(sentences), 256):
        model.batch_predict(sentences[first : first + 256], parallelism=False)
    return sum(map(len, sentences)) / (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("segmenter", type=Path)
    parser.add_argument("corpus", nargs="+")
    parser.add_argument("--megabytes", type=int, nargs=2, default=[30, 300])
    parser.add_argument("--workers", type=int, nargs="+", default=[1, 2])
    arguments = parser.parse_args()
    records = (record for path in find_files(arguments.corpus) for record in read_corpus(path, ReadOptions()))
    sentences = [s for r in records if isinstance(r, Document) for s in re.findall(r"[^。\n]+。", r.text)]

    rows = []
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{size}.txt") for size in arguments.megabytes]
        small, large = (write_corpus(sentences, path, int(path.stem)) for path in paths)
        for workers in arguments.workers:
            (short, little), (long, much) = (ours(path, arguments.segmenter, workers) for path in paths)
            work = [(arguments.segmenter, random.Random(seed).choices(sentences, k=100_000)) for seed in range(workers)]
            with multiprocessing.get_context("spawn").Pool(workers) as pool:
                peer = sum(pool.starmap(bare, work))
            steady = (large - small) / (long - short)  # the difference leaves out starting Ray
            rows.append([workers, steady, peer, steady / peer, short, long, little, much])
    sizes = [f"{unit} for {size} MB" for unit in ("Seconds", "GiB") for size in arguments.megabytes]
    print_table(["Workers", "Our characters/s", "Bare LTP's", "Share", *sizes], rows)


if __name__ == "__main__":
    main()
