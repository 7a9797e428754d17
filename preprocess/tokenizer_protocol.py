"""What a classifier needs of a tokenizer, whether that reads characters or words."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from cwsxlnet.files.folders import MANIFEST, verify
from cwsxlnet.preprocess.cleaning import known_cleaning
from cwsxlnet.runtime.errors import require
from cwsxlnet.shards.format import Ints


class Tokens(NamedTuple):
    ids: Ints
    tok_id: Ints  # the word that each belongs to


class Control(NamedTuple):
    """A token that no text yields."""

    id: int
    segment: int


class Frame(NamedTuple):
    """What a network expects around a text."""

    opening: tuple[Control, ...] = ()
    closing: tuple[Control, ...] = ()


class AnyTokenizer(Protocol):
    @property
    def cleaning(self) -> int:
        """The version of its rules."""

    @property
    def vocab_size(self) -> int: ...

    @property
    def frame(self) -> Frame: ...

    def clean(self, text: str) -> str: ...

    def words(self, text: str) -> list[str]:
        """Of a cleaned text."""

    def encode_each(self, texts: Sequence[str]) -> Iterator[Tokens]:
        """Of cleaned texts, without the frame."""

    def offsets(self, raw: str) -> Ints:
        """A row of (start, stop) in the raw text, for each token that `encode_each` finds in the cleaned one."""


def require_intact(folder: Path, manifest: dict[str, Any], fingerprint: str) -> None:
    """`fingerprint` is worked out anew from the manifest, so that it vouches for the settings and the list of files."""
    known_cleaning(manifest["cleaning"], folder)
    require(fingerprint == manifest["fingerprint"], f"{folder / MANIFEST} is damaged: it doesn't fit its fingerprint.")
    verify(folder, manifest["files"])
