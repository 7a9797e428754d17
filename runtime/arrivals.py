"""Input from a pipe, whose writer may be waiting for our answer before it writes more."""

import threading
from collections.abc import Iterable, Iterator
from queue import Empty, Full, Queue

_PAUSE_SECONDS = 0.002
_READ_AHEAD = 64


def as_they_arrive[T](items: Iterable[T]) -> Iterator[Iterator[T]]:
    """The items in bursts, each of which ends when the input pauses. Use one up before taking the next."""
    reader = _Reader(items)
    try:
        while not reader.finished:
            yield reader.burst()
        if reader.error:  # only now, so that what came before it has had its answers
            raise reader.error
    finally:
        reader.abandoned = True


class _Reader[T]:
    def __init__(self, items: Iterable[T]) -> None:
        self.finished = self.abandoned = False
        self.error: BaseException | None = None
        self._queue: Queue[list[T]] = Queue(_READ_AHEAD)  # an empty list marks the end
        threading.Thread(target=self._read, args=(items,), daemon=True).start()

    def burst(self) -> Iterator[T]:
        arrived = self._queue.get()
        while arrived:
            yield from arrived
            try:
                arrived = self._queue.get(timeout=_PAUSE_SECONDS)
            except Empty:
                return
        self.finished = True

    def _read(self, items: Iterable[T]) -> None:
        try:
            for item in items:
                if not self._hand_over([item]):
                    return
        except BaseException as error:
            self.error = error
        self._hand_over([])

    def _hand_over(self, parcel: list[T]) -> bool:
        while not self.abandoned:
            try:
                self._queue.put(parcel, timeout=1)
            except Full:
                continue
            return True
        return False
