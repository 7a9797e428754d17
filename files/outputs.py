"""The paths that a user asks us to write. We delete only what we wrote, and never what the job reads.

Each guard runs three times: when the job is set up, once it holds the lock, and just before it publishes.
"""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from cwsxlnet.files.atomic import copy_permissions, flush, locked, partial_path, replacing
from cwsxlnet.files.folders import MANIFEST, entries_below, is_unfinished, own_files, read_manifest, remove_own_files
from cwsxlnet.files.manifests import Kind
from cwsxlnet.files.storage import is_remote, matching
from cwsxlnet.runtime.errors import UserError, require


@dataclass(frozen=True)
class Inputs:
    """What a job reads. Anything that is not a path, such as None or a table in memory, is passed over."""

    data: Sequence[object] = ()  # files, folders and globs
    saved: Sequence[object] = ()  # our own folders, of which only our files are read

    def require_apart(self, out: Path) -> None:
        if not out.exists():
            return
        target = out if is_remote(out) else out.resolve()
        for path in self._paths(out):
            if is_remote(path) or is_remote(out):
                holds = f"{path}/".startswith(f"{out}/")
            else:
                holds = path.resolve().is_relative_to(target) or (path.exists() and path.samefile(out))
            if holds:
                relation = "holds" if out.is_dir() and path.resolve() != target else "is"
                raise UserError(f"{out} {relation} the input {path}, so it can't be the output. Choose another.")

    def _paths(self, out: Path) -> Iterator[Path]:
        for folder in map(Path, _names(self.saved)):
            if folder.exists():
                yield from (folder, *own_files(folder))
        # An earlier result may lie among the inputs. Unless it is named, it is not one of them.
        earlier = {file.resolve() for file in _earlier_result(out)}
        for name in _names(self.data):
            if is_remote(name) != is_remote(out):
                continue
            for match in matching("/dev/stdin" if name == "-" else name):
                if Path(name) == match or match.is_dir() or match.resolve() not in earlier:
                    yield match
                below = match.rglob("*") if match.is_dir() else ()
                yield from (path for path in below if path.is_file() and path.resolve() not in earlier)


@dataclass(frozen=True)
class OutputFile:
    path: Path
    inputs: Inputs = Inputs()
    overwrite: bool = False

    def __post_init__(self) -> None:
        self.check()

    def check(self) -> None:
        path = self.path
        require(not path.is_dir(), f"{path} is a folder. Name a file.")
        require(path.is_file() or not path.exists(), f"{path} is not a regular file. Name one.")
        self.inputs.require_apart(path)
        require(
            self.overwrite or not path.exists(), f"{path} already exists. Choose another name, or pass --overwrite."
        )

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """A hidden file to fill, which then takes this one's place."""
        with _lock(self.path), replacing(self.path) as partial:
            self.check()
            yield partial
            with _keeping(partial, self.path):
                self.check()


