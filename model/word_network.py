"""The light system's networks (Xu and Yang, Section 3): word vectors, then a CNN, an LSTM, or one after the other.

Shapes: B rows, padded on the right, L words or pooled steps, E features, C classes.
"""

import torch
from torch import Tensor, nn

from cwsxlnet.configs.settings import FinetuneSettings
from cwsxlnet.configs.tokens import UNSEEN
from cwsxlnet.model.dropout import Dropout
from cwsxlnet.model.encoder import Sequences
from cwsxlnet.model.linear import Linear
from cwsxlnet.model.recurrence import LSTM

KERNELS = (3, 4, 5)


class WordNetwork(nn.Module):
    def __init__(self, settings: FinetuneSettings, vocab_size: int, dimensions: int, classes: int) -> None:
        super().__init__()
        self.encoder = nn.Embedding(vocab_size, dimensions)
        self.word_dropout, self.vector_dropout = Dropout(settings.word_dropout), Dropout(settings.vector_dropout)
        self.head = WordHead(settings, dimensions, classes)
        self._settings = settings

    def forward(self, sequences: Sequences) -> Tensor:
        real_BL = sequences.rank_BL < UNSEEN
        kept_BL1 = self.word_dropout(real_BL[..., None].to(self.encoder.weight.dtype))
        logits_BC: Tensor = self.head(self.vector_dropout(self.encoder(sequences.ids_BL)) * kept_BL1, real_BL)
        return logits_BC.float()

    def values_per_token(self, length: int, training: bool = False) -> int:
        """Roughly how many numbers a pass holds for each word. Without layers to stack, both kinds hold alike."""
        vectors = (4 + sum(KERNELS)) * self.encoder.embedding_dim
        return vectors + 4 * len(KERNELS) * self._settings.filters + 40 * self._settings.lstm_units


class WordHead(nn.Module):
    """Its name lists its parts, as in cnn-bilstm-attention."""

    def __init__(self, settings: FinetuneSettings, width: int, classes: int) -> None:
        super().__init__()
        parts = settings.head.split("-")
        self.cnn = self.lstm = self.attention = None
        if "cnn" in parts:
            self.cnn = Convolutions(width, settings.filters, settings.pool)
            width = len(KERNELS) * settings.filters
        if "lstm" in parts or "bilstm" in parts:
            directions = 2 if "bilstm" in parts else 1
            self.lstm = LSTM(width, settings.lstm_units, directions)
            width = directions * settings.lstm_units
        if "attention" in parts:
            self.attention = nn.Sequential(nn.Linear(width, width), nn.Tanh(), nn.Linear(width, 1, bias=False))
        self.dropout = Dropout(settings.dropout)
        self.output = nn.Linear(width, classes)

    def forward(self, x_BLE: Tensor, real_BL: Tensor) -> Tensor:
        if self.cnn:
            x_BLE, real_BL = self.cnn(x_BLE, real_BL)
        if self.lstm:
            x_BLE, text_BE = self.lstm(x_BLE, real_BL.sum(1))
        else:
            text_BE = x_BLE.amax(1)  # Equation 3.4; padding is 0, and no feature is below that
        if self.attention:  # Equations 3.9 to 3.11
            weight_BL1 = self.attention(x_BLE).masked_fill(~real_BL[..., None], -torch.inf).softmax(1)
            text_BE = (weight_BL1 * x_BLE).sum(1)
        logits_BC: Tensor = self.output(self.dropout(text_BE))
        return logits_BC


class Convolutions(nn.Module):
    """Equation 3.2 at every word, then the maximum over each few words.

    The paper takes it over the whole text, which would leave the BiLSTM a sequence of one step.
    """

    def __init__(self, width: int, filters: int, pool: int) -> None:
        super().__init__()
        self.pool = pool
        # As products they train faster on a CPU than `nn.Conv1d`, and have an int8 form in ONNX Runtime.
        self.kernels = nn.ModuleList(Linear(size * width, filters) for size in KERNELS)

    def forward(self, x_BLE: Tensor, real_BL: Tensor) -> tuple[Tensor, Tensor]:
        length, before = x_BLE.shape[1], max(KERNELS) // 2
        padded = nn.functional.pad(x_BLE, (0, 0, before, before))
        shifted = [padded.narrow(1, start, length) for start in range(max(KERNELS))]
        features = []
        for size, kernel in zip(KERNELS, self.kernels, strict=True):
            first = before - (size - 1) // 2
            found_BLE = kernel(torch.cat(shifted[first : first + size], 2))
            features.append(self._pooled(found_BLE * real_BL[..., None]))
        has_a_word_BL = self._pooled(real_BL[..., None].float())[..., 0] > 0
        return torch.cat(features, 2).relu(), has_a_word_BL

    def _pooled(self, x_BLE: Tensor) -> Tensor:
        image = x_BLE[:, :, None].permute(0, 3, 1, 2)  # channels last, as they lie
        return nn.functional.max_pool2d(image, (self.pool, 1), ceil_mode=True).permute(0, 2, 3, 1)[:, :, 0]
