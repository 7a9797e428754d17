"""One rank's copy of the model, with its optimizer and its lanes' memory, and what it can do with a batch."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import torch
from torch import Tensor

from cwsxlnet.launcher.checkpoints import Checkpoint
from cwsxlnet.launcher.engine import Engine
from cwsxlnet.launcher.head_start import HeadStart
from cwsxlnet.launcher.plan import Plan
from cwsxlnet.launcher.state import State, Sums
from cwsxlnet.launcher.tensors import to_tensors
from cwsxlnet.model.encoder import Sequences, Targets
from cwsxlnet.model.language_model import LanguageModel, Output
from cwsxlnet.model.memory import Memory
from cwsxlnet.model.optimization import seed_step
from cwsxlnet.model.weights import assign, load_tensors
from cwsxlnet.shards.lanes import Batch, Lanes
from cwsxlnet.shards.read_ahead import read_ahead


class HeldOutResult(NamedTuple):
    sums: Sums
    batch: Batch  # the last one
    guess_BP: Tensor


class Replica:
    def __init__(self, plan: Plan, checkpoint: Checkpoint | None, head_start: HeadStart | None = None) -> None:
        self.plan = plan
        torch.manual_seed(plan.settings.train.seed)
        self.model = model = LanguageModel(plan.settings.model, plan.shards.vocab_size)
        if source := checkpoint.model if checkpoint else plan.init:
            assign(model, load_tensors(source.file()))
        else:
            model.encoder.initialise()
        if head_start:
            head_start.give(model)
        model.encoder.recompute = plan.recompute
        if plan.compile:
            model.compile_parts()
        weights = {name: parameter.detach().clone() for name, parameter in model.named_parameters()}
        self.engine = Engine(model, plan)
        self.engine.set_weights(weights)
        self.memories = self._empty_memories()
        self.state = State()
        if checkpoint:
            self._take_up(checkpoint)

    def train(self, batch: Batch, rate: float) -> dict[str, Tensor]:
        """One optimizer step. Returns this rank's sums, which are still on the device."""
        plan = self.plan
        seed_step(plan.settings.train.seed, self.state.step, plan.world.rank)
        self.engine.module.train()
        self.engine.set_rates(rate)
        micro_batches = self._micro_batches(batch)
        scales = self._scales(micro_batches)

        parts = []
        for index, (sequences, targets) in enumerate(micro_batches):
            output = self._forward(sequences, targets, self.memories, index)
            sums = self.model.sums(sequences, targets, output)
            self.engine.backward(torch.stack([sums[name] * scale for name, scale in scales.items()]).sum())
            parts.append({name: value.detach() for name, value in sums.items()})
        return _added(parts)

    @torch.no_grad()
    def evaluate(self, lanes: Lanes) -> HeldOutResult:
        """Every rank takes the same number of steps, however little held-out text there is."""
        self.engine.module.eval()
        memories, parts = self._empty_memories(), []
        steps = range(min(self.plan.settings.train.eval_batches, lanes.steps_per_epoch))
        with read_ahead(lanes, steps, self.plan.own_lanes) as batches:
            for batch in batches:
                guesses = []
                for index, (sequences, targets) in enumerate(self._micro_batches(batch)):
                    output = self._forward(sequences, targets, memories, index)
                    parts.append(self.model.sums(sequences, targets, output))
                    guesses.append(output.guess_BP)
        return HeldOutResult(self.plan.world.totals(_added(parts)), batch, torch.cat(guesses).cpu())

    def clear_memory(self) -> None:
        self.memories = self._empty_memories()

    def _take_up(self, checkpoint: Checkpoint) -> None:
        self.state = checkpoint.state
        self.engine.set_optimizer(checkpoint.optimizer_state(), self.state.updates, checkpoint.manifest["scaler"])
        saved = checkpoint.memory(self.plan.own_lanes)
        self.memories = [saved.rows(rows).to(self.plan.world.device, self.plan.dtype) for rows in self._micro_rows()]

    def _forward(self, sequences: Sequences, targets: Targets, memories: list[Memory], index: int) -> Output:
        """For one micro-batch, whose memory moves on."""
        output: Output = self.engine.module(sequences, targets, memories[index], self.plan.settings.data.stride)
        memories[index] = output.memory
        return output

    def _scales(self, micro_batches: list[tuple[Sequences, Targets]]) -> dict[str, Tensor]:
        """The factor of each sum in the objective, which makes it a mean over the whole batch."""
        world, trained = self.plan.world, [term for term in self.model.terms.values() if term.weight]
        own_counts = _added(self.model.counts(sequences, targets) for sequences, targets in micro_batches)
        counts = world.sum(torch.stack([own_counts[term.over] for term in trained])).float().clamp(min=1)
        parts = len(micro_batches) * world.size  # DeepSpeed divides by this
        return {term.total: term.weight * parts / count for term, count in zip(trained, counts, strict=True)}

    def _micro_batches(self, batch: Batch) -> list[tuple[Sequences, Targets]]:
        return [to_tensors(batch.rows(rows), self.plan.world.device) for rows in self._micro_rows()]

    def _micro_rows(self) -> list[slice]:
        size = self.plan.micro_batch_size
        return [slice(start, start + size) for start in range(0, len(self.plan.own_lanes), size)]

    def _empty_memories(self) -> list[Memory]:
        plan = self.plan
        model, rows, slots = plan.settings.model, plan.micro_batch_size, plan.settings.data.mem_len
        return [Memory.empty(model, rows, slots, plan.dtype, plan.world.device) for _ in range(plan.micro_batches)]


def _added(parts: Iterable[Mapping[str, Tensor]]) -> dict[str, Tensor]:
    totals: dict[str, Tensor] = {}
    for part in parts:
        for name, value in part.items():
            totals[name] = totals[name] + value if name in totals else value.double()
    return totals
