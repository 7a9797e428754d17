"""Whole pre-training steps on made-up text."""

import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch

from benchmarks.peers import pretraining_steps
from cwsxlnet.configs.settings import Settings
from cwsxlnet.doctor.made_up import VOCABULARY, made_up_shards
from cwsxlnet.launcher.tensors import to_tensors
from cwsxlnet.model import costs
from cwsxlnet.model.encoder import Sequences, Targets
from cwsxlnet.model.language_model import LanguageModel
from cwsxlnet.model.memory import Memory
from cwsxlnet.shards.lanes import Lanes
from cwsxlnet.shards.mixture import Mixture
from cwsxlnet.shards.shard_set import ShardSet

_WARM_UP, _TIMED = 3, 7
_FOLDER = tempfile.TemporaryDirectory()


@cache
def _shards() -> ShardSet:
    return made_up_shards(Path(_FOLDER.name))


def batches(settings: Settings, size: int, steps: int, device: torch.device) -> list[tuple[Sequences, Targets]]:
    lanes = Lanes(Mixture([_shards().splits["train"]]), _shards().special, settings.data, size, seed=0)
    return [to_tensors(lanes.batch(step, range(size)), device) for step in range(steps)]


def train(
    settings: Settings, size: int, steps: int, dtype: torch.dtype, device: torch.device, compiled: bool = False
) -> tuple[list[float], list[float]]:
    """Our model in the peer's kind of loop, with autocast and no DeepSpeed. Each step's loss and seconds."""
    torch.manual_seed(0)
    model = LanguageModel(settings.model, VOCABULARY)
    model.encoder.initialise()
    if compiled:
        model.compile_parts()
    optimizer = torch.optim.AdamW(model.to(device).parameters(), 3e-4, fused=True)
    memory = Memory.empty(settings.model, size, settings.data.mem_len, torch.float32, device)
    losses, seconds = [], []
    for sequences, targets in batches(settings, size, steps, device):
        start = time.perf_counter()
        with torch.autocast(device.type, dtype, enabled=dtype != torch.float32):
            output = model(sequences, targets, memory, settings.data.reuse_len)
        loss, memory = output.loss / targets.used_BP.sum(), output.memory
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), settings.train.clip)
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
        seconds.append(time.perf_counter() - start)
    return losses, seconds


def rows(
    side: str, settings: Settings, sizes: Sequence[int], dtype: torch.dtype, device: torch.device
) -> Iterator[tuple[str, str]]:
    for size in sizes:
        torch.compiler.reset()
        try:
            if side == "ours":
                _, seconds = train(settings, size, _WARM_UP + _TIMED, dtype, device, compiled=device.type == "cuda")
            else:
                steps = ([batch] for batch in batches(settings, size, _WARM_UP + _TIMED, device))
                seconds = pretraining_steps(settings, VOCABULARY, steps, dtype, device, side == "compiled")
        except torch.OutOfMemoryError:
            yield f"batch {size}", "out of memory"
            return
        speed = size / np.median(seconds[_WARM_UP:])
        yield (
            f"batch {size}",
            f"{speed:,.0f} sequences/s, {speed * costs.flops(settings, VOCABULARY) / 1e12:.0f} TFLOP/s",
        )


def through_deepspeed(settings: Settings) -> Iterator[tuple[str, str]]:
    if not find_spec("deepspeed"):
        yield "skipped", "DeepSpeed is not installed; see `make wheels`"
        return
    from cwsxlnet.doctor.job import on_ranks
    from cwsxlnet.doctor.steps import deepspeed_steps

    train = replace(settings.train, batch_size=128 if torch.cuda.is_available() else 2, learning_rate=1e-3)
    (finding,) = on_ranks({"DeepSpeed": partial(deepspeed_steps, settings=replace(settings, train=train))}, ranks=1)
    assert finding.status == "ok", finding.detail
    yield "the doctor's steps", finding.detail
