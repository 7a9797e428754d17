"""Whether a job may use a run folder, as a new run or to carry on the one that is there, and what is ours in it.

A run that starts again is a new *attempt*. Its number is in the manifests of the run and of its models, so the
model of an earlier attempt can stay until its successor is whole, and never pass for it.
"""

import json
import logging
import os
import re
import shutil
from contextlib import suppress
from dataclasses import asdict
from itertools import count
from pathlib import Path
from typing import Any, Literal

from cwsxlnet.configs.loading import flatten
from cwsxlnet.configs.resuming import carries_on, changed_settings
from cwsxlnet.configs.settings import Settings
from cwsxlnet.configs.stages import PRETRAIN
from cwsxlnet.files.atomic import partial_path
from cwsxlnet.files.folders import CHECKPOINTS, MANIFEST, MODEL, read_manifest, remove_own_files, write_manifest
from cwsxlnet.files.outputs import OutputFolder
from cwsxlnet.files.saved import TENSORBOARD, Saved
from cwsxlnet.launcher.pace import Pace, with_steps
from cwsxlnet.launcher.plan import Plan
from cwsxlnet.launcher.sources import Sources
from cwsxlnet.runtime.errors import UserError, require

log = logging.getLogger(__name__)

METRICS, LOCK, STOP = "metrics.jsonl", ".lock", "STOP"
OPTIMIZER = "optimizer.safetensors"  # in a checkpoint
Start = Literal["new", "resume", "finished"]


def how_to_start(plan: Plan, overwrite: bool) -> Start:
    """Changes nothing. Even with `overwrite`, the same job unfinished carries on: it may be a requeued one."""
    out = plan.out
    require(out.is_dir() or not out.exists(), f"{out} is a file. Choose another --out.")
    if plan.world.leads:  # this looks at every shard, which one rank may do for all
        plan.inputs.require_apart(out)
    if not (out / MANIFEST).exists():
        harmless = (LOCK, "lost+found", partial_path(out / MANIFEST).name)
        others = [path for path in out.glob("*") if path.name not in harmless]
        require(not others, f"{out} already exists and is not a run. Choose another --out.")
        return "new"

    run = Saved.open(out, "run")
    if plan.world.leads:
        model_output(plan)  # refuses now what it would refuse at the end
        plan.inputs.require_apart(out / CHECKPOINTS)  # which may be a link to another disk
    model, checkpoints = _model_in(out), checkpoint_folders(out)
    if not (model or checkpoints):
        return "new"  # there is nothing to lose
    if not carries_on(out, _differences(run.manifest, plan.settings, _sources(plan.sources, plan.init)), overwrite):
        return "new"
    if model and model.is_result_of(run) and model.manifest["step"] == plan.settings.train.steps:
        return "new" if overwrite else "finished"
    if checkpoints:
        return "resume"
    has_trained = model and model.manifest.get("attempt") == run.manifest.get("attempt")
    require(
        overwrite or not has_trained, f"{out} has no checkpoint to carry on from. Start a new run with --init {out}."
    )
    return "new"


def begun_run(out: Path) -> Saved | None:
    """The run in this folder, if it has saved anything."""
    if (out / MANIFEST).exists() and (checkpoint_folders(out) or (out / MODEL / MANIFEST).exists()):
        return Saved.open(out, "run")
    return None


def pace_of(run: Saved) -> Pace | None:
    """If its steps were timed."""
    return Pace(**run.manifest["pace"]) if run.manifest.get("pace") else None


def is_unfinished_job(run: Saved, settings: Settings, sources: Sources, init: Saved | None) -> bool:
    """Whether the run has these settings and sources, and further to go."""
    settings = with_steps(settings, sources.tokens, pace_of(run) or Pace(start_seconds=0, step_seconds=1))
    model = _model_in(run.folder)
    is_finished = model and model.is_result_of(run) and model.manifest["step"] == settings.train.steps
    return not is_finished and not _differences(run.manifest, settings, _sources(sources, init))


