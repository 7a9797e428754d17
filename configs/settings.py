"""Every setting, with the `base` preset as its default. docs/settings.md explains them to users.

These are plain dataclasses so that the model imports without pydantic; `loading.py` checks types and ranges.
"""

from dataclasses import dataclass, field
from typing import Any, Literal

from cwsxlnet.runtime.errors import require

Precision = Literal["auto", "fp32", "bf16", "fp16"]
Backend = Literal["auto", "reference", "cpu", "triton"]
EncoderHead = Literal["bigru-attention", "cls", "mean"]
WordHead = Literal["cnn-bilstm-attention", "cnn-bilstm", "cnn", "bilstm", "lstm", "svm"]


def bounded(default: float, **bounds: float) -> Any:
    """A field with pydantic's `gt`, `ge`, `lt` and `le` limits."""
    return field(default=default, metadata=bounds)


@dataclass(frozen=True)
class TokenizerSettings:
    markers: bool = False  # the paper's ▁ between words
    simplify: bool = False  # traditional to simplified characters
    max_characters: int = bounded(14_000, gt=0, le=50_000)  # rarer ones are spelled in bytes
    subwords: int = bounded(1_000, ge=0, le=15_000)  # pieces of Latin and digit runs


@dataclass(frozen=True)
class PreprocessSettings:
    documents: Literal["auto", "lines", "blocks"] = "auto"  # in plain text: one a line, or between blank lines
    held_out: float = bounded(0.01, ge=0, le=0.5)  # share of documents
    max_held_out_characters: int = bounded(2_000_000, gt=0)  # lowers that share in a large corpus
    shard_characters: int = bounded(1_000_000, gt=0)  # one unit of work, and so one shard
    max_unreadable: float = bounded(0.01, ge=0, le=1)  # share of records, above which the job fails


@dataclass(frozen=True, kw_only=True)
class DataSettings:
    plain: bool = False  # running text, each token read once, in place of `reuse | A <sep> B <sep> <cls>`
    seq_len: int = bounded(512, gt=0)
    reuse_len: int = bounded(256, gt=0)  # how far a lane moves on in a step, unless it is plain
    mem_len: int = bounded(384, ge=0)
    bi_data: bool = True  # odd lanes read backwards
    mask_alpha: int = bounded(6, gt=0)  # of every `mask_alpha` words...
    mask_beta: int = bounded(1, gt=0)  # ...about `mask_beta` are targets
    num_predict: int = bounded(85, ge=2)  # most target tokens in a sequence
    perm_size: int = bounded(256, gt=0)  # the order is shuffled within blocks of this length

    def __post_init__(self) -> None:
        require(
            not (self.plain and (self.mem_len or self.bi_data)),
            "data.plain=true needs data.mem_len=0 and data.bi_data=false.",
        )
        require(
            self.plain or self.seq_len >= self.reuse_len + 5,
            f"data.seq_len ({self.seq_len}) must exceed data.reuse_len ({self.reuse_len}) by at least 5, "
            "to leave room for A <sep> B <sep> <cls>.",
        )
        require(
            self.num_predict <= self.seq_len - 3,
            f"data.num_predict ({self.num_predict}) is more than the text in data.seq_len ({self.seq_len}).",
        )
        require(self.mask_beta <= self.mask_alpha, "data.mask_beta can't exceed data.mask_alpha.")

    @property
    def stride(self) -> int:
        """The new tokens in each sequence."""
        return self.seq_len if self.plain else self.reuse_len


@dataclass(frozen=True)
class ModelSettings:
    n_layer: int = bounded(6, gt=0)
    d_model: int = bounded(768, gt=0)
    n_head: int = bounded(12, gt=0)
    d_inner: int = bounded(3072, gt=0)
    activation: Literal["gelu", "relu"] = "gelu"
    style: Literal["xlnet", "bert"] = "xlnet"  # bert adds the parts that an imported BERT needs
    max_positions: int = bounded(512, gt=0)  # a BERT's absolute positions
    word_bias: Literal["learned", "off"] | float = "learned"  # a number is a fixed bias, in logit units
    pre_norm: bool = False  # normalise what attention and the feed-forward read, and not what they add to
    word_dimensions: int = bounded(0, ge=0, le=1024)  # of the word vector that each token is given; 0 for none
    dropout: float = bounded(0.1, ge=0, le=0.9)
    attention_dropout: float = bounded(0.1, ge=0, le=0.9)
    attention: Backend = "auto"

    def __post_init__(self) -> None:
        require(
            self.d_model % self.n_head == 0 and self.d_model % 2 == 0,
            f"model.d_model ({self.d_model}) must be even and a multiple of model.n_head ({self.n_head}).",
        )
        require(
            self.style == "xlnet" or not (self.pre_norm or self.word_dimensions),
            "model.style=bert has neither model.pre_norm nor model.word_dimensions.",
        )

    @property
    def d_head(self) -> int:
        return self.d_model // self.n_head