@dataclass(frozen=True)
class OutputFolder:
    path: Path
    kind: Kind
    inputs: Inputs = Inputs()
    overwrite: bool = False

    def __post_init__(self) -> None:
        self.check()

    def check(self) -> None:
        """Refuses to replace anything unasked, and anything but a folder of the same kind even when asked."""
        out, kind = self.path, self.kind
        require(
            is_remote(out) or (out.resolve() != Path.cwd() and not out.resolve().is_mount()),
            f"{out} is the current folder or a mount point, which can't be swapped in whole. Name a folder inside it.",
        )
        taken = not is_vacant(out) and not is_unfinished(out)
        if taken:
            try:
                read_manifest(out, kind)
            except UserError as error:
                reason = f" ({error})" if (out / MANIFEST).exists() else "."
                raise UserError(f"{out} already exists and is not a {kind}{reason} Choose another --out.") from None
        self.inputs.require_apart(out)
        if taken:
            require(not is_remote(out), f"{out} already holds a {kind}, and can't be swapped there. Delete it first.")
            require(self.overwrite, f"{out} already holds a {kind}. Choose another --out, or pass --overwrite.")

    def without_own_files(self, files: list[Path]) -> list[Path]:
        """An earlier result, or a stopped job's work, may lie in a folder of inputs."""
        if is_remote(self.path):
            return [file for file in files if not str(file).startswith(f"{self.path}/")]
        places = self.path.resolve(), partial_path(self.path)
        return [file for file in files if is_remote(file) or not any(map(file.resolve().is_relative_to, places))]

    @contextmanager
    def building(self, *, resumable: bool = False) -> Iterator[Path]:
        """A hidden folder to fill, which then takes this one's place. A resumable one outlives a failure."""
        if is_remote(self.path):
            yield self.path
            return
        # Apart, so that a quick job doesn't sweep away the progress of a stopped one.
        partial = partial_path(self.path).with_suffix(".partial" if resumable else ".draft")
        with _lock(self.path):
            _finish_swap(self.path.resolve())
            self.check()
            if not resumable:
                shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir(0o700 if self.path.exists() else 0o777, exist_ok=True)  # what it replaces may be private
            try:
                yield partial
                with _keeping(partial, self.path):
                    self.check()
                    _require_room_for_users_files(partial, self.path)
                publish(partial, self.path)
            finally:
                if not resumable:
                    shutil.rmtree(partial, ignore_errors=True)


def is_vacant(path: Path) -> bool:
    return not path.exists() or (path.is_dir() and not any(path.iterdir()))


def publish(partial: Path, out: Path) -> None:
    """Renames a finished folder into place. Our old files go only afterwards, and the user's move into it."""
    for path in entries_below(partial):
        flush(path)
    out = out.resolve()
    _finish_swap(out)
    if out.exists():
        for old in (*own_files(out), out):
            copy_permissions(old, partial / old.relative_to(out))
        out.rename(_replaced(out))
    partial.rename(out)
    flush(out.parent)
    _finish_swap(out)


def _replaced(out: Path) -> Path:
    return out.with_name(f".{out.name}.replaced")


def _finish_swap(out: Path) -> None:
    """Also takes up a swap in which a job was killed."""
    old = _replaced(out)
    if old.exists() and out.exists():
        remove_own_files(old)
    if old.exists():
        _move_into(old, out)


def _move_into(source: Path, target: Path) -> None:
    if not os.path.lexists(target):
        source.rename(target)
        return
    require(_is_real_folder(source) and _is_real_folder(target), f"Move {source} away: it was once {target}.")
    for entry in source.iterdir():
        _move_into(entry, target / entry.name)
    source.rmdir()


def _require_room_for_users_files(partial: Path, out: Path) -> None:
    ours = set(own_files(out))
    for old in entries_below(out):
        new = partial / old.relative_to(out)
        if old not in ours and new.exists() and not (_is_real_folder(old) and new.is_dir()):
            raise UserError(f"{old} was not written by CWSXLNet, but the new folder needs its name.")


@contextmanager
def _keeping(partial: Path, out: Path) -> Iterator[None]:
    """A refusal at the last moment costs neither what is in the way nor the finished work."""
    try:
        yield
    except UserError as error:
        out = out.resolve()
        names = (out.with_name(f"{out.stem}-new{number}{out.suffix}") for number in count(1))
        kept = partial.rename(next(name for name in names if not os.path.lexists(name)))
        raise UserError(f"{error} This job's result is in {kept}.") from None


@contextmanager
def _lock(out: Path) -> Iterator[None]:
    lock = partial_path(out).with_suffix(".lock")
    lock.parent.mkdir(parents=True, exist_ok=True)
    with locked(lock, out):
        yield


def _earlier_result(out: Path) -> list[Path]:
    try:
        return own_files(out) if out.is_dir() and not is_remote(out) else []
    except UserError:  # a damaged manifest, such as a checkpoint's, vouches for nothing
        return []


def _names(inputs: Sequence[object]) -> list[str]:
    named = [source for source in inputs if isinstance(source, str | os.PathLike) or hasattr(source, "fs")]  # or S3's
    return [os.fspath(source) if isinstance(source, os.PathLike) else str(source) for source in named]


def _is_real_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()
