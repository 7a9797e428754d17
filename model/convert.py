"""Weights of `transformers`' XLNet and BERT language models, under our names and in our layout.

What a source lacks is left out. Zeros there have no effect, and still get gradients.
"""

from collections.abc import Mapping

import torch
from torch import Tensor

Weights = Mapping[str, Tensor]


def from_xlnet(source: Weights, layers: int) -> dict[str, Tensor]:
    """Lacks the word bias."""
    weights = {
        "encoder.embedding.weight": source["transformer.word_embedding.weight"],
        "encoder.query_start": source["transformer.mask_emb"].flatten(),
        "decoder.bias": source["lm_loss.bias"],
    }
    for index in range(layers):
        theirs = _below(source, f"transformer.layer.{index}.")
        q, k, v, r, o = (theirs[f"rel_attn.{name}"].flatten(1) for name in "qkvro")
        layer = {
            "attention.query.weight": q.T,
            "attention.key_value.weight": torch.cat([k.T, v.T]),
            "attention.position_key.weight": r.T,
            "attention.output.weight": o,
            "attention.content_bias": theirs["rel_attn.r_w_bias"],
            "attention.position_bias": theirs["rel_attn.r_r_bias"],
            "attention.segment_bias": theirs["rel_attn.r_s_bias"],
            "attention.segment_key": theirs["rel_attn.seg_embed"],
            **_feed_forward(theirs, "rel_attn.layer_norm", "ff.layer_1", "ff.layer_2", "ff.layer_norm"),
        }
        weights |= _named(f"encoder.layers.{index}", layer)
    return weights


def from_bert(source: Weights, layers: int, heads: int, mask_id: int) -> dict[str, Tensor]:
    """Lacks the word bias, and the relative terms for position and segment."""
    embeddings, head = _below(source, "bert.embeddings."), _below(source, "cls.predictions.")
    weights = {
        "encoder.embedding.weight": embeddings["word_embeddings.weight"],
        "encoder.query_start": embeddings["word_embeddings.weight"][mask_id],
        "encoder.absolute.position.weight": embeddings["position_embeddings.weight"],
        "encoder.absolute.segment.weight": embeddings["token_type_embeddings.weight"],
        **_named("encoder.absolute.norm", _below(embeddings, "LayerNorm.")),
        **_named("transform.0", _below(head, "transform.dense.")),
        **_named("transform.2", _below(head, "transform.LayerNorm.")),
        "decoder.bias": head["decoder.bias"],
    }
    for index in range(layers):
        theirs = _below(source, f"bert.encoder.layer.{index}.")
        q, k, v = (_below(theirs, f"attention.self.{name}.") for name in ("query", "key", "value"))
        o = _below(theirs, "attention.output.dense.")
        # Of the four biases, the query's is XLNet's u. The key's moves a row of scores together, which softmax
        # ignores. The value's passes through weights that sum to 1, and so joins the output's.
        layer = {
            "attention.query.weight": q["weight"],
            "attention.content_bias": q["bias"].view(heads, -1),
            "attention.key_value.weight": torch.cat([k["weight"], v["weight"]]),
            "attention.output.weight": o["weight"],
            "attention.output.bias": o["bias"] + o["weight"] @ v["bias"],
            **_feed_forward(
                theirs, "attention.output.LayerNorm", "intermediate.dense", "output.dense", "output.LayerNorm"
            ),
        }
        weights |= _named(f"encoder.layers.{index}", layer)
    return weights


def _feed_forward(layer: Weights, *their_names: str) -> dict[str, Tensor]:
    names = zip(("input_norm", "expand", "contract", "output_norm"), their_names, strict=True)
    return {
        f"feed_forward.{ours}.{part}": layer[f"{theirs}.{part}"]
        for ours, theirs in names
        for part in ("weight", "bias")
    }


def _below(weights: Weights, prefix: str) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): tensor for name, tensor in weights.items() if name.startswith(prefix)}


def _named(prefix: str, weights: Weights) -> dict[str, Tensor]:
    return {f"{prefix}.{name}": tensor for name, tensor in weights.items()}
