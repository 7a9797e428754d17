"""The shard format: plain tars of `.npy` members, as `webdataset` reads them. docs/formats.md describes it."""

import io
import tarfile
import zlib
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cwsxlnet.files.storage import array_bytes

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


def pack_shard(name: str, samples: Iterable[Sample]) -> tuple[bytes, NDArray[np.void]]:
    """The tar, which depends on nothing but these, and its index rows."""
    contents, rows = bytearray(), []
    for number, sample in enumerate(samples):
        members = _pack(f"{name}-{number:04d}", sample)
        rows.append((0, len(contents), len(members), len(sample.ids), zlib.crc32(members)))
        contents += members
    return bytes(contents + bytes(2 * tarfile.BLOCKSIZE)), np.array(rows, INDEX_ROW)  # zeros end a tar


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
        header, contents = tarfile.TarInfo(f"{key}.{name}.npy"), array_bytes(array)
        header.size = len(contents)
        members += header.tobuf(tarfile.USTAR_FORMAT) + contents + bytes(-header.size % tarfile.BLOCKSIZE)
    return members
