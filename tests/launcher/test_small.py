"""The `small` preset's recipe through the real launchers: plain sequences, word vectors, pre-norm and Muon."""

import pickle
from itertools import product

import numpy as np
import pytest
import torch
from torch.nn.functional import logsigmoid
from torch.testing import assert_close

from cwsxlnet import Classifier, api
from cwsxlnet.configs.loading import load_settings, parse_overrides
from cwsxlnet.configs.stages import PRETRAIN
from cwsxlnet.launcher.head_start import learn_head_start
from cwsxlnet.launcher.muon import orthogonalised
from cwsxlnet.launcher.skip_gram import gradients, pair_weights
from cwsxlnet.launcher.tensors import to_tensors
from cwsxlnet.model.language_model import LanguageModel
from cwsxlnet.model.memory import Memory
from cwsxlnet.model.optimization import parameter_groups, set_rates, warm_up_and_decay
from cwsxlnet.model.weights import weights_of
from cwsxlnet.model.word_vectors import word_keys
from cwsxlnet.preprocess.tokenizer import Tokenizer
from cwsxlnet.shards.lanes import Lanes
from cwsxlnet.shards.mixture import Mixture
from cwsxlnet.shards.shard_set import ShardSet
from tests.launcher.support import ON_CPU, SHORT, as_if_killed, weights
from tests.support import BLAME, PRAISE, ROOT, SUBJECTS, losses, reviews, run, write_csv

RECIPE = [*SHORT, "data.mem_len=0", "model.word_dimensions=16", "train.word_tokens=200000", "train.weight_decay=0.5"]
SETTINGS = load_settings(PRETRAIN, "small", parse_overrides(RECIPE))


def pretrain(ranks, shards, out, *more):
    words = ["--config", "small", "--data", shards, "--out", out, *RECIPE, *more]
    if ranks == 1:
        return run("pretrain", *words, env=ON_CPU)
    return run("--num_gpus", ranks, ROOT / "launcher" / "pretrain.py", *words, program="deepspeed", env=ON_CPU)


def started_model(shards):
    data = ShardSet(shards)
    torch.manual_seed(SETTINGS.train.seed)
    model = LanguageModel(SETTINGS.model, data.vocab_size)
    model.encoder.initialise()
    learn_head_start(Mixture([data.splits["train"]]), data.vocab_size, SETTINGS, give_up=lambda: False).give(model)
    return model


def by_singular_values(matrix):
    """What Newton-Schulz's five steps do to them, in fp64."""
    left, values, right = torch.linalg.svd(matrix.double(), full_matrices=False)
    values = values / values.norm()
    for _ in range(5):
        values = 3.4445 * values - 4.7750 * values**3 + 2.0315 * values**5
    return (left * values @ right).float()


@pytest.fixture(scope="module")
def plain(shards):
    """The losses and weights of the same recipe as one PyTorch loop, on whole matrices."""
    model, data, train = started_model(shards), ShardSet(shards), SETTINGS.train
    named = dict(model.named_parameters())
    for_muon = [name for name, p in named.items() if ".layers." in name and name.endswith("weight") and p.ndim == 2]
    momentum = {named.pop(name): 0 for name in for_muon if "position_key" not in name}
    groups = parameter_groups(named.items(), train.learning_rate, train.word_bias_learning_rate, train.weight_decay)
    adam = torch.optim.AdamW(groups, betas=(0.9, 0.98), eps=train.adam_epsilon)
    lanes = Lanes(Mixture([data.splits["train"]]), data.special, SETTINGS.data, train.batch_size, train.seed)
    nothing, found = Memory.empty(SETTINGS.model, train.batch_size, 0, torch.float32, "cpu"), []
    for step in range(train.steps):
        sequences, targets = to_tensors(lanes.batch(step, range(train.batch_size)), torch.device("cpu"))
        loss = model(sequences, targets, nothing, 0).loss / targets.used_BP.sum()
        model.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), train.clip)
        share = warm_up_and_decay(step, train.steps, train.warmup)
        set_rates(adam.param_groups, share)
        adam.step()
        for matrix in momentum:
            momentum[matrix] = 0.95 * momentum[matrix] + matrix.grad
            update = by_singular_values(matrix.grad + 0.95 * momentum[matrix]) * 0.2 * max(matrix.shape) ** 0.5
            matrix.data -= share * train.learning_rate * (update + train.weight_decay * matrix.data)
        found.append(float(loss.detach()))
    return found, weights_of(model)


@pytest.fixture(scope="module")
def two_ranks(shards, tmp_path_factory):
    out = tmp_path_factory.mktemp("small") / "run"
    pretrain(2, shards, out, "train.zero_stage=3", "train.micro_batch_size=1")
    return out


