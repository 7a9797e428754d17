"""One rank's model, optimizer and lanes' memory, and what it can do with a batch."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from cwsxlnet.launcher.checkpoints import Checkpoint
from cwsxlnet.launcher.engine import Engine
from cwsxlnet.launcher.plan import Plan
from cwsxlnet.launcher.state import State, Tally
from cwsxlnet.model.encoder import as_inputs
from cwsxlnet.model.language_model import LanguageModel
from cwsxlnet.model.memory import Memory
from cwsxlnet.model.optimization import seed_step
from cwsxlnet.model.weights import assign, load_tensors
from cwsxlnet.shards.lanes import Batch, Lanes


class Evaluation(NamedTuple):
    tally: Tally
    batch: Batch  # the last one
    guess_BP: Tensor


class Trainer:
    def __init__(self, plan: Plan, checkpoint: Checkpoint | None) -> None:
        self.plan, self.lanes = plan, plan.world.share(plan.settings.train.batch_size)
        torch.manual_seed(plan.settings.train.seed)
        model = LanguageModel(plan.settings.model, plan.shards.vocab_size)
        if source := checkpoint.model if checkpoint else plan.init:
            assign(model, load_tensors(source.file()))
        else:
            model.encoder.initialise()
        model.encoder.recompute = plan.recompute
        if plan.compile:
            model.encoder.compile_feed_forwards()
        weights = {name: parameter.detach().clone() for name, parameter in model.named_parameters()}
        self.engine = Engine(model, plan)
        self.memories = self._empty_memories()
        self.state = checkpoint.state if checkpoint else State()

        self.engine.set_weights(weights)
        if checkpoint:
            updates = self.state.step - self.state.skipped
            self.engine.set_optimizer(checkpoint.moments(), updates, checkpoint.manifest["scaler"])
            saved = checkpoint.memory(self.lanes)
            self.memories = [
                Memory(*(part[rows].to(like) for part, like in zip(saved, memory, strict=True)))
                for rows, memory in zip(self._micro_rows(), self.memories, strict=True)
            ]

    def train(self, batch: Batch, rate: float) -> Tensor:
        """One optimizer step. Returns this rank's sums of loss, right guesses and targets."""
        plan = self.plan
        seed_step(plan.settings.train.seed, self.state.step, plan.world.rank)
        self.engine.module.train()
        self.engine.set_rates(rate)
        targets = plan.world.sum(torch.tensor(float(batch.used_BP.sum())).to(plan.world.device, non_blocking=True))
        # DeepSpeed averages over micro-batches and ranks, but we want the mean over the batch's targets.
        scale = plan.micro_batches * plan.world.size / targets.clamp(min=1)

        sums = torch.zeros(3, dtype=torch.float64, device=plan.world.device)
        for loss, counted, _ in self._forward(batch, self.memories):
            self.engine.backward(loss * scale)
            sums += counted
        return sums

    @torch.no_grad()
    def evaluate(self, lanes: Lanes) -> Evaluation:
        """Every rank takes the same number of steps, however little held-out text there is."""
        self.engine.module.eval()
        memories = self._empty_memories()
        sums = torch.zeros(3, dtype=torch.float64, device=self.plan.world.device)
        for step in range(min(self.plan.settings.train.eval_batches, lanes.steps_per_epoch)):
            batch = lanes.batch(step, self.lanes)
            _, counted, guesses = zip(*self._forward(batch, memories), strict=True)
            sums += sum(counted)
        return Evaluation(Tally(*self.plan.world.sum(sums).tolist()), batch, torch.cat(guesses).cpu())

    def clear_memory(self) -> None:
        self.memories = self._empty_memories()

    def _forward(self, batch: Batch, memories: list[Memory]) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """Each micro-batch's loss, its three sums and its guesses. Its memory moves on."""
        for index, rows in enumerate(self._micro_rows()):
            inputs, targets = as_inputs((array[rows] for array in batch), self.plan.world.device)
            loss, logits_BPV, memories[index] = self.engine.module(
                inputs, targets, memories[index], self.plan.settings.data.reuse_len
            )
            guess_BP = logits_BPV.max(2).indices
            correct = (guess_BP == inputs.ids_BL.gather(1, targets.position_BP)) & targets.used_BP
            yield loss, torch.stack([loss.detach(), correct.sum(), targets.used_BP.sum()]), guess_BP

    def _micro_rows(self) -> list[slice]:
        size = self.plan.micro_batch_size
        return [slice(start, start + size) for start in range(0, len(self.lanes), size)]

    def _empty_memories(self) -> list[Memory]:
        plan = self.plan
        shape = plan.settings.model, plan.micro_batch_size, plan.settings.data.mem_len
        return [Memory.empty(*shape, plan.dtype, plan.world.device) for _ in range(plan.micro_batches)]
