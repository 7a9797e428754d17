"""Weights of `transformers`' `XLNetLMHeadModel`, under our names and in our layout."""

from collections.abc import Mapping

import torch
from torch import Tensor

_RENAMED = {
    "attention.content_bias": "rel_attn.r_w_bias",
    "attention.position_bias": "rel_attn.r_r_bias",
    "attention.segment_bias": "rel_attn.r_s_bias",
    "attention.segment_key": "rel_attn.seg_embed",
} | {
    f"{ours}.{part}": f"{theirs}.{part}"
    for part in ("weight", "bias")
    for ours, theirs in [
        ("feed_forward.input_norm", "rel_attn.layer_norm"),
        ("feed_forward.expand", "ff.layer_1"),
        ("feed_forward.contract", "ff.layer_2"),
        ("feed_forward.output_norm", "ff.layer_norm"),
    ]
}


def from_xlnet(source: Mapping[str, Tensor], layers: int) -> dict[str, Tensor]:
    """Everything but the word bias, which XLNet lacks."""
    weights = {
        "encoder.embedding.weight": source["transformer.word_embedding.weight"],
        "encoder.query_start": source["transformer.mask_emb"].flatten(),
        "decoder.bias": source["lm_loss.bias"],
    }
    for index in range(layers):
        theirs = f"transformer.layer.{index}."
        q, k, v, r, o = (source[f"{theirs}rel_attn.{name}"].flatten(1) for name in "qkvro")
        layer = {name: source[theirs + their_name] for name, their_name in _RENAMED.items()} | {
            "attention.query.weight": q.T,
            "attention.key_value.weight": torch.cat([k.T, v.T]),
            "attention.position_key.weight": r.T,
            "attention.output.weight": o,
        }
        weights |= {f"encoder.layers.{index}.{name}": tensor for name, tensor in layer.items()}
    return weights
