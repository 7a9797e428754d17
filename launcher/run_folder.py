"""Whether a job may use a run folder: as a new run, or to carry on the one that is there."""

import logging
import shutil
from pathlib import Path
from typing import Any, Literal

from cwsxlnet.configs.loading import flatten
from cwsxlnet.configs.resuming import carries_on, changed_settings
from cwsxlnet.configs.stages import PRETRAIN
from cwsxlnet.files.folders import MANIFEST, MODEL, read_manifest, write_manifest
from cwsxlnet.launcher.plan import Plan
from cwsxlnet.runtime.errors import require

log = logging.getLogger(__name__)

CHECKPOINTS, TENSORBOARD, METRICS, LOCK, STOP = "checkpoints", "tensorboard", "metrics.jsonl", ".lock", "STOP"
Start = Literal["new", "resume", "finished"]


def checkpoint_folders(run: Path) -> list[Path]:
    return sorted((run / CHECKPOINTS).glob("step-*"))


def how_to_start(plan: Plan, overwrite: bool) -> Start:
    """Changes nothing. Even with `overwrite`, the same job unfinished carries on: it may be a requeued one."""
    out = plan.out
    require(out.is_dir() or not out.exists(), f"{out} is a file. Choose another --out.")
    require(
        not (plan.init and plan.init.folder.resolve().is_relative_to(out.resolve())),
        f"--init is inside {out}, where this run would replace it. Choose another --out.",
    )
    if not (out / MANIFEST).exists():
        others = [path for path in out.glob("*") if path.name not in (LOCK, "lost+found", f".{MANIFEST}.partial")]
        require(not others, f"{out} already exists and is not a run. Choose another --out.")
        return "new"
    earlier = read_manifest(out, "run")
    if not checkpoint_folders(out) and not (out / MODEL).exists():
        return "new"

    finished = (out / MODEL).exists() and read_manifest(out / MODEL, "model")["step"] == plan.settings.train.steps
    differences = _differences(earlier, plan)
    if not carries_on(out, differences, overwrite) or (overwrite and finished):
        return "new"
    if finished:
        return "finished"
    require(checkpoint_folders(out), f"{out} has no checkpoint to carry on from. Start a new run with --init {out}.")
    return "resume"


def prepare(plan: Plan, start: Start) -> None:
    """For the leader, once it holds the lock."""
    out, steps = plan.out, plan.settings.train.steps
    if start == "new":
        for name in (MODEL, CHECKPOINTS, TENSORBOARD):
            shutil.rmtree(out / name, ignore_errors=True)
        (out / METRICS).unlink(missing_ok=True)
    elif (planned := read_manifest(out, "run")["training"]["train.steps"]) != steps:
        log.info("train.steps was %d. From here on, the learning rate follows the schedule for %d.", planned, steps)
    for unfinished in (out / CHECKPOINTS).glob(".step-*"):
        shutil.rmtree(unfinished)
    (out / STOP).unlink(missing_ok=True)
    write_manifest(out, "run", **_sources(plan), plan=plan.summary(), **PRETRAIN.kept(flatten(plan.settings)))


def _sources(plan: Plan) -> dict[str, Any]:
    return {"shards": plan.sources.fingerprint, "init": plan.init and plan.init.manifest["fingerprint"]}


def _differences(earlier: dict[str, Any], plan: Plan) -> list[str]:
    found = changed_settings(earlier["architecture"] | earlier["training"], flatten(plan.settings))
    sources = {"shards": "other shards or weights (--data, --weight)", "init": "another starting model (--init)"}
    return found + [sources[name] for name, value in _sources(plan).items() if earlier[name] != value]
