"""The text of each of a table's rows, or the reason why it has none that can be trusted."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from cwsxlnet.files.readers import MAX_RECORD_CHARACTERS, Row, Rows, Unreadable
from cwsxlnet.files.readers.columns import TEXT_NAMES, as_text, filled, name_key
from cwsxlnet.files.readers.lines import too_long, undecodable
from cwsxlnet.files.readers.roles import Roles
from cwsxlnet.files.readers.sheets import Uncomputed
from cwsxlnet.files.readers.tables import Table, padded


class TextRow(NamedTuple):
    line: int
    text: str
    cells: list[Any]  # as many as the table has names


def text_rows(table: Table, roles: Roles, rows: Rows | None = None) -> Iterator[TextRow | Unreadable]:
    for row in rows or table.rows:
        yield row if isinstance(row, Unreadable) else _text_row(table, roles, row)


def text_in(cell: Any) -> str | None:
    """A list's texts are a line each, and an object's is its field with a text's name. None if there is none."""
    if isinstance(cell, dict):
        fields = [value for key, value in cell.items() if name_key(key) in TEXT_NAMES]
        return text_in(fields[0]) if len(fields) == 1 else None
    if isinstance(cell, list):
        texts = [None if isinstance(item, list) else text_in(item) for item in cell]
        return None if None in texts else "\n".join(filter(None, texts))
    return None if isinstance(cell, bytes) else as_text(cell)


def _text_row(table: Table, roles: Roles, row: Row) -> TextRow | Unreadable:
    width, cells = len(table.names), row.cells
    if len(cells) > width and filled(cells[width:]):
        reason = f"it has {len(cells)} cells, but the table has {width} columns (is a text not quoted?)"
        return Unreadable(table.name, row.line, reason, str(cells))
    if len(cells) == 1 and table.form.is_guess:  # a line of plain text among the rows
        cells = [None] * roles.text[0] + cells
    if len(cells) != width:
        cells = padded(cells, width)

    texts: list[str] = []
    for index in roles.text:
        cell = cells[index]
        if isinstance(cell, str):
            texts.append(cell)
        elif problem := _why_no_text(table.names[index], cell, roles.is_asked):
            return Unreadable(table.name, row.line, problem, as_text(cell))
        else:
            texts.append(text_in(cell) or "")
    text = "\n".join(filter(None, texts))
    if len(text) > MAX_RECORD_CHARACTERS:
        raise too_long(table.name, row.line)
    if roles.label is not None and isinstance(label := cells[roles.label], Uncomputed):
        return Unreadable(table.name, row.line, _uncomputed(label), text)
    for cell in cells if text in cells else [text, *cells]:
        if isinstance(cell, str) and not cell.isascii() and (damage := undecodable(table.name, row.line, cell)):
            return damage
    return TextRow(row.line, text, cells)


def _why_no_text(name: str, cell: Any, is_asked: bool) -> str | None:
    if isinstance(cell, Uncomputed):
        return _uncomputed(cell)
    if text_in(cell) is None:
        return f"its {name} is not a string"
    # A list may hold paragraphs, but as well tokens or tags.
    if isinstance(cell, list | dict) and not is_asked:
        return f"its {name} is not a string (--text-column {name} would join what it holds, a line each)"
    return None


def _uncomputed(formula: Uncomputed) -> str:
    return f"cell {formula.cell} is a formula without a stored value (open the file in a spreadsheet, and save it)"
