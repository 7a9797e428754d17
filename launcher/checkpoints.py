"""Checkpoints. They hold whole tensors in safetensors, so any rank count and ZeRO stage can take one up."""

import logging
import shutil
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from torch import Tensor

from cwsxlnet.files.atomic import partial_path
from cwsxlnet.files.folders import MODEL, checksum, checksums, copy_tokenizer, read_manifest, verify, write_manifest
from cwsxlnet.files.outputs import publish
from cwsxlnet.files.saved import WEIGHTS, Saved, seal
from cwsxlnet.launcher.engine import Engine
from cwsxlnet.launcher.plan import Plan
from cwsxlnet.launcher.ranks import World
from cwsxlnet.launcher.run_folder import CHECKPOINTS, checkpoint_folders
from cwsxlnet.launcher.state import State, Tally
from cwsxlnet.model.memory import Memory
from cwsxlnet.model.weights import load_tensors, save_tensors
from cwsxlnet.runtime.errors import UserError, require

log = logging.getLogger(__name__)

_OPTIMIZER = "optimizer.safetensors"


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
                verify(folder, dict(list(manifest["files"].items())[world.rank :: world.size]))
            except UserError as error:
                damage = str(error)
            if not (damage := max(world.gather(damage))):
                return cls(folder, manifest)
            log.warning("%s Skipping that checkpoint.", damage)
        require(not folders, f"Every checkpoint in {run} is damaged. To start again, delete {run / CHECKPOINTS}.")
        return None

    @property
    def model(self) -> Saved:
        return Saved.model(self.folder)

    @property
    def state(self) -> State:
        fields = self.manifest["state"]
        return State(**fields | {"since_log": Tally(**fields["since_log"])})

    def moments(self) -> dict[str, Tensor]:
        return load_tensors(self.folder / _OPTIMIZER)

    def memory(self, lanes: range) -> Memory:
        parts = []
        for path in sorted(self.folder.glob("memory-*.safetensors")):
            first, stop = map(int, path.stem.split("-")[1:])
            rows = slice(max(lanes.start, first) - first, min(lanes.stop, stop) - first)
            if rows.start < rows.stop:
                with safe_open(path, "pt") as file:
                    parts.append([file.get_tensor(name)[rows] for name in Memory._fields])
        return Memory(*map(torch.cat, zip(*parts, strict=True)))


def save_checkpoint(plan: Plan, engine: Engine, state: State, memories: list[Memory]) -> None:
    """Every rank calls this, and writes the memory of its own lanes."""
    world, folder = plan.world, plan.out / CHECKPOINTS / f"step-{state.step:08d}"
    partial = partial_path(folder)
    weights, moments = engine.weights(), engine.moments()
    if world.leads:
        partial.mkdir(parents=True)
    world.wait()

    lanes = world.share(plan.settings.train.batch_size)
    memory = Memory(*(torch.cat([part.cpu() for part in parts]) for parts in zip(*memories, strict=True)))
    save_tensors(memory._asdict(), own := partial / f"memory-{lanes.start:06d}-{lanes.stop:06d}.safetensors")
    files = dict(world.gather((own.name, checksum(own))))

    if world.leads:
        save_model(partial / MODEL, plan, weights, state.step)
        save_tensors(moments, partial / _OPTIMIZER)
        files |= {f"{MODEL}/{name}": digest for name, digest in checksums(partial / MODEL).items()}
        files[_OPTIMIZER] = checksum(partial / _OPTIMIZER)
        write_manifest(partial, "checkpoint", state=asdict(state), scaler=engine.scaler(), files=files)
        publish(partial, folder)
        # A later one can only be damaged, and must not push this one out.
        up_to_this = [other for other in checkpoint_folders(plan.out) if other <= folder]
        for old in up_to_this[: -plan.settings.train.keep_checkpoints]:
            shutil.rmtree(old.rename(partial_path(old)))
    world.wait()


def save_model(folder: Path, plan: Plan, weights: dict[str, Tensor], step: int) -> None:
    copy_tokenizer(plan.sources.tokenizer.folder.parent, folder)
    save_tensors(weights, folder / WEIGHTS)
    parameters = sum(tensor.numel() for tensor in weights.values())
    seal(folder, "model", plan.settings, parameters=parameters, step=step, shards=plan.sources.fingerprint)
