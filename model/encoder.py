"""XLNet's encoder with the word bias. For a query i and a visible key j, in a row with direction d:

    score = ((q+u)·k[j] + (q+v)·r[d·(i−j)] + (q+w)·s[seg[i] ≠ seg[j]]) / √d_head
            + word_bias · (tok_id[i] = tok_id[j] > 0)

The last term is the paper's Equations 1, 13 and 14 in logit units (docs/method.md). Both streams share all
weights, so they travel as one tensor: the content stream's L rows, then the query stream's P rows.

Shapes: B rows, L sequence length, P targets, S rows of both streams, M memory slots, K = M + L keys,
R = 2K − 1 distances, E model width, H heads, D head size.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from cwsxlnet.configs.settings import ModelSettings
from cwsxlnet.configs.tokens import SEGMENT_A, SEGMENT_B, UNSEEN
from cwsxlnet.model.attention import Shape, load_backend
from cwsxlnet.model.attention.pattern import Keys, Pattern, Projections
from cwsxlnet.model.dropout import Dropout
from cwsxlnet.model.initialisation import look_nearby, randomise
from cwsxlnet.model.linear import Linear
from cwsxlnet.model.memory import Memory
from cwsxlnet.model.word_vectors import WordVectors

NORM_EPSILON = 1e-12
ACTIVATIONS = {"gelu": nn.GELU, "relu": nn.ReLU}


class Sequences(NamedTuple):
    ids_BL: Tensor
    tok_id_BL: Tensor
    segment_BL: Tensor
    rank_BL: Tensor  # place in the factorisation order: 0 for plain context, UNSEEN for padding
    direction_B: Tensor


class Targets(NamedTuple):
    position_BP: Tensor
    used_BP: Tensor


class Encoder(nn.Module):
    def __init__(self, settings: ModelSettings, vocab_size: int) -> None:
        super().__init__()
        self.settings = settings
        self.embedding = nn.Embedding(vocab_size, settings.d_model)
        self.query_start = nn.Parameter(torch.zeros(settings.d_model))
        self.absolute = AbsolutePositions(settings) if settings.style == "bert" else None
        self.words = WordVectors(settings.word_dimensions, settings.d_model) if settings.word_dimensions else None
        self.layers = nn.ModuleList(Layer(settings) for _ in range(settings.n_layer))
        self.final_norm = nn.LayerNorm(settings.d_model, NORM_EPSILON) if settings.pre_norm else nn.Identity()
        self.dropout = Dropout(settings.dropout)
        self.recompute = False  # activation checkpointing

    def initialise(self) -> None:
        """For training from scratch."""
        randomise(self, self.settings.d_model)
        neighbours_2E = sinusoids(2, self.settings.d_model, torch.device("cpu"))[::2]
        for module in self.modules():
            if isinstance(module, RelativeAttention):
                position_key_HDE = module.position_key.weight.unflatten(0, module.position_bias.shape)
                look_nearby(position_key_HDE, module.position_bias, neighbours_2E)

    def compile_layers(self) -> None:
        """What comes before and after the attention kernel."""
        for module in self.modules():
            if isinstance(module, RelativeAttention):
                module.project = torch.compile(module.project, dynamic=False)  # type: ignore[method-assign]
            if isinstance(module, FeedForward):
                module.compile(dynamic=False)

    def forward(
        self, sequences: Sequences, memory: Memory | None = None, targets: Targets | None = None
    ) -> tuple[Tensor, list[Tensor]]:
        """The query stream's output at the targets, or without targets the content stream's; and each layer's input."""
        length = sequences.ids_BL.shape[1]
        keys = _keys(sequences, memory)
        count = keys.rank_BK.shape[1]
        patterns = [Pattern.content(keys, length)]
        state_BSE = self.embedding(sequences.ids_BL)
        if self.words:
            # In pre-training, the targets are the positions that have a place in the order.
            target_BL = None if targets is None else sequences.rank_BL > 0
            state_BSE = state_BSE + self.words(sequences.ids_BL, sequences.tok_id_BL, target_BL)
        if targets is not None:
            patterns.append(Pattern.query(keys, targets.position_BP + count - length, targets.used_BP))
            state_BSE = torch.cat([state_BSE, self.query_start.expand(*targets.used_BP.shape, -1)], 1)
        if self.absolute:
            state_BSE = self.absolute(state_BSE, patterns)
        if state_BSE.is_cpu and torch.is_autocast_enabled("cpu"):  # or every product would cast its input anew
            state_BSE = state_BSE.to(torch.get_autocast_dtype("cpu"))
        state_BSE = self.dropout(state_BSE)
        sinusoid_RE = self.dropout(sinusoids(count, self.settings.d_model, state_BSE.device).to(state_BSE.dtype))

        layer_inputs = []
        for index, layer in enumerate(self.layers):
            content_BLE = state_BSE[:, :length]
            layer_inputs.append(content_BLE.detach())
            if targets is not None and index == len(self.layers) - 1:
                # Nothing reads the last layer's content stream, beyond its keys and values.
                state_BSE, patterns = state_BSE[:, length:], patterns[1:]
            memory_BME = memory.hidden_BYME[:, index] if memory and count > length else None
            inputs = (state_BSE, content_BLE, memory_BME, sinusoid_RE, patterns)
            if self.recompute and self.training:
                # The check would stumble over ZeRO 3, which empties a weight between its uses.
                state_BSE = checkpoint(layer, *inputs, use_reentrant=False, determinism_check="none")
            else:
                state_BSE = layer(*inputs)
        return self.dropout(self.final_norm(state_BSE)), layer_inputs


