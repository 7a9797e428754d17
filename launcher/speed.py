"""How fast a run goes, leaving out evaluation and checkpoints."""

import resource
import sys
import time
from collections.abc import Iterator
from typing import TypeVar

import torch

from cwsxlnet.launcher.plan import Plan
from cwsxlnet.model import costs

T = TypeVar("T")


class Speedometer:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._steps, self._seconds, self._waited, self._step_began = 0, 0.0, 0.0, 0.0

    def waiting_for(self, batches: Iterator[T]) -> Iterator[T]:
        """A step begins when its batch is asked for."""
        self._step_began = time.perf_counter()
        for batch in batches:
            self._waited += time.perf_counter() - self._step_began
            yield batch
            self._step_began = time.perf_counter()

    def tick(self) -> None:
        self._steps += 1
        self._seconds += time.perf_counter() - self._step_began

    def read(self) -> dict[str, float]:
        """Since the last reading, for the whole job."""
        settings = self._plan.settings
        sequences = settings.train.batch_size * self._steps / self._seconds
        values = {
            "sequences_per_second": sequences,
            "new_tokens_per_second": sequences * settings.data.reuse_len,
            "tflops": sequences * costs.flops(settings, self._plan.shards.vocab_size) / 1e12,
            "data_wait": self._waited / self._seconds,
            "peak_memory_gib": peak_memory(self._plan.world.device) / 2**30,
        }
        self._steps, self._seconds, self._waited = 0, 0.0, 0.0
        return values


def peak_memory(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
