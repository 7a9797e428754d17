"""A folder of weights (a model, a vector set or a classifier), with their settings and their tokenizer."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cwsxlnet.configs.loading import flatten, parse_settings
from cwsxlnet.configs.settings import Settings
from cwsxlnet.configs.stages import stage_of
from cwsxlnet.files.folders import (
    CHECKPOINTS,
    MANIFEST,
    MODEL,
    TOKENIZER,
    checksum,
    fingerprint,
    read_manifest,
    verify,
    write_manifest,
)
from cwsxlnet.files.manifests import Kind
from cwsxlnet.runtime.errors import UserError, require

WEIGHTS = "weights.safetensors"
SEEN = "seen.npy"  # in a classifier: the hashes of its training texts
TENSORBOARD = "tensorboard"


@dataclass(frozen=True)
class Saved:
    folder: Path
    manifest: dict[str, Any]

    @classmethod
    def open(cls, path: Path, *kinds: Kind) -> "Saved":
        return cls(path, read_manifest(path, *kinds))

    @classmethod
    def model(cls, path: Path, *other_kinds: Kind) -> "Saved":
        """A finished run or a checkpoint stands for the model inside it."""
        if path.name == MODEL and not path.exists() and (path.parent / CHECKPOINTS).is_dir():
            path = path.parent
        named = cls.open(path, "model", *other_kinds, "checkpoint", "run")
        if named.manifest["kind"] not in ("checkpoint", "run"):
            return named
        unfinished = f"{path} has not finished. Name a folder in {path / CHECKPOINTS} instead"
        require((path / MODEL).exists(), f"{unfinished}.")
        model = cls.open(path / MODEL, "model")
        if named.manifest["kind"] == "run":
            require(model.is_result_of(named), f"{unfinished}, or {model.folder} for the weights that it had before.")
        return model

    def is_result_of(self, run: "Saved") -> bool:
        """A run that is extended or started again keeps its old model until the new one is whole."""
        planned = run.manifest["training"]["train.steps"]
        return bool(self.manifest["step"] == planned and self.manifest.get("attempt") == run.manifest.get("attempt"))

    @property
    def settings(self) -> Settings:
        """What the folder doesn't keep has its default."""
        manifest, path = self.manifest, self.folder / MANIFEST
        architecture = manifest["architecture"]
        for key in stage_of(manifest, architecture.get("finetune.head", "")).architecture:
            require(key in architecture, f"{path} is damaged: its {key} is missing.")
        try:
            return parse_settings(manifest["defaults"] | manifest["training"] | architecture)
        except UserError as error:
            raise UserError(f"{path} is damaged: {error}") from None

    def file(self, name: str = WEIGHTS) -> Path:
        """Once its checksum has been compared."""
        require(name in self.manifest["files"], f"{self.folder / MANIFEST} is damaged: it doesn't list {name}.")
        verify(self.folder, {name: self.manifest["files"][name]})
        return self.folder / name


def seal(folder: Path, kind: Kind, settings: Settings, **facts: Any) -> None:
    """Writes the manifest of a folder whose files are all in place."""
    files = {path.name: checksum(path) for path in sorted(folder.iterdir()) if path.is_file() and path.name != MANIFEST}
    logs = [f"{TENSORBOARD}/{path.name}" for path in sorted(folder.glob(f"{TENSORBOARD}/*"))]
    tokenizer = read_manifest(folder / TOKENIZER)["fingerprint"] if (folder / TOKENIZER).exists() else None
    stage = stage_of({"kind": kind} | facts, settings.finetune.head)
    write_manifest(
        folder,
        kind,
        fingerprint=fingerprint([tokenizer, files]),
        tokenizer=tokenizer,
        **facts,
        # The back end belongs to the machine, not to the weights.
        **stage.kept(flatten(settings) | {"model.attention": "auto"}),
        files=files,
        logs=logs,
    )
