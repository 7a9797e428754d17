"""Cleaning rules, segmenter and vocabulary as one thing, which travels with everything made from it."""

import re
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from more_itertools import constrained_batches

from cwsxlnet.configs.settings import TokenizerSettings
from cwsxlnet.configs.tokens import CONTROL_TOK_ID, MARKER_TOK_ID, SEGMENT_A, SEGMENT_CLS
from cwsxlnet.files.folders import MANIFEST, TOKENIZER, checksums, fingerprint, read_manifest, write_manifest
from cwsxlnet.files.storage import on_disk
from cwsxlnet.preprocess.cleaning import CLEANING_VERSION, clean, cleaning_rules
from cwsxlnet.preprocess.imported_vocabulary import ImportedVocabulary
from cwsxlnet.preprocess.rewriting import raw_spans
from cwsxlnet.preprocess.segmenters import Segmenter
from cwsxlnet.preprocess.tokenizer_protocol import Control, Frame, Tokens, require_intact
from cwsxlnet.preprocess.vocabulary import Vocabulary
from cwsxlnet.runtime.errors import require
from cwsxlnet.shards.format import Ints, Sample

SEGMENTER = "segmenter"
AnyVocabulary = Vocabulary | ImportedVocabulary
_CHARACTERS_AT_ONCE = 200_000
_SENTENCE_END = re.compile(r"(?:[。！？!?；\n]|\.(?=\s))[。！？!?；”’」』）)\s]*")


@dataclass
class Tokenizer:
    folder: Path
    settings: TokenizerSettings
    vocabulary: AnyVocabulary
    fingerprint: str
    cleaning: int

    @classmethod
    def of(cls, owner: Path) -> "Tokenizer":
        """The tokenizer that a shard set, model or classifier carries. Its segmenter is opened at first use."""
        folder = on_disk(owner / TOKENIZER)
        manifest = read_manifest(folder, "tokenizer")
        settings, files = manifest["settings"], manifest["files"]
        expected = {field.name for field in fields(TokenizerSettings)}
        require(settings.keys() == expected, f"{folder / MANIFEST} is damaged: its settings are wrong.")
        require_intact(folder, manifest, _fingerprint(settings, files))
        kind = Vocabulary if Vocabulary.FILE in files else ImportedVocabulary
        vocabulary = kind((folder / kind.FILE).read_bytes())
        return cls(folder, TokenizerSettings(**settings), vocabulary, manifest["fingerprint"], manifest["cleaning"])

    @classmethod
    def portable(cls, owner: Path) -> "Tokenizer":
        """Read in full, so that it outlives its folder, and pickles."""
        tokenizer = cls.of(owner)
        tokenizer.segmenter = _PortableSegmenter(tokenizer.folder / SEGMENTER)
        return tokenizer

    @staticmethod
    def finish(folder: Path, settings: TokenizerSettings, vocabulary: AnyVocabulary) -> None:
        """Completes a folder that already holds its segmenter."""
        (folder / vocabulary.FILE).write_bytes(vocabulary.model)
        files = checksums(folder)
        identity = _fingerprint(vars(settings), files)
        write_manifest(
            folder, "tokenizer", fingerprint=identity, cleaning=CLEANING_VERSION, settings=vars(settings), files=files
        )

    @cached_property
    def segmenter(self) -> Segmenter:
        return Segmenter(self.folder / SEGMENTER)

    @property
    def vocab_size(self) -> int:
        return len(self.vocabulary)

    @property
    def frame(self) -> Frame:
        """`<cls> text <sep>` for a BERT, and `text <sep> <cls>` for an XLNet."""
        special = self.vocabulary.special
        sep = Control(special.sep, SEGMENT_A)
        if special.cls_first:
            return Frame(opening=(Control(special.cls, SEGMENT_A),), closing=(sep,))
        return Frame(closing=(sep, Control(special.cls, SEGMENT_CLS)))

    def clean(self, text: str) -> str:
        return clean(text, self.settings.simplify, self.cleaning)

    def encode(self, documents: Sequence[str]) -> Sample:
        """Cleaned documents as one run of tokens, with its words numbered from 1."""
        special = self.vocabulary.special
        # The line feed after each document becomes its <eod>.
        text = "\n".join(documents) + "\n"
        ids, character = self.vocabulary.encode_documents(documents)
        ends = character.searchsorted(np.cumsum([len(document) + 1 for document in documents]) - 1)
        ids[ends] = special.eod

        # A token belongs to the word of its first character.
        opens_word = np.diff(self.segmenter.word_starts(text).cumsum()[character], prepend=0) > 0
        opens_word[ends] = False
        tok_id = opens_word.cumsum()
        tok_id[ends] = CONTROL_TOK_ID

        starts = np.append(0, ends[:-1] + 1)
        sentences = character.searchsorted([match.end() for match in _SENTENCE_END.finditer(text)])
        sentences = sentences[sentences < len(ids)]
        sentences = np.union1d(starts, sentences[opens_word[sentences]])
        if not self.settings.markers:
            return Sample(ids, tok_id, sentences, starts)

        opens_word[starts] = False
        gaps = np.flatnonzero(opens_word)

        def past_markers(places: Ints) -> Ints:
            return places + gaps.searchsorted(places, "right")

        ids, tok_id = np.insert(ids, gaps, special.marker), np.insert(tok_id, gaps, MARKER_TOK_ID)
        return Sample(ids, tok_id, past_markers(sentences), past_markers(starts))

    def encode_each(self, texts: Sequence[str]) -> Iterator[Tokens]:
        """Of cleaned texts, without an <eod>."""
        for batch in constrained_batches(texts, _CHARACTERS_AT_ONCE, strict=False):
            sample = self.encode(batch)
            for document in sample.each_document():
                yield Tokens(sample.ids[document][:-1], sample.tok_id[document][:-1])

    def offsets(self, raw: str) -> Ints:
        """Each token's (start, stop) in the raw text. A marker's is empty, and lies where the next word starts."""
        text = self.clean(raw)
        (tokens,) = self.encode_each([text])
        is_marker = tokens.tok_id == MARKER_TOK_ID
        markers_before = is_marker.cumsum() - is_marker
        spans = self.vocabulary.spans(text)[np.arange(len(is_marker)) - markers_before]
        spans[is_marker, 1] = spans[is_marker, 0]
        return raw_spans(raw, cleaning_rules(self.cleaning, self.settings.simplify), spans)

    def words(self, text: str) -> list[str]:
        """They add up to the cleaned text."""
        starts = np.flatnonzero(self.segmenter.word_starts(text))
        return [text[start:stop] for start, stop in pairwise([*starts, len(text)])]

    def decode(self, sample: Sample) -> list[str]:
        """The documents again: with our own vocabularies, exactly as they went in."""
        return [self.vocabulary.decode(sample.ids[d][sample.tok_id[d] > 0].tolist()) for d in sample.each_document()]


class _PortableSegmenter(Segmenter):
    """LTP's models don't pickle, and open only from files. So this one keeps its files' contents."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self._files = {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}

    def __reduce__(self) -> tuple[Callable[..., Segmenter], tuple[Any, ...]]:
        return _segmenter_from, (self._files,)


def _segmenter_from(files: Mapping[str, bytes]) -> Segmenter:
    with tempfile.TemporaryDirectory() as folder:
        for name, contents in files.items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_bytes(contents)
        return _PortableSegmenter(Path(folder))


def _fingerprint(settings: Mapping[str, Any], files: Mapping[str, str]) -> str:
    """The other settings only shaped the vocabulary, which is among the files."""
    return fingerprint([settings["markers"], settings["simplify"], files])
