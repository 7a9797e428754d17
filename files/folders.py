"""Saved folders: a manifest names the kind and format version, and a folder appears whole or not at all."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock, Timeout

from cwsxlnet.files.storage import copy_file, is_remote, on_disk
from cwsxlnet.runtime.errors import UserError, require

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
TOKENIZER = "tokenizer"  # its folder within a shard set, a model or a classifier
STARTED = "work/job"  # in an unfinished shard set: the fingerprint of the job that is making it

Kind = Literal[
    "segmenter", "tokenizer", "word tokenizer", "shard set", "run", "checkpoint", "model", "vector set", "classifier"
]


def write_manifest(folder: Path, kind: Kind, **fields: Any) -> None:
    write_json(folder / MANIFEST, {"kind": kind, "format_version": FORMAT_VERSION, **fields})


def read_manifest(folder: Path, *kinds: Kind) -> dict[str, Any]:
    """The manifest of a folder of one of these kinds, or of any kind if none is named."""
    wanted = " or ".join(kinds) or "CWSXLNet folder"
    if _is_unfinished(folder):
        raise UserError(f"{folder} is unfinished. Run the command that makes it again.")
    require(folder.exists(), f"{folder} does not exist.")
    require((folder / MANIFEST).is_file(), f"{folder} is not a {wanted}: it has no {MANIFEST}.")
    try:
        manifest: dict[str, Any] = json.loads((folder / MANIFEST).read_bytes())
        kind, version = manifest["kind"], int(manifest["format_version"])
    except (ValueError, KeyError, TypeError):
        raise UserError(f"{folder / MANIFEST} is damaged, or was not written by CWSXLNet.") from None
    require(not kinds or kind in kinds, f"{folder} is a {kind}, not a {wanted}.")
    require(version <= FORMAT_VERSION, f"{folder} has format version {version}. Upgrade CWSXLNet to open it.")
    return manifest


def copy_tokenizer(owner: Path, new_owner: Path) -> None:
    source = on_disk(owner / TOKENIZER)
    for file in source.rglob("*"):
        if file.is_file():
            copy_file(file, new_owner / TOKENIZER / file.relative_to(source).as_posix())


def write_json(path: Path, value: object) -> None:
    write_bytes(path, (json.dumps(value, ensure_ascii=False, indent=1) + "\n").encode())


def write_bytes(path: Path, contents: bytes) -> None:
    if is_remote(path):
        path.write_bytes(contents)  # an upload is atomic
        return
    with replacing(path) as partial:
        partial.write_bytes(contents)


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


def fingerprint(value: object) -> str:
    """A short identity for anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def partial_path(path: Path) -> Path:
    if is_remote(path):
        return path  # object storage has no rename; there, writing the manifest finishes a folder
    path = path.resolve()
    return path.with_name(f".{path.name}.partial")


def is_vacant(path: Path) -> bool:
    return not path.exists() or (path.is_dir() and not any(path.iterdir()))


def check_output(out: Path, kind: Kind, overwrite: bool) -> None:
    """Refuses to replace anything unasked, and anything but a folder of the same kind even when asked."""
    require(
        is_remote(out) or (out.resolve() != Path.cwd() and not out.is_mount()),
        f"{out} is the current folder or a mount point, which can't be swapped in whole. Name a folder inside it.",
    )
    if is_vacant(out) or _is_unfinished(out):
        return
    try:
        read_manifest(out, kind)
    except UserError:
        raise UserError(f"{out} already exists and is not a {kind}. Choose another --out.") from None
    require(not is_remote(out), f"{out} already holds a {kind}, and can't be swapped whole there. Delete it first.")
    require(overwrite, f"{out} already holds a {kind}. Choose another --out, or pass --overwrite to replace it.")


def check_output_file(out: Path, overwrite: bool) -> None:
    require(not out.is_dir(), f"{out} is a folder. Name a file.")
    require(overwrite or not out.exists(), f"{out} already exists. Choose another name, or pass --overwrite.")


@contextmanager
def locked(lock: Path, what: Path) -> Iterator[None]:
    """Keeps a second job out. The system frees the lock however this process ends."""
    try:
        held = FileLock(lock).acquire(blocking=False)
    except Timeout:
        raise UserError(f"Another job is writing {what}.") from None
    with held:
        try:
            yield
        finally:
            lock.unlink(missing_ok=True)


@contextmanager
def building(out: Path, *, resumable: bool = False) -> Iterator[Path]:
    """A hidden folder to fill, which then takes the place of `out`. A resumable one outlives a failure."""
    if is_remote(out):
        yield out
        return
    partial = partial_path(out)
    partial.parent.mkdir(parents=True, exist_ok=True)
    with locked(partial.with_suffix(".lock"), out):
        if not resumable:
            shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(exist_ok=True)
        try:
            yield partial
            publish(partial, out)
        finally:
            if not resumable:
                shutil.rmtree(partial, ignore_errors=True)


def publish(partial: Path, out: Path) -> None:
    """Renames a finished folder into place. What it replaces is deleted only afterwards."""
    for path in partial.rglob("*"):
        _flush(path)
    out, replaced = out.resolve(), partial.with_suffix(".replaced")
    if out.exists():
        shutil.rmtree(replaced, ignore_errors=True)
        out.rename(replaced)
    partial.rename(out)
    _flush(out.parent)
    shutil.rmtree(replaced, ignore_errors=True)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """As `building`, for one file."""
    partial = partial_path(path)
    partial.parent.mkdir(parents=True, exist_ok=True)
    try:
        yield partial
        _flush(partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _is_unfinished(folder: Path) -> bool:
    if is_remote(folder):
        return (folder / STARTED).exists() and not (folder / MANIFEST).exists()
    return not folder.exists() and partial_path(folder).exists()


def _flush(path: Path) -> None:
    # Without this, a machine that loses power can keep the rename and lose the contents.
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
