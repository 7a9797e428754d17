"""The fine-tuning loop, for every network and task. Run again, it carries on from its last snapshot."""

import logging
import math
import time
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import torch

from cwsxlnet.configs.settings import Settings
from cwsxlnet.files.saved import TENSORBOARD, WEIGHTS, Saved
from cwsxlnet.model.board import Board
from cwsxlnet.model.optimization import step_seed, warm_up_and_decay
from cwsxlnet.model.seeding import seeded
from cwsxlnet.model.weights import save_tensors
from cwsxlnet.runtime.progress import progress
from cwsxlnet.runtime.stopping import Stopped, stop_signals
from cwsxlnet.sentiment.serving.passes import working_on
from cwsxlnet.sentiment.serving.windows import Floats, shuffled_batches
from cwsxlnet.sentiment.training.datasets import Dataset
from cwsxlnet.sentiment.training.fitting import Diverged, Fit
from cwsxlnet.sentiment.training.snapshots import Snapshots
from cwsxlnet.sentiment.training.state import State

log = logging.getLogger(__name__)


@torch.inference_mode(False)  # which also turns gradients on, whatever the caller is in the middle of
def fit_network(
    start: Saved, dataset: Dataset, settings: Settings, folder: Path, snapshots: Snapshots
) -> tuple[Floats, dict[str, Any]]:
    """Leaves the best epoch's weights in the folder. Returns its logits on the dev rows, and its number."""
    state = State(Fit(start, dataset, settings))
    with working_on(state.fit.device):
        _carry_on(state, snapshots)
        with closing(Board(folder / TENSORBOARD, purge_after_step=state.step)) as board:
            try:
                _loop(state, snapshots, board)
            except Diverged:
                snapshots.delete()
                raise
    save_tensors(state.best.weights, folder / WEIGHTS)
    return state.best.dev_logits, {"epoch": state.best.number}


def _carry_on(state: State, snapshots: Snapshots) -> None:
    if arrays := snapshots.latest():
        state.restore(arrays)
        log.info("Carrying on from step %d.", state.step)


def _loop(state: State, snapshots: Snapshots, board: Board) -> None:
    fit, settings = state.fit, state.fit.settings
    per_epoch = math.ceil(len(fit.windows) / settings.batch_size)
    epochs = max(settings.epochs, math.ceil(settings.min_steps / per_epoch))
    steps = epochs * per_epoch
    saved_step, saved_time = state.step, time.monotonic()

    with progress("Fine-tuning", steps, state.step) as advance, stop_signals() as signalled:
        for epoch in range(state.step // per_epoch + 1, epochs + 1):
            batches = shuffled_batches(fit.windows, settings.batch_size, np.random.default_rng([settings.seed, epoch]))
            for batch in batches[state.step % per_epoch :]:
                stop, due = signalled(), time.monotonic() - saved_time > 60 * settings.checkpoint_minutes
                if (stop or due) and state.step > saved_step:
                    board.flush()
                    snapshots.save(state.as_arrays())
                    saved_step, saved_time = state.step, time.monotonic()
                if stop:
                    raise Stopped(f"Stopped after step {state.step} of {steps}.")
                with seeded(step_seed(settings.seed, state.step), fit.device):
                    loss = fit.step(batch, warm_up_and_decay(state.step, steps, settings.warmup))
                state.step += 1
                advance()
                if state.step % 10 == 0:  # reading a loss waits for a GPU
                    board.scalar("train/loss", loss, state.step)

            logits, scores = fit.evaluate()
            log.info("Epoch %d: dev %s", epoch, ", ".join(f"{name} {value:.4f}" for name, value in scores.items()))
            for name, value in scores.items():
                board.scalar(f"dev/{name}", value, state.step)
            state.keep_if_best(epoch, fit.task.merit(scores), logits)
            if epoch - state.best.number >= settings.patience and settings.min_steps <= state.step < steps:
                log.info("Stopping early: no epoch has been better than epoch %d.", state.best.number)
                return
