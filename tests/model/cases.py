"""Random models and sequences, and the original XLNet's way of making its masks."""

import weakref

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from cwsxlnet.configs.settings import ModelSettings
from cwsxlnet.model.encoder import Sequences, Targets
from cwsxlnet.model.hardware import best_device
from cwsxlnet.model.language_model import LanguageModel

VOCABULARY = 50
BACKENDS = ["reference", "cpu", "triton"]


def device_for(backend):
    return best_device() if backend == "triton" else torch.device("cpu")


def randomise(module, seed):
    """Every parameter, so that no term hides behind a zero."""
    generator = torch.Generator().manual_seed(seed)
    with torch.no_grad():
        for name, parameter in module.named_parameters():
            noise = torch.randn(parameter.shape, generator=generator)
            parameter.copy_(noise * (1 if "word_bias" in name else 0.3) + name.endswith("norm.weight"))
    return module


def random_model(backend, seed=0, **changes):
    sizes = {"n_layer": 2, "d_model": 16, "n_head": 2, "d_inner": 24, "dropout": 0, "attention_dropout": 0}
    model = LanguageModel(ModelSettings(**sizes | changes, attention=backend), VOCABULARY)
    return randomise(model, seed).to(device_for(backend))


def random_batch(seed, rows=2, length=14, reuse=6, slots=5):
    """Sequences, targets, and XLNet's `perm_mask` for them (1 hides), which is worked out without ranks."""
    generator = torch.Generator().manual_seed(seed)
    ids = torch.randint(VOCABULARY, (rows, length), generator=generator)
    tok_id = 1 + torch.randint(2, (rows, length), generator=generator).cumsum(1)
    segment, rank = torch.zeros((2, rows, length), dtype=torch.long)
    position, used = torch.full((rows, slots), length - 1), torch.zeros(rows, slots, dtype=torch.bool)
    hidden = torch.zeros(rows, length, length)

    for row in range(rows):
        cut = int(torch.randint(reuse + 1, length - 3, (), generator=generator))
        closing = [cut, length - 2, length - 1]
        segment[row, cut + 1 :], segment[row, -1], tok_id[row, closing] = 1, 2, -1
        free = [i for i in torch.randperm(length, generator=generator).tolist() if i not in [*closing, 0]]
        targets = sorted(free[: slots - row % 2])
        position[row, : len(targets)], used[row, : len(targets)] = torch.tensor(targets), True
        place = torch.cat([torch.randperm(n, generator=generator) for n in (reuse, length - reuse)]).tolist()

        for i in range(length):
            ordered = i in targets + closing
            rank[row, i] = (reuse + 1) * (i >= reuse) + (1 + place[i]) * ordered
            for j in range(length):
                if (i < reuse) != (j < reuse):
                    hidden[row, i, j] = i < reuse
                elif j in targets + closing:
                    comes_earlier = ordered and place[j] < place[i]
                    hidden[row, i, j] = not (comes_earlier or (i == j and i in closing))

    direction = torch.where(torch.arange(rows) < rows // 2, 1, -1)
    return Sequences(ids, tok_id, segment, rank, direction), Targets(position, used), hidden


def on(device, tensors):
    return type(tensors)(*(tensor.to(device) for tensor in tensors))


class Allocations(TorchDispatchMode):
    """Counts the bytes of the tensors that are made, for as long as each lives."""

    held = peak = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        given = [tensor.untyped_storage() for tensor in tensors_in((args, kwargs))]
        for tensor in tensors_in(result):
            storage = tensor.untyped_storage()
            if not any(storage is other for other in given):
                self.add(storage.nbytes())
                weakref.finalize(storage, self.add, -storage.nbytes())
        return result

    def add(self, size):
        self.held += size
        self.peak = max(self.peak, self.held)


def tensors_in(nest):
    return [leaf for leaf in tree_leaves(nest) if isinstance(leaf, torch.Tensor)]
