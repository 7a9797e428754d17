"""Saved folders. A manifest names the kind and the format version, and lists the files that are ours."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from cwsxlnet.files.atomic import partial_path, write_json
from cwsxlnet.files.manifests import KINDS, Kind, require_whole
from cwsxlnet.files.migrations import from_version_1
from cwsxlnet.files.storage import copy_file, is_remote, on_disk
from cwsxlnet.runtime.errors import UserError, require

FORMAT_VERSION = 2
MANIFEST = "manifest.json"
STARTED = "work/job"  # in an unfinished shard set: the fingerprint of the job that is making it
# Saved folders within others.
TOKENIZER = "tokenizer"
MODEL = "model"
CHECKPOINTS = "checkpoints"


def write_manifest(folder: Path, kind: Kind, **fields: Any) -> None:
    """`files` gives checksums by name, and `logs` names our other files. No file outside the two is ever deleted."""
    write_json(folder / MANIFEST, {"kind": kind, "format_version": FORMAT_VERSION, "files": {}, "logs": [], **fields})


def read_manifest(folder: Path, *kinds: Kind) -> dict[str, Any]:
    """The manifest of a folder of one of these kinds, or of any kind if none is named, in today's format."""
    wanted, path = " or ".join(kinds) or "CWSXLNet folder", folder / MANIFEST
    require(not is_unfinished(folder), f"{folder} is unfinished. Run the command that makes it again.")
    require(folder.exists(), f"{folder} does not exist.")
    require(path.is_file(), f"{folder} is not a {wanted}: it has no {MANIFEST}.")
    try:
        manifest: dict[str, Any] = json.loads(path.read_bytes())
        kind, version = manifest["kind"], int(manifest["format_version"])
        require(version <= FORMAT_VERSION, f"{folder} has format version {version}. Upgrade CWSXLNet to open it.")
        require(kind in KINDS, f"{path} was not written by CWSXLNet.")
        require(not kinds or kind in kinds, f"{folder} is a {kind}, not a {wanted}.")
        if version == 1:
            manifest = from_version_1(manifest, folder)
    except KeyError as error:
        raise UserError(f"{path} is damaged, or was not written by CWSXLNet: it lacks {error}.") from None
    except (ValueError, TypeError):
        raise UserError(f"{path} is damaged, or was not written by CWSXLNet.") from None
    require_whole(manifest, path)
    return manifest


def is_unfinished(folder: Path) -> bool:
    if is_remote(folder):
        return (folder / STARTED).exists() and not (folder / MANIFEST).exists()
    return not folder.exists() and partial_path(folder).exists()


def listed_checksums(manifest: dict[str, Any]) -> dict[str, str]:
    shards = manifest["train"] + manifest["held_out"] if manifest["kind"] == "shard set" else []
    return dict(manifest["files"]) | {shard["name"]: shard["sha256"] for shard in shards}


def own_files(folder: Path) -> list[Path]:
    """What we wrote there, with the manifest last. A user may have added anything else."""
    if not (folder / MANIFEST).is_file():
        return []
    manifest = read_manifest(folder)
    names = {*listed_checksums(manifest), *manifest["logs"]}
    found = [path for path in entries_below(folder) if path.relative_to(folder).as_posix() in names]
    for inner in _inner_folders(folder, manifest):
        if not inner.is_symlink():
            found += own_files(inner)
    return [path for path in dict.fromkeys([*found, folder / MANIFEST]) if not path.is_dir()]


def remove_own_files(folder: Path) -> None:
    """And the folders that this leaves empty."""
    files = own_files(folder)
    for file in files:
        file.unlink()
    parents = {parent for file in files for parent in file.parents if parent.is_relative_to(folder)}
    for parent in sorted(parents, reverse=True):
        with suppress(OSError):
            parent.rmdir()


def entries_below(folder: Path) -> Iterator[Path]:
    """Files, folders and links, without going through a link."""
    for parent, folders, files in os.walk(folder):
        yield from (Path(parent, name) for name in sorted(folders + files))


def copy_tokenizer(owner: Path, new_owner: Path) -> None:
    source = on_disk(owner / TOKENIZER)
    for name in (*read_manifest(source)["files"], MANIFEST):
        copy_file(source / name, new_owner / TOKENIZER / name)


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def checksums(folder: Path) -> dict[str, str]:
    """Of every file below the folder, by relative path."""
    return {path.relative_to(folder).as_posix(): checksum(path) for path in sorted(folder.rglob("*")) if path.is_file()}


def verify(folder: Path, expected: dict[str, str]) -> None:
    for name, digest in expected.items():
        require((folder / name).is_file(), f"{folder / name} is missing.")
        require(checksum(folder / name) == digest, f"{folder / name} is damaged: its checksum has changed.")


def verify_folder(folder: Path) -> None:
    """Every file, those of the saved folders within it too."""
    manifest = read_manifest(folder)
    verify(folder, listed_checksums(manifest))
    if manifest["kind"] != "checkpoint":  # which lists its model's files itself
        for inner in _inner_folders(folder, manifest):
            verify_folder(inner)


def fingerprint(value: object) -> str:
    """A short identity for anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def _inner_folders(folder: Path, manifest: dict[str, Any]) -> Iterable[Path]:
    if manifest["kind"] == "run":
        return [*folder.glob(MODEL), *sorted(folder.glob(f"{CHECKPOINTS}/step-*"))]
    return [folder / TOKENIZER] if manifest.get("tokenizer") else []
