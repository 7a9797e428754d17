"""A folder of weights (a model, a vector set or a classifier), with their settings and their tokenizer."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cwsxlnet.configs.loading import flatten, parse_settings
from cwsxlnet.configs.settings import Settings
from cwsxlnet.files.folders import (
    MANIFEST,
    TOKENIZER,
    Kind,
    checksum,
    fingerprint,
    read_manifest,
    verify,
    write_manifest,
)
from cwsxlnet.runtime.errors import require

MODEL = "model"  # its folder within a run or a checkpoint
WEIGHTS = "weights.safetensors"
SEEN = "seen.npy"  # in a classifier: the hashes of its training texts


@dataclass(frozen=True)
class Saved:
    folder: Path
    manifest: dict[str, Any]

    @classmethod
    def open(cls, path: Path, *kinds: Kind) -> "Saved":
        return cls(path, read_manifest(path, *kinds))

    @classmethod
    def model(cls, path: Path, *other_kinds: Kind) -> "Saved":
        """A run or a checkpoint stands for the model inside it."""
        if path.name == MODEL and not path.exists() and (path.parent / "checkpoints").is_dir():
            path = path.parent
        if read_manifest(path, "model", *other_kinds, "checkpoint", "run")["kind"] in ("checkpoint", "run"):
            require(
                (path / MODEL).exists(), f"{path} has not finished. Name a folder in {path / 'checkpoints'} instead."
            )
            path /= MODEL
        return cls.open(path, "model", *other_kinds)

    @property
    def settings(self) -> Settings:
        return parse_settings(self.manifest["settings"])

    def file(self, name: str = WEIGHTS) -> Path:
        """Once its checksum has been compared."""
        verify(self.folder, {name: self.manifest["files"][name]})
        return self.folder / name


def seal(folder: Path, kind: Kind, settings: Settings, **facts: Any) -> None:
    """Writes the manifest of a folder whose files are all in place."""
    files = {path.name: checksum(path) for path in sorted(folder.iterdir()) if path.is_file() and path.name != MANIFEST}
    tokenizer = read_manifest(folder / TOKENIZER)["fingerprint"] if (folder / TOKENIZER).exists() else None
    write_manifest(
        folder,
        kind,
        fingerprint=fingerprint([tokenizer, files]),
        tokenizer=tokenizer,
        **facts,
        # The back end belongs to the machine, not to the weights.
        settings=flatten(settings) | {"model.attention": "auto"},
        files=files,
    )
