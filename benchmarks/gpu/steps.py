"""Whole pre-training steps on made-up text."""

import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch

from benchmarks.harness import cwsxlnet, read_metrics
from benchmarks.peers import pretraining_steps
from cwsxlnet.configs.settings import Settings
from cwsxlnet.configs.tokens import SpecialIds
from cwsxlnet.files.folders import TOKENIZER, checksum
from cwsxlnet.model import costs
from cwsxlnet.model.encoder import Sequences, Targets, as_inputs
from cwsxlnet.model.language_model import LanguageModel
from cwsxlnet.model.memory import Memory
from cwsxlnet.shards.format import Sample, pack_shard
from cwsxlnet.shards.lanes import Lanes
from cwsxlnet.shards.mixture import Mixture
from cwsxlnet.shards.shard_set import Shard, Split, finish_shard_set

VOCABULARY = 14_600
SPECIAL = SpecialIds(1, 2, 3, 4, 5)
_WARM_UP, _TIMED = 3, 7
_FOLDER = tempfile.TemporaryDirectory()


@cache
def made_up_text() -> Split:
    """Characters with Zipf's frequencies, in words of 1.7 and sentences of 30."""
    rng, size, path = np.random.default_rng(0), 16_000, Path(_FOLDER.name, "train-0.tar")
    samples = [
        Sample(
            262 + rng.zipf(1.3, size) % (VOCABULARY - 262),
            1 + (rng.random(size) < 0.6).cumsum(),
            np.arange(0, size, 30),
            np.array([0]),
        )
        for _ in range(64)
    ]
    contents, index = pack_shard(path.stem, samples)
    path.write_bytes(contents)
    return Split(path.parent, [Shard(path.name, path.stat().st_size, 64, 64 * size, 64 * size, checksum(path))], index)


def batches(settings: Settings, size: int, steps: int, device: torch.device) -> list[tuple[Sequences, Targets]]:
    lanes = Lanes(Mixture([made_up_text()]), SPECIAL, settings.data, size, seed=0)
    return [as_inputs(lanes.batch(step, range(size)), device) for step in range(steps)]


def train(
    settings: Settings, size: int, steps: int, dtype: torch.dtype, device: torch.device, compiled: bool = False
) -> tuple[list[float], list[float]]:
    """Our model in the peer's kind of loop, with autocast and no DeepSpeed. Each step's loss and seconds."""
    torch.manual_seed(0)
    model = LanguageModel(settings.model, VOCABULARY)
    model.encoder.initialise()
    if compiled:
        model.encoder.compile_feed_forwards()
    optimizer = torch.optim.AdamW(model.to(device).parameters(), 3e-4, fused=True)
    memory = Memory.empty(settings.model, size, settings.data.mem_len, torch.float32, device)
    losses, seconds = [], []
    for sequences, targets in batches(settings, size, steps, device):
        start = time.perf_counter()
        with torch.autocast(device.type, dtype, enabled=dtype != torch.float32):
            total, _, memory = model(sequences, targets, memory, settings.data.reuse_len)
        (loss := total / targets.used_BP.sum()).backward()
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
    from cwsxlnet.preprocess.segmenters import JIEBA, install_segmenter
    from cwsxlnet.preprocess.tokenizer import SEGMENTER, Tokenizer
    from cwsxlnet.preprocess.vocabulary import train_vocabulary

    text = made_up_text()
    install_segmenter(JIEBA, text.folder / TOKENIZER / SEGMENTER)
    vocabulary = train_vocabulary({"字": 1}, settings.tokenizer)  # it only has to be there
    Tokenizer.finish(text.folder / TOKENIZER, settings.tokenizer, vocabulary)
    written = {"train": [(text.shards[0], text.index)], "held_out": []}
    finish_shard_set(text.folder, written, Tokenizer.of(text.folder).fingerprint, VOCABULARY, SPECIAL)

    size, run = 128 if torch.cuda.is_available() else 2, text.folder / "run"
    overrides = [f"{part}.{key}={value}" for part in ("data", "model") for key, value in asdict(settings)[part].items()]
    overrides += [f"train.batch_size={size}", "train.steps=40", "train.learning_rate=1e-3", "train.warmup=0.3"]
    cwsxlnet("pretrain", "--data", text.folder, "--out", run, "--ranks", 1, *overrides)
    first, *_, last = read_metrics(run)
    assert last["loss"] < first["loss"] and not last["skipped_steps"], last
    yield (
        f"batch {size}, {last['attention']}, {last['precision']}",
        f"{last['sequences_per_second']:,.0f} sequences/s; loss {first['loss']:.2f} to {last['loss']:.2f}",
    )
