"""The branches that only a GPU takes, as far as a CPU can take them. None of this shows that a card agrees."""

import pickle
import weakref

import numpy as np
import pytest
import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook

from cwsxlnet import Classifier, UserError
from cwsxlnet.configs.settings import FinetuneSettings, ModelSettings
from cwsxlnet.model.encoder import Sequences
from cwsxlnet.model.heads import ClassifierNetwork
from cwsxlnet.model.recurrence import LSTM, BiGRU
from cwsxlnet.model.word_network import WordNetwork
from cwsxlnet.sentiment.serving import passes
from cwsxlnet.sentiment.training import fitting
from cwsxlnet.sentiment.training.state import State
from tests.sentiment.starts import CLASSIFIERS, MODEL, VECTORS, new_fit
from tests.support import reviews, write_csv

pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="with a card, the other tests take these branches")

NO_DROPOUT = {"dropout": 0, "word_dropout": 0, "vector_dropout": 0, "adversarial": 0, "clip": 1e9}
SECOND_GPU = torch.device("cuda", 1)


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    return write_csv(tmp_path_factory.mktemp("rehearsals") / "train.csv", reviews(30, seed=4))


def gradients_of_a_step(fit):
    found = []

    def record(optimizer, *_):
        found[:] = [p.grad.clone() for group in optimizer.param_groups for p in group["params"]]

    with register_optimizer_step_pre_hook(record):
        fit.step(fit.windows, 1.0)
    return found


def test_a_batch_that_runs_out_of_memory_halfway_counts_once(table):
    whole, cramped = (new_fit(VECTORS, table, precision="fp32", **NO_DROPOUT) for _ in range(2))
    cramped.passes.tokens, rows, failed = 300, [], []

    def run_out(gradient):
        # By now the first pass has added to every gradient, and this one to the head's.
        rows.append(len(gradient))
        assert not any(reference() for reference in failed), "a failed pass still holds its memory"
        if len(rows) in (2, 4):
            failed.append(weakref.ref(gradient))
            raise torch.OutOfMemoryError("CUDA out of memory.")

    cramped.embedding.register_forward_hook(lambda module, ids, vectors: vectors.register_hook(run_out) and None)
    torch.testing.assert_close(gradients_of_a_step(cramped), gradients_of_a_step(whole), rtol=1e-4, atol=1e-6)
    assert len(failed) == 2 and cramped.passes.tokens <= 75


@pytest.mark.parametrize("error", [torch.OutOfMemoryError(), RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED")])
def test_prediction_halves_its_passes_until_they_fit(error):
    classifier, texts = Classifier.load(CLASSIFIERS / "xlnet"), [text for text, _ in reviews(40, seed=1)]
    expected, room = classifier.probabilities(texts), 100

    def run_out(module, inputs):
        if inputs[0].ids_BL.numel() > room:
            raise error

    classifier.scorer.network.register_forward_pre_hook(run_out)
    np.testing.assert_allclose(classifier.probabilities(texts), expected, atol=1e-5)
    room = 5
    with pytest.raises(UserError, match="too little free memory for one window"):
        classifier.probabilities(texts)


def test_only_a_shortage_of_memory_is_taken_for_one():
    def fail(windows):
        raise RuntimeError("an illegal memory access")

    with pytest.raises(RuntimeError, match="illegal"), passes.working_on(torch.device("cpu")):
        passes.Passes(9).attempt(fail, [])
    with pytest.raises(UserError, match="for this model"), passes.working_on(torch.device("cpu")):
        raise torch.OutOfMemoryError


def with_free_memory(monkeypatch, gib):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (int(gib * 2**30), None))
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda device: 0)
    monkeypatch.setattr(torch.cuda, "memory_allocated", lambda device: 0)


def test_passes_follow_the_cards_memory(table, monkeypatch):
    fit = new_fit(MODEL, table)
    with torch.device("meta"):
        fit.network = fit.scorer.network = ClassifierNetwork(ModelSettings(n_layer=12), fit.settings, 21_128, 2)
    fit.device = fit.scorer.device = SECOND_GPU
    fit.dtype, tokens = torch.float16, {}
    for gib in 4, 15, 80:
        with_free_memory(monkeypatch, gib)
        tokens[gib] = fit._tokens_per_pass()
    assert 512 < tokens[4] < 2_048 < 4_096 < tokens[15] < 32 * 512 < tokens[80]
    with_free_memory(monkeypatch, 1)
    assert 512 < fit.scorer.passes.tokens < 8_192


@pytest.mark.parametrize("head", ["bigru-attention", "cnn-bilstm-attention"])
def test_the_estimate_covers_what_a_pass_keeps_for_its_gradient(head, monkeypatch):
    monkeypatch.setattr(BiGRU, "stepped", BiGRU.in_one_call)
    settings, kept = FinetuneSettings(head=head), {}
    with torch.device("meta"):
        model = (
            ClassifierNetwork(ModelSettings(), settings, 9, 2) if "gru" in head else WordNetwork(settings, 9, 150, 2)
        )
        inputs = Sequences(*torch.zeros(4, 32, 32, dtype=torch.long), torch.ones(32, dtype=torch.long))

    def keep(tensor):
        kept[tensor.untyped_storage()] = tensor.untyped_storage().nbytes()

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda _: None):
        model(inputs)
    activations = sum(kept.values()) - sum(parameter.nbytes for parameter in model.parameters())
    assert activations < 4 * 32 * 32 * model.values_per_token(32, training=True) < 4 * activations


