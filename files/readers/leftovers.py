"""Wikipedia's markup that outlasts a parser."""

import re

_VARIANTS = re.compile(r"-\{([^{}]*)\}-")
_LEFTOVERS = re.compile(
    r"'{2,}|__[A-Z]+__|</?(poem|chem|ce|nowiki|br|ref|section|templatestyles|(no|only)?include(only)?)\b[^<>]{0,200}>"
)
_EMPTY_BRACKETS = re.compile(r"（[，；、：\s]*）")  # what a dropped template leaves, as in 数学（{{…}}）


def tidy(text: str) -> str:
    """Removes the markup that a parser leaves behind, whether ours or WikiExtractor's."""
    return _EMPTY_BRACKETS.sub("", _LEFTOVERS.sub("", _VARIANTS.sub(_one_variant, text)))


def _one_variant(rule: re.Match[str]) -> str:
    """-{zh-tw:資訊;zh-cn:信息}- gives a word for each region. We take the mainland's, or else the first."""
    flags, _, body = rule[1].rpartition("|")
    if flags.strip() in ("H", "T", "-"):  # rules that show nothing
        return ""
    variants = dict(re.findall(r"(zh[-a-z]*)\s*:([^;]*)", body))
    return str(variants.get("zh-cn") or variants.get("zh-hans") or next(iter(variants.values()), body)).strip()
