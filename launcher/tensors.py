"""From the loader's arrays to the model's tensors."""

from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from cwsxlnet.model.encoder import Sequences, Targets
from cwsxlnet.shards.lanes import Batch


def to_tensors(batch: Batch, device: torch.device) -> tuple[Sequences, Targets]:
    def moved(array: NDArray[Any], dtype: torch.dtype = torch.int64) -> Tensor:
        return torch.as_tensor(array, dtype=dtype).to(device, non_blocking=True)

    sequences = Sequences(
        ids_BL=moved(batch.ids_BL),
        tok_id_BL=moved(batch.tok_id_BL),
        segment_BL=moved(batch.segment_BL),
        rank_BL=moved(batch.rank_BL),
        direction_B=moved(batch.direction_B),
    )
    return sequences, Targets(position_BP=moved(batch.position_BP), used_BP=moved(batch.used_BP, torch.bool))
