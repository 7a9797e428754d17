"""`pretrain` from its arguments to its exit: the checks, then the ranks, then the loop."""

import logging
import os
from contextlib import nullcontext
from pathlib import Path

import torch

from cwsxlnet.configs.loading import Overrides, load_settings
from cwsxlnet.configs.stages import PRETRAIN
from cwsxlnet.files.atomic import locked
from cwsxlnet.files.folders import MANIFEST
from cwsxlnet.files.saved import Saved
from cwsxlnet.launcher import run_folder
from cwsxlnet.launcher.plan import Plan, make_plan
from cwsxlnet.launcher.ranks import World
from cwsxlnet.launcher.sources import Sources
from cwsxlnet.runtime.errors import require
from cwsxlnet.runtime.stopping import Stopped, stop_signals

log = logging.getLogger(__name__)


def plan_job(
    config: str | None, overrides: Overrides, sources: Sources, init: Path | None, out: Path, ranks: int | None
) -> Plan:
    """Without a launcher around it, the job gets `ranks`, or else one for each GPU."""
    start = Saved.model(init) if init else None
    settings = load_settings(PRETRAIN, config, overrides, start.settings if start else None)
    world = World.from_environment()
    if not is_launched():
        gpus = torch.cuda.device_count()
        require(not (gpus and ranks) or ranks <= gpus, f"--ranks is {ranks}, but there are {gpus} GPUs.")
        world = World(0, ranks or gpus or 1, world.device)
    return make_plan(settings, sources, start, out, world)


def is_launched() -> bool:
    return "RANK" in os.environ


def run_job(plan: Plan, overwrite: bool) -> None:
    out, world = plan.out, plan.world
    out.mkdir(parents=True, exist_ok=True)
    with locked(out / run_folder.LOCK, out) if world.leads else nullcontext():
        start = run_folder.how_to_start(plan, overwrite)
        if start == "finished":
            log.info("%s has finished already. To train on, raise train.steps; to start again, pass --overwrite.", out)
            return

        # DeepSpeed takes seconds to import, so it waits until the checks have passed.
        from cwsxlnet.launcher.checkpoints import Checkpoint
        from cwsxlnet.launcher.training import train

        with world.joined(plan.settings.train.timeout_minutes), stop_signals() as signalled:
            checkpoint = Checkpoint.newest(out, world) if start == "resume" else None
            world.wait()  # until every rank has read the folder as it was
            if world.leads:
                run_folder.prepare(plan, start)
            world.wait()
            # Listing the folder also refreshes what NFS remembers of it.
            require(out / MANIFEST in out.iterdir(), f"{out} must be on storage that every machine shares.")
            log.info("%s", ", ".join(f"{name.replace('_', ' ')} {value}" for name, value in plan.summary().items()))
            if checkpoint:
                log.info("Resuming from %s.", checkpoint.folder)
            if not plan.held_out:
                log.warning("There will be no held-out loss: the shards hold too little held-out text.")
            finished = train(plan, checkpoint, lambda: signalled() or (out / run_folder.STOP).exists())
    if not finished:
        raise Stopped(f"Stopped at {run_folder.checkpoint_folders(out)[-1]}.")
