import pytest
import torch
from torch import nn
from torch.testing import assert_close

from cwsxlnet.configs.settings import FinetuneSettings
from cwsxlnet.model.word_network import WordHead


@pytest.mark.parametrize("name", ["cnn", "lstm", "bilstm", "cnn-bilstm", "cnn-bilstm-attention"])
def test_each_head_is_pytorchs_own_layers_on_each_unpadded_row(name):
    torch.manual_seed(0)
    head = WordHead(FinetuneSettings(head=name, filters=4, lstm_units=5, pool=3), 6, 3).double().eval()
    lengths = [10, 1, 6, 5]
    real = torch.arange(10) < torch.tensor(lengths)[:, None]
    vectors = torch.randn(4, 10, 6, dtype=torch.float64) * real[..., None]

    def convolve(x, kernel, size):
        padded = nn.functional.pad(x.T, ((size - 1) // 2, size // 2))
        return nn.functional.conv1d(padded, kernel.weight.view(4, size, 6).mT, kernel.bias)

    def alone(x):
        if head.cnn:
            found = torch.cat([convolve(x, *pair) for pair in zip(head.cnn.kernels, (3, 4, 5), strict=True)]).relu()
            x = torch.stack([part.amax(1) for part in found.split(3, 1)])
        if not head.lstm:
            return head.output(x.amax(0))
        lstm = nn.LSTM(x.shape[1], 5, bidirectional="bilstm" in name).double()
        nn.utils.vector_to_parameters(nn.utils.parameters_to_vector(head.lstm.parameters()), lstm.parameters())
        states, (last, _) = lstm(x)
        return head.output(head.attention(states)[:, 0].softmax(0) @ states if head.attention else last.flatten())

    assert_close(head(vectors, real), torch.stack([alone(x[:n]) for x, n in zip(vectors, lengths, strict=True)]))
