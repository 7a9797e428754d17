"""The names of classes, as cells and as files give them."""

import ast
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from cwsxlnet.files.readers.columns import as_text, is_number
from cwsxlnet.files.readers.polarity import polarity
from cwsxlnet.runtime.errors import require

_NO_LABEL = set("- nan null n/a inf #n/a #div/0! #name? #null! #num! #ref! #value!".split())
_LISTING_MARKS = re.compile(r"\s*[,;、|#]\s*")
_OTHER_MARKS = re.compile(r"[\s/+&]+")  # these also occur inside one name, as in 体育/足球
_SPLITS = re.compile(
    r"(?<![a-z])(train|test|dev|val|eval)(?:ing|id|idation)?(?:set)?(?![a-z])|(训练|测试|验证|訓練|測試|驗證)"
)
_NOT_DATA = re.compile(r"(readme|licen[cs]e)\b", re.IGNORECASE)


@lru_cache(maxsize=4_096)
def label_name(written: str) -> str:
    """`1`, `1.0`, ` 1 ` and `１` are one label."""
    name = unicodedata.normalize("NFKC", written).strip()
    if is_number(number := name.replace(",", ".")) and float(number).is_integer():
        return str(int(float(number)))
    return "" if name.casefold() in _NO_LABEL else name


def labels_in(cell: Any) -> list[str]:
    """Annotation tools write even one label as a list, and a CSV file holds that list as text."""
    if isinstance(cell, str) and cell.lstrip().startswith(("[", "{")):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            cell = ast.literal_eval(cell.strip())
    if isinstance(cell, dict) and set(cell) == {"choices"}:  # Label Studio's
        cell = cell["choices"]
    if isinstance(cell, dict):
        return [*map(str, cell), "…"] if cell else []
    if not isinstance(cell, (list, set, tuple)):
        name = label_name(as_text(cell))
        return [name] if name else []
    if any(isinstance(item, list | dict) for item in cell):  # spans or aspects
        return [*map(str, cell), "…"]
    return list(dict.fromkeys(filter(None, (label_name(as_text(item)) for item in cell))))


def joined_labels(names: set[str]) -> set[str]:
    """Those that are several tags in one, as 声音,外观 is if 声音 also occurs elsewhere."""
    parts = {name: set(_LISTING_MARKS.split(name)) - {""} for name in names}
    uses = Counter(part for found in parts.values() for part in found)
    listed = {name for name, found in parts.items() if len(found) > 1 and any(uses[part] > 1 for part in found)}
    spaced = {name for name in names if len(found := set(_OTHER_MARKS.split(name))) > 1 and found <= names}
    return listed | spaced


def classes_of_files(folder: Path, files: Sequence[Path]) -> dict[Path, str]:
    """In a folder with a file or a folder for each class."""
    paths = {file: file.parts[len(folder.parts) :] for file in files}
    paths = {file: parts for file, parts in paths.items() if parts[1:] or not _NOT_DATA.match(parts[0])}
    _refuse_splits(folder, list(paths.values()))
    _refuse_deeper_classes(folder, list(paths.values()))

    # What the files' names all begin with says nothing, as in sample.positive.txt and sample.negative.txt.
    dotted = [parts[0].split(".") for parts in paths.values() if len(parts) == 1]
    place = next((place for place, found in enumerate(zip(*dotted, strict=False)) if len(set(found)) > 1), 0)
    return {file: label_name(parts[0] if parts[1:] else parts[0].split(".")[place]) for file, parts in paths.items()}


def _refuse_splits(folder: Path, paths: list[tuple[str, ...]]) -> None:
    names = {name for parts in paths for name in (parts[:-1] or parts)}
    splits = {"".join(found): name for name in sorted(names) for found in _SPLITS.findall(name.casefold())}
    require(
        len(splits) < 2,
        f"{folder} holds splits ({', '.join(splits.values())}), each with labels of its own, but a folder is read "
        "as a file or folder for each class. Name one split, not the folder that holds them.",
    )


def _refuse_deeper_classes(folder: Path, paths: list[tuple[str, ...]]) -> None:
    signs = defaultdict(set)
    for top, *below in paths:
        if below and len(stem := below[0].partition(".")[0]) <= 10:
            signs[top].add(polarity(stem))
    for top, found in signs.items():
        require(
            found != {1, -1},
            f"{folder / top} has classes of its own, so {top} is not one. Name that folder, and any others like it.",
        )
