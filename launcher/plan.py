"""Everything about a pre-training job that can be checked and decided before it starts."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import psutil
import torch

from cwsxlnet.configs.settings import Backend, Precision, Settings, TrainSettings
from cwsxlnet.files.outputs import Inputs
from cwsxlnet.files.saved import Saved
from cwsxlnet.launcher.pace import Pace, with_steps
from cwsxlnet.launcher.ranks import World
from cwsxlnet.launcher.sources import Sources
from cwsxlnet.model import costs
from cwsxlnet.model.attention import Shape, choose_backend, compiler_obstacle, settle_backend
from cwsxlnet.model.hardware import DTYPES, choose_precision
from cwsxlnet.runtime.errors import require
from cwsxlnet.shards.lanes import Lanes, tokens_needed
from cwsxlnet.shards.shard_set import ShardSet

# On a CPU, a larger micro-batch than this only leaves the caches further behind.
_CPU_ACTIVATION_BYTES = 1.25 * 2**30


@dataclass(frozen=True)
class Plan:
    settings: Settings
    sources: Sources
    init: Saved | None
    inputs: Inputs
    out: Path
    world: World
    precision: Precision
    backend: Backend
    micro_batch_size: int
    recompute: bool
    compile: bool
    lanes: Lanes
    held_out: Lanes | None
    pace: Pace

    @property
    def shards(self) -> ShardSet:
        """The first set, which speaks for all on the tokenizer."""
        return self.sources.sets[0]

    @property
    def dtype(self) -> torch.dtype:
        return DTYPES[self.precision]

    @property
    def own_lanes(self) -> range:
        return self.world.share(self.settings.train.batch_size)

    @property
    def micro_batches(self) -> int:
        """On each rank, in one step."""
        return self.settings.train.batch_size // self.world.size // self.micro_batch_size

    def summary(self) -> dict[str, Any]:
        train, vocab_size = self.settings.train, self.shards.vocab_size
        each = costs.activation_bytes(self.settings, vocab_size, self.dtype, self.backend, self.recompute)
        needed = (
            costs.state_bytes(self.settings, vocab_size, self.dtype, self.world.size) + each * self.micro_batch_size
        )
        tokens = train.steps * train.batch_size * self.settings.data.stride
        sets = zip(self.sources.sets, self.sources.weights, strict=True)
        epochs = [round(tokens * weight / shards.splits["train"].tokens, 2) for shards, weight in sets]
        return {
            "layers": self.settings.model.n_layer,
            "width": self.settings.model.d_model,
            "parameters": costs.parameters(self.settings.model, vocab_size),
            "length": self.settings.data.seq_len,
            "batch_size": train.batch_size,
            "learning_rate": train.learning_rate,
            "steps": train.steps,
            "minutes" if self.pace.measured else "estimated_minutes": round(self.pace.seconds(train.steps) / 60, 1),
            "device": self.world.device.type,
            "ranks": self.world.size,
            "zero_stage": train.zero_stage,
            "precision": self.precision,
            "attention": self.backend,
            "micro_batch_size": self.micro_batch_size,
            "accumulation": self.micro_batches,
            "recompute": self.recompute,
            "compile": self.compile,
            "epochs": epochs if len(epochs) > 1 else epochs[0],
            "estimated_gib_per_rank": round(needed / 2**30, 2),
        }


def make_plan(
    settings: Settings, sources: Sources, init: Saved | None, inputs: Inputs, out: Path, world: World, pace: Pace
) -> Plan:
    settings = with_steps(settings, sources.tokens, pace)
    train, data, shards = settings.train, settings.data, sources.sets[0]
    if init:
        shards.require_tokenizer(init.manifest["tokenizer"], init.folder)
    require(
        shards.special.cls_first == (settings.model.style == "bert"),
        "model.style must be bert if the shards have a BERT's tokenizer, and xlnet if not. Did you leave out --init?",
    )
    require(
        train.batch_size % world.size == 0,
        f"{world.size} ranks can't share train.batch_size={train.batch_size} evenly. "
        f"These counts can: {', '.join(map(str, _divisors(train.batch_size)))}.",
    )
    text, needed = sources.mixture("train"), max(tokens_needed(data), train.batch_size * data.stride)
    assert text  # `preprocess` writes no set without training text
    require(
        text.tokens >= needed,
        f"--data has {text.tokens:,} training tokens before it must repeat itself, but one batch needs {needed:,}. "
        "Add text, or lower train.batch_size, data.seq_len and data.reuse_len.",
    )
    precision = training_precision(train.precision, world.device)
    backend = choose_backend(settings.model.attention, world.device, DTYPES[precision], settings.model.d_head)
    size, recompute = _fit(settings, shards.vocab_size, world, DTYPES[precision], backend)

    lanes, held_out = Lanes(text, shards.special, data, train.batch_size, train.seed), None
    if (unseen := sources.mixture("held_out")) and unseen.tokens >= tokens_needed(data):
        # Its own seed never changes, so that runs can be compared.
        held_out = Lanes(unseen, shards.special, data, train.batch_size, seed=0)
    return Plan(
        settings=settings,
        sources=sources,
        init=init,
        inputs=inputs,
        out=out,
        world=world,
        precision=precision,
        backend=backend,
        micro_batch_size=size,
        recompute=recompute,
        compile=_compiles(settings.train, world.device, backend),
        lanes=lanes,
        held_out=held_out,
        pace=pace,
    )


def settle(plan: Plan) -> Plan:
    """The plan once the attention kernel has been tried on the cards. The ranks call this together, and end alike."""
    world = plan.world
    settings, pace = world.from_leader((plan.settings, plan.pace))
    if (settings, pace) != (plan.settings, plan.pace):  # they were chosen for a device of another speed
        plan = make_plan(settings, plan.sources, plan.init, plan.inputs, plan.out, world, pace)
    data = settings.data
    shape = Shape(rows=plan.micro_batch_size, length=data.seq_len, memory=data.mem_len, targets=data.num_predict)
    backend = settle_backend(settings.model, world.device, plan.dtype, training=True, shape=shape, gather=world.gather)
    # The cards may differ, and ZeRO needs every rank to take the same number of passes.
    fits = world.gather(_fit(settings, plan.shards.vocab_size, world, plan.dtype, backend))
    return replace(
        plan,
        backend=backend,
        micro_batch_size=min(size for size, _ in fits),
        recompute=any(recompute for _, recompute in fits),
        compile=_compiles(settings.train, world.device, backend),
    )


def at_pace(plan: Plan, pace: Pace) -> Plan:
    return replace(plan, settings=with_steps(plan.settings, plan.sources.tokens, pace), pace=pace)


def training_precision(asked: Precision, device: torch.device) -> Precision:
    precision = choose_precision(asked, device)
    if asked == "auto" and precision == "fp32" and device.type == "cuda":
        return "fp16"  # cards without bf16, such as the paper's T4; DeepSpeed scales the loss
    require(precision != "fp16" or device.type == "cuda", "train.precision=fp16 needs a GPU. Use bf16 or fp32.")
    return precision


def _compiles(train: TrainSettings, device: torch.device, backend: Backend) -> bool:
    # ZeRO 3 fetches weights in hooks, which a compiled module would not run as it expects.
    if train.compile == "auto":
        # On a card `torch.compile` builds with Triton, so the fused kernel is the proof that it can.
        return device.type == "cuda" and backend == "triton" and train.zero_stage < 3
    if train.compile:
        require(train.zero_stage < 3, "train.compile=true needs train.zero_stage 1 or 2.")
        obstacle = compiler_obstacle() if device.type == "cuda" else None
        require(not obstacle, f"train.compile=true can't work here: {obstacle}.")
    return train.compile


def _fit(settings: Settings, vocab_size: int, world: World, dtype: torch.dtype, backend: Backend) -> tuple[int, bool]:
    """The micro-batch size, and whether to recompute activations."""
    asked, lanes = settings.train.micro_batch_size, settings.train.batch_size // world.size
    on_gpu = world.device.type == "cuda"
    memory = torch.cuda.get_device_properties(world.device).total_memory if on_gpu else psutil.virtual_memory().total
    state = costs.state_bytes(settings, vocab_size, dtype, world.size)
    require(
        state < memory,
        f"This model's weights, optimizer and lane memory need about {state / 2**30:,.0f} GiB on each rank, "
        f"but the device has {memory / 2**30:,.0f}. Make the model smaller, or add ranks and raise train.zero_stage.",
    )
    require(
        asked == "auto" or lanes % asked == 0,
        f"train.micro_batch_size ({asked}) must divide the {lanes} lanes of each rank.",
    )
    room = (memory - state) / 2  # the estimate is rough
    recompute = settings.train.recompute
    if recompute == "auto":
        least = 1 if asked == "auto" else asked
        recompute = least * costs.activation_bytes(settings, vocab_size, dtype, backend, recompute=False) > room
    if asked != "auto":
        return asked, recompute
    room = room if on_gpu else min(room, _CPU_ACTIVATION_BYTES)
    fitting = room / costs.activation_bytes(settings, vocab_size, dtype, backend, recompute)
    return max(size for size in _divisors(lanes) if size <= max(1, fitting)), recompute


def _divisors(number: int) -> list[int]:
    return [size for size in range(1, number + 1) if number % size == 0]
