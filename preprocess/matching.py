"""When two texts count as the same."""

import re

from cwsxlnet.preprocess.cleaning import normalised

_PUNCTUATION_AND_SPACE = re.compile(r"[\W_]+")


def loose_key(text: str) -> str:
    """Equal for cleaned texts that differ only in punctuation, spacing and width."""
    return _PUNCTUATION_AND_SPACE.sub("", normalised("NFKC", text)) or text
