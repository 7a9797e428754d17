"""Plain text as documents: one a line, or blocks between blank lines."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, groupby

from cwsxlnet.files.readers import MAX_RECORD_CHARACTERS
from cwsxlnet.files.readers.lines import undecodable
from cwsxlnet.files.readers.markup import Document, Documents

_LINES_PER_BLOCK = 50  # rarer blank lines than this are strays
_LINES_OF_A_SHORT_BLOCK = 5
_BLOCKS_OF_A_PATTERN = 10
_SHORTEST_PARAGRAPH = 40
_SENTENCE_END = re.compile(r"[。！？.!?…，；：][”’」』\"')）]*$")

_CHINESE = "\u3001-\u303f\u3400-\u9fff\uff01-\uff0f\uff1a-\uff20“”‘’…—"
_CHINESE_CHARACTER = re.compile(f"[{_CHINESE}]")
_GAP_INSIDE_CHINESE = re.compile(f"(?<=[{_CHINESE}])[ \u3000]+(?=[{_CHINESE}])")
_GAP_BESIDE_CHINESE = re.compile(f"(?<=[{_CHINESE}])[ \u3000]+|(?<![ \u3000])[ \u3000]+(?=[{_CHINESE}])")
_JUDGED_CHARACTERS = 5_000
_FEWEST_GAPS = 10


def has_blocks(head: list[str]) -> bool:
    """Whether blank lines separate documents, and aren't strays in a file with a document a line."""
    blocks = [len(list(block)) for blank, block in groupby(head, str.isspace) if not blank]
    if len(blocks) < 2 or sum(blocks) > _LINES_PER_BLOCK * len(blocks):
        return False
    if len(blocks) >= _BLOCKS_OF_A_PATTERN or sum(blocks) <= _LINES_OF_A_SHORT_BLOCK * len(blocks):
        return True
    # A few blank lines prove little, so what is between them must look like the paragraphs of articles.
    lines = [line.strip() for line in head if not line.isspace()]
    are_sentences = sum(bool(_SENTENCE_END.search(line[-10:])) for line in lines) > len(lines) / 2
    are_long = sum(map(len, lines)) >= _SHORTEST_PARAGRAPH * len(lines)
    return are_sentences and (are_long or max(blocks) <= 2 / 3 * len(lines))


def is_segmented(texts: Iterable[str]) -> bool:
    """Whether spaces separate the words. A word has under three characters on average, and a phrase more."""
    sample = ""
    for text in texts:
        sample += text[:_JUDGED_CHARACTERS] + "\n"
        if len(sample) > _JUDGED_CHARACTERS:
            break
    gaps = len(_GAP_INSIDE_CHINESE.findall(sample))
    return gaps >= _FEWEST_GAPS and 3 * gaps > len(_CHINESE_CHARACTER.findall(sample))


def unsegmented(text: str) -> str:
    return _GAP_BESIDE_CHINESE.sub("", text)


def plain_documents(name: str, lines: Iterator[str], blocks: bool, first_line: int = 1) -> Documents:
    held: list[str] = []
    size = 0
    for number, line in enumerate(chain(lines, ["\n"]), first_line):
        # Where the blank lines run out, a very long block goes on as another document.
        if held and (not blocks or line.isspace() or size + len(line) > MAX_RECORD_CHARACTERS):
            yield Document("".join(held))
            held, size = [], 0
        if unreadable := undecodable(name, number, line):
            yield unreadable
        elif line.strip():
            held.append(line)
            size += len(line)
