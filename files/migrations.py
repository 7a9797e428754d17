"""Reads format version 1 as version 2. Nothing else knows about version 1, and nothing on disk changes."""

from pathlib import Path
from typing import Any

from cwsxlnet.configs.stages import stage_of

# What we wrote, but version 1 didn't list.
_UNLISTED = {
    "segmenter": ["config.json", "cws_model.bin"],
    "shard set": ["unreadable.jsonl"],
    "classifier": ["tensorboard/events.out.tfevents.*"],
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
        settings = new.pop("settings")  # of every stage, in one list
        new |= stage_of(old, settings["finetune.head"]).kept(settings)
    return new
