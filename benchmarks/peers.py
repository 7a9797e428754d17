"""`transformers`' XLNet, set up with our settings and fed our batches. It needs torch, numpy and transformers."""

import time
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from transformers import XLNetConfig, XLNetLMHeadModel

from cwsxlnet.configs.settings import Settings
from cwsxlnet.model.encoder import Sequences, Targets


def xlnet_config(settings: Settings, vocab_size: int, **more: Any) -> XLNetConfig:
    model = settings.model
    if model.dropout != model.attention_dropout:
        raise ValueError("transformers' XLNet has one dropout rate, so ours must be equal.")
    sizes = {key: getattr(model, key) for key in ("d_model", "n_layer", "n_head", "d_inner", "dropout")}
    return XLNetConfig(vocab_size=vocab_size, ff_activation=model.activation, **sizes, **more)


def dense_inputs(sequences: Sequences, targets: Targets) -> dict[str, Tensor]:
    rank, length = sequences.rank_BL, sequences.rank_BL.shape[1]
    mapping = torch.nn.functional.one_hot(targets.position_BP, length) * targets.used_BP[..., None]
    is_target = mapping.sum(1)
    return {
        "input_ids": sequences.ids_BL,
        "token_type_ids": sequences.segment_BL,
        "perm_mask": (rank[:, None, :] > (rank - is_target)[:, :, None]).float(),
        "target_mapping": mapping.float(),
        "labels": sequences.ids_BL.gather(1, targets.position_BP).masked_fill(~targets.used_BP, -100),
    }


def pretraining_steps(
    settings: Settings,
    vocab_size: int,
    steps: Iterable[list[tuple[Sequences, Targets]]],
    dtype: torch.dtype,
    device: torch.device,
    compiled: bool,
) -> list[float]:
    """The seconds of each step, given as its micro-batches. Building the dense masks is not counted."""
    data = settings.data
    config = xlnet_config(settings, vocab_size, mem_len=data.mem_len, reuse_len=data.reuse_len, bi_data=data.bi_data)
    model = XLNetLMHeadModel(config).to(device).train()
    forward = torch.compile(model) if compiled else model
    optimizer = torch.optim.AdamW(model.parameters(), settings.train.learning_rate, fused=True)
    memories: dict[int, Any] = {}
    seconds = []
    for micro_batches in steps:
        inputs = [dense_inputs(*batch) for batch in micro_batches]
        start = time.perf_counter()
        for index, batch in enumerate(inputs):
            if index not in memories:  # full from the start, so that there is one shape to compile
                memories[index] = (
                    torch.zeros(data.mem_len, len(batch["labels"]), config.d_model, device=device),
                ) * config.n_layer
            with torch.autocast(device.type, dtype, enabled=dtype != torch.float32):
                output = forward(**batch, mems=memories[index], use_mems=True)
            memories[index] = output.mems
            (output.loss / len(inputs)).backward()
        norm = torch.nn.utils.clip_grad_norm_(model.parameters(), settings.train.clip)
        optimizer.step()
        optimizer.zero_grad()
        float(norm)  # waits for a GPU
        seconds.append(time.perf_counter() - start)
    return seconds
