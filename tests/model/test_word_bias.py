"""Our word bias against the paper's Equations 1, 13 and 14, written out densely in fp64."""

import pytest
import torch

from cwsxlnet.model.attention import cpu, reference
from cwsxlnet.model.attention.pattern import Keys, Pattern, Projections
from tests.model.cases import random_model

# 今 天 ▁ 天 气 ▁ 真 ▁ 不 错 <sep> <cls>, in the paper's order
TOK_ID = torch.tensor([1, 1, 0, 2, 2, 0, 3, 0, 4, 4, -1, -1])
ORDER = torch.tensor([4, 6, 7, 10, 3, 11, 0, 1, 8, 9, 2, 5])
PLACE = ORDER.argsort()


def papers_attention(q, k, v, alpha, sees_itself):
    perm_mask = (PLACE[None, :] > PLACE[:, None] if sees_itself else PLACE[None, :] >= PLACE[:, None]).double()
    tok_mask = (TOK_ID[:, None] == TOK_ID[None, :]) & (TOK_ID > 0)
    perm_mask = perm_mask - tok_mask.double() * alpha  # Equation 13
    perm_mask = perm_mask.clip(alpha - 1, 1)  # Equation 14
    return (q @ k.T - 1e30 * perm_mask).softmax(1) @ v  # Equation 1


def our_attention(attend, q, k, v, bias, sees_itself):
    keys = Keys(1 + PLACE[None], torch.zeros(1, 12, dtype=torch.long), TOK_ID[None], torch.tensor([1]))
    pattern = Pattern.content(keys, 12)
    if not sees_itself:
        pattern = Pattern.query(keys, torch.arange(12)[None], torch.ones(1, 12, dtype=torch.bool))
    q = q[None, :, None]
    key_value = torch.stack([k, v], 1)[None, :, :, None]
    x = Projections(q, 0 * q, 0 * q[..., 0], key_value, q.new_zeros(23, 1, 8), q.new_tensor([bias]))
    return attend(x, pattern, 0.0)[0, :, 0]


@pytest.mark.parametrize("attend", [reference.attend, cpu.attend])
@pytest.mark.parametrize("alpha", [1e-34, 1e-30])
@pytest.mark.parametrize("sees_itself", [True, False])
def test_agrees_with_the_paper_and_not_with_the_bias_off(attend, alpha, sees_itself):
    q, k, v = torch.randn(3, 12, 8, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    sees_something = (PLACE > 0) | sees_itself
    expected = papers_attention(q, k, v, alpha, sees_itself)

    def gap(bias):
        return (our_attention(attend, q, k, v, bias, sees_itself) - expected)[sees_something].abs().max()

    assert gap(1e30 * alpha) < 1e-13
    assert gap(0.0) > 1e-6


@pytest.mark.parametrize(
    ("setting", "value", "learned"), [("learned", None, True), ("off", 0, False), (1e-4, 1e-4, False)]
)
def test_setting_reaches_each_layer(setting, value, learned):
    for layer in random_model("cpu", word_bias=setting).encoder.layers:
        assert layer.attention.word_bias.requires_grad == learned
        assert learned or layer.attention.word_bias.tolist() == pytest.approx([value] * 2)
