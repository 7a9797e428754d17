import argparse
import os
import sys
import time
import traceback
from dataclasses import replace
from functools import partial

import torch

from cwsxlnet.configs.settings import DataSettings, ModelSettings, Settings

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"

from benchmarks.gpu import attention, checks, steps
from benchmarks.harness import print_table
from cwsxlnet.model.hardware import best_device

parser = argparse.ArgumentParser(description=sys.modules["benchmarks.gpu"].__doc__)
parser.add_argument("--minutes", type=float, default=6, help="no part starts after this (default: 6)")
parser.add_argument("--only", default="", help="run the parts whose names contain this")
arguments = parser.parse_args()

device, dtype, settings = best_device(), torch.bfloat16, Settings()
lengths, batches = (512, 1024, 2048, 4096), {"ours": (8, 128, 256), "eager": (8, 32, 64), "compiled": (64,)}
if device.type == "cpu":
    print("There is no GPU. This is a rehearsal at toy sizes in Triton's interpreter, and its times mean nothing.")
    data = DataSettings(seq_len=24, reuse_len=12, mem_len=8, num_predict=4)
    settings = replace(settings, data=data, model=ModelSettings(n_layer=1, d_model=16, n_head=1, d_inner=16))
    dtype, lengths, batches = torch.float32, (32,), {"ours": (2,), "eager": (2,)}

# What matters most comes first, in case time runs out.
parts = {
    "check gradients": partial(checks.gradients, device),
    "check dropout": partial(checks.dropout, device),
    "check loss curve": partial(checks.loss_curve, device),
    "check DeepSpeed": partial(steps.through_deepspeed, settings),
    **{f"step, {side}": partial(steps.rows, side, settings, sizes, dtype, device) for side, sizes in batches.items()},
    **{f"attention, {length}": partial(attention.rows, length, settings.model, dtype, device) for length in lengths},
    "launch options": partial(attention.launch_options, lengths[0], settings.model, dtype, device),
}
deadline, table, failed = time.monotonic() + 60 * arguments.minutes, [], False
for name, part in parts.items():
    if arguments.only not in name:
        continue
    try:
        for row in part() if time.monotonic() < deadline else [("skipped", "out of time")]:
            print(name, *row, sep=" | ", flush=True)
            table.append((name, *row))
    except Exception as error:
        traceback.print_exc()
        table.append((name, "FAILED", str(error).partition("\n")[0][:200]))
        failed = True
print_table(["Part", "Case", "Result"], table)
sys.exit(failed)
