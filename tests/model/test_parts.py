import pytest
import torch
from torch import nn
from torch.testing import assert_close

from cwsxlnet.configs.settings import FinetuneSettings, ModelSettings
from cwsxlnet.model.adversary import with_adversary
from cwsxlnet.model.heads import BiGRUAttentionHead, ClassifierNetwork
from cwsxlnet.model.linear import Linear
from cwsxlnet.model.optimization import finetuning_groups, parameter_groups, warm_up_and_decay
from cwsxlnet.model.recurrence import BiGRU
from tests.model.cases import random_model


@pytest.mark.parametrize("path", [BiGRU.stepped, BiGRU.in_one_call])
def test_bigru_head_is_the_papers_equations_on_each_unpadded_row(monkeypatch, path):
    monkeypatch.setattr(BiGRU, "stepped", path)
    torch.manual_seed(0)
    head = BiGRUAttentionHead(6, 3, FinetuneSettings(gru_units=4)).double().eval()
    lengths = [9, 1, 4]
    hidden = torch.randn(3, 9, 6, dtype=torch.float64, requires_grad=True)

    def alone(row):
        states = head.gru.cells(row[None])[0][0]
        (q, k), v = head.query_key(states).chunk(2, 1), head.value(states)
        return head.output(((q @ k.T / 8**0.5).softmax(1) @ v).mean(0))

    ours = head(hidden, torch.arange(9) < torch.tensor(lengths)[:, None])
    expected = torch.stack([alone(row[:length]) for row, length in zip(hidden, lengths, strict=True)])
    assert_close(ours, expected)
    inputs, upstream = [hidden, *head.parameters()], torch.randn_like(ours)
    assert_close(torch.autograd.grad(ours, inputs, upstream), torch.autograd.grad(expected, inputs, upstream))


def test_the_word_bias_has_its_own_rate_and_no_decay():
    model = random_model("cpu")
    groups = parameter_groups(model.named_parameters(), 1e-4, 1e-2, 0.01)
    group_of = {id(parameter): (g["lr"], g["weight_decay"]) for g in groups for parameter in g["params"]}
    layer = model.encoder.layers[0]
    assert len(group_of) == len(list(model.parameters()))
    assert group_of[id(layer.attention.word_bias)] == (1e-2, 0)
    assert group_of[id(layer.feed_forward.output_norm.weight)] == (1e-4, 0)
    assert group_of[id(layer.feed_forward.expand.weight)] == (1e-4, 0.01)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, [8, 8, 8, 8]),
        ({"layer_decay": 0.5}, [1, 2, 4, 8]),
        ({"layer_decay": 0.5, "frozen": 0.33}, [None, None, 4, 8]),
        ({"frozen": 1}, [None] * 4),
        ({"learning_rate": 0}, [None] * 4),
    ],
)
def test_rates_fall_towards_the_embeddings_and_what_is_frozen_needs_no_gradient(changes, expected):
    settings = FinetuneSettings(**{"learning_rate": 8, "head_learning_rate": 9} | changes)
    network = ClassifierNetwork(ModelSettings(3, 8, 2, 8), settings, 10, 2)
    rates = {p: group["lr"] for group in finetuning_groups(network, settings) for p in group["params"]}
    upwards = [network.encoder.embedding, *(layer.feed_forward.expand for layer in network.encoder.layers)]
    assert [rates.get(module.weight) for module in upwards] == expected
    assert rates[network.head.output.weight] == 9
    assert all(parameter.requires_grad == (parameter in rates) for parameter in network.parameters())


def test_the_rate_rises_to_its_peak_and_falls():
    assert [warm_up_and_decay(step, 6, 0.34) for step in range(6)] == pytest.approx([1 / 3, 2 / 3, 1, 0.75, 0.5, 0.25])
    assert warm_up_and_decay(0, 1, 0.9) > 0


@pytest.mark.parametrize("bias", [True, False])
def test_a_large_linear_layer_is_still_linear(bias, monkeypatch):
    monkeypatch.setattr("cwsxlnet.model.linear.AVOID_MKL", True)
    monkeypatch.setattr("cwsxlnet.model.linear.AS_CONVOLUTION", True)
    torch.manual_seed(0)
    layer, x = Linear(96, 33, bias), torch.randn(3, 96, 101, requires_grad=True)
    ours, expected = layer(x.mT), nn.functional.linear(x.mT, layer.weight, layer.bias)
    assert_close(ours, expected)
    inputs, upstream = [x, *layer.parameters()], torch.randn_like(ours) / 10
    assert_close(torch.autograd.grad(ours, inputs, upstream), torch.autograd.grad(expected, inputs, upstream))


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("rows", [(1,), (2, 21), (3, 201)])
def test_a_wide_linear_layer_predicts_the_same_for_any_number_of_rows(bias, rows, monkeypatch):
    monkeypatch.setattr("cwsxlnet.model.linear.AVOID_MKL", True)
    torch.manual_seed(0)
    layer, x = Linear(384, 400, bias), torch.randn(384, *rows).movedim(0, -1)
    expected = nn.functional.linear(x, layer.weight, layer.bias)
    with torch.inference_mode():
        assert_close(layer(x), expected)


def test_the_adversary_adds_the_gradient_at_each_rows_worst_nudge():
    torch.manual_seed(0)
    embedding, ids, slope = nn.Embedding(9, 4), torch.tensor([[1, 2, 3], [4, 5, 6]]), torch.randn(2, 3, 4)

    def backward():
        (loss := (embedding(ids) * slope).sum().exp()).backward()
        return loss.detach()

    loss = with_adversary(backward, embedding, 0.3)
    rise = 0.3 * embedding(ids).detach().norm(dim=2).mean() * slope.flatten(1).norm(dim=1).sum()
    assert_close(embedding.weight.grad[ids], slope * loss * (1 + rise.exp()))
    assert_close(backward(), loss)
