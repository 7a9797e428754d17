"""What a run shows of itself: `metrics.jsonl` and TensorBoard."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from cwsxlnet.files.atomic import write_bytes
from cwsxlnet.files.saved import TENSORBOARD
from cwsxlnet.launcher.run_folder import METRICS, claim_log, read_metrics
from cwsxlnet.model.board import Board

_TERM_CHARTS = {"accuracy": "target_accuracy"}  # any other term's chart has the term's name
_TAGS = {
    "learning_rate": "optimizer/learning_rate",
    "gradient_norm": "optimizer/gradient_norm",
    "skipped_steps": "optimizer/skipped_steps",
    "loss_scale": "optimizer/loss_scale",
    "sequences_per_second": "speed/sequences_per_second",
    "new_characters_per_second": "speed/new_characters_per_second",
    "utilisation": "speed/utilisation",
    "data_wait": "speed/data_wait",
    "peak_memory_gib": "memory/peak_gib",
}
_CELL_PIXELS = 32


class Monitor:
    def __init__(self, run: Path, step: int) -> None:
        """Forgets whatever an earlier job logged after this step."""
        self._metrics = run / METRICS
        write_bytes(self._metrics, b"".join(_line(values) for values in read_metrics(run) if values["step"] <= step))
        self._board = Board(run / TENSORBOARD, purge_after_step=step)
        claim_log(run, self._board.path)

    def log(
        self, step: int, trained: Mapping[str, Any], held_out: Mapping[str, Any], others: Mapping[str, Any]
    ) -> None:
        """`trained` and `held_out` are the means of the model's terms."""
        values = {**trained, **{f"held_out_{name}": value for name, value in held_out.items()}, **others}
        values = {name: _finite_or_none(value) for name, value in values.items()}
        with self._metrics.open("ab") as file:
            file.write(_line({"step": step, **values}))

        tags = dict(_TAGS)
        for name in trained:
            chart = _TERM_CHARTS.get(name, name)
            tags |= {name: f"{chart}/train", f"held_out_{name}": f"{chart}/held_out"}
        for name, tag in tags.items():
            if values.get(name) is not None:
                self._board.scalar(tag, values[name], step)

    def show_word_bias(self, step: int, bias_YH: Tensor) -> None:
        """A row for each layer and a column for each head: red above zero, blue below."""
        largest = bias_YH.abs().max()
        level_YH = bias_YH / largest.clamp(min=1e-9)
        red_YH, green_YH, blue_YH = 1 + level_YH.clamp(max=0), 1 - level_YH.abs(), 1 - level_YH.clamp(min=0)
        picture = torch.stack([red_YH, green_YH, blue_YH]).kron(torch.ones(1, _CELL_PIXELS, _CELL_PIXELS))
        self._board.image("word_bias/layer_by_head", picture, step)
        self._board.scalar("word_bias/largest_magnitude", largest, step)

    def show_predictions(self, step: int, samples: list[str]) -> None:
        self._board.text("held_out_predictions", "\n".join(samples), step)

    def flush(self) -> None:
        self._board.flush()

    def close(self) -> None:
        self._board.close()


def _line(values: Mapping[str, Any]) -> bytes:
    return (json.dumps(values) + "\n").encode()


def _finite_or_none(value: Any) -> Any:
    """JSON has no NaN."""
    return None if isinstance(value, float) and not math.isfinite(value) else value
