"""A target's logits depend on what comes earlier in the order, and on nothing else."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from cwsxlnet.model.memory import Memory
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
