"""Whether the attention that pre-training would use is right on this device."""

from dataclasses import replace

from cwsxlnet.configs.settings import DataSettings, ModelSettings
from cwsxlnet.doctor.agreement import require_agreement
from cwsxlnet.doctor.findings import Finding
from cwsxlnet.launcher.plan import training_precision
from cwsxlnet.launcher.ranks import World
from cwsxlnet.model.attention import Shape, load_backend, settle_backend
from cwsxlnet.model.hardware import DTYPES
from cwsxlnet.runtime.errors import UserError

LANES_ON_A_GPU = 32
_DROPOUT = 1 / 8  # which no back end rounds; in fp32, a rounded rate would look like a wrong result


def attention(world: World) -> Finding:
    model, data, device = ModelSettings(), DataSettings(), world.device
    precision = training_precision("auto", device)
    dtype = DTYPES[precision]
    shape = Shape(rows=LANES_ON_A_GPU, length=data.seq_len, memory=data.mem_len, targets=data.num_predict)
    refusal = None
    if device.type == "cuda":
        model = replace(model, attention="triton")  # which says why not, where `auto` would fall back
        try:
            settle_backend(model, device, dtype, training=True, shape=shape, gather=world.gather)
        except UserError as error:
            model, refusal = replace(model, attention="reference"), str(error)

    attend = load_backend(model, device, dtype, training=True, shape=shape)
    require_agreement(attend, (2, 101, model.n_head, model.d_head), 45, dtype, device, _DROPOUT)
    agrees = f"agrees with the reference in {precision}, in both streams and every gradient"
    if refusal:
        return Finding("attention", "warning", f"plain PyTorch, which is slower, {agrees}", refusal)
    return Finding("attention", "ok", f"the {'fused kernel' if device.type == 'cuda' else 'CPU back end'} {agrees}")
