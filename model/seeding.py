"""Random numbers of our own, from generators that belong to the whole process."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch

_IN_USE = threading.RLock()  # two jobs in two threads take turns, and so each draws what it would alone


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seeds the CPU's generator and this device's, and puts the caller's state back afterwards."""
    generators = [torch.default_generator]
    if device.type == "cuda":
        torch.cuda.init()
        generators.append(torch.cuda.default_generators[device.index or 0])
    with _IN_USE:
        states = [generator.get_state() for generator in generators]
        try:
            for generator in generators:
                generator.manual_seed(seed)
            yield
        finally:
            for generator, state in zip(generators, states, strict=True):
                generator.set_state(state)
