"""Tables whose columns have types: Parquet, and tables in memory, which are known by their methods alone."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping
from datetime import date, time, timedelta
from itertools import chain, islice
from pathlib import Path
from typing import Any

from cwsxlnet.files.readers import ReadOptions, Records, Unreadable
from cwsxlnet.files.readers.columns import as_text, column, count_known_names, is_prose
from cwsxlnet.files.readers.lines import HEAD_RECORDS, check_expansion
from cwsxlnet.runtime.errors import UserError, headline, require

_BATCH = 256

ClassNames = dict[str, list[str]]  # for each column that stores its classes as numbers


def parquet_records(name: str, path: Path) -> Records:
    import pyarrow.parquet

    try:
        with path.open("rb") as raw, pyarrow.parquet.ParquetFile(raw, buffer_size=2**20, pre_buffer=False) as file:
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            check_expansion(path, sum(group.total_byte_size for group in groups), path.stat().st_size)
            yield from enumerate(_arrow_rows(file.schema_arrow, file.iter_batches(_BATCH)), 1)
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
        raise UserError(f"{name} is not a readable Parquet file: {headline(error)}") from None


def memory_records(name: str, table: Any, options: ReadOptions) -> Records:
    return item_records(name, map(_native, _items(name, table)), options)


def is_list_of_rows(table: Any) -> bool:
    return isinstance(table, list | tuple) and isinstance(table[0], list | tuple)


def item_records(name: str, items: Iterator[Any], options: ReadOptions) -> Records:
    """Of dicts, texts, or rows such as (text, label)."""
    first = list(islice(items, HEAD_RECORDS))
    rows = [item for item in first if isinstance(item, list)]
    has_header = bool(rows) and first[0] is rows[0] and count_known_names(rows[0], options) > 1
    names = list(map(as_text, rows[0])) if has_header else _names_of_rows(rows)
    for number, item in islice(enumerate(chain(first, items), 1), has_header, None):
        if isinstance(item, dict):
            yield number, item
        elif not isinstance(item, list):
            yield number, {"text": item}
        elif len(item) == len(names):
            yield number, dict(zip(names, item, strict=True))
        else:
            yield Unreadable(name, number, f"it has {len(item)} values, but the first row has {len(names)}", str(item))


def shown(value: Any) -> Any:
    """As JSON can hold it, or a date or time."""
    if value is None or isinstance(value, (str, int, date, time)):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, dict):
        return {str(key): shown(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(shown, value))
    if isinstance(value, timedelta):
        minutes, seconds = divmod(round(abs(value).total_seconds()), 60)
        return f"{'-' * (value.days < 0)}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return value.hex() if isinstance(value, bytes) else as_text(value) or None


def _names_of_rows(rows: list[list[Any]]) -> list[str]:
    width = len(rows[0]) if rows else 0
    if width != 2:
        return [f"column {number}" for number in range(1, width + 1)]
    is_flipped = is_prose(column(rows, 1)) and not is_prose(column(rows, 0))
    is_longer = sum(map(len, column(rows, 1))) > sum(map(len, column(rows, 0)))
    return ["label", "text"] if is_flipped and is_longer else ["text", "label"]


def _items(name: str, table: Any) -> Iterable[Any]:
    if isinstance(table, Mapping):
        columns = list(table.values())
        is_splits = any(hasattr(values, "features") or hasattr(values, "columns") for values in columns)
        require(not is_splits, f"{name} holds several tables ({', '.join(map(str, table))}). Give one of them.")
        are_lists = all(hasattr(values, "__len__") and not isinstance(values, str) for values in columns)
        require(are_lists and len(set(map(len, columns))) == 1, f"{name} must have a list of one length for each key.")
        return (dict(zip(table, row, strict=True)) for row in zip(*columns, strict=True))
    if hasattr(table, "itertuples"):  # pandas
        if list(table.columns) == list(range(len(table.columns))):  # columns without names
            return (row for row in table.itertuples(index=False, name=None))
        require(len(set(table.columns)) == len(table.columns), f"{name} has several columns of one name.")
        return (dict(zip(table.columns, row, strict=True)) for row in table.itertuples(index=False, name=None))
    if isinstance(getattr(table, "features", None), Mapping):  # datasets
        classes = {key: names for key, feature in table.features.items() if (names := getattr(feature, "names", None))}
        rows = table.with_format(None) if hasattr(table, "with_format") else table
        return (_with_class_names(dict(row), classes) for row in rows)
    if hasattr(table, "to_batches"):  # pyarrow
        return _arrow_rows(table.schema, table.to_batches(_BATCH))
    if hasattr(table, "iter_rows"):  # polars
        return (dict(row) for row in table.iter_rows(named=True))
    if isinstance(table, bytes) or not isinstance(table, Iterable):
        raise UserError(f"{name} is neither a path nor a table.")
    return table


def _native(value: Any) -> Any:
    """Python's own types in place of those of NumPy, pandas and pyarrow."""
    if type(value) is str:
        return value
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, Mapping):
        return {str(key): _native(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_native, value))
    for method in ("tolist", "as_py"):
        if hasattr(value, method):
            return _native(getattr(value, method)())
    return value


def _arrow_rows(schema: Any, batches: Iterable[Any]) -> Iterator[dict[str, Any]]:
    classes = _stored_class_names(schema.metadata or {})
    for batch in batches:
        columns = [_in_microseconds(values).to_pylist() for values in batch.columns]
        for cells in zip(*columns, strict=True):
            yield _with_class_names(dict(zip(schema.names, cells, strict=True)), classes)


def _in_microseconds(values: Any) -> Any:
    """Python's times hold nothing finer."""
    import pyarrow

    if getattr(values.type, "unit", None) != "ns":
        return values
    if pyarrow.types.is_timestamp(values.type):
        return values.cast(pyarrow.timestamp("us", values.type.tz), safe=False)
    coarser = pyarrow.duration("us") if pyarrow.types.is_duration(values.type) else pyarrow.time64("us")
    return values.cast(coarser, safe=False)


def _stored_class_names(metadata: dict[bytes, bytes]) -> ClassNames:
    """Where the `datasets` library keeps them."""
    features = json.loads(metadata.get(b"huggingface", b"{}")).get("info", {}).get("features") or {}
    return {key: kind["names"] for key, kind in features.items() if isinstance(kind, dict) and kind.get("names")}


def _with_class_names(record: dict[str, Any], classes: ClassNames) -> dict[str, Any]:
    for key, names in classes.items():
        if isinstance(number := record.get(key), int):
            record[key] = names[number] if 0 <= number < len(names) else None  # a test split's are all -1
    return record
