"""What a saved folder holds."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from cwsxlnet.api.arguments import Name
from cwsxlnet.api.results import Folder
from cwsxlnet.configs.settings import DataSettings
from cwsxlnet.files.folders import TOKENIZER, read_manifest, verify_folder
from cwsxlnet.files.storage import locate
from cwsxlnet.launcher.rendering import render_sequence
from cwsxlnet.preprocess.segmenters import segmenter_kind
from cwsxlnet.preprocess.tokenizer import SEGMENTER, Tokenizer
from cwsxlnet.preprocess.words import WordTokenizer
from cwsxlnet.shards.lanes import Lanes, tokens_needed
from cwsxlnet.shards.mixture import Mixture
from cwsxlnet.shards.shard_set import ShardSet

_LISTS = ("files", "logs", "special")
_TOTALS = ("documents", "characters", "tokens", "bytes")
_SAMPLE_SHAPES = (
    DataSettings(seq_len=128, reuse_len=64, mem_len=0, num_predict=21),
    DataSettings(seq_len=16, reuse_len=8, mem_len=0, num_predict=4),
)


def inspect(path: Name, *, verify: bool = False) -> Folder:
    """The counts and settings of any saved folder. With `verify`, every file is compared with its checksum first."""
    folder = locate(os.fspath(path))
    if verify:
        verify_folder(folder)
    facts = manifest_facts(folder)
    if facts.get("tokenizer"):
        facts["tokenizer"] = _tokenizer_facts(folder)
    if facts["kind"] == "shard set":
        facts |= _shard_facts(ShardSet(folder))
    return Folder(folder, facts)


def documents(shards: Name) -> Iterator[str]:
    """A shard set's training documents, and then its held-out ones."""
    folder = locate(os.fspath(shards))
    splits, tokenizer = ShardSet(folder).splits, Tokenizer.of(folder)
    return (document for split in splits.values() for sample in split for document in tokenizer.decode(sample))


def manifest_facts(folder: Path) -> dict[str, Any]:
    return {name: value for name, value in read_manifest(folder).items() if name not in _LISTS}


def _tokenizer_facts(owner: Path) -> dict[str, Any]:
    manifest = read_manifest(owner / TOKENIZER)
    if manifest["kind"] == "word tokenizer":
        segmenter, size = "jieba", len(WordTokenizer.of(owner).vocabulary)
    else:
        tokenizer = Tokenizer.of(owner)
        segmenter, size = segmenter_kind(tokenizer.folder / SEGMENTER), len(tokenizer.vocabulary)
    facts = {"fingerprint": manifest["fingerprint"], "segmenter": segmenter, "vocabulary": size}
    return {**facts, "cleaning": manifest["cleaning"], **manifest["settings"]}


def _shard_facts(shards: ShardSet) -> dict[str, Any]:
    facts: dict[str, Any] = {}
    for name, split in shards.splits.items():
        totals = {key: sum(getattr(shard, key) for shard in split.shards) for key in _TOTALS}
        facts[name] = {"shards": len(split.shards), **totals}
    size, tokens = (sum(facts[name][key] for name in shards.splits) for key in ("bytes", "tokens"))
    facts["bytes_per_token"] = round(size / tokens, 2)

    train = shards.splits["train"]
    if shape := next((shape for shape in _SAMPLE_SHAPES if train.tokens >= tokens_needed(shape)), None):
        batch = Lanes(Mixture([train]), shards.special, shape, count=1, seed=0).batch(0, range(1))
        facts["sample"] = render_sequence(Tokenizer.of(shards.folder).vocabulary, batch, 0)
    return facts
