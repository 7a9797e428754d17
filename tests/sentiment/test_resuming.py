"""A fine-tuning that is stopped, damaged, changed or out of disk."""

import logging
import resource
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from cwsxlnet import Classifier, UserError, api
from cwsxlnet.files.folders import checksum
from cwsxlnet.files.saved import WEIGHTS
from cwsxlnet.sentiment.training import fitting
from tests.sentiment.starts import MODEL, VECTORS
from tests.support import reviews, write_csv

STOPPED_V1 = Path(__file__).with_name("stopped_v1")
SETTINGS = {"finetune.batch_size": 8, "finetune.epochs": 2}


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    return write_csv(tmp_path_factory.mktemp("resuming") / "train.csv", reviews(40, seed=4))


@pytest.fixture
def finetune(table, tmp_path):
    def call(name="out", model=VECTORS, train=table, settings=SETTINGS, **options):
        return checksum(api.finetune(model, train, tmp_path / name, settings=settings, **options).path / WEIGHTS)

    return call


@contextmanager
def stopping_after(steps):
    real_step, taken = fitting.Fit.step, []

    def step(*arguments):
        taken.append(1)
        if len(taken) == steps:
            signal.raise_signal(signal.SIGTERM)
        return real_step(*arguments)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(api.Stopped):
        patch.setattr(fitting.Fit, "step", step)
        yield


def flip_a_bit(contents):
    return contents[:-99] + bytes([contents[-99] ^ 1]) + contents[-98:]


def cut_short(contents):
    return contents[:999]


@pytest.mark.parametrize(("damage", "damaged", "goes_on"), [(flip_a_bit, 1, "from step 7"), (cut_short, 2, None)])
def test_damaged_snapshots_are_named_and_passed_over(finetune, tmp_path, caplog, damage, damaged, goes_on):
    for steps in 3, 4, 1:
        with stopping_after(steps):
            finetune()
    snapshots = sorted((tmp_path / ".out.partial" / "snapshots").iterdir())
    assert len(snapshots) == 2
    for path in snapshots[-damaged:]:
        path.write_bytes(damage(path.read_bytes()))
    caplog.clear()
    with caplog.at_level(logging.INFO, "cwsxlnet"):
        assert finetune() == finetune("whole")
    assert caplog.text.count("is damaged") == damaged
    assert goes_on in caplog.text if goes_on else "Carrying on" not in caplog.text


def test_a_different_job_is_refused_by_name_unless_it_may_overwrite(finetune, table, tmp_path):
    with stopping_after(3):
        finetune()
    other_rows, faster = write_csv(tmp_path / "other.csv", reviews(40, seed=5)), SETTINGS | {"finetune.clip": 2}
    for change, named in [
        ({"settings": faster}, "finetune.clip=1.0, not 2.0"),
        ({"model": MODEL}, "another model"),
        ({"model": "tfidf", "settings": {}}, "another model"),
        ({"head": "svm", "settings": {}}, "finetune.head=cnn-bilstm-attention, not svm"),
        ({"train": other_rows}, "other training rows"),
        ({"dev": other_rows}, "other dev rows"),
    ]:
        with pytest.raises(UserError, match=f"{named}.*--overwrite"):
            finetune(**change)
    assert finetune(settings=faster, overwrite=True) == finetune("whole", settings=faster)


def test_the_same_job_carries_on_whatever_it_does_not_use(finetune, tmp_path, caplog):
    def configured(more):
        (tmp_path / "config.yaml").write_text(f"finetune: {{filters: 4, lstm_units: 4, {more}}}")
        return {"config": tmp_path / "config.yaml"}

    with stopping_after(3):
        finetune(**configured("gru_units: 4"))
    with caplog.at_level(logging.INFO, "cwsxlnet"):
        finetune(**configured("gru_units: 8, checkpoint_minutes: 9"), overwrite=True)
    assert "Carrying on from step 3" in caplog.text


def test_a_job_with_no_progress_worth_keeping_leaves_nothing_in_the_way(finetune, tmp_path):
    wild = SETTINGS | {"finetune.head_learning_rate": 1e30, "finetune.checkpoint_minutes": 1e-9}
    with pytest.raises(UserError, match="diverged"):
        finetune(settings=wild)
    with pytest.raises(UserError, match="nothing to learn"):
        finetune(model="tfidf", train=list(zip("甲乙丙丁", "0011", strict=True)), settings={})
    assert not list(tmp_path.iterdir())


def test_a_full_disk_costs_no_progress(finetune, tmp_path, caplog):
    with stopping_after(3):
        finetune()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    caplog.clear()
    try:
        resource.setrlimit(resource.RLIMIT_FSIZE, (64, limits[1]))
        with pytest.raises(OSError, match="could not be written"):
            finetune(settings=SETTINGS | {"finetune.checkpoint_minutes": 1e-9})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    with caplog.at_level(logging.INFO, "cwsxlnet"):
        assert finetune() == finetune("whole")
    assert "charts end here" in caplog.text and "Carrying on from step 3" in caplog.text


def test_a_job_that_format_version_1_stopped_ends_as_it_would_have(finetune, tmp_path):
    # That release wrote both tensor files. It split these rows, and ordered these labels, otherwise than we do.
    settings = {"finetune.batch_size": 8, "finetune.epochs": 3, "finetune.precision": "fp32"}
    job = {"train": STOPPED_V1 / "train.csv", "settings": settings}
    (tmp_path / ".out.partial").mkdir()
    shutil.copy(next(STOPPED_V1.glob("snapshot-*")), tmp_path / ".out.partial")
    with pytest.raises(UserError, match=r"earlier release.*--overwrite"):
        finetune(**job | {"settings": settings | {"finetune.seed": 1}})
    with stopping_after(2):
        finetune(**job)
    finetune(**job)
    assert Classifier.load(tmp_path / "out").labels.names == ("正面评价", "负面评价")
    assert not list((tmp_path / "out").rglob("*snapshot*"))
    if not torch.cuda.is_available():  # a card draws other dropout masks
        found, unbroken = load_file(tmp_path / "out" / WEIGHTS), load_file(STOPPED_V1 / "unbroken.safetensors")
        torch.testing.assert_close(found, unbroken, atol=1e-4, rtol=0)


@pytest.mark.parametrize("is_damaged", [True, False])
def test_an_older_snapshot_gives_way_if_it_is_damaged_or_overwritten(finetune, tmp_path, caplog, is_damaged):
    older = next(STOPPED_V1.glob("snapshot-*"))
    (tmp_path / ".out.partial").mkdir()
    (tmp_path / ".out.partial" / older.name).write_bytes(older.read_bytes()[: -9 if is_damaged else None])
    assert finetune(overwrite=not is_damaged) == finetune("whole")
    assert ("is damaged" in caplog.text) == is_damaged


def test_the_callers_random_state_is_kept_and_threads_do_not_disturb_each_other(finetune, tmp_path):
    torch.manual_seed(5)
    np.random.seed(5)
    expected = torch.rand(3).tolist(), np.random.rand()
    torch.manual_seed(5)
    np.random.seed(5)
    with torch.no_grad():
        alone = finetune()
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(finetune, ["first", "second"])) == [alone, alone]
    finetune("linear", "tfidf", settings={})
    Classifier.load(tmp_path / "out").predict(["好"])
    assert (torch.rand(3).tolist(), np.random.rand()) == expected
