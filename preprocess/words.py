"""The light system's tokenizer: jieba guided by sentiment lexicons, a stop list, and the words that have vectors."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import rjieba

from cwsxlnet.configs.settings import WordSettings
from cwsxlnet.files.atomic import write_json
from cwsxlnet.files.folders import TOKENIZER, checksums, fingerprint, read_manifest, verify, write_manifest
from cwsxlnet.preprocess.cleaning import CLEANING_VERSION, clean
from cwsxlnet.shards.format import Ints

_LISTS = "words.json"
_URL = re.compile(r"(?:https?://|www\.)[!-~]+", re.IGNORECASE)
_NOT_HAN = re.compile("[^\u3007\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af]+")
# An emoticon such as Weibo's [泪], white space, or a run for jieba to cut.
_PIECE = re.compile(r"\[[^\[\]\s]{1,6}\]|\s+|(?P<run>[^\s\[]{1,500}|\[)")
# Negation, contrast, and anything that is not a letter or a digit.
_CUE = re.compile(r"[不没别无非否莫勿未但却虽]|可是|然而|尽管|只是|反而|相反|\W")


@dataclass
class WordTokenizer:
    settings: WordSettings
    lexicon: list[str]
    stopwords: list[str]
    vocabulary: list[str] = field(default_factory=list)  # in the order of their vectors

    @classmethod
    def of(cls, owner: Path) -> "WordTokenizer":
        """The one that a vector set or a classifier carries."""
        folder = owner / TOKENIZER
        manifest = read_manifest(folder, "word tokenizer")
        verify(folder, manifest["files"])
        return cls(WordSettings(**manifest["settings"]), **json.loads((folder / _LISTS).read_bytes()))

    def save(self, owner: Path) -> None:
        folder, settings = owner / TOKENIZER, vars(self.settings)
        folder.mkdir()
        write_json(folder / _LISTS, {name: getattr(self, name) for name in ("lexicon", "stopwords", "vocabulary")})
        files = checksums(folder)
        write_manifest(
            folder,
            "word tokenizer",
            fingerprint=fingerprint([settings, files]),
            cleaning=CLEANING_VERSION,
            settings=settings,
            files=files,
        )

    @property
    def unknown(self) -> int:
        """The id of every word without a vector."""
        return len(self.vocabulary)

    @cached_property
    def index(self) -> dict[str, int]:
        return {word: number for number, word in enumerate(self.vocabulary)}

    def clean(self, text: str) -> str:
        return clean(text)

    def is_long_enough(self, text: str) -> bool:
        """For a cleaned text to be trained on."""
        return len(self._pruned(text).replace(" ", "")) >= self.settings.min_characters

    def words(self, text: str) -> list[str]:
        """Of a cleaned text, with its spaces and stop words."""
        words: list[str] = []
        for piece in _PIECE.finditer(self._pruned(text)):
            words += self._jieba.cut(piece["run"]) if piece["run"] else [piece[0]]
        return words

    def features(self, text: str) -> list[str]:
        stopped = self._stopped
        return [word for word in self.words(text) if word not in stopped and not word.isspace()]

    def spelled(self, words: Iterable[str]) -> Iterator[str]:
        index, spell = self.index, self.settings.spell_rare
        return (piece for word in words for piece in (word if spell and word not in index else [word]))

    def encode_each(self, texts: Sequence[str]) -> Iterator[tuple[Ints, Ints]]:
        """Each cleaned text's ids and `tok_id`. A text with no word left is one unknown word, so it gets a label."""
        for text in texts:
            ids = [self.index.get(word, self.unknown) for word in self.spelled(self.features(text))] or [self.unknown]
            yield np.array(ids), np.arange(1, len(ids) + 1)

    def _pruned(self, text: str) -> str:
        text = _URL.sub(" ", text).lower()
        return _NOT_HAN.sub(" ", text) if self.settings.chinese_only else text

    @cached_property
    def _stopped(self) -> frozenset[str]:
        return frozenset(w.lower() for w in self.stopwords if not (self.settings.keep_cues and _CUE.search(w)))

    @cached_property
    def _jieba(self) -> Any:
        jieba = rjieba.Jieba()  # our own, so that the lexicon reaches no other tokenizer
        for word in self.lexicon:
            jieba.add_word(word.lower(), None, None)
        return jieba
