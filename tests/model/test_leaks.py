"""A target's logits depend on what comes earlier in the order, and on nothing else."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from cwsxlnet.model.encoder import Sequences, Targets
from cwsxlnet.model.memory import Memory
from cwsxlnet.model.word_vectors import word_keys
from tests.model.cases import BACKENDS, VOCABULARY, device_for, on, random_batch, random_model

REUSE = 6


@pytest.mark.parametrize("backend", BACKENDS)
@settings(max_examples=5)
@given(seed=st.integers(0, 10**6), row=st.integers(0, 1), slot=st.integers(0, 3))
@torch.no_grad()
def test_only_visible_tokens_matter(backend, seed, row, slot):
    model, device = random_model(backend, seed), device_for(backend)
    (earlier, earlier_targets, _), (sequences, targets, hidden) = random_batch(seed), random_batch(seed + 1)
    position = targets.position_BP[row, slot]

    def changed(batch, where):
        return on(device, batch._replace(ids_BL=torch.where(where, (batch.ids_BL + 7) % VOCABULARY, batch.ids_BL)))

    def memory_after(where):
        empty = Memory.empty(model.encoder.settings, 2, 9, torch.float32, device)
        return model(changed(earlier, where), on(device, earlier_targets), empty, REUSE).memory

    def logits(where, memory):
        return model(changed(sequences, where), on(device, targets), memory, REUSE).logits_BPV[row, slot]

    index = torch.arange(14)
    nothing, unseen = index < 0, hidden[row, position].bool()
    memory = memory_after(nothing)
    before = logits(nothing, memory)
    assert unseen[position]

    # The earlier step's second half holds this step's text, so memory must know nothing of it.
    assert torch.equal(logits(unseen, memory_after(index >= REUSE)), before)
    visible = index[~unseen]
    assert not torch.equal(logits(index == visible[seed % len(visible)], memory), before)
    assert not torch.equal(logits(nothing, memory_after(index == seed % REUSE)), before)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("first", [2, 3, 4])
@torch.no_grad()
def test_a_targets_word_is_as_hidden_as_its_characters(backend, first):
    """The second word's three tokens are targets. The one that comes first in the order is seen by the others."""
    model, device = random_model(backend, pre_norm=True, word_dimensions=4), device_for(backend)
    tok_id = torch.tensor([[1, 1, 2, 2, 2, 3, 3]])
    rank = torch.where(tok_id == 2, 1 + (torch.arange(7) - first) % 3, 0)
    targets = Targets(torch.tensor([[2, 3, 4]]), torch.ones(1, 3, dtype=torch.bool))
    ids = torch.arange(10, 17)[None]
    other_ids = torch.where(rank > 1, ids + 20, ids)
    keys = torch.cat([word_keys(ids, tok_id), word_keys(other_ids, tok_id)]).unique()
    vectors = torch.randn(len(keys), 4, generator=torch.Generator().manual_seed(0))

    def logits(ids, vectors):
        model.encoder.words.fill(keys, vectors)
        sequences = Sequences(ids, tok_id, torch.zeros_like(ids), rank, torch.ones(1, dtype=torch.long))
        nothing = Memory.empty(model.encoder.settings, 1, 0, torch.float32, device)
        found = model.to(device)(on(device, sequences), on(device, targets), nothing, 0).logits_BPV[0]
        return found[rank[0, 2:5] <= 2]  # of the two targets that see neither changed token

    assert len(keys) == 4 and torch.equal(logits(other_ids, vectors), logits(ids, vectors))
    is_context = keys == word_keys(ids, tok_id)[0, 0]
    assert not torch.equal(logits(ids, vectors + is_context[:, None]), logits(ids, vectors))
