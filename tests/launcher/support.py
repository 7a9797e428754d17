"""A short run, and ways to start it and to look at it."""

import os
import shutil
import time
from pathlib import Path

from safetensors.torch import load_file

from cwsxlnet.launcher.request import Request
from tests.support import ROOT, SMALL, run

SHORT = [
    *SMALL,
    "train.steps=8",
    "train.checkpoint_every=3",
    "train.keep_checkpoints=9",
    "train.eval_every=4",
    "train.clip=0.5",
]
NOISY = ["model.dropout=0.1", "model.attention_dropout=0.1", "train.precision=bf16"]
# Any attempt to compile something fails.
ON_CPU = os.environ | {"CUDA_VISIBLE_DEVICES": "", "CXX": "false", "CC": "false"}


def deepspeed(ranks, shards, out, *more, status=0):
    launcher = ["--num_gpus", ranks, ROOT / "launcher" / "pretrain.py"]
    return run(*launcher, *arguments(shards, out, *more)[1:], program="deepspeed", env=ON_CPU, status=status)


def arguments(shards, out, *more):
    return ["pretrain", "--config", "tiny", "--data", shards, "--out", out, *SHORT, *more]


def as_if_killed(finished, out, last_checkpoint):
    shutil.copytree(finished, out, ignore=lambda folder, _: ["model"] * (folder == str(finished)))
    for checkpoint in (out / "checkpoints").iterdir():
        if int(checkpoint.name.removeprefix("step-")) > last_checkpoint:
            shutil.rmtree(checkpoint)
    return out


def weights(run_folder):
    return load_file(run_folder / "model" / "weights.safetensors")


def request(shards, out, *more, **fields):
    return Request(data=[str(shards)], out=Path(out), config="tiny", overrides=overrides(*more), **fields)


def overrides(*more):
    return dict(word.split("=") for word in [*SHORT, *more])


def wait_for_a_step(out, running):
    while not ((out / "metrics.jsonl").exists() and (out / "metrics.jsonl").stat().st_size):
        assert running()
        time.sleep(0.05)