@pytest.mark.parametrize("stage", [3, 2, 1])
def test_muon_matches_a_plain_loop_on_two_ranks_at_each_stage(two_ranks, plain, shards, tmp_path, stage):
    out = two_ranks
    if stage < 3:
        out = as_if_killed(two_ranks, tmp_path / "run", last_checkpoint=3)
        log = pretrain(2, shards, out, f"train.zero_stage={stage}").stderr
        assert "Resuming from" in log and "Learned vectors" not in log
    assert losses(out) == pytest.approx(plain[0], abs=1e-4)
    assert_close(weights(out), plain[1], rtol=0, atol=1e-4)


def test_resuming_is_exact_in_bf16(shards, tmp_path):
    assert "Learned vectors" in pretrain(1, shards, tmp_path / "whole", "train.precision=bf16").stderr
    out = as_if_killed(tmp_path / "whole", tmp_path / "run", last_checkpoint=3)
    pretrain(1, shards, out, "train.precision=bf16")
    assert losses(out) == losses(tmp_path / "whole")
    assert_close(weights(out), weights(tmp_path / "whole"), rtol=0, atol=0)


@pytest.mark.parametrize("shape", [(24, 64), (64, 24)])
def test_orthogonalising_is_pytorchs(shape):
    torch.manual_seed(0)
    matrix = torch.zeros(shape, requires_grad=True)
    matrix.grad = torch.randn(shape)
    ours = orthogonalised(torch.stack([matrix.grad, 100 * torch.randn(shape)]))[0] * 0.2 * 64**0.5
    torch.optim.Muon([matrix], lr=1, momentum=0, adjust_lr_fn="match_rms_adamw").step()
    assert (ours + matrix).norm() < 0.05 * ours.norm()  # PyTorch's is in bf16


def test_skip_grams_gradients_are_those_of_its_objective():
    torch.manual_seed(0)
    centre, context = (torch.randn(3, 20, 4, dtype=torch.float64, requires_grad=True) for _ in range(2))
    document = torch.randint(2, (3, 20)).cumsum(1) // 5
    objective = 0
    for block, i, j in product(range(3), range(20), range(20)):
        if 0 < abs(i - j) < 16 and document[block, i] == document[block, j]:
            negative = 5 * logsigmoid(-context[block - 1] @ centre[block, i]).mean()
            objective += (1 - abs(i - j) / 16) * (logsigmoid(centre[block, i] @ context[block, j]) + negative)
    expected = torch.autograd.grad(objective, [centre, context])
    assert_close(gradients(centre, context, pair_weights(document).double()), expected)


def test_a_new_model_knows_the_tokens_frequencies_and_the_words_kinds(shards):
    model, tokenizer = started_model(shards), Tokenizer.of(shards)
    ids = np.concatenate([sample.ids for sample in ShardSet(shards).splits["train"]])
    counts = 1 + np.bincount(ids, minlength=tokenizer.vocab_size)
    assert model.decoder.bias.softmax(0).tolist() == pytest.approx(counts / counts.sum(), rel=1e-4)

    def vector(word):
        ids_1L = torch.tensor(tokenizer.vocabulary.encode(word)[0], dtype=torch.int64)[None]
        words = model.encoder.words
        return words.vector_WD[words.rows(word_keys(ids_1L, torch.ones_like(ids_1L)))[0, 0]].float()

    praise, blame, subjects = (torch.stack(list(map(vector, words))) for words in (PRAISE, BLAME, SUBJECTS))
    assert_close(torch.cat([praise, blame, subjects]).norm(dim=1), torch.ones(24), rtol=0, atol=1e-3)
    assert (praise @ praise.T).min() > (praise @ blame.T).max()
    assert not vector("间房").any()


def test_word_vectors_travel_into_classifiers_pickles_and_exports(two_ranks, train_table, tmp_path):
    settings = {"finetune.epochs": 1, "finetune.min_steps": 50, "finetune.patience": 1}
    made = api.finetune(two_ranks, train_table, tmp_path / "classifier", settings=settings)
    test = write_csv(tmp_path / "test.csv", reviews(100, seed=3))
    assert api.evaluate(made, test).accuracy > 0.95
    texts = [text for text, _ in reviews(8, seed=4)] + ["好", "没见过的词，WiFi 很慢" * 30]
    expected = made.classifier.probabilities(texts)

    assert np.array_equal(pickle.loads(pickle.dumps(made.classifier)).probabilities(texts), expected)
    assert api.export(made, tmp_path / "fp32").classifier.probabilities(texts) == pytest.approx(expected, abs=1e-5)
    assert api.evaluate(api.export(made, tmp_path / "int8", int8=True), test).accuracy > 0.95

    without = Classifier.load(made.path)
    table = without.scorer.network.encoder.words.vector_WD
    assert torch.equal(table, weights(two_ranks)["encoder.words.vector_WD"])
    table.zero_()
    assert without.probabilities(texts) != pytest.approx(expected, abs=1e-3)
