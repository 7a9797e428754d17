"""Text whose records name their own fields: JSON, Python's printed dicts, and fastText's lines."""

import ast
import json
import re
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from itertools import chain
from typing import Any

import ijson

from cwsxlnet.files.readers import MAX_RECORD_CHARACTERS, Records, Unreadable
from cwsxlnet.runtime.errors import UserError, headline, require

# An array of objects, rows or texts, or an object that is spread over lines.
_JSON_STREAM = re.compile(r'\s*(\[\s*\{\s*"|\[\s*\[\s*"|\[\s*"[^"]*"\s*,|[\[{]\s*?\n\s*"|\{\s*"[^"]*"\s*:\s*\[\s*?\n)')
_DEEPEST = 200
_FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+)(?: ,(?= ))?")


def json_lines(name: str, lines: Iterable[str], first_line: int = 1) -> Records:
    decoder = json.JSONDecoder(strict=False)
    return _dict_lines(name, lines, first_line, decoder.decode, "JSON Lines")


def python_lines(name: str, lines: Iterable[str]) -> Records:
    """What `print(record, file=f)` writes."""
    return _dict_lines(name, lines, 1, lambda line: ast.literal_eval(line.strip()), "a Python dict")


def fasttext_lines(lines: Iterable[str]) -> Records:
    for number, line in enumerate(lines, 1):
        if line.strip():
            labels = _FASTTEXT_LABEL.findall(line)
            text = _FASTTEXT_LABEL.sub("", line).strip()
            yield number, {"text": text, "label": labels[0] if len(labels) == 1 else labels}


def starts_json_stream(start: str) -> bool:
    """Whether this begins JSON that is not a record a line. Prose such as `["好", 他说]` soon breaks the grammar."""
    if not _JSON_STREAM.match(start):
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
        raise UserError(f"{name} is cut short, or is not valid JSON: {headline(error)[:100]}") from None
    yield from events


def _too_long(name: str) -> UserError:
    return UserError(f"{name}: a record is longer than the limit of {MAX_RECORD_CHARACTERS:,} characters.")


def _dict_lines(name: str, lines: Iterable[str], first_line: int, parse: Callable[[str], Any], kind: str) -> Records:
    for number, line in enumerate(lines, first_line):
        if not line.strip():
            continue
        try:
            record = parse(line)
            reason = "each line must be one JSON object"
        except (ValueError, SyntaxError, TypeError) as error:
            record, reason = None, f"not {kind} ({getattr(error, 'msg', headline(error))})"
        except (RecursionError, MemoryError):
            record, reason = None, "the JSON is nested too deeply"
        yield (number, record) if isinstance(record, dict) else Unreadable(name, number, reason, line)