class AbsolutePositions(nn.Module):
    """What BERT adds to its embeddings. The query stream gets its targets' positions, as [MASK] would."""

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        self.position = nn.Embedding(settings.max_positions, settings.d_model)
        self.segment = nn.Embedding(2, settings.d_model)
        self.norm = nn.LayerNorm(settings.d_model, NORM_EPSILON)

    def forward(self, x_BSE: Tensor, patterns: list[Pattern]) -> Tensor:
        position_BS = torch.cat([pattern.position_BQ for pattern in patterns], 1)
        # XLNet's tokenizer gives <cls> a third segment, which BERT lacks.
        segment_BS = torch.cat([pattern.segment_BQ for pattern in patterns], 1).clamp(max=SEGMENT_B)
        output_BSE: Tensor = self.norm(x_BSE + self.position(position_BS) + self.segment(segment_BS))
        return output_BSE


class Layer(nn.Module):
    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        self.attention_norm = nn.LayerNorm(settings.d_model, NORM_EPSILON) if settings.pre_norm else None
        self.attention = RelativeAttention(settings)
        self.feed_forward = FeedForward(settings)

    def forward(
        self,
        x_BSE: Tensor,
        content_BLE: Tensor,
        memory_BME: Tensor | None,
        sinusoid_RE: Tensor,
        patterns: list[Pattern],
    ) -> Tensor:
        read_BSE = x_BSE
        if norm := self.attention_norm:
            read_BSE, has_content = norm(x_BSE), patterns[0].consecutive
            content_BLE = read_BSE[:, : content_BLE.shape[1]] if has_content else norm(content_BLE)
            memory_BME = None if memory_BME is None else norm(memory_BME)
        attended_BSE = self.attention(read_BSE, content_BLE, memory_BME, sinusoid_RE, patterns)
        output_BSE: Tensor = self.feed_forward(x_BSE, attended_BSE)
        return output_BSE


class FeedForward(nn.Module):
    """All of a layer that comes after attention. It works position by position, and compiles as one graph."""

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        self.input_norm = nn.LayerNorm(settings.d_model, NORM_EPSILON)
        self.expand = Linear(settings.d_model, settings.d_inner)
        self.activation = ACTIVATIONS[settings.activation]()
        self.contract = Linear(settings.d_inner, settings.d_model)
        self.output_norm = None if settings.pre_norm else nn.LayerNorm(settings.d_model, NORM_EPSILON)
        self.dropout = Dropout(settings.dropout)
        self.inner_dropout = Dropout(0 if settings.style == "bert" else settings.dropout)

    def forward(self, x_BSE: Tensor, attended_BSE: Tensor) -> Tensor:
        x_BSE = x_BSE + self.dropout(attended_BSE)
        normed_BSE = self.input_norm(x_BSE)
        fed_BSE = self.dropout(self.contract(self.inner_dropout(self.activation(self.expand(normed_BSE)))))
        output_BSE: Tensor = self.output_norm(normed_BSE + fed_BSE) if self.output_norm else x_BSE + fed_BSE
        return output_BSE


