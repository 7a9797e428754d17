"""One rank from its start to its exit: the checks, the meeting with the others, and then the loop."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch

from cwsxlnet.files.atomic import locked
from cwsxlnet.files.folders import MANIFEST, read_manifest
from cwsxlnet.launcher import run_folder
from cwsxlnet.launcher.plan import Plan, settle
from cwsxlnet.launcher.request import Request
from cwsxlnet.runtime.errors import UserError, headline, require
from cwsxlnet.runtime.stopping import Stopped, stop_signals

log = logging.getLogger(__name__)


def run_rank(request: Request) -> dict[str, Any]:
    """Returns the summary of the plan that was followed. This takes the process over: see `World.joined`."""
    plan = request.plan()
    out, world = plan.out, plan.world
    out.mkdir(parents=True, exist_ok=True)
    with locked(out / run_folder.LOCK, out) if world.leads else nullcontext():
        start = run_folder.how_to_start(plan, request.overwrite)
        if start == "finished":
            log_finished(plan)
            return plan.summary()
        with world.joined(plan.settings.train.timeout_minutes), stop_signals() as signalled:
            # DeepSpeed takes seconds to import, so it waits until the checks have passed.
            from cwsxlnet.launcher.checkpoints import Checkpoint
            from cwsxlnet.launcher.loop import train

            plan = settle(plan)
            checkpoint = Checkpoint.newest(out, world) if start == "resume" else None
            world.wait()  # until every rank has read the folder as it was
            if world.leads:
                run_folder.prepare(plan, start)
            world.wait()
            # Listing the folder also refreshes what NFS remembers of it.
            require(out / MANIFEST in out.iterdir(), f"{out} must be on storage that every machine shares.")

            if checkpoint:
                log.info("Resuming from %s.", checkpoint.folder)
            if not plan.held_out:
                log.warning("There will be no held-out loss: the shards hold too little held-out text.")
            with _advice_on_failure(plan):
                finished = train(plan, checkpoint, lambda: signalled() or (out / run_folder.STOP).exists())
            checkpoints = run_folder.checkpoint_folders(out)
    if not finished:
        raise Stopped(f"Stopped at {checkpoints[-1] if checkpoints else out}.")
    return dict(read_manifest(out, "run")["plan"])


def log_finished(plan: Plan) -> None:
    log.info("%s has finished already. To train on, raise train.steps; to start again, pass --overwrite.", plan.out)


@contextmanager
def _advice_on_failure(plan: Plan) -> Iterator[None]:
    """The settings that it names may all change when a run resumes."""
    from torch._dynamo.exc import BackendCompilerFailed

    try:
        yield
    except torch.OutOfMemoryError:
        if plan.micro_batch_size > 1:
            advice = f"a train.micro_batch_size below {plan.micro_batch_size}"
        else:
            advice = "a higher train.zero_stage and more ranks" if plan.recompute else "train.recompute=true"
        raise UserError(
            f"{plan.world.device} ran out of memory. See that no other job is using it, or run again with {advice}."
        ) from None
    except BackendCompilerFailed as error:
        cause = headline(error.inner_exception).rstrip(".")
        raise UserError(f"torch.compile failed: {cause}. Run again with train.compile=false.") from None
