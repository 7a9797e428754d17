"""The bounded pieces of work that turn a corpus into shards. They know nothing of Ray.

    split    some files, or a span of one -> units of raw documents
    survey   a unit -> cleaned documents, and their hashes
    (the driver decides each document's fate from the hashes alone)
    count    a unit -> what the vocabulary is trained from
    encode   a unit -> its training shard and its held-out shard

Each writes its files, then its receipt. Work that has a receipt is not done again.
"""

import functools
import hashlib
import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from more_itertools import constrained_batches

from cwsxlnet.configs.settings import Settings
from cwsxlnet.files.atomic import write_bytes, write_json
from cwsxlnet.files.readers import ReadOptions, Span
from cwsxlnet.files.readers.corpus import Document
from cwsxlnet.files.readers.documents import Tally, read_documents
from cwsxlnet.files.readers.lines import span_bytes
from cwsxlnet.files.storage import array_bytes
from cwsxlnet.preprocess.cleaning import clean
from cwsxlnet.preprocess.exclusion import is_excluded
from cwsxlnet.preprocess.fates import FATES, SURVEY_ROW, Fate
from cwsxlnet.preprocess.tokenizer import Tokenizer
from cwsxlnet.preprocess.vocabulary import count_pieces
from cwsxlnet.shards.format import SAMPLE_TOKENS, Sample, pack_shard
from cwsxlnet.shards.shard_set import SPLITS, Shard

WORK = "work"
EXCLUDED = "excluded.json"  # in there: the loose keys of texts to keep out
Receipt = dict[str, Any]


def _once(work: Callable[..., Receipt]) -> Callable[..., Receipt]:
    @functools.wraps(work)
    def unless_done(self: "Worker", name: str, *arguments: Any) -> Receipt:
        receipt = self.path(name, f"{work.__name__}.json")
        if not receipt.exists():
            write_json(receipt, work(self, name, *arguments))
        return dict(json.loads(receipt.read_bytes()))

    return unless_done


@dataclass
class Worker:
    folder: Path  # the shard set being built
    settings: Settings
    options: ReadOptions

    def path(self, name: str, suffix: str) -> Path:
        return self.folder / WORK / f"{name}.{suffix}"

    @functools.cached_property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer.of(self.folder)

    @functools.cached_property
    def excluded(self) -> frozenset[str]:
        return frozenset(json.loads((self.folder / WORK / EXCLUDED).read_bytes()))

    def missing(self, paths: list[Path]) -> list[Path]:
        return [path for path in paths if not path.exists()]

    @_once
    def count_lines(self, name: str, file: Path, span: Span) -> Receipt:
        return {"lines": len(span_bytes(file, span).splitlines())}

    @_once
    def split(self, name: str, files: list[Path], span: Span | None) -> Receipt:
        tally, settings, units = Tally(), self.settings.preprocess, list[str]()
        documents = read_documents(files, self.options, settings.documents, tally, self.path(name, "unreadable"), span)
        for unit in _batches(documents, settings.shard_characters, lambda document: document.text):
            units.append(f"{name}-{len(units):05d}")
            _write(self.path(units[-1], "raw"), unit)
        return {"units": units, "dropped": tally.dropped, "first_unreadable": tally.first_unreadable}

    @_once
    def survey(self, unit: str) -> Receipt:
        raw = map(Document._make, json.loads(self.path(unit, "raw").read_bytes()))
        texts = [clean(document.plain(), self.settings.tokenizer.simplify) for document in raw]
        rows = [
            (hashlib.blake2b(t.encode(), digest_size=16).digest(), len(t), is_excluded(t, self.excluded)) for t in texts
        ]
        _write(self.path(unit, "clean"), texts)
        write_bytes(self.path(unit, "survey.npy"), array_bytes(np.array(rows, SURVEY_ROW)))
        return {"characters": sum(map(len, texts))}

    def count(self, unit: str) -> Counter[str]:
        return count_pieces("\n".join(self._documents(unit)[Fate.TRAIN]))

    @_once
    def encode(self, unit: str) -> Receipt:
        documents = self._documents(unit)
        receipt: Receipt = {}
        for split, fate in zip(SPLITS, (Fate.TRAIN, Fate.HELD_OUT), strict=True):
            if not documents[fate]:
                continue
            samples: list[Sample] = list(map(self.tokenizer.encode, _batches(documents[fate], SAMPLE_TOKENS, str)))
            path = self.folder / f"{split}-{unit}.tar"
            contents, rows = pack_shard(path.stem, samples)
            write_bytes(path, contents)
            sizes = len(documents[fate]), sum(map(len, documents[fate])), int(rows["tokens"].sum())
            shard = Shard(path.name, len(contents), *sizes, hashlib.sha256(contents).hexdigest())
            in_words = np.concatenate([sample.ids[sample.tok_id > 0] for sample in samples])
            counts = np.bincount(in_words, minlength=len(self.tokenizer.vocabulary))
            receipt[split] = {"shard": shard, "rows": rows.tolist(), "counts": counts.tolist()}
        return receipt

    def _documents(self, unit: str) -> dict[Fate, list[str]]:
        documents: dict[Fate, list[str]] = {fate: [] for fate in Fate}
        for text, fate in zip(
            json.loads(self.path(unit, "clean").read_bytes()), self.path(unit, FATES).read_bytes(), strict=True
        ):
            documents[Fate(fate)].append(text)
        return documents


def _batches(items: Iterable[Any], characters: int, text_of: Callable[[Any], str]) -> Iterator[tuple[Any, ...]]:
    return constrained_batches(items, characters, get_len=lambda item: len(text_of(item)) + 1, strict=False)


def _write(path: Path, value: object) -> None:
    write_bytes(path, json.dumps(value, ensure_ascii=False).encode())
