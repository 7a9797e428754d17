"""The pre-training loop."""

import logging
import math
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext

import torch

from cwsxlnet.files.folders import MODEL
from cwsxlnet.files.outputs import OutputFolder
from cwsxlnet.launcher.checkpoints import Checkpoint, save_checkpoint, save_model
from cwsxlnet.launcher.monitor import Monitor
from cwsxlnet.launcher.plan import Plan
from cwsxlnet.launcher.rendering import render_sequence
from cwsxlnet.launcher.speed import Speedometer
from cwsxlnet.launcher.state import Tally
from cwsxlnet.launcher.trainer import Trainer
from cwsxlnet.model.optimization import warm_up_and_decay
from cwsxlnet.runtime.errors import require
from cwsxlnet.runtime.progress import progress
from cwsxlnet.shards.lanes import Batch

log = logging.getLogger(__name__)

MAX_SKIPPED_IN_A_ROW = 10
_SAMPLES_SHOWN = 4


def train(plan: Plan, checkpoint: Checkpoint | None, stop_requested: Callable[[], bool]) -> bool:
    """Returns whether the run is finished, rather than stopped with a checkpoint."""
    trainer = Trainer(plan, checkpoint)
    with closing(Monitor(plan.out, trainer.state.step)) if plan.world.leads else nullcontext() as monitor:
        _loop(trainer, monitor, stop_requested)
    if trainer.state.step < plan.settings.train.steps:
        return False
    weights = trainer.engine.weights()
    if plan.world.leads:
        with OutputFolder(plan.out / MODEL, "model", overwrite=True).building() as folder:
            save_model(folder, plan, weights, trainer.state.step)
    return True


def _loop(trainer: Trainer, monitor: Monitor | None, stop_requested: Callable[[], bool]) -> None:
    plan, state, settings = trainer.plan, trainer.state, trainer.plan.settings.train
    speed, last_saved = Speedometer(plan), time.monotonic()

    with progress("Pre-training", settings.steps, state.step) as advance:
        for batch in speed.waiting_for(_batches(plan, trainer.lanes, state.step)):
            if plan.lanes.jumps(state.step):
                trainer.clear_memory()
            rate = warm_up_and_decay(state.step, settings.steps, settings.warmup)
            sums = trainer.train(batch, rate)

            # One exchange a step settles the loss, and whether any rank wants to stop or save.
            wishes = [stop_requested(), time.monotonic() - last_saved > 60 * settings.checkpoint_minutes]
            *totals, stop, save = plan.world.sum(torch.cat([sums, sums.new_tensor(wishes)])).tolist()
            _count_step(trainer, Tally(*totals))
            speed.tick()
            advance(note=f"loss {totals[0] / max(1, totals[2]):.3f}")

            last = state.step == settings.steps
            evaluating = last or state.step % settings.eval_every == 0
            if evaluating or state.step % settings.log_every == 0:
                _report(trainer, monitor, speed, rate, evaluating)
            if last or stop or save or state.step % settings.checkpoint_every == 0:
                if monitor:
                    monitor.flush()
                save_checkpoint(plan, trainer.engine, state, trainer.memories)
                last_saved = time.monotonic()
            if stop:
                return


def _batches(plan: Plan, lanes: range, first: int) -> Iterator[Batch]:
    """Each is built while the one before is trained on. A thread, unlike a worker process, outlives SIGTERM."""
    with ThreadPoolExecutor(1) as loader:
        coming = loader.submit(plan.lanes.batch, first, lanes)
        for step in range(first, plan.settings.train.steps):
            batch, coming = coming.result(), loader.submit(plan.lanes.batch, step + 1, lanes)
            yield batch


def _count_step(trainer: Trainer, tally: Tally) -> None:
    state = trainer.state
    state.step += 1
    if not trainer.engine.skipped:
        state.skipped_in_a_row = 0
        state.since_log.add(tally)
        return
    state.skipped += 1
    state.skipped_in_a_row += 1
    trainer.clear_memory()
    culprit = "gradient" if math.isfinite(tally.loss) else "loss"
    log.warning("Step %d was skipped: its %s is not finite.", state.step, culprit)
    require(
        state.skipped_in_a_row < MAX_SKIPPED_IN_A_ROW,
        f"{MAX_SKIPPED_IN_A_ROW} steps in a row were not finite. Try a lower train.learning_rate, or fp32.",
    )


def _report(trainer: Trainer, monitor: Monitor | None, speed: Speedometer, rate: float, evaluating: bool) -> None:
    plan, state = trainer.plan, trainer.state
    values = {
        **state.since_log.means(),
        **(_evaluate(trainer, monitor) if evaluating else {}),
        "learning_rate": rate * plan.settings.train.learning_rate,
        "gradient_norm": trainer.engine.gradient_norm,
        "skipped_steps": state.skipped,
        "epoch": state.step / plan.lanes.steps_per_epoch,
        **speed.read(),
        "attention": plan.backend,
        "precision": plan.precision,
    }
    state.since_log = Tally()
    if monitor:
        monitor.log(state.step, values)


def _evaluate(trainer: Trainer, monitor: Monitor | None) -> dict[str, float | None]:
    plan, step = trainer.plan, trainer.state.step
    biases = trainer.engine.weights("word_bias")
    if monitor and biases:
        monitor.show_word_bias(step, torch.stack(list(biases.values())))
    if not plan.held_out:
        return {}
    tally, batch, guess_BP = trainer.evaluate(plan.held_out)
    if monitor:
        vocabulary = plan.sources.tokenizer.vocabulary
        rows = [row for row, direction in enumerate(batch.direction_B) if direction > 0][:_SAMPLES_SHOWN]
        monitor.show_predictions(step, [render_sequence(vocabulary, batch, row, guess_BP[row].numpy()) for row in rows])
    log.info("Step %d: held-out loss %.3f", step, tally.loss / max(1, tally.targets))
    return tally.means("held_out_")
