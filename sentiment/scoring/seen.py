"""Which texts a classifier was trained on, so that it can also be scored without them."""

import hashlib
from collections.abc import Iterable

import numpy as np

from cwsxlnet.preprocess.cleaning import clean
from cwsxlnet.preprocess.matching import loose_key
from cwsxlnet.shards.format import Ints


def text_hashes(texts: Iterable[str]) -> Ints:
    digests = (hashlib.sha256(loose_key(clean(text)).encode()).digest()[:8] for text in texts)
    return np.frombuffer(b"".join(digests), "<u8")
