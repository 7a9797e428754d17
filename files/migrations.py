"""Reads format version 1 as version 2. Nothing else knows about version 1, and nothing on disk changes."""

import hashlib
import json
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cwsxlnet.configs.stages import stage_of

# What we wrote, but version 1 didn't list.
_UNLISTED = {
    "segmenter": ["config.json", "cws_model.bin"],
    "shard set": ["unreadable.jsonl"],
    "classifier": ["tensorboard/events.out.tfevents.*"],
}

# Settings that version 1 lacked, each with the value that does what it did.
_IMPLIED = {
    "data.plain": False,
    "model.pre_norm": False,
    "model.word_dimensions": 0,
    "train.optimizer": "adamw",
    "train.adam_beta2": 0.999,
    "train.unigram_bias": False,
    "train.epochs": 0.0,
    "train.hours": 0.0,
    "finetune.min_steps": 0,
}


def from_version_1(old: dict[str, Any], folder: Path) -> dict[str, Any]:
    kind, new = old["kind"], dict(old)
    unlisted = (path for pattern in _UNLISTED.get(kind, []) for path in folder.glob(pattern))
    new["logs"] = sorted("/".join(path.parts[len(folder.parts) :]) for path in unlisted)
    if kind in ("segmenter", "run"):
        new["files"] = {}
    if kind == "shard set":
        new["files"] = new.pop("indexes")
    if kind in ("tokenizer", "word tokenizer", "classifier"):
        new["cleaning"] = 1
    if kind == "classifier":
        new["columns"] = None
    if kind in ("run", "model", "vector set", "classifier"):
        settings = _IMPLIED | new.pop("settings")  # of every stage, in one list
        new |= stage_of(old, settings["finetune.head"]).kept(settings)
    return new


# A fine-tuning that stopped under version 1 left `snapshot-<fingerprint>.safetensors`, and nothing else to say what
# job it was. So we work out what version 1 would have made of today's command, and compare fingerprints.

FINETUNING_SNAPSHOT = "snapshot-*.safetensors"
_GOOD_WORDS = "positive pos good true yes 正面 正向 正 积极 好评 好 褒义 满意 是".split()
_BAD_WORDS = "negative neg bad false no 负面 负向 负 消极 差评 差 贬义 不满意 否".split()
_NUMBER = re.compile(r"[-+]?[0-9]+(\.[0-9]*)?([eE][-+]?[0-9]{1,2})?")


def is_snapshot_of(
    snapshot: Path, model: Path, settings: Mapping[str, Any], used: Iterable[str], rows: Sequence[Sequence[Any]]
) -> bool:
    """`rows` has the (text, label) pairs for training, and those for dev. `used` names the keys that now count."""
    if any(settings[key] != _IMPLIED[key] for key in used if key in _IMPLIED):
        return False
    manifest = json.loads((model / "manifest.json").read_bytes())
    # It hashed every stage's settings. Only its own manifests list them, and the earliest lack these two.
    saved = {"finetune.layer_decay": 1.0, "finetune.frozen": 0.0} | manifest.get("settings", {})
    from_the_model = saved | {key: settings[key] for key in used if key in saved}
    from_a_config = {key: settings.get(key, value) for key, value in saved.items()}
    if saved.get("model.style") == "bert":
        from_a_config |= {key: saved[key] for key in ("data.mem_len", "data.bi_data")}
    for values in from_the_model, from_a_config:
        job = [manifest["fingerprint"], values | {"finetune.checkpoint_minutes": None}, rows]
        if snapshot.stem == f"snapshot-{_digest(json.dumps(job, sort_keys=True))[:16]}":
            return True
    return False


def dev_rows_in_version_1(cleaned_texts: Sequence[str], labels: Sequence[str], share: float) -> list[bool]:
    """Which rows it set aside when there was no dev file."""
    keys = [re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", text)) or text for text in cleaned_texts]
    by_class: dict[str, set[str]] = defaultdict(set)
    for key, label in zip(keys, labels, strict=True):
        by_class[label.casefold()].add(key)
    chosen: set[str] = set()
    for texts in by_class.values():
        wanted = max(1, round(share * len(texts)))
        chosen.update(sorted(texts, key=_digest)[: min(wanted, len(texts) - 1)])
    return [key in chosen for key in keys]


def classes_in_version_1(names: Iterable[str]) -> tuple[str, ...]:
    """In the order of the head's outputs."""

    def worst_first(name: str) -> tuple[int, float, str]:
        word, is_number = name.casefold(), _NUMBER.fullmatch(name.strip())
        return (word in _GOOD_WORDS) - (word in _BAD_WORDS), float(name) if is_number else 0, word

    return tuple(sorted(names, key=worst_first))


def snapshot_from_version_1(old: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    new = {re.sub(r"^adam\.", "optimizer.", name): array for name, array in old.items()}
    step, best_epoch, *merit = new.pop("progress")
    new["dev_logits"] = new.pop("best.dev_logits", np.empty(0))
    return new | {"step": np.array(int(step)), "best_epoch": np.array(int(best_epoch)), "merit": np.array(merit)}


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
