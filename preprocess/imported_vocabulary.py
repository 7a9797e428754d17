"""The vocabulary of an imported model. It reads text as its source does, and so is not lossless."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict

import numpy as np
import tokenizers

from cwsxlnet.configs.tokens import SpecialIds
from cwsxlnet.shards.format import Ints


class ImportedVocabulary:
    FILE = "vocabulary.json"

    def __init__(self, model: bytes) -> None:
        self.model, fields = model, json.loads(model)
        self.special = SpecialIds(**fields["special"])
        self._unknown: int = fields["unknown"]
        self._source = source = tokenizers.Tokenizer.from_str(json.dumps(fields["tokenizer"]))
        source.no_padding()
        source.no_truncation()
        source.encode_special_tokens = True  # a text that says [SEP] means those five characters
        self._control = [number for number, token in source.get_added_tokens_decoder().items() if token.special]

    @classmethod
    def of(cls, source: tokenizers.Tokenizer, special: SpecialIds, unknown: int) -> "ImportedVocabulary":
        fields = {"special": asdict(special), "unknown": unknown, "tokenizer": json.loads(source.to_str())}
        return cls(json.dumps(fields, ensure_ascii=False, sort_keys=True).encode())

    def __reduce__(self) -> tuple[type["ImportedVocabulary"], tuple[bytes]]:
        return ImportedVocabulary, (self.model,)  # the library's own pickle forgets `encode_special_tokens`

    def __len__(self) -> int:
        return int(self._source.get_vocab_size())

    def encode_documents(self, documents: Sequence[str]) -> tuple[Ints, Ints]:
        """The ids, and the character at which each begins, for the documents with a line feed after each."""
        ids: list[int] = []
        characters: list[int] = []
        start = 0
        for document, found in zip(
            documents, self._source.encode_batch(documents, add_special_tokens=False), strict=True
        ):
            offsets = [min(first, len(document) - 1) for first, _ in found.offsets] or [0]
            ids += [*(found.ids or [self._unknown]), self._unknown]
            characters += [start + offset for offset in (*offsets, len(document))]
            start += len(document) + 1
        # XLNet's control tokens are also ordinary pieces, which a text could spell.
        return np.where(np.isin(ids, self._control), self._unknown, ids), np.maximum.accumulate(characters)

    def spans(self, text: str) -> Ints:
        """Each token's (start, stop). If the source reads nothing in a text, one unknown token stands for it."""
        return np.array(self._source.encode(text, add_special_tokens=False).offsets or [(0, len(text))])

    def decode(self, ids: Iterable[int]) -> str:
        return "".join(str(self._source.id_to_token(number)).removeprefix("##") for number in ids)
