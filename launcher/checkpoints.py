"""Checkpoints. They hold whole tensors in safetensors, so any rank count and ZeRO stage can take one up."""

import logging
import re
from copy import deepcopy
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from torch import Tensor

from cwsxlnet.files.atomic import partial_path
from cwsxlnet.files.folders import (
    CHECKPOINTS,
    MODEL,
    checksum,
    checksums,
    copy_tokenizer,
    read_manifest,
    verify,
    write_manifest,
)
from cwsxlnet.files.outputs import publish
from cwsxlnet.files.saved import WEIGHTS, Saved, seal
from cwsxlnet.launcher.engine import Engine
from cwsxlnet.launcher.plan import Plan
from cwsxlnet.launcher.ranks import World
from cwsxlnet.launcher.run_folder import OPTIMIZER, checkpoint_folder, checkpoint_folders, discard_checkpoint
from cwsxlnet.launcher.state import State
from cwsxlnet.model import costs
from cwsxlnet.model.memory import Memory
from cwsxlnet.model.weights import load_tensors, save_tensors
from cwsxlnet.runtime.errors import UserError, require

log = logging.getLogger(__name__)

_MEMORY = re.compile(r"memory-(?P<first>\d+)-(?P<stop>\d+)\.safetensors")


@dataclass(frozen=True)
class Checkpoint:
    folder: Path
    manifest: dict[str, Any]

    @classmethod
    def newest(cls, run: Path, world: World) -> "Checkpoint | None":
        """The newest that is whole. The ranks share out the checking: the lanes' memory grows with their number."""
        folders = checkpoint_folders(run)
        for folder in reversed(folders):
            damage = ""
            try:
                manifest = read_manifest(folder, "checkpoint")
                own_share = list(manifest["files"].items())[world.rank :: world.size]
                verify(folder, dict(own_share))
            except UserError as error:
                damage = str(error)
            damage = next(filter(None, world.gather(damage)), "")
            if not damage:
                return cls(folder, manifest)
            log.warning("%s Skipping that checkpoint.", damage)
        require(not folders, f"Every checkpoint in {run} is damaged. To start again, delete {run / CHECKPOINTS}.")
        return None

    @property
    def model(self) -> Saved:
        return Saved.model(self.folder)

    @property
    def state(self) -> State:
        return State(**deepcopy(self.manifest["state"]))

    def optimizer_state(self) -> dict[str, Tensor]:
        return load_tensors(self.folder / OPTIMIZER)

    def memory(self, lanes: range) -> Memory:
        """From the files of whichever ranks had these lanes."""
        parts = []
        for name in sorted(self.manifest["files"]):
            if match := _MEMORY.fullmatch(name):
                first, stop = int(match["first"]), int(match["stop"])
                rows = slice(max(lanes.start, first) - first, min(lanes.stop, stop) - first)
                if rows.start < rows.stop:
                    with safe_open(self.folder / name, "pt") as file:
                        parts.append(Memory(**{field: file.get_tensor(field) for field in Memory._fields}).rows(rows))
        return Memory.joined(parts)


def save_checkpoint(plan: Plan, engine: Engine, state: State, memories: list[Memory]) -> None:
    """Every rank calls this, and writes the memory of its own lanes."""
    world, folder = plan.world, checkpoint_folder(plan.out, state.step)
    partial = partial_path(folder)
    weights, optimizer_state = engine.weights(), engine.optimizer_state()
    if world.leads:
        partial.mkdir(parents=True)
    world.wait()

    own = partial / f"memory-{plan.own_lanes.start:06d}-{plan.own_lanes.stop:06d}.safetensors"
    memory = Memory.joined([part.to(torch.device("cpu"), plan.dtype) for part in memories])
    save_tensors(memory._asdict(), own)
    files = dict(world.gather((own.name, checksum(own))))

    if world.leads:
        save_model(partial / MODEL, plan, weights, state.step)
        save_tensors(optimizer_state, partial / OPTIMIZER)
        files |= {f"{MODEL}/{name}": digest for name, digest in checksums(partial / MODEL).items()}
        files[OPTIMIZER] = checksum(partial / OPTIMIZER)
        write_manifest(partial, "checkpoint", state=asdict(state), scaler=engine.scaler(), files=files)
        discard_checkpoint(folder)  # a damaged one, which this job has passed over
        publish(partial, folder)
        # A later one can only be damaged too, and must not push this one out.
        up_to_this = [other for other in checkpoint_folders(plan.out) if other <= folder]
        for old in up_to_this[: -plan.settings.train.keep_checkpoints]:
            discard_checkpoint(old)
    world.wait()


def save_model(folder: Path, plan: Plan, weights: dict[str, Tensor], step: int) -> None:
    copy_tokenizer(plan.sources.tokenizer.folder.parent, folder)
    save_tensors(weights, folder / WEIGHTS)
    seal(
        folder,
        "model",
        plan.settings,
        parameters=costs.parameters(plan.settings.model, plan.shards.vocab_size),
        step=step,
        attempt=read_manifest(plan.out, "run").get("attempt"),
        shards=plan.sources.fingerprint,
    )