@pytest.mark.parametrize(("capability", "dtype"), [((7, 5), torch.float16), ((8, 0), torch.bfloat16)])
def test_cards_before_ampere_train_in_fp16(monkeypatch, capability, dtype):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capability)
    assert fitting.training_dtype(FinetuneSettings(), SECOND_GPU) == dtype
    assert fitting.training_dtype(FinetuneSettings(precision="fp32"), SECOND_GPU) == torch.float32


@pytest.fixture
def fp16_fit(table, monkeypatch):
    monkeypatch.setattr(fitting, "training_dtype", lambda *_: torch.float16)
    return lambda: new_fit(VECTORS, table, head="cnn", **NO_DROPOUT)


def test_an_overflow_in_fp16_lowers_the_scale_and_loses_no_batch(table, request):
    exact = gradients_of_a_step(new_fit(VECTORS, table, head="cnn", precision="fp32", **NO_DROPOUT))
    fit = request.getfixturevalue("fp16_fit")()
    fit.scaler = torch.amp.GradScaler("cpu", init_scale=2.0**26)
    found, exact = (
        torch.cat([each.flatten() for each in gradients]) for gradients in (gradients_of_a_step(fit), exact)
    )
    assert (found - exact).norm() < 0.02 * exact.norm() and 2**10 < fit.scaler.get_scale() < 2**26
    assert {float(state["step"]) for state in fit.optimizer.state.values()} == {1}


def test_the_loss_scale_is_part_of_a_snapshot(fp16_fit):
    stopped, resumed = State(fp16_fit()), State(fp16_fit())
    stopped.fit.scaler = torch.amp.GradScaler("cpu", init_scale=2.0**26)
    stopped.fit.step(stopped.fit.windows, 1.0)
    resumed.restore({name: array.copy() for name, array in stopped.as_arrays().items()})
    assert resumed.fit.scaler.state_dict() == stopped.fit.scaler.state_dict() != fp16_fit().scaler.state_dict()
    torch.testing.assert_close(gradients_of_a_step(resumed.fit), gradients_of_a_step(stopped.fit), rtol=0, atol=0)


def test_activations_beyond_fp16_are_named(fp16_fit):
    fit = fp16_fit()
    fit.embedding.weight.data.fill_(1e6)
    with pytest.raises(UserError, match=r"finetune\.precision=fp32"):
        fit.step(fit.windows, 1.0)


@pytest.mark.parametrize(
    ("model", "head"), [(MODEL, "bigru-attention"), (MODEL, "cls"), (VECTORS, "cnn-bilstm-attention")]
)
def test_a_step_keeps_to_its_device_and_never_waits_for_it(table, model, head, monkeypatch):
    # A meta tensor has no value to read, and refuses to meet a tensor of another device.
    fit = new_fit(model, table, head=head, adversarial=0.5, precision="fp32")
    fit.scorer.device = torch.device("meta")
    fit.network.to("meta")
    fit.optimizer = torch.optim.AdamW(fitting.finetuning_groups(fit.network, fit.settings))
    clip = torch.nn.utils.clip_grad_norm_  # like the optimizer, its fused form doesn't take meta tensors
    monkeypatch.setattr(torch.nn.utils, "clip_grad_norm_", lambda *arguments, foreach: clip(*arguments))
    assert fit.step(fit.windows[:2], 1.0).is_meta


@pytest.mark.parametrize("make", [lambda: LSTM(4, 3, 2), lambda: BiGRU(4, 3)], ids=["LSTM", "GRU"])
def test_cudnn_gets_fp32_and_no_autocast(make):
    layer, seen = make(), []

    def stand_in(x):
        seen.append((x.dtype, torch.is_autocast_enabled("cuda")))
        return x.new_zeros(*x.shape[:2], 6), None

    for module in layer.modules():
        if isinstance(module, torch.nn.RNNBase):
            module.forward = stand_in
    torch.set_autocast_enabled("cuda", True)
    try:
        with torch.device("meta"):
            layer(torch.zeros(2, 5, 4, dtype=torch.bfloat16), torch.ones(2).long())
    finally:
        torch.set_autocast_enabled("cuda", False)
    assert set(seen) == {(torch.float32, False)}


def test_prediction_makes_the_chosen_gpu_the_current_one(monkeypatch):
    current, during = [0], []

    def exchange(index):
        current[0], previous = index, current[0]
        return previous

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    for name in "_exchange_device", "_maybe_exchange_device":
        monkeypatch.setattr(torch.cuda, name, exchange)
    with_free_memory(monkeypatch, 8)
    classifier = Classifier.load(CLASSIFIERS / "light", "cpu")
    classifier.scorer.device = passes.find_device("cuda:1")
    monkeypatch.setattr(classifier.scorer, "tensor", torch.from_numpy)
    classifier.scorer.network.register_forward_pre_hook(lambda *_: during.append(current[0]))
    classifier.predict(["好"])
    assert (during, current) == ([1], [0])


def test_a_missing_gpu_is_named_when_asked_for_and_done_without_when_unpickling():
    for device, message in ("cuda:1", "sees 0 GPUs"), ("gpu", "not a device"):
        with pytest.raises(UserError, match=message):
            Classifier.load(CLASSIFIERS / "light", device)
    classifier = Classifier.load(CLASSIFIERS / "light")
    classifier.scorer._asked = "cuda:1"
    assert pickle.loads(pickle.dumps(classifier)).predict(["好"]) == classifier.predict(["好"])
