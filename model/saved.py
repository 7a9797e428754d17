"""A model or classifier folder: fp32 weights, the settings that they were trained with, and the tokenizer."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from torch import Tensor

from cwsxlnet.configs.errors import require
from cwsxlnet.configs.folders import (
    TOKENIZER,
    checksum,
    copy_tokenizer,
    fingerprint,
    read_manifest,
    verify,
    write_manifest,
)
from cwsxlnet.configs.loading import flatten, parse_settings
from cwsxlnet.configs.settings import Settings
from cwsxlnet.model.weights import load_tensors, save_tensors

MODEL = "model"  # its folder within a run or a checkpoint
_WEIGHTS = "weights.safetensors"


@dataclass(frozen=True)
class Saved:
    folder: Path
    manifest: dict[str, Any]

    @classmethod
    def model(cls, path: Path) -> "Saved":
        """A run or a checkpoint stands for the model inside it."""
        if path.name == MODEL and not path.exists() and (path.parent / "checkpoints").is_dir():
            path = path.parent
        if read_manifest(path, "model", "checkpoint", "run")["kind"] != "model":
            require(
                (path / MODEL).exists(), f"{path} has not finished. Name a folder in {path / 'checkpoints'} instead."
            )
            path /= MODEL
        return cls(path, read_manifest(path, "model"))

    @classmethod
    def classifier(cls, path: Path) -> "Saved":
        return cls(path, read_manifest(path, "classifier"))

    @property
    def settings(self) -> Settings:
        return parse_settings(self.manifest["settings"])

    def weights(self) -> dict[str, Tensor]:
        verify(self.folder, self.manifest["files"])
        return load_tensors(self.folder / _WEIGHTS)


def save(
    folder: Path,
    kind: Literal["model", "classifier"],
    weights: Mapping[str, Tensor],
    settings: Settings,
    tokenizer_owner: Path,
    **facts: Any,
) -> None:
    folder.mkdir(exist_ok=True)
    save_tensors(weights, folder / _WEIGHTS)
    copy_tokenizer(tokenizer_owner, folder)
    files = {_WEIGHTS: checksum(folder / _WEIGHTS)}
    tokenizer = read_manifest(folder / TOKENIZER, "tokenizer")["fingerprint"]
    write_manifest(
        folder,
        kind,
        fingerprint=fingerprint([tokenizer, files]),
        tokenizer=tokenizer,
        parameters=sum(tensor.numel() for tensor in weights.values()),
        **facts,
        # The back end belongs to the machine, not to the weights.
        settings=flatten(settings) | {"model.attention": "auto"},
        files=files,
    )
