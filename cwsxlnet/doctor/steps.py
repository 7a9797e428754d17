"""A few real pre-training steps on made-up text."""

import statistics
import tempfile
import time
from pathlib import Path

from cwsxlnet.configs.loading import load_settings
from cwsxlnet.configs.settings import Settings
from cwsxlnet.configs.stages import PRETRAIN
from cwsxlnet.doctor.attention import LANES_ON_A_GPU
from cwsxlnet.doctor.findings import Finding
from cwsxlnet.doctor.made_up import made_up_shards
from cwsxlnet.files.outputs import Inputs
from cwsxlnet.launcher.pace import Pace
from cwsxlnet.launcher.plan import Plan, make_plan, settle
from cwsxlnet.launcher.ranks import World
from cwsxlnet.launcher.sources import Sources
from cwsxlnet.launcher.state import Sums
from cwsxlnet.model.optimization import warm_up_and_decay
from cwsxlnet.runtime.errors import require

_STEPS = 16
_LANES_ON_A_CPU = 8
_LANES_TO_A_SAMPLE = 32  # enough text for one batch


def deepspeed_steps(world: World, settings: Settings | None = None) -> Finding:
    """By default, of the `base` preset on a GPU and of `tiny` on a CPU."""
    on_gpu = world.device.type == "cuda"
    preset, lanes = ("base", LANES_ON_A_GPU) if on_gpu else ("tiny", _LANES_ON_A_CPU)
    name = "the given size" if settings else preset
    settings = settings or load_settings(PRETRAIN, preset, {"train.batch_size": lanes * world.size})
    batch_size = settings.train.batch_size
    with tempfile.TemporaryDirectory(prefix="cwsxlnet-") as folder:
        shards = made_up_shards(Path(folder), samples=4 + batch_size // _LANES_TO_A_SAMPLE)
        pace = Pace.estimated(settings, shards.vocab_size, world, learns_words=False)
        plan = settle(make_plan(settings, Sources([shards], [1.0]), None, Inputs(), Path(folder), world, pace))
        sums, seconds = _train(plan)

    first, last = _mean_loss(sums[: _STEPS // 2]), _mean_loss(sums[_STEPS // 2 :])
    require(last < first, f"The loss went from {first:.2f} to {last:.2f}, but should fall.")
    speed = batch_size / statistics.median(seconds[_STEPS // 2 :])
    how = f"{plan.precision}, {plan.backend} attention" + ", compiled" * plan.compile
    return Finding(
        "DeepSpeed",
        "ok",
        f"{speed:,.0f} sequences/s at {name}, batch {batch_size}, {how}; loss {first:.2f} to {last:.2f}",
    )


def _mean_loss(steps: list[Sums]) -> float:
    return sum(sums["loss"] for sums in steps) / sum(sums["targets"] for sums in steps)


def _train(plan: Plan) -> tuple[list[Sums], list[float]]:
    """Each step's sums and seconds."""
    from cwsxlnet.launcher.replica import Replica  # DeepSpeed may be imported only once the ranks have joined

    replica, sums, seconds = Replica(plan, checkpoint=None), [], []
    for step in range(_STEPS):
        batch, start = plan.lanes.batch(step, plan.own_lanes), time.perf_counter()
        own_sums = replica.train(batch, warm_up_and_decay(step, _STEPS, warmup=0.25))
        sums.append(plan.world.totals(own_sums))
        seconds.append(time.perf_counter() - start)
        replica.state.step += 1
    # A checkpoint needs these too.
    gathered = replica.engine.weights() | replica.engine.optimizer_state()
    require(all(tensor.isfinite().all() for tensor in gathered.values()), "The weights are no longer finite.")
    return sums, seconds
