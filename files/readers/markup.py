"""Texts inside XML, or what looks like it."""

import re
from collections.abc import Iterator
from typing import NamedTuple
from xml.etree import ElementTree

from cwsxlnet.files.readers import MAX_RECORD_CHARACTERS, Records, Unreadable
from cwsxlnet.files.readers.leftovers import tidy
from cwsxlnet.files.readers.lines import too_long, undecodable
from cwsxlnet.runtime.errors import UserError

TEXT_TAG = re.compile(r"<((?:review|comment|sentence|text)(?=[ >])|\w+(?=[^<>]*\s(?:label|sentiment|polarity)=))")
_ATTRIBUTE = re.compile(r"""\b(\w{1,64})\s*=\s*(["'])(.*?)\2""")
_SOGOU_FIELD = re.compile(r"<(contenttitle|content)>(.*?)</\1>", re.DOTALL)
_SOGOU_LINE_BREAK = "\ue40c"


class Document(NamedTuple):
    text: str
    wikitext: bool = False  # stripping markup is slow, so it is left to the workers

    def plain(self) -> str:
        if not self.wikitext:
            return self.text
        from cwsxlnet.files.readers.wikitext import strip_markup  # only a dump needs the parser

        return strip_markup(self.text)


class Dropped(NamedTuple):
    reason: str


Documents = Iterator[Document | Dropped | Unreadable]


def doc_elements(name: str, lines: Iterator[str]) -> Documents:
    """WikiExtractor's and Sogou's. Neither is real XML: a text may hold a bare & or <."""
    for number, element in _elements(name, lines, "doc"):
        opening, _, body = element.removesuffix("</doc>").partition(">")
        if unreadable := undecodable(name, number, element):
            yield unreadable
        elif "title=" in opening:
            yield Document(tidy(body))
        elif fields := dict(_SOGOU_FIELD.findall(body)):
            # A headline with no story is not running text.
            story = fields.get("content", "").replace(_SOGOU_LINE_BREAK, "\n").strip()
            yield Document(story and f"{fields.get('contenttitle', '')}\n{story}")
        else:
            yield Document(body)


def mediawiki_pages(name: str, lines: Iterator[str]) -> Documents:
    # Parsed a page at a time, a dump can't define entities, and one bad page doesn't end the job.
    for number, element in _elements(name, lines, "page", closing="</mediawiki>"):
        try:
            page = ElementTree.fromstring(element)
        except (ElementTree.ParseError, UnicodeError) as error:
            yield Unreadable(name, number, f"the page is not XML ({error})", element)
            continue
        text = page.findtext("revision[last()]/text") or ""
        if page.findtext("ns", "0") != "0":
            yield Dropped("not an article")
        elif page.find("redirect") is not None or re.match(r"\s*#(redirect|重定向)", text, re.IGNORECASE):
            yield Dropped("redirect")
        else:
            yield Document(text, wikitext=True)


def tagged_records(name: str, head: list[str], lines: Iterator[str]) -> Records:
    """Such as `<review id="7" label="1">很好</review>`. The attributes are the other columns."""
    tag = TEXT_TAG.findall("".join(head))[0]
    for number, element in _elements(name, lines, tag):
        opening, _, body = element.removesuffix(f"</{tag}>").partition(">")
        if re.search(r"</\w+>\s*$", body) and body.lstrip().startswith("<"):
            yield Unreadable(name, number, f"its <{tag}> holds other elements, not a text", element)
        else:
            attributes = {key: value for key, _, value in _ATTRIBUTE.findall(opening)}
            yield number, attributes | {"text": body.strip()}


def _elements(name: str, lines: Iterator[str], tag: str, closing: str = "") -> Iterator[tuple[int, str]]:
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
                raise too_long(name, first)
            held.append(part)
            if part.endswith(f"</{tag}>"):
                yield first, "".join(held)
                held = []
    if held or not last.endswith(closing):
        raise UserError(f"{name} is cut short: it ends without {f'</{tag}>' if held else closing}.")
