"""How long training waits for its batches when each read from S3 takes 100 ms and a step takes 60.

    python -m benchmarks.slow_storage [--lanes 32 128] [--steps 400]

S3 is a mock on loopback, the text is made up, and the step sleeps, as a host does while its GPU works.
"""

import argparse
import multiprocessing
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from benchmarks.harness import print_table
from cwsxlnet.configs.settings import DataSettings
from cwsxlnet.doctor.made_up import made_up_shards
from cwsxlnet.files.storage import locate, read_range
from cwsxlnet.shards.lanes import Batch, Lanes
from cwsxlnet.shards.mixture import Mixture
from cwsxlnet.shards.read_ahead import read_ahead

REQUEST_SECONDS, STEP_SECONDS = 0.1, 0.06
SAMPLES_FOR_A_LANE = 4  # an epoch is then 250 steps, so the run crosses into another, where every lane jumps


class SlowBucket(BaseHTTPRequestHandler):
    """As much of S3 as the loader uses: ranges of one object."""

    protocol_version = "HTTP/1.1"

    def __init__(self, file: Path, *arguments) -> None:
        self.file = file
        super().__init__(*arguments)

    def do_HEAD(self) -> None:
        self.answer(200, b"")

    def do_GET(self) -> None:
        first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
        self.answer(206, read_range(self.file, first, last + 1 - first))

    def answer(self, status: int, body: bytes) -> None:
        time.sleep(REQUEST_SECONDS)
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


@contextmanager
def served(file: Path) -> Iterator[None]:
    """By another process, which doesn't compete for this one's interpreter."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SlowBucket, file)) as server:
        server.socket.listen(128)
        process = multiprocessing.get_context("fork").Process(target=server.serve_forever, daemon=True)
        process.start()
        os.environ["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{server.server_port}"
        os.environ.update(AWS_ACCESS_KEY_ID="mock", AWS_SECRET_ACCESS_KEY="mock", AWS_EC2_METADATA_DISABLED="true")
        try:
            yield
        finally:
            process.kill()


def waits(batches: Iterator[Batch]) -> tuple[float, float]:
    """Seconds to the first batch, and the percentage of the time after it that went on waiting."""
    start = time.perf_counter()
    next(batches)
    began, waited = time.perf_counter(), 0.0
    while True:
        time.sleep(STEP_SECONDS)
        asked = time.perf_counter()
        if next(batches, None) is None:
            return began - start, 100 * waited / (asked - began)
        waited += time.perf_counter() - asked


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lanes", type=int, nargs="+", default=[32, 128], help="on one rank")
    parser.add_argument("--steps", type=int, default=400)
    arguments = parser.parse_args()
    rows = []
    with tempfile.TemporaryDirectory() as folder, served(Path(folder, "train-0.tar")):
        for count in arguments.lanes:
            shards = made_up_shards(Path(folder), samples=SAMPLES_FOR_A_LANE * count)
            remote = replace(shards.splits["train"], folder=locate("s3://mock/shards"))
            lanes = Lanes(Mixture([remote]), shards.special, DataSettings(), count, seed=0)
            with read_ahead(lanes, range(arguments.steps), range(count)) as batches:
                rows.append([count, *waits(batches)])
    print_table(["Lanes", "Seconds to the first batch", "Data wait, %"], rows)


if __name__ == "__main__":
    main()
