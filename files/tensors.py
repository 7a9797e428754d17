"""Writing safetensors files, from PyTorch or from NumPy."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from safetensors import SafetensorError


@contextmanager
def writing_safetensors(path: Path) -> Iterator[None]:
    """Around the library's `save_file`, which has an error of its own for a full disk, and keeps its file private."""
    try:
        yield
    except SafetensorError as error:
        raise OSError(f"{path} could not be written: {error}") from None
    path.chmod(path.parent.stat().st_mode & 0o666)
