"""How fast a run goes, leaving out evaluation and checkpoints."""

import time
from collections.abc import Iterator

from cwsxlnet.launcher.plan import Plan
from cwsxlnet.model import costs
from cwsxlnet.model.hardware import peak_flops, peak_memory


class Speedometer:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._peak_flops = peak_flops(plan.world.device, plan.dtype) * plan.world.size
        self._steps, self._seconds, self._waited, self._step_began = 0, 0.0, 0.0, 0.0

    def waiting_for[T](self, batches: Iterator[T]) -> Iterator[T]:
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
        flops = sequences * costs.flops(settings, self._plan.shards.vocab_size)
        values = {
            "sequences_per_second": sequences,
            "new_characters_per_second": sequences * settings.data.stride * self._plan.sources.characters_per_token,
            "tflops": flops / 1e12,
            "utilisation": flops / self._peak_flops,
            "data_wait": self._waited / self._seconds,
            "peak_memory_gib": peak_memory(self._plan.world.device) / 2**30,
        }
        self._steps, self._seconds, self._waited = 0, 0.0, 0.0
        return values
