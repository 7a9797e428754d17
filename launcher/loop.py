"""The pre-training loop."""

import logging
import math
import time
from collections.abc import Callable, Iterator
from contextlib import closing, nullcontext

import torch

from cwsxlnet.launcher.checkpoints import Checkpoint, save_checkpoint, save_model
from cwsxlnet.launcher.monitor import Monitor
from cwsxlnet.launcher.plan import Plan
from cwsxlnet.launcher.rendering import render_sequence
from cwsxlnet.launcher.replica import Replica
from cwsxlnet.launcher.run_folder import model_output
from cwsxlnet.launcher.spawning import progress
from cwsxlnet.launcher.speed import Speedometer
from cwsxlnet.launcher.starting import start_replica
from cwsxlnet.launcher.state import Sums, means
from cwsxlnet.model.optimization import warm_up_and_decay
from cwsxlnet.runtime.errors import require
from cwsxlnet.shards.lanes import Batch
from cwsxlnet.shards.read_ahead import read_ahead

log = logging.getLogger(__name__)

MAX_SKIPPED_IN_A_ROW = 10
_SAMPLES_SHOWN = 4


def train(plan: Plan, checkpoint: Checkpoint | None, stop_requested: Callable[[], bool]) -> bool:
    """Returns whether the run is finished, rather than stopped with a checkpoint."""
    replica = start_replica(plan, checkpoint, stop_requested)
    if not replica:
        return False
    plan = replica.plan
    log.info("%s", ", ".join(f"{name.replace('_', ' ')} {value}" for name, value in plan.summary().items()))
    steps = range(replica.state.step, plan.settings.train.steps)
    with (
        read_ahead(plan.lanes, steps, plan.own_lanes) as batches,
        closing(Monitor(plan.out, steps.start)) if plan.world.leads else nullcontext() as monitor,
    ):
        _loop(replica, batches, monitor, stop_requested)
    if replica.state.step < steps.stop:
        return False
    weights = replica.engine.weights()
    if plan.world.leads:
        with model_output(plan).building() as folder:
            save_model(folder, plan, weights, replica.state.step)
    return True


def _loop(
    replica: Replica, batches: Iterator[Batch], monitor: Monitor | None, stop_requested: Callable[[], bool]
) -> None:
    plan, state, settings = replica.plan, replica.state, replica.plan.settings.train
    speed, last_saved = Speedometer(plan), time.monotonic()

    with progress("Pre-training", settings.steps, state.step) as advance:
        for batch in speed.waiting_for(batches):
            if plan.lanes.jumps(state.step):
                replica.clear_memory()
            rate = warm_up_and_decay(state.step, settings.steps, settings.warmup)
            own_sums = replica.train(batch, rate)

            # One exchange a step settles the loss, and whether any rank wants to stop or save.
            overdue = time.monotonic() - last_saved > 60 * settings.checkpoint_minutes
            sums = plan.world.totals({**own_sums, "stop": stop_requested(), "save": overdue})
            stop, save = sums.pop("stop"), sums.pop("save")
            _count_step(replica, sums)
            speed.tick()
            advance(note=f"loss {means(replica.model.terms, sums)['loss'] or 0:.3f}")

            last = state.step == settings.steps
            evaluating = last or state.step % settings.eval_every == 0
            if evaluating or state.step % settings.log_every == 0:
                _report(replica, monitor, speed, rate, evaluating)
            if last or stop or save or state.step % settings.checkpoint_every == 0:
                if monitor:
                    monitor.flush()
                save_checkpoint(plan, replica.engine, state, replica.memories)
                last_saved = time.monotonic()
            if stop:
                return


def _count_step(replica: Replica, sums: Sums) -> None:
    state, engine = replica.state, replica.engine
    state.step += 1
    finite_loss = all(map(math.isfinite, sums.values()))
    if not engine.skipped:
        state.skipped_in_a_row = 0
        state.add(sums)
    elif finite_loss and engine.loss_scale > 1:
        # In fp16 the loss scale rises until a gradient overflows, by design. The forward pass was sound.
        state.rescaled += 1
        state.add(sums)
    else:
        state.skipped += 1
        state.skipped_in_a_row += 1
        replica.clear_memory()
        log.warning("Step %d was skipped: its %s is not finite.", state.step, "gradient" if finite_loss else "loss")
        require(
            state.skipped_in_a_row < MAX_SKIPPED_IN_A_ROW,
            f"{MAX_SKIPPED_IN_A_ROW} steps in a row were not finite. Try a lower train.learning_rate, or fp32.",
        )


def _report(replica: Replica, monitor: Monitor | None, speed: Speedometer, rate: float, evaluating: bool) -> None:
    plan, state = replica.plan, replica.state
    trained = means(replica.model.terms, state.since_log)
    held_out = _evaluate(replica, monitor) if evaluating else {}
    others = {
        "learning_rate": rate * plan.settings.train.learning_rate,
        "gradient_norm": replica.engine.gradient_norm,
        "skipped_steps": state.skipped,
        **({"loss_scale": replica.engine.loss_scale} if plan.precision == "fp16" else {}),
        "epoch": state.step / plan.lanes.steps_per_epoch,
        **speed.read(),
        "attention": plan.backend,
        "precision": plan.precision,
    }
    state.since_log = {}
    if monitor:
        monitor.log(state.step, trained, held_out, others)


def _evaluate(replica: Replica, monitor: Monitor | None) -> dict[str, float | None]:
    plan, step = replica.plan, replica.state.step
    biases = replica.engine.weights("word_bias")
    if monitor and biases:
        monitor.show_word_bias(step, torch.stack(list(biases.values())))
    if not plan.held_out:
        return {}
    result = replica.evaluate(plan.held_out)
    if monitor:
        vocabulary, batch = plan.sources.tokenizer.vocabulary, result.batch
        forwards = [row for row, direction in enumerate(batch.direction_B) if direction > 0]
        samples = [
            render_sequence(vocabulary, batch, row, result.guess_BP[row].numpy()) for row in forwards[:_SAMPLES_SHOWN]
        ]
        monitor.show_predictions(step, samples)
    values = means(replica.model.terms, result.sums)
    log.info("Step %d: held-out loss %.3f", step, values["loss"] or 0)
    replica.state.watch_held_out_loss(values["loss"] or 0)
    return values
