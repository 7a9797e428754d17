"""A Hugging Face XLNet or BERT as a CWSXLNet that starts out computing the same."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers import AutoConfig, AutoTokenizer, BertForMaskedLM, XLNetLMHeadModel

from cwsxlnet.configs.settings import DataSettings, FinetuneSettings, ModelSettings, Settings, TrainSettings
from cwsxlnet.configs.tokens import SpecialIds
from cwsxlnet.files.folders import TOKENIZER
from cwsxlnet.files.outputs import OutputFolder
from cwsxlnet.files.saved import WEIGHTS, seal
from cwsxlnet.model.convert import from_bert, from_xlnet
from cwsxlnet.model.encoder import ACTIVATIONS, NORM_EPSILON
from cwsxlnet.model.language_model import LanguageModel
from cwsxlnet.model.weights import save_tensors
from cwsxlnet.preprocess.imported_vocabulary import ImportedVocabulary
from cwsxlnet.preprocess.segmenters import install_segmenter
from cwsxlnet.preprocess.tokenizer import SEGMENTER, Tokenizer
from cwsxlnet.runtime.errors import UserError, headline, require

log = logging.getLogger(__name__)

# What our encoder takes for granted.
_ASSUMED = {
    "layer_norm_eps": NORM_EPSILON,
    "tie_word_embeddings": True,
    "position_embedding_type": "absolute",
    "is_decoder": False,
    "type_vocab_size": 2,
    "attn_type": "bi",
    "clamp_len": -1,
}


def import_model(source: str, files: Path, out: OutputFolder, segmenter: str, layers: int | None) -> None:
    """`source` is what the user called the model, and `files` where it is."""
    config = _load(AutoConfig, files, trust_remote_code=False)
    settings = _settings(source, config, layers)
    with out.building() as folder:
        install_segmenter(segmenter, folder / TOKENIZER / SEGMENTER)
        tokenizer = _load(AutoTokenizer, files, trust_remote_code=False)
        require(len(tokenizer) > len(tokenizer.all_special_ids), f"{source} lacks its tokenizer's vocabulary.")
        require(len(tokenizer) <= config.vocab_size, f"{source} has more tokens than embeddings.")
        vocabulary = _vocabulary(tokenizer, is_bert=settings.model.style == "bert")
        Tokenizer.finish(folder / TOKENIZER, settings.tokenizer, vocabulary)

        weights = _weights(files, settings.model, tokenizer.mask_token_id)
        for by_token in "encoder.embedding.weight", "decoder.bias":  # some have rows that no token uses
            weights[by_token] = weights[by_token][: len(vocabulary)]
        with torch.device("meta"):
            shapes = dict(LanguageModel(settings.model, len(vocabulary)).named_parameters())
        weights = {name: weights.get(name, torch.zeros(like.shape)).clone() for name, like in shapes.items()}
        save_tensors(weights, folder / WEIGHTS)
        parameters = sum(tensor.numel() for tensor in weights.values())
        seal(folder, "model", settings, parameters=parameters, step=0, imported_from=source)


def _settings(source: str, config: Any, layers: int | None) -> Settings:
    kind, most = config.model_type, getattr(config, "num_hidden_layers", 0)
    require(kind in ("bert", "xlnet"), f"{source} is a {kind}. Only an XLNet, or a model built as a BERT, will do.")
    require((layers or most) <= most, f"--layers is {layers}, but {source} has {most}.")
    for name, value in _ASSUMED.items():
        require(getattr(config, name, value) == value, f"{source} can't be imported: its {name} is not {value}.")
    activation = config.hidden_act if kind == "bert" else config.ff_activation
    require(activation in ACTIVATIONS, f"{source} can't be imported: its activation is {activation}.")

    inner = config.intermediate_size if kind == "bert" else config.d_inner
    model = ModelSettings(layers or most, config.hidden_size, config.num_attention_heads, inner, activation)
    settings = Settings(model=model, train=TrainSettings(learning_rate=5e-5))
    if kind == "xlnet":
        return settings
    length = min(config.max_position_embeddings, settings.data.seq_len)
    return replace(
        settings,
        model=replace(model, style="bert", max_positions=config.max_position_embeddings),
        data=DataSettings(
            seq_len=length, reuse_len=length // 2, mem_len=0, bi_data=False, num_predict=length // 6, perm_size=length
        ),
        # Freezing the lowest third costs no measurable accuracy (docs/results.md). Deeper models want lower rates.
        finetune=FinetuneSettings(window=length, frozen=0.33, learning_rate=1e-4 * min(1, 6 / model.n_layer)),
    )


def _vocabulary(tokenizer: Any, is_bert: bool) -> ImportedVocabulary:
    pad, sep, cls = tokenizer.pad_token_id, tokenizer.sep_token_id, tokenizer.cls_token_id
    eod = tokenizer.get_vocab().get("<eod>", sep)  # a BERT has none
    special = SpecialIds(pad=pad, eod=eod, sep=sep, cls=cls, marker=pad, cls_first=is_bert)
    return ImportedVocabulary.of(tokenizer.backend_tokenizer, special, tokenizer.unk_token_id)


def _weights(source: Path, model: ModelSettings, mask_id: int) -> dict[str, torch.Tensor]:
    kind = BertForMaskedLM if model.style == "bert" else XLNetLMHeadModel
    theirs, report = _load(kind, source, dtype=torch.float32, output_loading_info=True)
    # transformers fills in what is missing with random numbers.
    missing = sorted(name for name in report["missing_keys"] if name.startswith(theirs.base_model_prefix))
    require(not missing, f"{source} lacks {len(missing)} of its weights, such as {missing[:1]}.")
    if report["missing_keys"]:
        log.warning("%s has no prediction head. Fine-tuning needs none; pre-training will have to learn one.", source)
    if model.style == "bert":
        return from_bert(theirs.state_dict(), model.n_layer, model.n_head, mask_id)
    return from_xlnet(theirs.state_dict(), model.n_layer)


def _load(kind: Any, folder: Path, **options: Any) -> Any:
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    try:
        with torch.random.fork_rng([]):  # it draws weights for what the files lack
            return kind.from_pretrained(folder, local_files_only=True, **options)
    except Exception as error:  # it raises its own, `tokenizers`', PyTorch's and the system's
        part = "tokenizer" if kind is AutoTokenizer else "config.json" if kind is AutoConfig else "weights"
        raise UserError(f"The {part} in {folder} could not be loaded: {headline(error)}") from None
    finally:
        transformers.logging.set_verbosity(verbosity)
