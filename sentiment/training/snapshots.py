"""Where a fine-tuning has got to, on disk. The two latest states are kept, each with its checksum in its name."""

import json
import logging
import shutil
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from numpy.typing import NDArray
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from cwsxlnet.configs.resuming import carries_on, changed_settings
from cwsxlnet.files.atomic import flush
from cwsxlnet.files.folders import checksum
from cwsxlnet.files.outputs import OutputFolder
from cwsxlnet.files.tensors import writing_safetensors

log = logging.getLogger(__name__)

SNAPSHOTS = "snapshots"
Arrays = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Recipe:
    """All that a classifier is made from. The model and the rows are given by their fingerprints."""

    model: str
    train: str
    dev: str
    settings: Mapping[str, Any]  # those that its head uses

    def differences(self, now: "Recipe") -> list[str]:
        changed = {
            "another model": self.model != now.model,
            "other training rows": self.train != now.train,
            "other dev rows": self.dev != now.dev,
        }
        in_both = {key: value for key, value in self.settings.items() if key in now.settings}
        return [phrase for phrase, differs in changed.items() if differs] + changed_settings(in_both, now.settings)


class Snapshots:
    def __init__(self, building: Path, recipe: Recipe) -> None:
        self._folder, self._recipe = building / SNAPSHOTS, recipe

    def take_up(self, out: OutputFolder) -> None:
        """Leaves only this job's states, the latest of them whole. Another job's go only with --overwrite."""
        for path in reversed(saved_states(self._folder.parent)):
            if path.stem.endswith(checksum(path)):
                with safe_open(path, "numpy") as file:
                    earlier = Recipe(**json.loads(file.metadata()["recipe"]))
                if not carries_on(out.path, earlier.differences(self._recipe), out.overwrite):
                    log.info("Starting again, in place of the job that stopped here.")
                    self.delete()
                return
            log.warning("%s is damaged. Going back to the state before it, or else to the start.", path)
            path.unlink()

    def latest(self) -> Arrays | None:
        paths = saved_states(self._folder.parent)
        return load_file(paths[-1]) if paths else None

    def save(self, arrays: Arrays) -> None:
        for older in saved_states(self._folder.parent)[:-1]:
            older.unlink()  # first, so that the disk never holds three
        self._folder.mkdir(exist_ok=True)
        unfinished = self._folder / "unfinished"
        try:
            with writing_safetensors(unfinished):
                save_file(arrays, unfinished, {"recipe": json.dumps(asdict(self._recipe))})
            flush(unfinished)
            unfinished.rename(self._folder / f"step-{int(arrays['step']):09d}-{checksum(unfinished)}.safetensors")
        finally:
            unfinished.unlink(missing_ok=True)

    def delete(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)


def saved_states(building: Path) -> list[Path]:
    """Oldest first."""
    return sorted(building.glob(f"{SNAPSHOTS}/step-*.safetensors"))
