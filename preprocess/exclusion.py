"""`--exclude`: keeps the texts that a model will be scored on out of its training."""

from collections.abc import Collection, Sequence

from cwsxlnet.files.readers import ReadOptions, Source
from cwsxlnet.files.readers.labelled import read_entries
from cwsxlnet.preprocess.cleaning import clean
from cwsxlnet.preprocess.matching import loose_key

# A line of a longer document matches only from this length: 好 alone proves nothing.
_SHORTEST_LINE = 10


def excluded_keys(sources: Sequence[Source], options: ReadOptions, simplify: bool = False) -> set[str]:
    # Columns named for the corpus say nothing about these files.
    return {loose_key(clean(entry.text, simplify)) for name in sources for entry in read_entries(name, ReadOptions())}


def is_excluded(text: str, keys: Collection[str]) -> bool:
    if not keys:
        return False
    lines = (line for line in text.split("\n") if _SHORTEST_LINE <= len(line) < len(text))
    return any(loose_key(part) in keys for part in (text, *lines))
