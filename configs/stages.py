"""Which settings each stage uses, and which of them a saved folder keeps."""

import difflib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any, get_args

from cwsxlnet.configs.settings import EncoderHead, Settings
from cwsxlnet.runtime.errors import UserError

TFIDF = "tfidf"
Keys = tuple[str, ...]


def _keys(section: str, names: str = "") -> Keys:
    """These of a section, or else all of it."""
    chosen = names.split() or [field.name for field in fields(getattr(Settings, section))]
    return tuple(f"{section}.{name}" for name in chosen)


@dataclass(frozen=True)
class Stage:
    name: str  # as a message calls it
    architecture: Keys = ()  # what the saved weights mean
    training: Keys = ()  # how they are arrived at
    defaults: Keys = ()  # of a later stage, handed on from the preset

    @property
    def uses(self) -> Keys:
        return self.architecture + self.training

    def require_used(self, typed: Iterable[str]) -> None:
        """A preset or a file may span stages, but a key that someone typed must have an effect."""
        for key in typed:
            if key in self.uses:
                continue
            advice = f"Did you mean {nearest(key, self.uses)}?"
            owners = [stage.name for stage in (PREPROCESS, PRETRAIN, WORD2VEC, FINETUNE) if key in stage.uses]
            if not owners:
                raise UserError(f"Unknown setting {key}. {advice}")
            if not self.name.startswith(owners[0]):
                advice = f"It is a setting of {owners[0]}. {advice}"
            raise UserError(f"{self.name} doesn't use {key}. {advice}")

    def kept(self, values: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
        """The three parts of a manifest."""
        parts = {"architecture": self.architecture, "training": self.training, "defaults": self.defaults}
        return {part: {key: values[key] for key in keys if key in values} for part, keys in parts.items()}


def nearest(key: str, known: Iterable[str]) -> str:
    """The same name in another section comes before a similar one."""
    known = list(known)
    namesakes = [other for other in known if other.partition(".")[2] == key.rpartition(".")[2]]
    return difflib.get_close_matches(key, namesakes or known, n=1, cutoff=0)[0]


ENCODER = _keys(
    "model", "n_layer d_model n_head d_inner activation style max_positions word_bias pre_norm word_dimensions"
)
VECTORS = _keys("words") + _keys("word2vec", "dimensions")
_RUNNING_AN_ENCODER = _keys("model", "dropout attention_dropout attention")
_ANY_CLASSIFIER = _keys("finetune", "balance dev_share seed")
_ANY_NETWORK = _ANY_CLASSIFIER + _keys(
    "finetune",
    "epochs min_steps patience batch_size learning_rate head_learning_rate warmup weight_decay clip dropout "
    "adversarial precision checkpoint_minutes",
)
_ON_AN_ENCODER = _keys("finetune", "layer_decay frozen word_bias_learning_rate")
_ON_VECTORS = _keys("finetune", "word_dropout vector_dropout")


def finetuning(head: str) -> Stage:
    """For one head, or for `TFIDF`."""
    if head == TFIDF:
        return Stage(f"finetune --model {TFIDF}", training=_ANY_CLASSIFIER)
    name = f"finetune --head {head}"
    if head == "svm":
        return Stage(name, (*VECTORS, "finetune.head"), _ANY_CLASSIFIER)
    architecture = _keys("finetune", "head window")
    if head in get_args(EncoderHead):
        training = _ANY_NETWORK + _ON_AN_ENCODER + _RUNNING_AN_ENCODER
        if head == "mean":  # the others would find holes in their sequences
            training += ("finetune.word_dropout",)
        if "gru" in head:
            architecture += ("finetune.gru_units",)
            training += ("finetune.gru_dropout",)
        return Stage(name, ENCODER + architecture, training)
    if "cnn" in head:
        architecture += _keys("finetune", "filters pool")
    if "lstm" in head:
        architecture += ("finetune.lstm_units",)
    return Stage(name, VECTORS + architecture, _ANY_NETWORK + _ON_VECTORS)


_ENCODER_DEFAULTS = _keys("finetune", "head window gru_units gru_dropout word_dropout") + _ANY_NETWORK + _ON_AN_ENCODER
_VECTOR_DEFAULTS = _keys("finetune", "head window filters pool lstm_units") + _ANY_NETWORK + _ON_VECTORS

PREPROCESS = Stage("preprocess", _keys("tokenizer"), _keys("preprocess"))
PREPROCESS_AGAIN = Stage("preprocess --tokenizer", training=_keys("preprocess"))
PRETRAIN = Stage("pretrain", ENCODER, _RUNNING_AN_ENCODER + _keys("data") + _keys("train"), _ENCODER_DEFAULTS)
IMPORT = Stage("import", ENCODER, defaults=PRETRAIN.training + _ENCODER_DEFAULTS)
WORD2VEC = Stage(
    "word2vec",
    VECTORS,
    _keys("word2vec", "window min_count negative epochs seed") + _keys("preprocess", "documents max_unreadable"),
    _VECTOR_DEFAULTS,
)
FINETUNE = Stage("finetune", ENCODER + VECTORS, _keys("finetune") + _RUNNING_AN_ENCODER)  # until the head is known


def stage_of(manifest: Mapping[str, Any], head: str) -> Stage:
    """The one that wrote a run, a model, a vector set or a classifier. Only the last has a head."""
    if manifest["kind"] == "classifier":
        return finetuning(TFIDF if manifest.get("model") == TFIDF else head)
    if manifest["kind"] == "vector set":
        return WORD2VEC
    return IMPORT if "imported_from" in manifest else PRETRAIN
