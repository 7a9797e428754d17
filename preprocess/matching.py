"""When two texts count as the same."""

import re

from cwsxlnet.preprocess.cleaning import normalised

# Without the skin tones, U+1F3FB to U+1F3FF, which don't change what an emoji says.
_EMOJI = "\u2300-\u23ff\u2600-\u27bf\u2b00-\u2bff\U0001f000-\U0001f3fa\U0001f400-\U0001faff"
_PUNCTUATION_AND_SPACE = re.compile(rf"[^\w{_EMOJI}]+|_+")


def loose_key(text: str) -> str:
    """Equal for cleaned texts that differ only in punctuation, spacing and width. 客服👍 is not 客服👎."""
    return _PUNCTUATION_AND_SPACE.sub("", normalised("NFKC", text)) or text
