"""The documents of a corpus file, whatever its format."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, groupby
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from cwsxlnet.files.readers import MAX_RECORD_CHARACTERS, ReadOptions, Span, Unreadable
from cwsxlnet.files.readers.columns import as_text
from cwsxlnet.files.readers.lines import format_suffix, has_spans, peek, read_lines, read_span, too_long
from cwsxlnet.files.readers.tables import (
    JSON_SUFFIXES,
    TABLE_SUFFIXES,
    looks_like_json,
    open_table,
    rows_in_span,
    undecodable,
)
from cwsxlnet.files.readers.wikitext import strip_markup, tidy
from cwsxlnet.runtime.errors import UserError, require

# Blank lines separate documents if the blocks between them are no longer than this on average.
# Rarer blank lines are taken for strays, in a file with a document a line.
_LINES_PER_BLOCK = 50
_SOGOU_FIELD = re.compile(r"<(contenttitle|content)>(.*?)</\1>", re.DOTALL)
_SOGOU_LINE_BREAK = "\ue40c"


class Document(NamedTuple):
    text: str
    wikitext: bool = False  # stripping markup is slow, so it is left to the workers

    def plain(self) -> str:
        return strip_markup(self.text) if self.wikitext else self.text


class Dropped(NamedTuple):
    reason: str


Records = Iterator[Document | Dropped | Unreadable]


def announce(files: Sequence[Path], options: ReadOptions, layout: str = "auto") -> None:
    """Opens the first files, so that a wrong format or column is known before any worker starts."""
    for file in files[:100]:
        next(read_corpus(file, options, layout), None)


def read_corpus(path: Path, options: ReadOptions, layout: str = "auto", span: Span | None = None) -> Records:
    """All of the file, or one of the spans that `cut_into_spans` gave."""
    kind = _format(path, options, layout)
    if kind in ("table", "json"):
        return _table(path, options, span)
    if span:
        return _plain(path, read_span(path, options.encoding, span), blocks=False, first_line=span.first_line)
    lines = read_lines(path, options.encoding)
    if kind in ("lines", "blocks"):
        return _plain(path, lines, blocks=kind == "blocks")
    return _mediawiki(path, lines) if kind == "mediawiki" else _doc_elements(path, lines)


def cut_into_spans(path: Path, options: ReadOptions, layout: str, size: int) -> list[Span]:
    """For several readers to share a large file with a document a line. Any other file has none."""
    total = path.stat().st_size
    if (
        total <= size
        or _format(path, options, layout) not in ("lines", "json")
        or not has_spans(path, options.encoding)
    ):
        return []
    ends_on_line_feeds = next(read_lines(path, options.encoding)).endswith("\n")  # an old Mac's lines don't
    return [Span(start, start + size) for start in range(0, total, size)] if ends_on_line_feeds else []


def _format(path: Path, options: ReadOptions, layout: str) -> str:
    if format_suffix(path) in TABLE_SUFFIXES:
        return "json" if format_suffix(path) in JSON_SUFFIXES else "table"
    head, _ = peek(read_lines(path, options.encoding), len)
    if looks_like_json(head):
        return "json"
    start = re.sub(r"^\s*(<\?xml.*?\?>)?\s*", "", "".join(head[:100]))
    require(not start.startswith("<!DOCTYPE"), f"{path} declares a document type, which no corpus format does.")
    if start.startswith("<mediawiki"):
        return "mediawiki"
    if re.match(r"(<docs>\s*)?<doc[ >]", start):
        return "doc"
    require(format_suffix(path) != ".xml", f"{path} is not a MediaWiki dump, WikiExtractor output or a Sogou archive.")
    return "blocks" if layout == "blocks" or (layout == "auto" and _has_blocks(head)) else "lines"


def _table(path: Path, options: ReadOptions, span: Span | None) -> Records:
    table = open_table(path, options)
    finish = tidy if {"id", "url", "title", "text"} == set(table.names) - {"revid"} else str  # WikiExtractor's keys
    for row in rows_in_span(table, options, span) if span else table.rows:
        yield row if isinstance(row, Unreadable) else Document(finish(as_text(row.cells[table.text])))


def _has_blocks(head: list[str]) -> bool:
    blocks = [len(list(block)) for blank, block in groupby(head, str.isspace) if not blank]
    return len(blocks) > 1 and sum(blocks) <= _LINES_PER_BLOCK * len(blocks)


def _plain(path: Path, lines: Iterator[str], blocks: bool, first_line: int = 1) -> Records:
    held: list[str] = []
    size = 0
    for number, line in enumerate(chain(lines, ["\n"]), first_line):
        # Where the blank lines run out, a very long block goes on as another document.
        if held and (not blocks or line.isspace() or size + len(line) > MAX_RECORD_CHARACTERS):
            yield Document("".join(held))
            held, size = [], 0
        if unreadable := undecodable(path, number, line):
            yield unreadable
        elif line.strip():
            held.append(line)
            size += len(line)


def _doc_elements(path: Path, lines: Iterator[str]) -> Records:
    """WikiExtractor's and Sogou's. Neither is real XML: a text may hold a bare & or <."""
    for number, element in _elements(path, lines, "doc"):
        opening, _, body = element.removesuffix("</doc>").partition(">")
        if unreadable := undecodable(path, number, element):
            yield unreadable
        elif "title=" in opening:
            yield Document(tidy(body))
        elif fields := dict(_SOGOU_FIELD.findall(body)):
            # A headline with no story is not running text.
            story = fields.get("content", "").replace(_SOGOU_LINE_BREAK, "\n").strip()
            yield Document(story and f"{fields.get('contenttitle', '')}\n{story}")
        else:
            yield Document(body)


def _mediawiki(path: Path, lines: Iterator[str]) -> Records:
    # Parsed a page at a time, a dump can't define entities, and one bad page doesn't end the job.
    for number, element in _elements(path, lines, "page", closing="</mediawiki>"):
        try:
            page = ElementTree.fromstring(element)
        except (ElementTree.ParseError, UnicodeError) as error:
            yield Unreadable(str(path), number, f"the page is not XML ({error})", element)
            continue
        text = page.findtext("revision[last()]/text") or ""
        if page.findtext("ns", "0") != "0":
            yield Dropped("not an article")
        elif page.find("redirect") is not None or re.match(r"\s*#(redirect|重定向)", text, re.IGNORECASE):
            yield Dropped("redirect")
        else:
            yield Document(text, wikitext=True)


def _elements(path: Path, lines: Iterator[str], tag: str, closing: str = "") -> Iterator[tuple[int, str]]:
    """Each <tag>...</tag>, with the line that it starts on."""
    edges = re.compile(rf"(?=<{tag}[ >])|(?<=</{tag}>)")
    held: list[str] = []
    first, size, last = 0, 0, ""
    for number, line in enumerate(lines, 1):
        last = line.strip() or last
        for part in edges.split(line) if f"<{tag}" in line or f"</{tag}>" in line else [line]:
            if not held and not part.startswith((f"<{tag} ", f"<{tag}>")):
                continue
            first, size = (first, size + len(part)) if held else (number, len(part))
            if size > MAX_RECORD_CHARACTERS:
                raise too_long(path, first)
            held.append(part)
            if part.endswith(f"</{tag}>"):
                yield first, "".join(held)
                held = []
    if held or not last.endswith(closing):
        raise UserError(f"{path} is cut short: it ends without {f'</{tag}>' if held else closing}.")
