"""With the word bias off, we are `transformers`' XLNet."""

import pytest
import torch
from torch.testing import assert_close
from transformers import XLNetConfig, XLNetLMHeadModel

from cwsxlnet.configs.settings import ModelSettings, Settings
from cwsxlnet.configs.tokens import UNSEEN
from cwsxlnet.model import costs
from cwsxlnet.model.convert import from_xlnet
from cwsxlnet.model.encoder import Sequences
from cwsxlnet.model.language_model import LanguageModel
from cwsxlnet.model.memory import Memory
from cwsxlnet.model.weights import assign
from tests.model.cases import BACKENDS, VOCABULARY, device_for, on, random_batch, random_model, randomise

LENGTH, REUSE, MEMORY = 14, 6, 9


def twins(backend, bi_data, activation="gelu"):
    config = XLNetConfig(
        vocab_size=VOCABULARY, d_model=16, n_layer=3, n_head=2, d_inner=24, dropout=0.0,
        mem_len=MEMORY, reuse_len=REUSE, bi_data=bi_data, ff_activation=activation,
    )  # fmt: skip
    theirs = randomise(XLNetLMHeadModel(config), seed=1)
    ours = random_model(backend, n_layer=3, word_bias="off", activation=activation)
    assign(ours, from_xlnet(theirs.state_dict(), 3))
    return ours, theirs


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(("bi_data", "activation"), [(False, "relu"), (True, "gelu")])
def test_loss_logits_memory_and_gradients_over_steps_that_fill_the_memory(backend, bi_data, activation):
    ours, theirs = twins(backend, bi_data, activation)
    device = device_for(backend)
    memory, their_memory = Memory.empty(ours.encoder.settings, 2, MEMORY, torch.float32, device), None

    for step in range(3):
        sequences, targets, perm_mask = random_batch(step, length=LENGTH, reuse=REUSE)
        if not bi_data:
            sequences = sequences._replace(direction_B=torch.ones(2, dtype=torch.long))
        used = targets.used_BP
        expected = theirs(
            sequences.ids_BL,
            token_type_ids=sequences.segment_BL,
            perm_mask=perm_mask,
            target_mapping=torch.nn.functional.one_hot(targets.position_BP, LENGTH) * used[..., None].float(),
            labels=sequences.ids_BL.gather(1, targets.position_BP).masked_fill(~used, -100),
            mems=their_memory,
            use_mems=True,
        )
        loss, logits, memory = ours(on(device, sequences), on(device, targets), memory, REUSE)
        their_memory = expected.mems
        ours.zero_grad(), theirs.zero_grad()
        (loss / used.sum()).backward(), expected.loss.backward()

        assert_close(loss.cpu() / used.sum(), expected.loss)
        assert_close(logits.cpu()[used], expected.logits[used])
        filled = memory.hidden_BYME[:, :, memory.filled_BM[0]].cpu()
        assert_close(filled, torch.stack(their_memory).permute(2, 0, 1, 3))
        gradients = {name: torch.zeros_like(p) if p.grad is None else p.grad for name, p in theirs.named_parameters()}
        assert_close({name: p.grad.cpu() for name, p in ours.named_parameters()}, from_xlnet(gradients, 3))


@pytest.mark.parametrize("backend", BACKENDS)
def test_padded_content_stream_as_in_fine_tuning(backend):
    ours, theirs = twins(backend, bi_data=False)
    ids, tok_id, segment, *_ = random_batch(0)[0]
    real = torch.arange(LENGTH) < torch.tensor([[LENGTH], [5]])
    sequences = Sequences(ids, tok_id, segment, torch.where(real, 0, UNSEEN), torch.ones(2, dtype=torch.long))
    hidden, _ = ours.encoder(on(device_for(backend), sequences))
    expected = theirs.transformer(ids, attention_mask=real.float(), token_type_ids=segment).last_hidden_state
    assert_close(hidden.cpu()[real], expected[real])


@pytest.mark.parametrize("word_bias", ["learned", "off"])
def test_calculated_parameter_count(word_bias):
    settings = ModelSettings(n_layer=3, d_model=24, n_head=3, d_inner=40, word_bias=word_bias)
    assert costs.parameters(settings, 77) == sum(p.numel() for p in LanguageModel(settings, 77).parameters())


def test_calculated_flops_of_the_papers_model():
    assert costs.flops(Settings(), 14_600) == pytest.approx(180e9, rel=0.02)


def gradients(model):
    torch.manual_seed(0)
    memory = Memory.empty(model.encoder.settings, 2, MEMORY, torch.float32, "cpu")
    return torch.autograd.grad(model(*random_batch(0)[:2], memory, REUSE).loss, list(model.parameters()))


def test_recomputing_draws_the_same_dropout_again():
    model = random_model("cpu", dropout=0.2, attention_dropout=0.2)
    expected = gradients(model)
    model.encoder.recompute = True
    assert_close(gradients(model), expected, rtol=0, atol=0)


def test_the_feed_forward_part_compiles_as_one_graph():
    feed_forward = random_model("cpu", dropout=0.2).encoder.layers[0].feed_forward
    x = torch.randn(2, 5, 16, requires_grad=True)
    compiled = torch.compile(feed_forward, fullgraph=True, backend="aot_eager")
    compiled(x, x).sum().backward()
    feed_forward.eval()
    assert_close(compiled(x, x), feed_forward(x, x))
