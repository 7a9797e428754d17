"""The running text of a Wikipedia article."""

import re

import mwparserfromhell
from mwparserfromhell.nodes import ExternalLink, Heading, Node, Tag, Template, Text, Wikilink
from mwparserfromhell.nodes.html_entity import HTMLEntity
from mwparserfromhell.wikicode import Wikicode

_NOT_PROSE = frozenset(
    "ref references table gallery math chem ce score source syntaxhighlight pre timeline imagemap graph "
    "mapframe templatedata includeonly".split()
)
_NOT_A_LINK_IN_TEXT = re.compile(
    r"\s*(file|image|category|media|文件|档案|檔案|图像|圖像|分类|分類|[a-z]{2,3}(-[a-z]+)*)\s*:", re.I
)
_BACK_MATTER = re.compile(
    r"[参參][考见見阅閱看]|外部|[注註][释釋解]|[脚腳][注註]|延伸[阅閱]|相[关關]([条條]目|[链连連鏈])|[资資]料[来來]源"
)
# Templates that stand for words of the sentence, and the argument that holds them.
_INLINE = [
    (re.compile(r"lang"), "2"),
    (re.compile(r"lang-.+|link-[a-z]+|[a-z]{2}-link|le|lj|nowrap|nobr|nihongo|jpn"), "1"),
    (re.compile(r"tsl|translink"), "3"),
]
_VARIANTS = re.compile(r"-\{([^{}]*)\}-")
_LEFTOVERS = re.compile(
    r"'{2,}|__[A-Z]+__|</?(poem|chem|ce|nowiki|br|ref|section|templatestyles|(no|only)?include(only)?)\b[^<>]{0,200}>"
)
_EMPTY_BRACKETS = re.compile(r"（[，；、：\s]*）")  # what a dropped template leaves, as in 数学（{{…}}）
_INNERMOST_TABLE = re.compile(r"^[: ]*\{\|(?:(?!\{\|).)*?^ *\|\}(?!\})", re.MULTILINE | re.DOTALL)
_TABLE_DEPTH = 4


def tidy(text: str) -> str:
    """Removes the markup that a parser leaves behind, whether ours or WikiExtractor's."""
    return _EMPTY_BRACKETS.sub("", _LEFTOVERS.sub("", _VARIANTS.sub(_one_variant, text)))


def strip_markup(wikitext: str) -> str:
    # The parser takes an indented table, or one with a slip in it, for text.
    for _ in range(_TABLE_DEPTH):
        wikitext = _INNERMOST_TABLE.sub("", wikitext)
    # Unbalanced bold and italic marks are common, and would make the parser give up on what surrounds them.
    code = mwparserfromhell.parse(wikitext, skip_style_tags=True)
    parts, skipped_level = [], 0
    for node in code.nodes:
        if isinstance(node, Heading) and (not skipped_level or node.level <= skipped_level):
            skipped_level = node.level if _BACK_MATTER.match(_text(node.title).strip()) else 0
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


def _one_variant(rule: re.Match[str]) -> str:
    """-{zh-tw:資訊;zh-cn:信息}- gives a word for each region. We take the mainland's, or else the first."""
    flags, _, body = rule[1].rpartition("|")
    if flags.strip() in ("H", "T", "-"):  # rules that show nothing
        return ""
    variants = dict(re.findall(r"(zh[-a-z]*)\s*:([^;]*)", body))
    return str(variants.get("zh-cn") or variants.get("zh-hans") or next(iter(variants.values()), body)).strip()
