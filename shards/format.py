"""The shard format: plain tars of `.npy` members, as `webdataset` reads them. docs/formats.md describes it."""

import io
import tarfile
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cwsxlnet.configs.folders import replacing

Ints = NDArray[np.integer[Any]]

# Tar headers then cost 0.2 bytes a token, and a lane still holds little.
SAMPLE_TOKENS = 16_384
# `tok_id` is stored in 16 bits, and starts again at 1 after this.
MAX_TOK_ID = 32_767

# One row for each sample of a split, so that a lane can fetch and check it with one read.
INDEX_ROW = np.dtype([("shard", "<u4"), ("offset", "<u8"), ("bytes", "<u4"), ("tokens", "<u4"), ("crc32", "<u4")])


class Sample(NamedTuple):
    """A run of whole documents, each closed by <eod>."""

    ids: Ints
    tok_id: Ints
    sentences: Ints  # the offset at which each starts
    documents: Ints  # likewise

    def each_document(self) -> list[slice]:
        starts = self.documents.tolist()
        return [slice(start, stop) for start, stop in zip(starts, [*starts[1:], len(self.ids)], strict=True)]


def write_shard(path: Path, samples: Iterable[Sample]) -> NDArray[np.void]:
    """Returns the shard's index rows. The bytes depend on the samples and the file's name alone."""
    rows = []
    with replacing(path) as partial, partial.open("wb") as file:
        for number, sample in enumerate(samples):
            members = _pack(f"{path.stem}-{number:04d}", sample)
            rows.append((0, file.tell(), len(members), len(sample.ids), zlib.crc32(members)))
            file.write(members)
        file.write(bytes(2 * tarfile.BLOCKSIZE))  # the end of a tar
    return np.array(rows, INDEX_ROW)


def unpack(members: bytes) -> Sample:
    arrays = {}
    with tarfile.open(fileobj=io.BytesIO(members), mode="r:") as tar:
        for member in tar:
            contents = members[member.offset_data : member.offset_data + member.size]
            arrays[member.name.split(".")[1]] = np.load(io.BytesIO(contents))
    return Sample(**arrays)


def _pack(key: str, sample: Sample) -> bytes:
    narrow = Sample(
        sample.ids.astype("<u2" if sample.ids.max() < 2**16 else "<u4"),
        np.where(sample.tok_id > 0, (sample.tok_id - 1) % MAX_TOK_ID + 1, sample.tok_id).astype("<i2"),
        sample.sentences.astype("<u4"),
        sample.documents.astype("<u4"),
    )
    members = b""
    for name, array in narrow._asdict().items():
        np.save(contents := io.BytesIO(), array)
        header = tarfile.TarInfo(f"{key}.{name}.npy")
        header.size = contents.tell()
        members += header.tobuf(tarfile.USTAR_FORMAT) + contents.getvalue() + bytes(-header.size % tarfile.BLOCKSIZE)
    return members
