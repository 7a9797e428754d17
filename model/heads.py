"""Classification heads for the encoder, and the network that joins the two.

Shapes: B rows, padded on the right, L positions, E model width, C classes.
"""

import torch
from torch import Tensor, nn

from cwsxlnet.configs.settings import FinetuneSettings, ModelSettings
from cwsxlnet.configs.tokens import CONTROL_TOK_ID, UNSEEN
from cwsxlnet.model.dropout import Dropout
from cwsxlnet.model.encoder import Encoder, Sequences
from cwsxlnet.model.recurrence import BiGRU
from cwsxlnet.model.word_vectors import word_numbers


class ClassifierNetwork(nn.Module):
    def __init__(self, model: ModelSettings, finetune: FinetuneSettings, vocab_size: int, classes: int) -> None:
        super().__init__()
        self._gru_units = finetune.gru_units
        self._word_dropout = finetune.word_dropout if finetune.head == "mean" else 0.0
        self.encoder = Encoder(model, vocab_size)
        self.head: nn.Module
        if finetune.head == "cls":
            self.head = ClsHead(model.d_model, classes, finetune, cls_first=model.style == "bert")
        elif finetune.head == "mean":
            self.head = MeanHead(model.d_model, classes, finetune)
        else:
            self.head = BiGRUAttentionHead(model.d_model, classes, finetune)

    def forward(self, sequences: Sequences) -> Tensor:
        if self.training and self._word_dropout:
            sequences = _without_some_words(sequences, self._word_dropout)
        hidden_BLE, _ = self.encoder(sequences)
        read_BL = sequences.rank_BL < UNSEEN
        if isinstance(self.head, MeanHead):  # plain sequences teach nothing about <sep> and <cls>
            read_BL = read_BL & (sequences.tok_id_BL != CONTROL_TOK_ID)
        logits_BC: Tensor = self.head(hidden_BLE, read_BL)
        return logits_BC.float()

    def values_per_token(self, length: int, training: bool = False) -> int:
        """Roughly how many numbers a pass holds for each token. Attention's scores are bounded apart from this."""
        model = self.encoder.settings
        layer = 20 * model.d_model + 4 * model.d_inner
        # A layer that learns keeps its activations for the backward pass. Any other is done with them at once.
        learning = sum(any(p.requires_grad for p in each.parameters()) for each in self.encoder.layers)
        layer_inputs = model.n_layer * model.d_model
        head = 6 * model.d_model + 80 * self._gru_units + 4 * length  # the paper's, which is the larger
        return layer * (1 + learning if training else 1) + layer_inputs + head


def _without_some_words(sequences: Sequences, share: float) -> Sequences:
    """No position sees a dropped word. Each text keeps its first."""
    word_BL = word_numbers(sequences.tok_id_BL)
    unlucky_BL = torch.rand(word_BL.shape, device=word_BL.device).gather(1, word_BL) < share
    dropped_BL = unlucky_BL & (word_BL > 0) & (sequences.tok_id_BL > 0)
    return sequences._replace(rank_BL=sequences.rank_BL.masked_fill(dropped_BL, UNSEEN))


class ClsHead(nn.Module):
    """XLNet's and BERT's own head, which reads <cls> alone."""

    def __init__(self, width: int, classes: int, settings: FinetuneSettings, cls_first: bool) -> None:
        super().__init__()
        self.cls_first = cls_first
        self.summary = nn.Linear(width, width)
        self.dropout = Dropout(settings.dropout)
        self.output = nn.Linear(width, classes)

    def forward(self, hidden_BLE: Tensor, real_BL: Tensor) -> Tensor:
        row_B = torch.arange(real_BL.shape[0], device=real_BL.device)
        cls_BE = hidden_BLE[:, 0] if self.cls_first else hidden_BLE[row_B, real_BL.sum(1) - 1]
        logits_BC: Tensor = self.output(self.dropout(self.summary(cls_BE).tanh()))
        return logits_BC


class MeanHead(nn.Module):
    """A linear layer on the mean of the text's states. It starts at zero, and so has nothing random to unlearn."""

    def __init__(self, width: int, classes: int, settings: FinetuneSettings) -> None:
        super().__init__()
        self.dropout = Dropout(settings.dropout)
        self.output = nn.Linear(width, classes)
        nn.init.zeros_(self.output.weight)
        nn.init.zeros_(self.output.bias)

    def forward(self, hidden_BLE: Tensor, text_BL: Tensor) -> Tensor:
        weight_BL1 = text_BL[..., None].float()
        mean_BE = (hidden_BLE * weight_BL1).sum(1) / weight_BL1.sum(1).clamp(min=1)
        logits_BC: Tensor = self.output(self.dropout(mean_BE))
        return logits_BC


class BiGRUAttentionHead(nn.Module):
    """The paper's head: a BiGRU (Equations 2 to 5), self-attention (6 to 12), then the mean over the text."""

    def __init__(self, width: int, classes: int, settings: FinetuneSettings) -> None:
        super().__init__()
        units = settings.gru_units
        self.gru_dropout = Dropout(settings.gru_dropout)
        self.gru = BiGRU(width, units)
        self.query_key = nn.Linear(2 * units, 4 * units, bias=False)
        self.value = nn.Linear(2 * units, 2 * units, bias=False)
        self.dropout = Dropout(settings.dropout)
        self.output = nn.Linear(2 * units, classes)

    def forward(self, hidden_BLE: Tensor, real_BL: Tensor) -> Tensor:
        length_B1 = real_BL.sum(1, keepdim=True)
        states = self.gru(self.gru_dropout(hidden_BLE), length_B1[:, 0])
        query, key = self.query_key(states).chunk(2, 2)
        score_BLL = (query * query.shape[2] ** -0.5) @ key.mT
        weight_BLL = score_BLL.masked_fill(~real_BL[:, None], -torch.inf).softmax(2)
        # The mean over the text is linear, so taking it first leaves one value a row to project.
        mean_B1L = (real_BL.to(weight_BLL.dtype) / length_B1)[:, None] @ weight_BLL
        logits_BC: Tensor = self.output(self.dropout(self.value(mean_B1L @ states)[:, 0]))
        return logits_BC
