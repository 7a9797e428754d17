"""Models to set beside a pre-trained one. Each has its size, its tokenizer and its fine-tuning settings.

    python -m benchmarks.yardstick.rivals untrained MODEL --out DIR
    python -m benchmarks.yardstick.rivals bert MODEL --out DIR --data SHARDS... --hours H --rate R

`bert` pre-trains `transformers`' masked LM with AdamW, on our batches and with our precision, allocator and dropout.
Like ours, it computes logits only at the targets. Run again, it carries on.
"""

import argparse
import itertools
import time
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor
from transformers import BertConfig, BertForMaskedLM

from cwsxlnet.configs.settings import Settings
from cwsxlnet.files.atomic import replacing
from cwsxlnet.files.folders import copy_tokenizer
from cwsxlnet.files.outputs import Inputs, OutputFolder
from cwsxlnet.files.saved import WEIGHTS, Saved, seal
from cwsxlnet.launcher.sources import Sources
from cwsxlnet.launcher.tensors import to_tensors
from cwsxlnet.model.convert import from_bert
from cwsxlnet.model.hardware import best_device, has_native_bf16
from cwsxlnet.model.language_model import LanguageModel
from cwsxlnet.model.optimization import parameter_groups, set_rates
from cwsxlnet.model.weights import save_tensors, weights_of
from cwsxlnet.preprocess.tokenizer import Tokenizer
from cwsxlnet.runtime.allocator import keep_freed_memory
from cwsxlnet.shards.lanes import Batch, Lanes

_SECONDS_BETWEEN_SAVES = 300


def untrained(like: Saved) -> tuple[Settings, dict[str, Tensor]]:
    model = LanguageModel(like.settings.model, Tokenizer.of(like.folder).vocab_size)
    model.encoder.initialise()
    return like.settings, weights_of(model)


def bert(
    like: Saved, sources: Sources, hours: float, rate: float, progress: Path
) -> tuple[Settings, dict[str, Tensor]]:
    ours, data, train, shards = like.settings.model, like.settings.data, like.settings.train, sources.sets[0]
    shape = replace(ours, style="bert", max_positions=data.seq_len, word_bias="off", pre_norm=False, word_dimensions=0)
    config = BertConfig(
        vocab_size=shards.vocab_size,
        hidden_size=shape.d_model,
        num_hidden_layers=shape.n_layer,
        num_attention_heads=shape.n_head,
        intermediate_size=shape.d_inner,
        hidden_dropout_prob=shape.dropout,
        attention_probs_dropout_prob=shape.attention_dropout,
        max_position_embeddings=shape.max_positions,
        pad_token_id=None,  # running text has no padding, so that id can stand for [MASK]
    )
    model, mask_id = BertForMaskedLM(config).to(best_device()).train(), shards.special.pad
    groups = parameter_groups(model.named_parameters(), rate, 0, train.weight_decay)
    optimizer = torch.optim.AdamW(groups, betas=(0.9, train.adam_beta2), eps=train.adam_epsilon, fused=True)
    first_step, spent = 0, 0.0
    if progress.exists():
        first_step, spent, weights, moments = torch.load(progress)
        model.load_state_dict(weights)
        optimizer.load_state_dict(moments)

    lanes = Lanes(sources.mixture("train"), shards.special, data, train.batch_size, train.seed)
    began, saved_at = time.monotonic() - spent, spent
    for step in itertools.count(first_step):
        spent = time.monotonic() - began
        if (done := spent / 3600 / hours) >= 1:
            break
        if spent - saved_at > _SECONDS_BETWEEN_SAVES:
            with replacing(progress) as partial:
                torch.save((step, spent, model.state_dict(), optimizer.state_dict()), partial)
            saved_at = spent
        loss = _masked_loss(model, lanes.batch(step, range(train.batch_size)), mask_id)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), train.clip, foreach=True)
        set_rates(optimizer.param_groups, min(done / train.warmup, (1 - done) / (1 - train.warmup)))
        optimizer.step()
        optimizer.zero_grad()
        if step % 200 == 0:
            print(f"step {step}, {spent:.0f} s, loss {loss.item():.3f}", flush=True)

    converted = from_bert(model.cpu().state_dict(), shape.n_layer, shape.n_head, mask_id)
    shapes = LanguageModel(shape, shards.vocab_size).named_parameters()
    weights = {name: converted.get(name, torch.zeros_like(parameter)).detach().clone() for name, parameter in shapes}
    finetune = replace(like.settings.finetune, window=shape.max_positions)
    return replace(like.settings, model=shape, finetune=finetune), weights


def _masked_loss(model: BertForMaskedLM, batch: Batch, mask_id: int) -> Tensor:
    """BERT's rule: of the targets, 80% are masked, 10% replaced at random, and 10% left alone."""
    sequences, targets = to_tensors(batch, model.device)
    ids_BL = sequences.ids_BL
    target_BL = torch.zeros_like(ids_BL).scatter_add(1, targets.position_BP, targets.used_BP.long()) > 0
    draw_BL = torch.rand(ids_BL.shape, device=model.device)
    spoiled_BL = torch.where(draw_BL < 0.8, mask_id, torch.randint_like(ids_BL, model.config.vocab_size))
    with torch.autocast(model.device.type, torch.bfloat16, enabled=has_native_bf16(model.device)):
        states_BLE = model.bert(torch.where(target_BL & (draw_BL < 0.9), spoiled_BL, ids_BL)).last_hidden_state
        # Every step has the same number of slots, since each new shape costs oneDNN a compilation.
        slots = target_BL.flatten().argsort(descending=True)[: batch.used_BP.size]
        logits = model.cls(states_BLE.flatten(0, 1)[slots])
    return torch.nn.functional.cross_entropy(logits.float(), ids_BL.masked_fill(~target_BL, -100).flatten()[slots])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=["untrained", "bert"])
    parser.add_argument("model", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--data", action="append", default=[])
    parser.add_argument("--weight", action="append", type=float, default=[])
    parser.add_argument("--hours", type=float, default=1.0)
    parser.add_argument("--rate", type=float, default=1e-3)
    arguments = parser.parse_args()
    keep_freed_memory()
    torch.manual_seed(0)

    like = Saved.model(arguments.model)
    with OutputFolder(arguments.out, "model", Inputs(), overwrite=False).building(resumable=True) as folder:
        if arguments.kind == "bert":
            sources, progress = Sources.open(arguments.data, arguments.weight), folder / "progress.pt"
            settings, weights = bert(like, sources, arguments.hours, arguments.rate, progress)
            progress.unlink(missing_ok=True)
        else:
            settings, weights = untrained(like)
        copy_tokenizer(like.folder, folder)
        save_tensors(weights, folder / WEIGHTS)
        seal(folder, "model", settings, parameters=sum(map(torch.numel, weights.values())), step=0)


if __name__ == "__main__":
    main()
