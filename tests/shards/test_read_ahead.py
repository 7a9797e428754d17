"""Reading ahead changes when samples are fetched, and nothing else."""

import threading
from collections import Counter

import numpy as np
import pytest

from cwsxlnet import UserError
from cwsxlnet.shards.lanes import Lanes
from cwsxlnet.shards.mixture import Mixture
from cwsxlnet.shards.read_ahead import read_ahead
from cwsxlnet.shards.shard_set import Split
from cwsxlnet.shards.stream import Stream
from tests.shards.test_lanes import DATA, SPECIAL, make_split


@pytest.fixture
def text(tmp_path):
    split, _ = make_split(tmp_path, [700, 900, 400, 800] * 5)
    return lambda: Lanes(Mixture([split]), SPECIAL, DATA, 6, seed=1)


def test_the_batches_are_the_same_and_no_sample_is_fetched_late_or_twice(text, monkeypatch):
    plain, lanes = text(), range(1, 5)
    steps = range(plain.steps_per_epoch - 120, plain.steps_per_epoch + 60)
    expected = [plain.batch(step, lanes) for step in steps]
    builders, loads = set(), []
    batch, load = Lanes.batch, Stream._load
    monkeypatch.setattr(Lanes, "batch", lambda *given: builders.add(threading.get_ident()) or batch(*given))
    monkeypatch.setattr(Stream, "_load", lambda *given: loads.append((threading.get_ident(), given)) or load(*given))

    with read_ahead(text(), steps, lanes) as batches:
        for found, wanted in zip(batches, expected, strict=True):
            assert all(map(np.array_equal, found, wanted))
    assert not builders & {thread for thread, _ in loads}
    assert set(Counter(piece for _, piece in loads).values()) == {1}


def test_samples_are_fetched_side_by_side(text, monkeypatch):
    four_at_once, sample = threading.Barrier(4, timeout=60), Split.sample
    first_four = threading.Semaphore(4)

    def meeting(split, number):
        if first_four.acquire(blocking=False):
            four_at_once.wait()
        return sample(split, number)

    monkeypatch.setattr(Split, "sample", meeting)
    with read_ahead(text(), range(3), range(6)) as batches:
        assert len(list(batches)) == 3


def test_damage_is_named_and_leaving_early_leaves_no_thread(text, tmp_path):
    threads, lanes = threading.active_count(), text()
    with read_ahead(lanes, range(10**9), range(6)) as batches:
        next(batches)
    assert all(map(np.array_equal, lanes.batch(30, range(6)), text().batch(30, range(6))))

    (tmp_path / "train-0.tar").write_bytes(bytes(10**6))
    with pytest.raises(UserError, match="is damaged"), read_ahead(text(), range(5), range(6)) as batches:
        next(batches)
    assert threading.active_count() == threads
