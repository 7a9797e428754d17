"""What a run shows of itself: `metrics.jsonl` and TensorBoard."""

import json
import math
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.utils.tensorboard import SummaryWriter

from cwsxlnet.files.atomic import replacing
from cwsxlnet.launcher.run_folder import METRICS, TENSORBOARD

_TAGS = {
    "loss": "loss/train",
    "held_out_loss": "loss/held_out",
    "accuracy": "target_accuracy/train",
    "held_out_accuracy": "target_accuracy/held_out",
    **{name: f"optimizer/{name}" for name in ("learning_rate", "gradient_norm", "skipped_steps")},
    **{
        name: f"speed/{name}"
        for name in ("sequences_per_second", "new_characters_per_second", "utilisation", "data_wait")
    },
    "peak_memory_gib": "memory/peak_gib",
}
_CELL_PIXELS = 32


class Monitor:
    def __init__(self, run: Path, step: int) -> None:
        """Forgets whatever an earlier attempt logged after this step."""
        self._metrics = run / METRICS
        lines = self._metrics.read_bytes().splitlines(keepends=True) if self._metrics.exists() else []
        with replacing(self._metrics) as partial:
            partial.write_bytes(b"".join(x for x in lines if x.endswith(b"}\n") and json.loads(x)["step"] <= step))
        self._board = SummaryWriter(str(run / TENSORBOARD), purge_step=step + 1, flush_secs=10)

    def log(self, step: int, values: dict[str, Any]) -> None:
        values = {name: None if isinstance(v, float) and not math.isfinite(v) else v for name, v in values.items()}
        with self._metrics.open("a", encoding="utf-8") as file:
            file.write(json.dumps({"step": step, **values}) + "\n")
        for name, tag in _TAGS.items():
            if values.get(name) is not None:
                self._board.add_scalar(tag, values[name], step)

    def show_word_bias(self, step: int, bias_YH: Tensor) -> None:
        """A row for each layer and a column for each head: red above zero, blue below."""
        level_YH = bias_YH / bias_YH.abs().max().clamp(min=1e-9)
        picture_3YH = torch.stack([1 + level_YH.clamp(max=0), 1 - level_YH.abs(), 1 - level_YH.clamp(min=0)])
        self._board.add_image(
            "word_bias/layer_by_head", picture_3YH.kron(torch.ones(1, _CELL_PIXELS, _CELL_PIXELS)), step
        )
        self._board.add_scalar("word_bias/largest_magnitude", bias_YH.abs().max(), step)

    def show_predictions(self, step: int, samples: list[str]) -> None:
        # TensorBoard renders Markdown and HTML, except in an indented block.
        self._board.add_text(
            "held_out_predictions", "\n".join(f"    {line}" for s in samples for line in s.splitlines()), step
        )

    def flush(self) -> None:
        self._board.flush()

    def close(self) -> None:
        self._board.close()
