"""Text whose records name their own fields: JSON, Python's printed dicts, and fastText's lines."""

import ast
import json
import re
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from itertools import chain, islice
from typing import Any

import ijson

from cwsxlnet.files.readers import MAX_RECORD_CHARACTERS, ReadOptions, Records, Unreadable
from cwsxlnet.files.readers.columns import count_known_names
from cwsxlnet.runtime.errors import UserError, headline, require

# An array of objects, rows or texts, or an object that is spread over lines.
_JSON_STREAM = re.compile(r'\s*(\[\s*\{\s*"|\[\s*\[\s*"|\[\s*"[^"]*"\s*,|[\[{]\s*?\n\s*"|\{\s*"[^"]*"\s*:\s*\[\s*?\n)')
_VALUE = r"""\s*("([^"\\]|\\.)*+"|'([^'\\]|\\.)*+'|[-+.\de]++|True|False|None)\s*"""
ROW_LINE = re.compile(rf"[\[(]{_VALUE}(,{_VALUE})++[\])],?\s*$")  # such as ('很好', 1)
_DEEPEST = 200
_FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+)(?: ,(?= ))?")


def json_lines(name: str, lines: Iterable[str], first_line: int = 1) -> Records:
    decoder = json.JSONDecoder(strict=False)
    return _dict_lines(name, lines, first_line, decoder.decode, "JSON Lines")


def python_lines(name: str, lines: Iterable[str]) -> Records:
    """What `print(record, file=f)` writes."""
    return _dict_lines(name, lines, 1, lambda line: ast.literal_eval(line.strip()), "a Python dict")


def row_lines(name: str, lines: Iterable[str]) -> Records:
    def parse(line: str) -> dict[str, Any]:
        row = ast.literal_eval(line.strip().removesuffix(","))
        return {f"column {number}": cell for number, cell in enumerate(row, 1)}

    return _dict_lines(name, lines, 1, parse, "a list or tuple")


def has_row_lines(start: str) -> bool:
    first, _, rest = start.lstrip().partition("\n")
    return bool(rest.strip() and ROW_LINE.match(first))


def fasttext_lines(lines: Iterable[str]) -> Records:
    for number, line in enumerate(lines, 1):
        if line.strip():
            labels = _FASTTEXT_LABEL.findall(line)
            text = _FASTTEXT_LABEL.sub("", line).strip()
            yield number, {"text": text, "label": labels[0] if len(labels) == 1 else labels}


def unwrapped(records: Records, options: ReadOptions) -> Records:
    """A file's only object may just hold its records, as `{"total": 2, "data": [{...}, {...}]}` does."""
    first = list(islice(records, 2))
    if len(first) == 1 and not isinstance(first[0], Unreadable):
        line, fields = first[0]
        lists = [value for value in fields.values() if isinstance(value, list) and value]
        has_text = count_known_names(list(fields), options)
        if len(lists) == 1 and not has_text and all(isinstance(item, dict) for item in lists[0]):
            return ((line, item) for item in lists[0])
    return chain(first, records)


def starts_json_stream(start: str) -> bool:
    """Whether this begins JSON that is not a record a line. Prose such as `["好", 他说]` soon breaks the grammar."""
    if not _JSON_STREAM.match(start) or has_row_lines(start):
        return False
    try:
        parser = ijson.basic_parse_coro(ijson.sendable_list(), multiple_values=True)
        parser.send(start[:200].encode(errors="replace"))
    except ijson.JSONError:
        return "NaN" in start[:200]  # which Python writes, and the reader will name
    return True


def json_values(name: str, pieces: Iterable[str]) -> Iterator[Any]:
    """The items of an array, or objects one after another, without holding more than one."""
    builder, depth, size = ijson.ObjectBuilder(), 0, 0
    events = _json_events(name, pieces)
    first = next(events)
    is_array = first[0] == "start_array"
    for event, value in events if is_array else chain([first], events):
        if depth == 0 and event == "end_array":
            require(not next(events, None), f"{name} has several JSON arrays. Save one array, or an object a line.")
            return
        builder.event(event, float(value) if isinstance(value, Decimal) else value)
        depth += event.startswith("start_") - event.startswith("end_")
        size += len(value) + 1 if isinstance(value, str) else 1
        if depth > _DEEPEST:
            raise UserError(f"{name}: the JSON is nested too deeply.")
        if size > MAX_RECORD_CHARACTERS:
            raise _too_long(name)
        if depth == 0:
            yield builder.value
            builder, size = ijson.ObjectBuilder(), 0


def _json_events(name: str, pieces: Iterable[str]) -> Iterator[tuple[str, Any]]:
    events = ijson.sendable_list()
    parser = ijson.basic_parse_coro(events, multiple_values=True)
    unfinished = 0  # characters since the last event, all of which the parser holds
    try:
        for piece in pieces:
            parser.send(piece.removeprefix("\ufeff").encode(errors="surrogateescape") or b" ")
            unfinished = 0 if events else unfinished + len(piece)
            if unfinished > 6 * MAX_RECORD_CHARACTERS:  # a character may be written as \uXXXX
                raise _too_long(name)
            yield from events
            events.clear()
        parser.close()
    except (ijson.JSONError, ValueError, ArithmeticError) as error:
        said = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else str(error)
        cause = "it has NaN where JSON has null." if "NaN" in said else said.partition("\n")[0][:100]
        raise UserError(f"{name} is cut short, or is not valid JSON: {cause}") from None
    yield from events


def _depth(value: Any) -> int:
    depth, level = 0, [value]
    while level := [item for item in level if isinstance(item, list | dict)]:
        level = [item for nested in level for item in (nested.values() if isinstance(nested, dict) else nested)]
        depth += 1
    return depth


def _too_long(name: str) -> UserError:
    return UserError(f"{name}: a record is longer than the limit of {MAX_RECORD_CHARACTERS:,} characters.")


def _dict_lines(name: str, lines: Iterable[str], first_line: int, parse: Callable[[str], Any], kind: str) -> Records:
    for number, line in enumerate(lines, first_line):
        if not line.strip():
            continue
        try:
            record = parse(line)
            reason = "each line must be one JSON object"
            if line.count("[") + line.count("{") > _DEEPEST and _depth(record) > _DEEPEST:
                record, reason = None, "the JSON is nested too deeply"
        except (ValueError, SyntaxError, TypeError) as error:
            record, reason = None, f"not {kind} ({getattr(error, 'msg', headline(error))})"
        except (RecursionError, MemoryError):
            record, reason = None, "the JSON is nested too deeply"
        yield (number, record) if isinstance(record, dict) else Unreadable(name, number, reason, line)
