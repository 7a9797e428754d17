"""The documents of a corpus file, whatever its format."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from cwsxlnet.files.readers import ReadOptions, Span, Unreadable
from cwsxlnet.files.readers.columns import column
from cwsxlnet.files.readers.forms import Form, Format, resolve
from cwsxlnet.files.readers.layouts import NO_DELIMITER, asked_delimiter
from cwsxlnet.files.readers.leftovers import tidy
from cwsxlnet.files.readers.lines import has_spans, read_span
from cwsxlnet.files.readers.markup import Document as Document
from cwsxlnet.files.readers.markup import Documents, doc_elements, mediawiki_pages
from cwsxlnet.files.readers.markup import Dropped as Dropped
from cwsxlnet.files.readers.plain import has_blocks, is_segmented, plain_documents, unsegmented
from cwsxlnet.files.readers.roles import choose_roles
from cwsxlnet.files.readers.sources import File
from cwsxlnet.files.readers.tables import open_table
from cwsxlnet.files.readers.texts import text_rows
from cwsxlnet.runtime.errors import require

log = logging.getLogger(__name__)

FILES_ANNOUNCED = 100
_WIKIEXTRACTOR_KEYS = {"id", "url", "title", "text"}


class _Reading(NamedTuple):
    description: str
    documents: Documents


def announce(files: Sequence[Path], options: ReadOptions, layout: str = "auto") -> None:
    """Says how the first files will be read, and refuses a wrong format or column before any worker starts."""
    alike, delimiters, has_table = defaultdict(list), set(), False
    for path in files[:FILES_ANNOUNCED]:
        form = _form(path, options, layout)
        reading = _read(path, form, options, layout)
        next(reading.documents, None)
        alike[reading.description].append(path)
        delimiters.add(form.layout and form.layout.delimiter)
        has_table |= form.is_table
    for description, (first, *others) in alike.items():
        log.info("Reading %s%s as %s.", first, f" and {len(others)} more" if others else "", description)

    if len(files) > FILES_ANNOUNCED:
        log.info("The other %d files are each judged in the same way.", len(files) - FILES_ANNOUNCED)
    elif files:
        asked = asked_delimiter(options)
        require(asked in (None, NO_DELIMITER, *delimiters), f"No input has lines separated by --delimiter {asked!r}.")
        require(
            has_table or not options.text_columns,
            f"--text-column needs a table, but {files[0]} is {next(iter(alike))}. If it has columns, give --delimiter.",
        )


def read_corpus(path: Path, options: ReadOptions, layout: str = "auto", span: Span | None = None) -> Documents:
    """All of the file, or one of the spans that `cut_into_spans` gave."""
    return _read(path, _form(path, options, layout), options, layout, span).documents


def cut_into_spans(path: Path, options: ReadOptions, layout: str, size: int) -> list[Span]:
    """For several readers to share a large file with a document a line. Any other file has none."""
    total = path.stat().st_size
    if total <= size:
        return []
    form = _form(path, options, layout)
    by_line = form.format is Format.JSON_LINES or (form.format is Format.PLAIN and not _in_blocks(form, layout))
    # An old Mac's lines don't end on line feeds.
    if not by_line or not has_spans(path, form.encoding) or not form.head[0].endswith("\n"):
        return []
    return [Span(start, start + size) for start in range(0, total, size)]


def documents_in(form: Form) -> Documents:
    """Of a MediaWiki dump or <doc> elements."""
    read = mediawiki_pages if form.format is Format.MEDIAWIKI else doc_elements
    return read(form.name, form.lines)


def _form(path: Path, options: ReadOptions, layout: str) -> Form:
    form = resolve(File(str(path), path), options)
    if form.is_guess and layout != "auto" and not options.text_columns:  # the user has said that it is plain text
        return replace(form, format=Format.PLAIN, layout=None)
    return form


def _in_blocks(form: Form, layout: str) -> bool:
    return layout == "blocks" or (layout == "auto" and has_blocks(form.head))


def _read(path: Path, form: Form, options: ReadOptions, layout: str, span: Span | None = None) -> _Reading:
    if form.is_table:
        return _read_table(form, options, span)
    if form.format is not Format.PLAIN:
        return _Reading(str(form), documents_in(form))
    blocks = _in_blocks(form, layout)
    if span:
        documents = plain_documents(form.name, read_span(path, form.encoding, span), False, span.first_line)
    else:
        documents = plain_documents(form.name, form.lines, blocks)
    description = f"{form}; {'documents between blank lines' if blocks else 'a document a line'}"
    return _with_words_joined(_Reading(description, documents), form.head)


def _read_table(form: Form, options: ReadOptions, span: Span | None) -> _Reading:
    table = open_table(form, options)
    roles = choose_roles(table, options)
    finish = tidy if set(table.names) - {"revid"} == _WIKIEXTRACTOR_KEYS else str
    rows = text_rows(table, roles, table.rows_in(span) if span else None)
    documents = (row if isinstance(row, Unreadable) else Document(finish(row.text)) for row in rows)
    return _with_words_joined(_Reading(roles.describe(table), documents), column(table.sample, roles.text[0]))


def _with_words_joined(reading: _Reading, sample: list[str]) -> _Reading:
    """In text that is already segmented, each space would be learned as a word."""
    if not is_segmented(sample):
        return reading
    documents = (Document(unsegmented(d.text)) if isinstance(d, Document) else d for d in reading.documents)
    return _Reading(f"{reading.description}; without the spaces between its words", documents)
