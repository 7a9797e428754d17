"""Cleaning rules, segmenter and vocabulary as one thing, which travels with everything made from it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path

import numpy as np
from more_itertools import constrained_batches

from cwsxlnet.configs.settings import TokenizerSettings
from cwsxlnet.configs.tokens import CONTROL_TOK_ID, MARKER_TOK_ID
from cwsxlnet.files.folders import TOKENIZER, checksums, fingerprint, read_manifest, verify, write_manifest
from cwsxlnet.files.storage import on_disk
from cwsxlnet.preprocess.cleaning import CLEANING_VERSION, clean
from cwsxlnet.preprocess.imported_vocabulary import ImportedVocabulary
from cwsxlnet.preprocess.segmenters import Segmenter
from cwsxlnet.preprocess.vocabulary import Vocabulary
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

    @classmethod
    def of(cls, owner: Path) -> "Tokenizer":
        """The tokenizer that a shard set, model or classifier carries."""
        folder = on_disk(owner / TOKENIZER)
        manifest = read_manifest(folder, "tokenizer")
        verify(folder, manifest["files"])
        kind = Vocabulary if Vocabulary.FILE in manifest["files"] else ImportedVocabulary
        vocabulary = kind((folder / kind.FILE).read_bytes())
        return cls(folder, TokenizerSettings(**manifest["settings"]), vocabulary, manifest["fingerprint"])

    @staticmethod
    def finish(folder: Path, settings: TokenizerSettings, vocabulary: AnyVocabulary) -> None:
        """Completes a folder that already holds its segmenter."""
        (folder / vocabulary.FILE).write_bytes(vocabulary.model)
        files = checksums(folder)
        identity = fingerprint([settings.markers, settings.simplify, files])
        write_manifest(
            folder, "tokenizer", fingerprint=identity, cleaning=CLEANING_VERSION, settings=vars(settings), files=files
        )

    @cached_property
    def segmenter(self) -> Segmenter:
        return Segmenter(self.folder / SEGMENTER)

    def clean(self, text: str) -> str:
        return clean(text, self.settings.simplify)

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
        return Sample(
            np.insert(ids, gaps, special.marker),
            np.insert(tok_id, gaps, MARKER_TOK_ID),
            *(offsets + gaps.searchsorted(offsets, "right") for offsets in (sentences, starts)),
        )

    def encode_each(self, texts: Sequence[str]) -> Iterator[tuple[Ints, Ints]]:
        """Each cleaned text's ids and `tok_id`, without an <eod>."""
        for batch in constrained_batches(texts, _CHARACTERS_AT_ONCE, strict=False):
            sample = self.encode(batch)
            yield from ((sample.ids[d][:-1], sample.tok_id[d][:-1]) for d in sample.each_document())

    def words(self, text: str) -> list[str]:
        """They add up to the cleaned text."""
        return [text[a:b] for a, b in pairwise([*np.flatnonzero(self.segmenter.word_starts(text)), len(text)])]

    def decode(self, sample: Sample) -> list[str]:
        """The documents again: with our own vocabularies, exactly as they went in."""
        return [self.vocabulary.decode(sample.ids[d][sample.tok_id[d] > 0].tolist()) for d in sample.each_document()]
