"""Which texts a classifier was trained on, so that it can also be scored without them."""

import hashlib
import re
from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import NDArray

from cwsxlnet.preprocess.cleaning import clean, normalised
from cwsxlnet.preprocess.matching import loose_key
from cwsxlnet.shards.format import Ints

# Stored among the hashes. Those of a classifier without it were made from keys that left emoji out.
_KEYS_HAVE_EMOJI = np.zeros(1, "<u8")


def text_hashes(texts: Iterable[str]) -> Ints:
    """What a classifier stores for `was_seen`, in no particular order."""
    return np.union1d(_hashes(texts, loose_key), _KEYS_HAVE_EMOJI)


def was_seen(texts: Iterable[str], stored: Ints) -> NDArray[np.bool_]:
    key = loose_key if _KEYS_HAVE_EMOJI[0] in stored else _key_without_emoji
    return np.isin(_hashes(texts, key), stored)


def _hashes(texts: Iterable[str], key: Callable[[str], str]) -> Ints:
    digests = (hashlib.sha256(key(clean(text)).encode()).digest()[:8] for text in texts)
    return np.frombuffer(b"".join(digests), "<u8")


def _key_without_emoji(text: str) -> str:
    return re.sub(r"[\W_]+", "", normalised("NFKC", text)) or text
