"""The smallest job for Ray. It has a file of its own, so that its worker need not import PyTorch."""

import time
from pathlib import Path


class _Worker:
    def missing(self, paths: list[Path]) -> list[Path]:
        return [path for path in paths if not path.exists()]


def start_a_worker() -> float:
    from cwsxlnet.preprocess.cluster import ray_workers

    start = time.monotonic()
    with ray_workers(_Worker(), count=1, use_gpus=False, address=None, shared=[Path(__file__)]) as run:
        list(run("missing", [([],)]))
        return time.monotonic() - start
