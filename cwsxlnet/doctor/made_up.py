"""A shard set of made-up text, with no tokenizer."""

from pathlib import Path

import numpy as np

from cwsxlnet.configs.tokens import SpecialIds
from cwsxlnet.files.folders import checksum
from cwsxlnet.shards.format import Sample, pack_shard
from cwsxlnet.shards.shard_set import Shard, ShardSet, finish_shard_set

VOCABULARY = 14_600
SPECIAL = SpecialIds(pad=1, sep=2, cls=3, eod=4, marker=5)
_FIRST_CHARACTER = 262
_SAMPLE_TOKENS = 16_000


def made_up_shards(folder: Path, samples: int = 64) -> ShardSet:
    """Characters with Zipf's frequencies, in words of 1.7 and sentences of 30. Every call gives the same."""
    rng, size = np.random.default_rng(0), _SAMPLE_TOKENS

    def sample() -> Sample:
        return Sample(
            ids=_FIRST_CHARACTER + rng.zipf(1.3, size) % (VOCABULARY - _FIRST_CHARACTER),
            tok_id=1 + (rng.random(size) < 0.6).cumsum(),
            sentences=np.arange(0, size, 30),
            documents=np.array([0]),
        )

    path, tokens = folder / "train-0.tar", samples * size
    contents, index = pack_shard(path.stem, (sample() for _ in range(samples)))
    path.write_bytes(contents)
    shard = Shard(path.name, len(contents), documents=samples, characters=tokens, tokens=tokens, sha256=checksum(path))
    finish_shard_set(
        folder, {"train": [(shard, index)], "held_out": []}, "made up", VOCABULARY, SPECIAL, documents={"kept": samples}
    )
    return ShardSet(folder)
