"""The running text of a Wikipedia article."""

import re

import mwparserfromhell
from mwparserfromhell.nodes import ExternalLink, Heading, Node, Tag, Template, Text, Wikilink
from mwparserfromhell.nodes.html_entity import HTMLEntity
from mwparserfromhell.wikicode import Wikicode

from cwsxlnet.files.readers.leftovers import tidy

_NOT_PROSE = frozenset(
    "ref references table gallery math chem ce score source syntaxhighlight pre timeline imagemap graph "
    "mapframe templatedata includeonly".split()
)
_NOT_A_LINK_IN_TEXT = re.compile(
    # Another language's code is in lower case, unlike the start of a title such as CSI:犯罪现场.
    r"\s*((?i:file|image|category|media|en)|文件|档案|檔案|图像|圖像|分类|分類|[a-z]{2,3}(-[a-z]+)*)\s*:"
)
_LINKS = "[链连連鏈][接结結]|[网網][站页頁址]"
_WORKS = "文[献獻章件]|[书書][目籍刊]|著作|[论論]文|[报報]道"
_SOURCES = f"{_WORKS}|{_LINKS}|[资資][料源讯訊]|[来來]源|出[处處]|[内內]容|[条條]目|[页頁]面"
_NOTES = "[注註][释釋解脚腳]|[脚腳][注註]"
_CLOSING_TITLE = (
    f"[参參][考見见阅閱看]({_SOURCES}|{_NOTES})*|外部([参參]考|{_SOURCES})+|{_NOTES}|延伸[阅閱][读讀]"
    f"|相[关關]([条條]目|{_LINKS})|[资資]料[来來]源"
)
# The whole title, or its first part as in 注释与参考资料. 参考系 and 外部形态 are subjects.
_BACK_MATTER = re.compile(rf"({_CLOSING_TITLE})+((以及|[与與和及暨]|\W).*)?")
# Templates that stand for words of the sentence, and the argument that holds them.
_INLINE = [
    (re.compile(r"lang"), "2"),
    (re.compile(r"lang-.+|link-[a-z]+|[a-z]{2}-link|le|lj|nowrap|nobr|nihongo|jpn"), "1"),
    (re.compile(r"tsl|translink"), "3"),
]
_INNERMOST_TABLE = re.compile(r"^[: ]*\{\|(?:(?!\{\|).)*?^ *\|\}(?!\})", re.MULTILINE | re.DOTALL)
_TABLE_DEPTH = 4


def strip_markup(wikitext: str) -> str:
    # The parser takes an indented table, or one with a slip in it, for text.
    for _ in range(_TABLE_DEPTH):
        wikitext = _INNERMOST_TABLE.sub("", wikitext)
    # Unbalanced bold and italic marks are common, and would make the parser give up on what surrounds them.
    code = mwparserfromhell.parse(wikitext, skip_style_tags=True)
    parts, skipped_level = [], 0
    for node in code.nodes:
        if isinstance(node, Heading) and (not skipped_level or node.level <= skipped_level):
            skipped_level = node.level if _BACK_MATTER.fullmatch(_text(node.title).strip()) else 0
        if not skipped_level:
            parts.append(_node_text(node))
    text = tidy("".join(parts))
    # What starts with | or ! is left of a table that templates opened or closed.
    lines = (line.strip() for line in text.split("\n"))
    return "\n".join(line for line in lines if re.search(r"\w", line) and not line.startswith(("|", "!", "{|")))


def _text(code: Wikicode | None) -> str:
    return "".join(map(_node_text, code.nodes)) if code else ""


def _node_text(node: Node) -> str:
    match node:
        case Text() | HTMLEntity():
            return str(node)  # cleaning turns entities into characters
        case Heading():
            return _text(node.title)
        case Wikilink() if not _NOT_A_LINK_IN_TEXT.match(str(node.title)):
            return _text(node.text) or _text(node.title).lstrip(":").partition("#")[0]
        case ExternalLink():
            return _text(node.title)
        case Tag() if (name := str(node.tag).lower()) not in _NOT_PROSE:
            return "\n" if name == "br" or node.wiki_markup == ":" else _text(node.contents)
        case Template():
            name = str(node.name).strip().lower()
            shown = (argument for pattern, argument in _INLINE if pattern.fullmatch(name) and node.has(argument))
            return next((_text(node.get(argument).value) for argument in shown), "")
    return ""
