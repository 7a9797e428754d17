"""The forms in which the functions take paths, tables and columns."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from cwsxlnet.files.readers import ReadOptions, Source
from cwsxlnet.files.storage import is_remote
from cwsxlnet.runtime.errors import require

Name = str | os.PathLike[str]  # of a file or a folder; a result that holds one will do
Names = Name | Sequence[Name]
Tables = Source | Sequence[Source]
Column = str | int  # its name, or its number from 1
Columns = Column | Sequence[Column]
Overrides = Mapping[str, Any]


def local(name: Name) -> Path:
    path = os.fspath(name)
    require(not is_remote(path), f"{path} must be on a file system. Only corpora and shard sets can be in S3.")
    return Path(path)


def names(value: Names | None) -> list[str]:
    if value is None:
        return []
    return [os.fspath(name) for name in ([value] if isinstance(value, str | os.PathLike) else value)]


def table(value: Source) -> Source:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def tables(value: Tables | None) -> list[Source]:
    """A list of paths or of data frames is several tables. Any other list is the rows of one."""
    if value is None:
        return []
    if isinstance(value, list | tuple) and all(map(_is_whole_table, value)):
        return list(map(table, value))
    return [table(value)]


def read_options(
    encoding: str | None,
    text_column: Columns | None,
    label_column: Column | None,
    delimiter: str | None,
    skip_bad_rows: bool,
) -> ReadOptions:
    text_columns = [text_column] if isinstance(text_column, str | int) else text_column or []
    return ReadOptions(
        encoding=encoding,
        text_columns=tuple(map(str, text_columns)),
        label_column=None if label_column is None else str(label_column),
        delimiter=delimiter,
        skip_bad_rows=skip_bad_rows,
    )


def _is_whole_table(value: object) -> bool:
    return isinstance(value, str | os.PathLike) or hasattr(value, "columns") or hasattr(value, "column_names")