class RelativeAttention(nn.Module):
    word_bias: Tensor

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        self.settings = settings
        width, heads, size = settings.d_model, settings.n_head, settings.d_head
        self.query = Linear(width, width, bias=False)
        self.key_value = Linear(width, 2 * width, bias=False)
        self.position_key = Linear(width, width, bias=False)  # r
        self.output = Linear(width, width, bias=settings.style == "bert")
        self.content_bias = nn.Parameter(torch.zeros(heads, size))  # u
        self.position_bias = nn.Parameter(torch.zeros(heads, size))  # v
        self.segment_bias = nn.Parameter(torch.zeros(heads, size))  # w
        self.segment_key = nn.Parameter(torch.zeros(2, heads, size))  # s
        if settings.word_bias == "learned":
            self.word_bias = nn.Parameter(torch.zeros(heads))
        else:
            fixed = 0.0 if settings.word_bias == "off" else settings.word_bias
            self.register_buffer("word_bias", torch.full((heads,), fixed), persistent=False)

    def forward(
        self,
        x_BSE: Tensor,
        content_BLE: Tensor,
        memory_BME: Tensor | None,
        sinusoid_RE: Tensor,
        patterns: list[Pattern],
    ) -> Tensor:
        counts = [pattern.limit_BQ.shape[1] for pattern in patterns]
        streams = self.project(x_BSE, content_BLE, memory_BME, sinusoid_RE, counts)

        query, key_value = streams[0].content_query_BQHD, streams[0].key_value_BK2HD
        rows, length, _ = content_BLE.shape
        targets = sum(pattern.limit_BQ.shape[1] for pattern in patterns if not pattern.consecutive)
        shape = Shape(rows, length, key_value.shape[1] - length, targets)
        training = self.training or query.requires_grad or key_value.requires_grad
        attend = load_backend(self.settings, x_BSE.device, key_value.dtype, training=training, shape=shape)
        dropout = self.settings.attention_dropout if self.training else 0.0
        outputs = [attend(x, pattern, dropout) for x, pattern in zip(streams, patterns, strict=True)]
        output_BSE: Tensor = self.output((torch.cat(outputs, 1) if len(outputs) > 1 else outputs[0]).flatten(2))
        return output_BSE

    def project(
        self, x_BSE: Tensor, content_BLE: Tensor, memory_BME: Tensor | None, sinusoid_RE: Tensor, counts: list[int]
    ) -> list[Projections]:
        """For each stream, which has so many of the rows."""
        heads, size = self.settings.n_head, self.settings.d_head
        key_value = self.key_value(content_BLE.contiguous())
        if memory_BME is not None:
            # Projected apart, memory costs no input gradient.
            key_value = torch.cat([self.key_value(memory_BME.contiguous()), key_value], 1)
        dtype = key_value.dtype  # under autocast, not the parameters'
        shared = (
            key_value.unflatten(2, (2, heads, size)),
            self.position_key(sinusoid_RE).unflatten(1, (heads, size)),
            self.word_bias.to(dtype),
        )

        q_BSHD = self.query(x_BSE.contiguous()).unflatten(2, (heads, size)) * size**-0.5
        u, v, w = (torch.stack([self.content_bias, self.position_bias, self.segment_bias]) * size**-0.5).to(dtype)
        s = (self.segment_key[1] - self.segment_key[0]).to(dtype)
        return [Projections(q + u, q + v, ((q + w) * s).sum(3, dtype=dtype), *shared) for q in q_BSHD.split(counts, 1)]


def sinusoids(count: int, width: int, device: torch.device) -> Tensor:
    """For the distances count − 1 down to 1 − count."""
    frequency = 1 / 10_000 ** (torch.arange(0, width, 2, device=device) / width)
    angle = torch.arange(count - 1, -count, -1, device=device)[:, None] * frequency
    return torch.cat([angle.sin(), angle.cos()], 1)


def _keys(sequences: Sequences, memory: Memory | None) -> Keys:
    if memory is None:
        return Keys(sequences.rank_BL, sequences.segment_BL, sequences.tok_id_BL, sequences.direction_B)
    return Keys(
        torch.cat([torch.where(memory.filled_BM, 0, UNSEEN), sequences.rank_BL], 1),
        torch.cat([torch.full_like(memory.tok_id_BM, SEGMENT_A), sequences.segment_BL], 1),
        torch.cat([memory.tok_id_BM, sequences.tok_id_BL], 1),
        sequences.direction_B,
    )
