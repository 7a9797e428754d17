"""`api.pretrain`, and the subprocesses behind it."""

import logging
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import numpy as np
import psutil
import pytest
import torch

from cwsxlnet.api import pretrain
from cwsxlnet.files.folders import checksums
from cwsxlnet.files.saved import Saved
from cwsxlnet.launcher.spawning import run_ranks
from cwsxlnet.runtime.errors import UserError
from cwsxlnet.runtime.stopping import STOP_SIGNALS, Stopped
from tests.launcher.support import NOISY, overrides, wait_for_a_step
from tests.support import losses, metrics


def process_state():
    loggers = logging.getLogger(), logging.getLogger("cwsxlnet")
    return {
        "signals": list(map(signal.getsignal, STOP_SIGNALS)),
        "environment": dict(os.environ),
        "torch": (torch.get_num_threads(), torch.distributed.is_initialized()),
        "logging": [(logger.level, list(logger.handlers), logger.propagate) for logger in loggers],
        "random": (random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()),
        "children": psutil.Process().children(),
    }


def test_an_overwriting_job_is_stopped_in_a_thread_and_its_requeued_copy_carries_on(
    noisy, shards, tmp_path, caplog, monkeypatch
):
    monkeypatch.setattr(logging.getLogger("cwsxlnet"), "propagate", True)
    caplog.set_level(logging.INFO, "cwsxlnet")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    out = shutil.copytree(noisy, tmp_path / "run")
    (out / "metrics.jsonl").unlink()
    old_model, before = checksums(out / "model"), process_state()
    job = partial(pretrain, shards, out, config="tiny", overwrite=True)

    with ThreadPoolExecutor(1) as thread:
        first = thread.submit(job, settings=overrides(*NOISY, "train.seed=1", "train.steps=100"))
        wait_for_a_step(out, lambda: not first.done())
        (out / "STOP").touch()
        assert isinstance(first.exception(), Stopped)
    so_far = losses(out)
    assert checksums(out / "model") == old_model

    result = job(settings=overrides(*NOISY, "train.seed=1", "train.steps=100", "train.checkpoint_every=100"))
    assert "Resuming from" in caplog.text and losses(out)[: len(so_far)] == so_far
    assert (result.start, result.steps, result.plan["precision"]) == ("resume", 100, "bf16")
    assert (result.loss, result.held_out_loss) == (losses(out)[-1], metrics(out)[-1]["held_out_loss"])
    assert os.fspath(result) == str(out / "model") and Saved.model(out).manifest["step"] == 100
    assert process_state() == before


def test_a_finished_run_and_a_dry_run_give_results_too(noisy, shards, tmp_path):
    finished = pretrain([shards], noisy, config="tiny", settings=overrides(*NOISY))
    assert (finished.start, finished.steps, finished.loss) == ("finished", 8, losses(noisy)[-1])
    planned = pretrain(str(shards), tmp_path / "run", init=finished, settings={"train.steps": 5}, dry_run=True)
    assert (planned.start, planned.steps, planned.loss) == ("new", 5, None) and not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"data": []}, "at least one shard set"),
        ({"ranks": 0}, "at least 1"),
        ({"weights": [1, 2]}, "a --weight for each"),
        ({"settings": {"finetune.seed": 1}}, "Did you mean train.seed"),
        ({"out": "/dev/null/run"}, "Not a directory"),
    ],
)
def test_mistakes_are_user_errors(shards, tmp_path, changes, message):
    with pytest.raises(UserError, match=message):
        pretrain(**{"data": shards, "out": tmp_path / "run", "config": "tiny"} | changes)


def test_one_ranks_failure_ends_the_others(monkeypatch):
    monkeypatch.setattr("cwsxlnet.launcher.spawning._GRACE_SECONDS", 0.5)
    before = psutil.Process().children()
    program = "import os, time; time.sleep(600) if os.environ['RANK'] == '0' else 1 / 0"
    with pytest.raises(RuntimeError, match=r"(?s)Rank 1 failed.*ZeroDivisionError"):
        run_ranks(partial(exec, program), 2)
    assert psutil.Process().children() == before


def test_ranks_end_when_their_caller_is_killed():
    rank = "import os, time; print(os.getpid(), flush=True); time.sleep(600)"
    caller = f"import functools, cwsxlnet.launcher.spawning as s; s.run_ranks(functools.partial(exec, {rank!r}), 1)"
    with subprocess.Popen([sys.executable, "-c", caller], stderr=subprocess.PIPE) as process:
        orphan = psutil.Process(int(process.stderr.readline()))
        process.kill()
    with suppress(psutil.NoSuchProcess):
        for _ in range(600):
            if orphan.status() == psutil.STATUS_ZOMBIE:
                return
            time.sleep(0.05)
        orphan.kill()
        pytest.fail("The rank lives on.")
