"""A finished shard set: its manifest, and checked access to any sample."""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from cwsxlnet.configs.tokens import SpecialIds
from cwsxlnet.files.atomic import write_bytes
from cwsxlnet.files.folders import checksum, fingerprint, read_manifest, verify, write_manifest
from cwsxlnet.files.storage import array_bytes, load_array, read_range
from cwsxlnet.runtime.errors import UserError, require
from cwsxlnet.shards.format import INDEX_ROW, Sample, unpack

SplitName = Literal["train", "held_out"]
SPLITS: tuple[SplitName, ...] = get_args(SplitName)


class Shard(NamedTuple):
    name: str
    bytes: int
    documents: int
    characters: int
    tokens: int
    sha256: str


@dataclass(frozen=True)
class Split:
    folder: Path
    shards: list[Shard]
    index: NDArray[np.void]

    @cached_property
    def tokens(self) -> int:
        return sum(shard.tokens for shard in self.shards)

    def __iter__(self) -> Iterator[Sample]:
        return map(self.sample, range(len(self.index)))

    def sample(self, number: int) -> Sample:
        shard, offset, size, _, crc32 = self.index[number].tolist()
        path = self.folder / self.shards[shard].name
        try:
            members = read_range(path, offset, size)
        except FileNotFoundError:
            raise UserError(f"{path} is missing.") from None
        require(zlib.crc32(members) == crc32, f"{path} is damaged at byte {offset}.")
        return unpack(members)


class ShardSet:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.manifest = read_manifest(folder, "shard set")
        self.fingerprint: str = self.manifest["fingerprint"]
        self.tokenizer_fingerprint: str = self.manifest["tokenizer"]
        self.vocab_size: int = self.manifest["vocab_size"]
        self.special = SpecialIds(**self.manifest["special"])
        verify(folder, self.manifest["files"])
        self.splits = {
            name: Split(
                folder, [Shard(**shard) for shard in self.manifest[name]], load_array(folder / _index_name(name))
            )
            for name in SPLITS
        }

    @cached_property
    def characters_per_token(self) -> float:
        train = self.splits["train"]
        return sum(shard.characters for shard in train.shards) / train.tokens

    def require_tokenizer(self, wanted: str, owner: Path) -> None:
        require(
            self.tokenizer_fingerprint == wanted,
            f"{owner} and {self.folder} have different tokenizers. "
            f"Make the shards with `cwsxlnet preprocess --tokenizer {owner}`.",
        )

    def verify(self) -> None:
        verify(self.folder, {shard.name: shard.sha256 for split in self.splits.values() for shard in split.shards})


def finish_shard_set(
    folder: Path,
    written: Mapping[SplitName, Sequence[tuple[Shard, NDArray[np.void]]]],
    tokenizer: str,
    vocab_size: int,
    special: SpecialIds,
    **facts: Any,
) -> None:
    """Writes the indexes and the manifest for shards that are already in the folder, each given with its rows."""
    for name, shards in written.items():
        index = np.concatenate([np.empty(0, INDEX_ROW), *(rows for _, rows in shards)])
        index["shard"] = np.repeat(np.arange(len(shards)), [len(rows) for _, rows in shards] or 0)
        write_bytes(folder / _index_name(name), array_bytes(index))
    listed = {name: [shard._asdict() for shard, _ in shards] for name, shards in written.items()}
    write_manifest(
        folder,
        "shard set",
        fingerprint=fingerprint([tokenizer, listed]),
        tokenizer=tokenizer,
        vocab_size=vocab_size,
        special=asdict(special),
        **facts,
        files={_index_name(name): checksum(folder / _index_name(name)) for name in written},
        **listed,
    )


def _index_name(split: SplitName) -> str:
    return f"{split}.index.npy"