def prepare(plan: Plan, start: Start) -> None:
    """For the leader, once it holds the lock."""
    out, steps = plan.out, plan.settings.train.steps
    earlier = read_manifest(out, "run") if (out / MANIFEST).exists() else {"logs": []}
    attempt, logs = earlier.get("attempt"), {METRICS, *earlier["logs"]}
    if start == "new":
        # These go before the manifest changes, or a job killed in between would leave them to the new attempt.
        for checkpoint in checkpoint_folders(out):
            discard_checkpoint(checkpoint)
        for events in (out / TENSORBOARD).glob("*"):
            if f"{TENSORBOARD}/{events.name}" in logs:
                events.unlink()
        model = _model_in(out)
        models_attempt = model.manifest.get("attempt") if model else None
        attempt, logs = 1 + max(attempt or 0, models_attempt or 0), {METRICS}
    elif (planned := earlier["training"]["train.steps"]) != steps:
        log.info("train.steps was %d. From here on, the learning rate follows the schedule for %d.", planned, steps)

    for unfinished in (out / CHECKPOINTS).glob(".step-*.partial"):
        shutil.rmtree(unfinished)
    (out / STOP).unlink(missing_ok=True)
    write_manifest(
        out, "run", attempt=attempt, **_sources(plan.sources, plan.init), **_planned(plan), logs=sorted(logs)
    )


def record_plan(plan: Plan) -> None:
    """Once the steps have been timed."""
    write_manifest(plan.out, **read_manifest(plan.out, "run") | _planned(plan))


def _planned(plan: Plan) -> dict[str, Any]:
    pace = asdict(plan.pace) if plan.pace.measured else None
    return {"plan": plan.summary(), "pace": pace, **PRETRAIN.kept(flatten(plan.settings))}


def model_output(plan: Plan) -> OutputFolder:
    return OutputFolder(plan.out / MODEL, "model", plan.inputs, overwrite=True)


def claim_log(run: Path, file: Path) -> None:
    """Lists a file as ours, before it is written."""
    manifest = read_manifest(run, "run")
    manifest["logs"].append(file.relative_to(run).as_posix())
    write_manifest(run, **manifest)


def read_metrics(run: Path) -> list[dict[str, Any]]:
    """The whole lines. A crash can leave half of one, or NUL bytes where some were about to be."""
    found = []
    with suppress(FileNotFoundError):
        for line in re.split(rb"[\n\0]+", (run / METRICS).read_bytes()):
            with suppress(ValueError):
                values = json.loads(line)
                if isinstance(values, dict) and isinstance(values.get("step"), int):
                    found.append(values)
    return found


def checkpoint_folder(run: Path, step: int) -> Path:
    return run / CHECKPOINTS / f"step-{step:08d}"


def checkpoint_folders(run: Path) -> list[Path]:
    """Oldest first. A copy under another name, such as `step-00001000-best`, is the user's."""
    named = (folder for folder in (run / CHECKPOINTS).glob("step-*") if re.fullmatch(r"step-\d{8,}", folder.name))
    return sorted(filter(_holds_checkpoint, named))


def discard_checkpoint(folder: Path) -> None:
    """Removes the files that it lists. Where that leaves some that may be ours, it is renamed instead."""
    if not folder.is_symlink():
        with suppress(UserError):  # its manifest is damaged
            remove_own_files(folder)
    if _holds_checkpoint(folder):
        names = (folder.with_name(f"unused-{number}-{folder.name}") for number in count(1))
        aside = folder.rename(next(name for name in names if not os.path.lexists(name)))
        log.warning("%s is no longer used, and is now %s. You may delete it.", folder, aside)


def _holds_checkpoint(folder: Path) -> bool:
    """Whole or not. A folder of a user's notes may outlive the checkpoint that they were about."""
    return (folder / MANIFEST).exists() or (folder / OPTIMIZER).exists()


def _model_in(run: Path) -> Saved | None:
    return Saved.open(run / MODEL, "model") if (run / MODEL / MANIFEST).exists() else None


def _sources(sources: Sources, init: Saved | None) -> dict[str, Any]:
    return {"shards": sources.fingerprint, "init": init and init.manifest["fingerprint"]}


def _differences(earlier: dict[str, Any], settings: Settings, sources: dict[str, Any]) -> list[str]:
    found = changed_settings(earlier["architecture"] | earlier["training"], flatten(settings))
    phrases = {"shards": "other shards or weights (--data, --weight)", "init": "another starting model (--init)"}
    return found + [phrases[name] for name, value in sources.items() if earlier[name] != value]
