"""The one reading layer.

`sources` turns what the user gave into inputs, `forms` decides once what each one is, `tables` makes rows of it, and
`roles` picks its text and label. `corpus` and `labelled` are what the commands call.
"""

from collections.abc import Iterator, Sized
from dataclasses import dataclass
from os import PathLike, fspath
from typing import Any, NamedTuple

from cwsxlnet.runtime.errors import UserError

# Stated in docs/inputs.md. Real input stays far below these; past them, memory is at risk.
MAX_RECORD_CHARACTERS = 4_000_000
MAX_EXPANSION = 200  # unpacked bytes for each packed one...
EXPANSION_ALLOWANCE = 64 * 2**20  # ...beyond this many

STANDARD_INPUT = "-"
# A path, a glob, a pipe or `-`; or a table in memory, such as a list of rows or a DataFrame.
Source = str | PathLike[str] | Sized


@dataclass(frozen=True)
class ReadOptions:
    encoding: str | None = None
    text_columns: tuple[str, ...] = ()  # several are joined by line breaks
    label_column: str | None = None
    delimiter: str | None = None
    skip_bad_rows: bool = False
    remembered: dict[str, Any] | None = None  # `Labelled.columns` of a classifier's training set


def source_name(source: Source) -> str:
    """For messages."""
    if not isinstance(source, str | PathLike):
        return f"the {type(source).__name__} in memory"
    return "standard input" if source == STANDARD_INPUT else fspath(source)


class Span(NamedTuple):
    """The lines of a file that start between two byte offsets."""

    start: int
    stop: int
    first_line: int = 1


class Row(NamedTuple):
    line: int
    cells: list[Any]


class Unreadable(NamedTuple):
    """A record that a corpus can do without, but a table can't."""

    file: str
    line: int
    reason: str
    content: str

    def error(self) -> UserError:
        return UserError(f"{self.file}, line {self.line}: {self.reason}.")


Rows = Iterator[Row | Unreadable]
Records = Iterator[tuple[int, dict[str, Any]] | Unreadable]  # rows whose cells come with their names
