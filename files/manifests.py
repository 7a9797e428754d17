"""What each kind of manifest must hold, so that a damaged one is named where it is opened."""

from functools import cache
from pathlib import Path
from typing import Any, Literal, TypedDict

from pydantic import TypeAdapter, ValidationError

from cwsxlnet.runtime.errors import UserError

Kind = Literal[
    "segmenter", "tokenizer", "word tokenizer", "shard set", "run", "checkpoint", "model", "vector set", "classifier"
]


class _Folder(TypedDict):
    files: dict[str, str]  # each one's SHA-256
    logs: list[str]  # ours too, but nothing depends on them


class _Settings(TypedDict):
    architecture: dict[str, Any]
    training: dict[str, Any]
    defaults: dict[str, Any]


class _TokenizerSettings(TypedDict):
    markers: bool
    simplify: bool


class _Tokenizer(_Folder):
    fingerprint: str
    cleaning: int
    settings: _TokenizerSettings


class _WordSettings(TypedDict):
    chinese_only: bool
    keep_cues: bool
    spell_rare: bool


class _WordTokenizer(_Folder):
    fingerprint: str
    cleaning: int
    settings: _WordSettings


class _Shard(TypedDict):
    name: str
    bytes: int
    documents: int
    characters: int
    tokens: int
    sha256: str


class _SpecialIds(TypedDict):
    pad: int
    sep: int
    cls: int
    eod: int
    marker: int
    cls_first: bool


class _ShardSet(_Folder):
    fingerprint: str
    tokenizer: str
    vocab_size: int
    special: _SpecialIds
    documents: dict[str, Any]
    train: list[_Shard]
    held_out: list[_Shard]


class _Run(_Folder, _Settings):
    shards: str
    init: str | None


class _Progress(TypedDict):
    step: int
    skipped: int
    skipped_in_a_row: int
    since_log: dict[str, float]


class _Checkpoint(_Folder):
    state: _Progress
    scaler: dict[str, float]


class _Weights(_Folder, _Settings):
    fingerprint: str
    tokenizer: str | None


class _Model(_Weights):
    step: int


class _Classifier(_Weights):
    runtime: Literal["pytorch", "onnx", "linear"]
    labels: list[str]
    positive: str | None
    temperature: float
    model: str
    cleaning: int
    columns: dict[str, Any] | None
    data: dict[str, Any]


_SHAPES: dict[str, Any] = {
    "segmenter": _Folder,
    "tokenizer": _Tokenizer,
    "word tokenizer": _WordTokenizer,
    "shard set": _ShardSet,
    "run": _Run,
    "checkpoint": _Checkpoint,
    "model": _Model,
    "vector set": _Weights,
    "classifier": _Classifier,
}
KINDS = frozenset(_SHAPES)


def require_whole(manifest: dict[str, Any], path: Path) -> None:
    try:
        _checker(manifest["kind"]).validate_python(manifest, strict=True)
    except ValidationError as error:
        first = error.errors()[0]
        fault = "missing" if first["type"] == "missing" else "wrong"
        raise UserError(f"{path} is damaged: its {'.'.join(map(str, first['loc']))} is {fault}.") from None
    if manifest["kind"] == "tokenizer" and not any(name.startswith("vocabulary.") for name in manifest["files"]):
        raise UserError(f"{path} is damaged: it lists no vocabulary.")


@cache
def _checker(kind: str) -> TypeAdapter[Any]:
    return TypeAdapter(_SHAPES[kind])