@dataclass(frozen=True)
class TrainSettings:
    steps: int = bounded(100_000, gt=0)
    epochs: float = bounded(0.0, ge=0)  # above 0, this and...
    hours: float = bounded(0.0, ge=0)  # ...this decide the steps, by whichever is reached first
    batch_size: int = bounded(8, gt=0)  # over all ranks: the number of lanes
    micro_batch_size: Literal["auto"] | int = "auto"
    optimizer: Literal["adamw", "muon"] = "adamw"  # Muon takes the layers' matrices, and leaves AdamW the rest
    learning_rate: float = bounded(1e-4, gt=0)
    word_bias_learning_rate: float = bounded(1e-2, ge=0)
    warmup: float = bounded(0.05, ge=0, lt=1)  # share of the steps; the rest decay linearly
    weight_decay: float = bounded(0.01, ge=0)
    adam_beta2: float = bounded(0.999, gt=0, lt=1)
    adam_epsilon: float = bounded(1e-6, gt=0)
    unigram_bias: bool = False  # start the output's bias from the tokens' frequencies
    word_tokens: int = bounded(100_000_000, gt=0)  # read, over all passes, to learn a new model's word vectors
    max_words: int = bounded(150_000, gt=0)  # the commonest get a vector
    clip: float = bounded(1.0, ge=0)  # largest gradient norm; 0 turns clipping off
    zero_stage: int = bounded(1, ge=1, le=3)
    precision: Precision = "auto"
    recompute: Literal["auto"] | bool = "auto"  # activation checkpointing
    compile: Literal["auto"] | bool = "auto"
    seed: int = bounded(0, ge=0)
    log_every: int = bounded(10, gt=0)
    eval_every: int = bounded(1_000, gt=0)
    eval_batches: int = bounded(16, gt=0)
    checkpoint_every: int = bounded(1_000, gt=0)
    checkpoint_minutes: float = bounded(30.0, gt=0)
    keep_checkpoints: int = bounded(2, gt=0)
    timeout_minutes: float = bounded(10.0, gt=0)  # for a silent rank; it must cover the writing of a checkpoint

    def __post_init__(self) -> None:
        size = self.micro_batch_size
        require(
            size == "auto" or (size > 0 and self.batch_size % size == 0),
            f"train.micro_batch_size ({size}) must be auto or divide train.batch_size ({self.batch_size}).",
        )


@dataclass(frozen=True)
class WordSettings:
    """How the light system turns a text into words."""

    chinese_only: bool = False  # drop everything but Han characters
    keep_cues: bool = True  # negation, contrast, punctuation and emoticons outlive the stop list
    spell_rare: bool = True  # a word without a vector is read as its characters
    min_characters: int = bounded(1, gt=0)  # shorter texts are not trained on


@dataclass(frozen=True)
class Word2vecSettings:
    dimensions: int = bounded(150, gt=0, le=4096)
    window: int = bounded(5, gt=0)
    min_count: int = bounded(5, gt=0)
    negative: int = bounded(5, gt=0)
    epochs: int = bounded(10, gt=0)
    seed: int = bounded(0, ge=0, lt=2**32)


@dataclass(frozen=True)
class FinetuneSettings:
    head: Literal[EncoderHead, WordHead] = "bigru-attention"
    epochs: int = bounded(3, gt=0)
    min_steps: int = bounded(0, ge=0)  # few rows get more epochs, to make up this many
    patience: int = bounded(2, gt=0)  # epochs without a better dev score, after which training ends
    batch_size: int = bounded(32, gt=0)
    window: int = bounded(512, ge=8)  # in tokens; a longer text is read in several windows
    learning_rate: float = bounded(5e-5, ge=0)  # of the encoder, or the word vectors
    layer_decay: float = bounded(1.0, gt=0, le=1)  # each layer's rate, as a share of the rate of the one above
    frozen: float = bounded(0.0, ge=0, le=1)  # share of the layers, from the bottom, that stay as they are
    head_learning_rate: float = bounded(1e-3, gt=0)
    word_bias_learning_rate: float = bounded(1e-2, ge=0)
    warmup: float = bounded(0.1, ge=0, lt=1)
    weight_decay: float = bounded(0.01, ge=0)
    clip: float = bounded(1.0, gt=0)
    gru_units: int = bounded(128, gt=0)
    gru_dropout: float = bounded(0.1, ge=0, le=0.9)
    filters: int = bounded(512, gt=0)  # for each kernel width
    pool: int = bounded(4, gt=0)  # words to a step of the BiLSTM that follows a CNN
    lstm_units: int = bounded(128, gt=0)
    word_dropout: float = bounded(0.0, ge=0, le=0.9)  # whole word vectors
    vector_dropout: float = bounded(0.0, ge=0, le=0.9)  # their single dimensions
    dropout: float = bounded(0.1, ge=0, le=0.9)  # before the output layer
    adversarial: float = bounded(0.0, ge=0)  # the size of a worst-case nudge to each text, in token vectors
    balance: float = bounded(0.25, ge=0, le=1)  # a rare class weighs at least this share of the largest
    dev_share: float = bounded(0.1, gt=0, le=0.5)  # taken from the training rows when there is no dev file
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    checkpoint_minutes: float = bounded(5.0, gt=0)
    seed: int = bounded(0, ge=0)


@dataclass(frozen=True)
class Settings:
    tokenizer: TokenizerSettings = TokenizerSettings()
    preprocess: PreprocessSettings = PreprocessSettings()
    data: DataSettings = DataSettings()
    model: ModelSettings = ModelSettings()
    train: TrainSettings = TrainSettings()
    words: WordSettings = WordSettings()
    word2vec: Word2vecSettings = Word2vecSettings()
    finetune: FinetuneSettings = FinetuneSettings()

    __pydantic_config__ = {"allow_inf_nan": False}  # noqa: RUF012
