"""Writing so that a reader, or a rerun after a crash, finds the old contents or the new, and never a mixture."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from cwsxlnet.files.storage import is_remote
from cwsxlnet.runtime.errors import UserError


def write_json(path: Path, value: object) -> None:
    write_bytes(path, (json.dumps(value, ensure_ascii=False, indent=1) + "\n").encode())


def write_bytes(path: Path, contents: bytes) -> None:
    if is_remote(path):
        path.write_bytes(contents)  # an upload is atomic
        return
    with replacing(path) as partial:
        partial.write_bytes(contents)


def partial_path(path: Path) -> Path:
    """Where a file or folder is built."""
    if is_remote(path):
        return path  # object storage has no rename; there, writing the manifest finishes a folder
    path = path.resolve()
    return path.with_name(f".{path.name}.partial")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A hidden file to fill, which then takes the place of one of our own. A user's path needs `outputs`."""
    partial = partial_path(path)
    partial.parent.mkdir(parents=True, exist_ok=True)
    try:
        partial.unlink(missing_ok=True)
        if path.exists():
            partial.touch(0o600)  # what it replaces may be private
        yield partial
        flush(partial)
        copy_permissions(path, partial)
        partial.replace(path.resolve())  # a link stays, and its target changes
    finally:
        partial.unlink(missing_ok=True)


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


def copy_permissions(old: Path, new: Path) -> None:
    if old.exists() and new.exists():
        with suppress(PermissionError):  # only a group's members may give it a file
            os.chown(new, -1, old.stat().st_gid)
        shutil.copymode(old, new)


def flush(path: Path) -> None:
    # Without this, a machine that loses power can keep the rename and lose the contents.
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
