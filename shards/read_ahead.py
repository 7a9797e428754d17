"""Batches that are ready before they are asked for, even where each read takes longer than a step."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice

from cwsxlnet.files.storage import PARALLEL_READS
from cwsxlnet.shards.lanes import STEPS_AHEAD, Batch, Lanes

_READY_BATCHES = 16  # to ride out the start of an epoch, when every lane fetches at once
_STEPS_AT_ONCE = 8  # working out what the lanes will read costs the same for one step as for several


@contextmanager
def read_ahead(text: Lanes, steps: range, lanes: range) -> Iterator[Iterator[Batch]]:
    """One thread builds the batches, and others fetch the samples of later ones. Work starts on entry.

    Threads, unlike worker processes, outlive SIGTERM.
    """
    builder, readers = ThreadPoolExecutor(1), ThreadPoolExecutor(PARALLEL_READS)
    expected_until = steps.start

    def build(step: int) -> Batch:
        nonlocal expected_until
        while expected_until < min(steps.stop, step + STEPS_AHEAD - _STEPS_AT_ONCE):
            coming = range(expected_until, min(steps.stop, expected_until + _STEPS_AT_ONCE))
            text.expect(coming, lanes, readers)
            expected_until = coming.stop
        return text.batch(step, lanes)

    orders = (builder.submit(build, step) for step in steps)
    queue = deque(islice(orders, _READY_BATCHES))

    def batches() -> Iterator[Batch]:
        while queue:
            batch = queue.popleft().result()
            queue.extend(islice(orders, 1))
            yield batch

    try:
        yield batches()
    finally:
        builder.shutdown(wait=False, cancel_futures=True)
        readers.shutdown(cancel_futures=True)
        builder.shutdown()
