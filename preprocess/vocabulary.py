"""A lossless SentencePiece vocabulary: a token for each common character, sub-words for Latin and digit runs,
and bytes for the rest."""

import io
import re
import tempfile
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
import sentencepiece
from sentencepiece.sentencepiece_model_pb2 import ModelProto

from cwsxlnet.configs.settings import TokenizerSettings
from cwsxlnet.configs.tokens import SpecialIds
from cwsxlnet.shards.format import Ints

# The order gives the paper's ids to <sep> and <cls>; <unk> is 0, and never used.
_CONTROL = {"pad": "<pad>", "eod": "<eod>", "sep": "<sep>", "cls": "<cls>", "marker": "<tok>"}
_RUN = re.compile(r"[A-Za-z]{2,16}|[0-9]{2,4}")
# SentencePiece gives these meanings of its own, so they are always spelled in bytes.
_RESERVED = "▁▅⁇"
_MAX_RUNS = 200_000


class Vocabulary:
    FILE = "vocabulary.model"

    def __init__(self, model: bytes) -> None:
        self.model = model
        self._processor = processor = sentencepiece.SentencePieceProcessor(model_proto=model)
        self.special = SpecialIds(**{role: processor.piece_to_id(p) for role, p in _CONTROL.items()}, cls_first=False)
        self._bytes = [
            bytes([int(piece.piece[1:-1], 16)]) if piece.type == piece.BYTE else piece.piece.encode()
            for piece in ModelProto.FromString(model).pieces
        ]
        self._bytes[self.special.marker] = "▁".encode()
        # In UTF-8, every byte but 10xxxxxx starts a character.
        self._starts = np.array([sum(byte >> 6 != 2 for byte in piece) for piece in self._bytes])

    def __reduce__(self) -> tuple[type["Vocabulary"], tuple[bytes]]:
        return Vocabulary, (self.model,)

    def __len__(self) -> int:
        return len(self._bytes)

    def encode(self, text: str) -> tuple[Ints, Ints]:
        """The ids, and the offset of the character in which each begins."""
        ids = np.array(self._processor.encode(text), np.int32)
        begun = self._starts[ids]
        # A byte that begins no character lies in the one that began last.
        return ids, begun.cumsum() - np.maximum(begun, 1)

    def spans(self, text: str) -> Ints:
        """Each token's (start, stop). The bytes of a rare character all have that character's."""
        ids, starts = self.encode(text)
        return np.column_stack([starts, self._starts[ids].cumsum()])

    def encode_documents(self, documents: Sequence[str]) -> tuple[Ints, Ints]:
        """As `encode`, for the documents with a line feed after each, which is always a token of its own."""
        return self.encode("\n".join(documents) + "\n")

    def decode(self, ids: Iterable[int]) -> str:
        """Control tokens and markers are spelled out."""
        return b"".join(map(self._bytes.__getitem__, ids)).decode(errors="replace")


def count_pieces(text: str) -> Counter[str]:
    """What a vocabulary is trained from: each character, and each run of Latin letters or digits."""
    counts = np.bincount(code_points(text))
    characters = {chr(code): int(counts[code]) for code in np.flatnonzero(counts)}
    return Counter(characters) + Counter(_RUN.findall(text))


def train_vocabulary(counts: Mapping[str, int], settings: TokenizerSettings) -> Vocabulary:
    ranked = sorted(counts, key=lambda piece: (-counts[piece], piece))
    characters = [piece for piece in ranked if len(piece) == 1 and not piece.isspace() and piece not in _RESERVED]
    characters = characters[: settings.max_characters]
    known = set(characters)
    runs = [piece for piece in ranked if len(piece) > 1 and known.issuperset(piece)][:_MAX_RUNS]

    model = io.BytesIO()
    with tempfile.TemporaryDirectory() as folder:
        # Each character is a line of its own, so no two Han characters can ever merge. Flattening the
        # counts keeps the trainer from taking a rare character for a rounding error.
        lines = [f"{piece}\t1\n" for piece in characters or "a"] + [f"{run}\t{counts[run]}\n" for run in runs]
        Path(folder, "counts.tsv").write_text("".join(lines), encoding="utf-8")
        sentencepiece.SentencePieceTrainer.train(
            input=[str(Path(folder, "counts.tsv"))],
            input_format="tsv",
            model_writer=model,
            model_type="bpe",
            vocab_size=1 + len(_CONTROL) + 256 + max(1, len(characters)) + settings.subwords,
            hard_vocab_limit=False,
            character_coverage=1.0,
            byte_fallback=True,
            normalization_rule_name="identity",
            add_dummy_prefix=False,
            remove_extra_whitespaces=False,
            control_symbols=list(_CONTROL.values()),
            bos_id=-1,
            eos_id=-1,
            num_threads=1,
            minloglevel=2,
        )
    proto = ModelProto.FromString(model.getvalue())
    # The trainer insists on turning spaces into ▁, which would confuse the two.
    proto.normalizer_spec.escape_whitespaces = False
    proto.trainer_spec.ClearField("input")  # a temporary path would change the fingerprint
    return Vocabulary(proto.SerializeToString())


def code_points(text: str) -> Ints:
    return np.frombuffer(text.encode("utf-32-le"), "<u4")
