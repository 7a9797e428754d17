"""A tiny random Electra, saved as LTP saves its neural models."""

import json

import torch
from ltp_core.models.utils import instantiate
from transformers import BertTokenizer

CHARACTERS = "今天气真不错房间很干净，。abc123"


def save_neural_ltp(folder):
    def part(name, **arguments):
        return {"_ltp_target_": f"ltp_core.models.{name}", **arguments}

    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *CHARACTERS, "##b", "##2"]
    sizes = {"hidden_size": 16, "embedding_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    backbone = {"model_type": "electra", "vocab_size": len(pieces), "num_hidden_layers": 1, **sizes}
    head = part("components.token.MLPTokenClassifier", input_size=16, num_labels=2)
    model = part(
        "ltp_model.LTPModule",
        backbone=part("utils.load_transformers", config=backbone),
        processor={"cws": part("processor.TokenOnly"), "pos": part("processor.WordsOnly")},
        heads={"cws": head, "pos": head},
    )
    folder.mkdir()
    torch.manual_seed(0)
    torch.save(instantiate(model).state_dict(), folder / "pytorch_model.bin")
    BertTokenizer(vocab={piece: number for number, piece in enumerate(pieces)}).save_pretrained(folder)
    config = {"nerual": True, "model": model, "vocabs": {"cws": ["B-W", "I-W"], "pos": ["n", "v"]}}
    (folder / "config.json").write_text(json.dumps(config))
    return folder
