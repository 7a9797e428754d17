"""The light system's tokenizer: jieba guided by sentiment lexicons, a stop list, and the words that have vectors."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import rjieba

from cwsxlnet.configs.settings import WordSettings
from cwsxlnet.files.atomic import write_json
from cwsxlnet.files.folders import TOKENIZER, checksums, fingerprint, read_manifest, write_manifest
from cwsxlnet.preprocess.cleaning import CLEANING_VERSION, clean, cleaning_rules
from cwsxlnet.preprocess.rewriting import LOWER, Rule, raw_spans, rewritten, substitution
from cwsxlnet.preprocess.tokenizer_protocol import Frame, Tokens, require_intact
from cwsxlnet.shards.format import Ints

_LISTS = "words.json"
_WITHOUT_URLS = substitution(r"(?i)(?:https?://|www\.)[!-~]+", " ")
_ONLY_HAN = substitution("[^\u3007\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af]+", " ")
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
    cleaning: int = CLEANING_VERSION

    @classmethod
    def of(cls, owner: Path) -> "WordTokenizer":
        """The one that a vector set or a classifier carries."""
        folder = owner / TOKENIZER
        manifest = read_manifest(folder, "word tokenizer")
        require_intact(folder, manifest, fingerprint([manifest["settings"], manifest["files"]]))
        lists = json.loads((folder / _LISTS).read_bytes())
        return cls(WordSettings(**manifest["settings"]), **lists, cleaning=manifest["cleaning"])

    def __getstate__(self) -> dict[str, Any]:
        """Without what is cached: jieba doesn't pickle."""
        return {part.name: getattr(self, part.name) for part in fields(self)}

    def save(self, owner: Path) -> None:
        folder, settings = owner / TOKENIZER, vars(self.settings)
        folder.mkdir()
        write_json(folder / _LISTS, {name: getattr(self, name) for name in ("lexicon", "stopwords", "vocabulary")})
        files = checksums(folder)
        write_manifest(
            folder,
            "word tokenizer",
            fingerprint=fingerprint([settings, files]),
            cleaning=self.cleaning,
            settings=settings,
            files=files,
        )

    @property
    def unknown(self) -> int:
        """The id of every word without a vector."""
        return len(self.vocabulary)

    @property
    def vocab_size(self) -> int:
        return self.unknown + 1

    @property
    def frame(self) -> Frame:
        return Frame()

    @cached_property
    def index(self) -> dict[str, int]:
        return {word: number for number, word in enumerate(self.vocabulary)}

    def clean(self, text: str) -> str:
        return clean(text, version=self.cleaning)

    def is_long_enough(self, text: str) -> bool:
        """For a cleaned text to be trained on."""
        return len(rewritten(text, self._pruning).replace(" ", "")) >= self.settings.min_characters

    def words(self, text: str) -> list[str]:
        """Of a cleaned text, with its spaces and stop words."""
        words: list[str] = []
        for piece in _PIECE.finditer(rewritten(text, self._pruning)):
            words += self._jieba.cut(piece["run"]) if piece["run"] else [piece[0]]
        return words

    def features(self, text: str) -> list[str]:
        return self._unstopped(self.words(text))

    def spelled(self, words: Iterable[str]) -> Iterator[str]:
        index, spell = self.index, self.settings.spell_rare
        for word in words:
            if spell and word not in index:
                yield from word
            else:
                yield word

    def encode_each(self, texts: Sequence[str]) -> Iterator[Tokens]:
        """Of cleaned texts. A text with no word left is one unknown word, so it gets a label."""
        index, unknown = self.index, self.unknown
        for text in texts:
            ids = [index.get(word, unknown) for word in self.spelled(self.features(text))] or [unknown]
            yield Tokens(np.array(ids), np.arange(1, len(ids) + 1))

    def offsets(self, raw: str) -> Ints:
        """Each token's (start, stop) in the raw text."""
        spans, word_start = [], 0
        for word in self.words(self.clean(raw)):
            start = word_start
            for token in self.spelled(self._unstopped([word])):
                spans.append((start, start + len(token)))
                start += len(token)
            word_start += len(word)
        whole_text = (0, word_start)
        return raw_spans(raw, cleaning_rules(self.cleaning) + self._pruning, np.array(spans or [whole_text]))

    def _unstopped(self, words: Iterable[str]) -> list[str]:
        stopped = self._stopped
        return [word for word in words if word not in stopped and not word.isspace()]

    @property
    def _pruning(self) -> tuple[Rule, ...]:
        return (_WITHOUT_URLS, LOWER, _ONLY_HAN) if self.settings.chinese_only else (_WITHOUT_URLS, LOWER)

    @cached_property
    def _stopped(self) -> frozenset[str]:
        return frozenset(w.lower() for w in self.stopwords if not (self.settings.keep_cues and _CUE.search(w)))

    @cached_property
    def _jieba(self) -> Any:
        jieba = rjieba.Jieba()  # our own, so that the lexicon reaches no other tokenizer
        for word in self.lexicon:
            jieba.add_word(word.lower(), None, None)
        return jieba
