"""The event files, as TensorBoard's own reader sees them."""

from pathlib import Path

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from cwsxlnet.model.board import Board


def test_a_later_attempt_replaces_the_steps_that_it_repeats(tmp_path):
    for resumed_at, value in (0, 1.0), (2, 5.0):
        board = Board(tmp_path, purge_after_step=resumed_at)
        for step in range(resumed_at + 1, 5):
            board.scalar("loss", value, step)
        board.image("picture", torch.ones(3, 4, 6), 4)
        board.text("sample", "<b>一</b>\n*二*", 4)
        board.close()
    read = EventAccumulator(str(tmp_path)).Reload()
    assert [(event.step, event.value) for event in read.Scalars("loss")] == [(1, 1), (2, 1), (3, 5), (4, 5)]
    assert (read.Images("picture")[-1].height, read.Images("picture")[-1].width) == (4, 6)
    assert read.Tensors("sample/text_summary")[-1].tensor_proto.string_val == ["    <b>一</b>\n    *二*".encode()]


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_gets_one_warning(tmp_path, monkeypatch):
    warnings = []
    monkeypatch.setattr("cwsxlnet.model.board.log.warning", lambda text, *values: warnings.append(text % values))
    board = Board(tmp_path, purge_after_step=0)
    board.path.symlink_to("/dev/full")
    for step in range(3):
        board.scalar("loss", 1.0, step)
        board.flush()
    assert len(warnings) == 1 and "No space left" in warnings[0]
