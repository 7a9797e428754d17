"""Paths that may be in object storage, such as s3://bucket/shards. Corpora and shard sets can live there.

Such a path is a `UPath`, which has the methods of a `Path`, but is no use to code that asks the system for a file.
"""

import atexit
import glob
import io
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO, Any, cast

import numpy as np
from numpy.typing import NDArray

from cwsxlnet.runtime.errors import UserError, require

PARALLEL_READS = 32  # by one process

# Workers write what the driver then lists, so a listing must not be remembered.
_S3_OPTIONS: dict[str, Any] = {
    "use_listings_cache": False,
    "default_block_size": 8 * 2**20,
    "config_kwargs": {
        "retries": {"mode": "standard", "max_attempts": 6},
        "max_pool_connections": PARALLEL_READS,
        # Many S3-compatible stores reject the checksums that botocore adds by default. Our shards have their own.
        "request_checksum_calculation": "when_required",
        "response_checksum_validation": "when_required",
    },
}


def is_remote(path: Path | str) -> bool:
    return "://" in str(path)


def locate(name: str) -> Path:
    if not is_remote(name):
        return Path(name)
    require(name.startswith("s3://"), f"{name} can't be opened: the only kind of URL that works is s3://.")
    try:
        import s3fs  # noqa: F401
        from botocore.exceptions import BotoCoreError
        from upath import UPath
    except ImportError:
        raise UserError("s3:// needs the s3 extra. Install it: pip install s3fs universal-pathlib") from None
    path = cast(Path, UPath(name.rstrip("/"), **_S3_OPTIONS))
    try:
        path.exists()  # so that missing credentials or a wrong endpoint get one message, at the start
    except BotoCoreError as error:
        raise UserError(f"{name} can't be reached: {error}") from None
    return path


def matching(pattern: str) -> list[Path]:
    """The path itself if it exists, and otherwise what it matches as a glob."""
    path: Any = locate(pattern)
    if path.exists():
        return [path]
    if is_remote(path):
        return [path.with_segments(f"s3://{name}") for name in sorted(path.fs.glob(path.path))]
    return sorted(map(Path, glob.glob(pattern, recursive=True)))  # noqa: PTH207


def identity(file: Path) -> tuple[str, int, float]:
    """What changes when the file does."""
    status = file.stat()
    return str(file), status.st_size, status.st_mtime


def open_bytes(path: Path) -> IO[bytes]:
    # fsspec's own `readline` takes no limit.
    return io.BufferedReader(cast(Any, path.open("rb"))) if is_remote(path) else path.open("rb")


def read_range(path: Path, start: int, count: int) -> bytes:
    if is_remote(path):
        return bytes(cast(Any, path).fs.cat_file(str(path), start=start, end=start + count))
    with path.open("rb") as file:
        file.seek(start)
        return file.read(count)


def load_array(path: Path) -> NDArray[Any]:
    return np.asarray(np.load(io.BytesIO(path.read_bytes())))


def array_bytes(array: NDArray[Any]) -> bytes:
    np.save(contents := io.BytesIO(), array)
    return contents.getvalue()


def copy_file(source: Path, target: Path) -> None:
    """Contents only: a copy of a read-only file must not be read-only too."""
    if not is_remote(target):
        target.parent.mkdir(parents=True, exist_ok=True)
    with source.open("rb") as reading, target.open("wb") as writing:
        shutil.copyfileobj(reading, writing)


def remove_file(path: Path) -> None:
    """If it is there. s3fs's own way is the request for many objects, whose checksum many stores reject."""
    if is_remote(path):
        cast(Any, path).fs.rm_file(str(path))
    else:
        path.unlink(missing_ok=True)


def remove_tree(folder: Path) -> None:
    if not is_remote(folder):
        shutil.rmtree(folder, ignore_errors=True)
        return
    store = cast(Any, folder).fs
    with ThreadPoolExecutor(PARALLEL_READS) as threads:  # one by one, for the reason in `remove_file`
        list(threads.map(store.rm_file, store.find(str(folder))))


def on_disk(folder: Path) -> Path:
    """The folder itself, or a copy that lasts as long as this process."""
    if not is_remote(folder):
        return folder
    copy = Path(tempfile.mkdtemp(prefix="cwsxlnet-"), folder.name)
    atexit.register(shutil.rmtree, copy.parent, ignore_errors=True)
    for file in folder.rglob("*"):
        if file.is_file():
            copy_file(file, copy.joinpath(*file.parts[len(folder.parts) :]))
    return copy
