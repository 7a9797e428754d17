"""Ray as a guest in someone else's process."""

import os
import random
import signal
import sys

import pytest

from cwsxlnet.launcher.spawning import run_processes


class Worker:
    def missing(self, paths):
        return []


def on_one_allotted_core():
    from cwsxlnet.preprocess.cluster import ray_workers

    def state():
        return dict(os.environ), signal.getsignal(signal.SIGTERM), sys.excepthook, random.getstate()

    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    before = state()
    with ray_workers(Worker(), None, use_gpus=False, address=None, shared=[]):
        cpus = sys.modules["ray"].cluster_resources()["CPU"]
        with ray_workers(Worker(), None, use_gpus=False, address=None, shared=[]):
            pass
        still_joined = sys.modules["ray"].is_initialized()
    return cpus, still_joined, state() == before


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs Linux")
def test_ray_keeps_to_the_allotted_cores_and_leaves_the_process_and_its_cluster_as_they_were():
    assert run_processes(on_one_allotted_core, [{}]) == [(1, True, True)]
