"""The branches of a step that only a card takes, forced on a CPU. They share one rank, as DeepSpeed is slow to start.

Each returns what it saw, and `test_rehearsals.py` judges that.
"""

import logging
import shutil
import traceback
from dataclasses import replace
from functools import partial

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from cwsxlnet.launcher import lifecycle, optimizer
from cwsxlnet.launcher.plan import settle
from cwsxlnet.launcher.ranks import World
from cwsxlnet.launcher.run_folder import checkpoint_folders, prepare
from cwsxlnet.model.attention import choice
from cwsxlnet.model.language_model import LanguageModel, Term
from cwsxlnet.runtime.errors import UserError
from tests.launcher.support import request
from tests.support import losses, metrics

# Triton's interpreter is slow.
SMALLEST = ["train.steps=2", "train.batch_size=1", "model.n_layer=1", "model.n_head=1", "train.eval_batches=1"]


def rehearse_all(shards, folder):
    scenes = {
        "plain": partial(kernel_under_recomputation, stage=1, attention="reference"),
        **{f"stage {stage}": partial(kernel_under_recomputation, stage=stage) for stage in (1, 2, 3)},
        "compiled": partial(kernel_under_recomputation, stage=1, compiled=True),
        **{scene.__name__: scene for scene in (loss_scale, other_recipe, meta_device, no_memory, no_compiler)},
    }
    seen = {}
    with World.find().joined(1):
        for name, scene in scenes.items():
            (folder / name).mkdir()
            with pytest.MonkeyPatch.context() as patch:
                try:
                    seen[name] = scene(partial(plan_for, shards, folder / name), patch)
                except Exception:
                    seen[name] = RuntimeError(traceback.format_exc())
    return seen


def plan_for(shards, out, *more):
    return replace(request(shards, out, *more).plan(), held_out=None)


def train(plan, resume_at=None):
    from cwsxlnet.launcher import loop
    from cwsxlnet.launcher.checkpoints import Checkpoint

    checkpoint = None
    if resume_at:
        for folder in checkpoint_folders(plan.out):
            if folder.name > f"step-{resume_at:08d}":
                shutil.rmtree(folder)
        checkpoint = Checkpoint.newest(plan.out, plan.world)
    prepare(plan, "resume" if checkpoint else "new")
    with lifecycle._advice_on_failure(plan):
        loop.train(plan, checkpoint, lambda: False)
    return losses(plan.out)


def kernel_under_recomputation(plan, patch, stage, attention="triton", compiled=False):
    """Nothing is settled beforehand, so the kernel's first-use check runs inside the first recomputed layer."""
    patch.setattr(choice, "_decisions", {"auto": [], "triton": []})
    more = [f"train.zero_stage={stage}", f"model.attention={attention}", f"train.compile={compiled}"]
    graphs = torch._dynamo.utils.counters["stats"]["unique_graphs"]
    with torch.compiler.set_stance(force_backend="aot_eager"):  # traces both passes, and needs no C++ compiler
        found = train(plan(*SMALLEST, "train.recompute=true", *more))
    graphs = torch._dynamo.utils.counters["stats"]["unique_graphs"] - graphs
    return {"losses": found, "checks": len(choice._decisions["triton"]), "compiled": graphs > 0}


def loss_scale(plan, patch):
    from deepspeed.accelerator import get_accelerator

    from cwsxlnet.launcher import engine, loop, replica

    def too_high(plan, config=engine.deepspeed_config):
        return config(plan) | {"fp16": {"enabled": True, "initial_scale_power": 28}}

    cleared, warnings = [], []
    patch.setattr(get_accelerator(), "is_fp16_supported", lambda: True)
    patch.setattr(engine, "deepspeed_config", too_high)
    patch.setattr(replica.Replica, "clear_memory", lambda self: cleared.append(self.state.step))
    patch.setattr(logging.getLogger(loop.__name__), "warning", lambda *words: warnings.append(words))
    half = replace(plan("train.steps=21", "train.checkpoint_every=18"), precision="fp16")
    unbroken = train(half)
    seen = {"metrics": metrics(half.out), "cleared": list(cleared), "warnings": warnings}
    return seen | {"unbroken": unbroken, "resumed": train(half, resume_at=18)}


def other_recipe(plan, patch):
    """Momentum in place of Adam, and the one term twice more at half its weight, each over a count of its own."""

    def momentum(model, plan):
        group = {"params": list(model.parameters()), "peak_lr": 0.1}
        group |= {optimizer.BUFFERS: ["momentum_buffer"], optimizer.COUNTERS: []}
        return torch.optim.SGD([group], momentum=0.9)

    class TwoTerms(LanguageModel):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            self.terms = {"loss": Term("loss", "targets", 0.5), "again": Term("thrice", "thirds", 0.5)}

        def counts(self, sequences, targets):
            return super().counts(sequences, targets) | {"thirds": 3 * targets.used_BP.sum()}

        def sums(self, sequences, targets, output):
            return super().sums(sequences, targets, output) | {"thrice": 3 * output.loss}

    patch.setattr("cwsxlnet.launcher.engine.make_optimizer", momentum)
    in_parts = settle(plan("train.micro_batch_size=2", "train.steps=6"))
    one_term = train(in_parts)
    patch.setattr("cwsxlnet.launcher.replica.LanguageModel", TwoTerms)
    unbroken = train(in_parts)
    resumed = train(in_parts, resume_at=3)
    return {"one term": one_term, "unbroken": unbroken, "resumed": resumed, "metrics": metrics(in_parts.out)}


class MixedDevices(TorchDispatchMode):
    """Notes each operation that a card would refuse. Reading a value raises by itself, as meta tensors have none."""

    def __init__(self):
        super().__init__()
        self.operations, self.mixed = 0, []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor) and leaf.ndim]
        self.operations += any(tensor.is_meta for tensor in tensors)
        if len({tensor.device for tensor in tensors}) > 1:
            self.mixed.append(str(function))
        return function(*args, **kwargs or {})


def meta_device(plan, patch):
    """Our part of a step, with PyTorch's meta device for the card. DeepSpeed can't run there, so it is left out."""
    from cwsxlnet.launcher import replica

    class PlainEngine:
        def __init__(self, model, plan):
            self.module = model.to(plan.world.device, plan.dtype)
            self.set_weights = self.set_rates = lambda _: None
            self.backward = torch.Tensor.backward

    patch.setattr(replica, "Engine", PlainEngine)
    patch.setattr(World, "sum", lambda _, values: values)
    more = ["model.dropout=0.1", "model.attention_dropout=0.1", "train.precision=bf16", "train.micro_batch_size=2"]
    on_meta = replace(plan(*more, "train.recompute=true"), world=World(0, 1, torch.device("meta")))
    one = replica.Replica(on_meta, checkpoint=None)
    with MixedDevices() as watch:
        for step in range(2):
            sums = one.train(on_meta.lanes.batch(step, on_meta.own_lanes), rate=1.0)
    return {"operations": watch.operations, "mixed": watch.mixed, "devices": {s.device.type for s in sums.values()}}


def no_memory(plan, patch):
    def run_out(*_):
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB.")

    patch.setattr(LanguageModel, "forward", run_out)
    with pytest.raises(UserError) as raised:
        train(plan())
    return str(raised.value)


def no_compiler(plan, patch):
    def cannot_build(graph, inputs):
        raise RuntimeError("Failed to find C compiler.\nAnd much more.")

    torch.compiler.reset()
    with pytest.raises(UserError) as raised, torch.compiler.set_stance(force_backend=cannot_build):
        train(plan("train.compile=true"))
    return str(raised.value)
