"""`cwsxlnet inspect`: what a saved folder holds."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from cwsxlnet.configs.settings import DataSettings
from cwsxlnet.files.folders import TOKENIZER, read_manifest, verify
from cwsxlnet.launcher.rendering import render_sequence
from cwsxlnet.preprocess.segmenters import segmenter_kind
from cwsxlnet.preprocess.tokenizer import SEGMENTER, Tokenizer
from cwsxlnet.preprocess.words import WordTokenizer
from cwsxlnet.shards.lanes import Lanes, tokens_needed
from cwsxlnet.shards.mixture import Mixture
from cwsxlnet.shards.shard_set import ShardSet

_TOTALS = ("documents", "characters", "tokens", "bytes")
_SAMPLE_SHAPES = (
    DataSettings(seq_len=128, reuse_len=64, mem_len=0, num_predict=21),
    DataSettings(seq_len=16, reuse_len=8, mem_len=0, num_predict=4),
)


def describe(path: Path, check: bool = False) -> dict[str, Any]:
    """The manifest, less its long lists. With `check`, every file is compared with its checksum first."""
    facts = read_manifest(path)
    files = facts.pop("files", {})
    if check:
        verify(path, files)
    if (path / TOKENIZER).exists():
        facts["tokenizer"] = _describe_tokenizer(path)
    if facts["kind"] != "shard set":
        return facts

    shards = ShardSet(path)
    if check:
        shards.verify()
    del facts["special"]
    for name, split in shards.splits.items():
        totals = {key: sum(getattr(shard, key) for shard in split.shards) for key in _TOTALS}
        facts[name] = {"shards": len(split.shards), **totals}
    facts["bytes_per_token"] = round(
        sum(facts[s]["bytes"] for s in shards.splits) / sum(facts[s]["tokens"] for s in shards.splits), 2
    )
    for shape in _SAMPLE_SHAPES:
        if shards.splits["train"].tokens >= tokens_needed(shape):
            batch = Lanes(Mixture([shards.splits["train"]]), shards.special, shape, count=1, seed=0).batch(0, range(1))
            return facts | {"sample": render_sequence(Tokenizer.of(path).vocabulary, batch, 0)}
    return facts


def _describe_tokenizer(owner: Path) -> dict[str, Any]:
    manifest = read_manifest(owner / TOKENIZER)
    tokenizer = WordTokenizer.of(owner) if manifest["kind"] == "word tokenizer" else Tokenizer.of(owner)
    return {
        "fingerprint": manifest["fingerprint"],
        "segmenter": segmenter_kind(tokenizer.folder / SEGMENTER) if isinstance(tokenizer, Tokenizer) else "jieba",
        "vocabulary": len(tokenizer.vocabulary),
        **manifest["settings"],
    }


def documents(path: Path) -> Iterator[str]:
    """Training documents, then held-out ones, each on one line."""
    shards, tokenizer = ShardSet(path), Tokenizer.of(path)
    for split in shards.splits.values():
        for sample in split:
            yield from (document.replace("\n", " ") for document in tokenizer.decode(sample))
