"""Rehearsals, on a CPU, of the branches of a step that only a card takes. They are no evidence about a real one."""

from functools import partial

import pytest

from cwsxlnet.launcher.spawning import run_processes
from tests.launcher.rehearsals import rehearse_all


@pytest.fixture(scope="module")
def seen(shards, tmp_path_factory):
    on_cpu = {"CUDA_VISIBLE_DEVICES": "", "TRITON_INTERPRET": "1"}
    (results,) = run_processes(partial(rehearse_all, shards, tmp_path_factory.mktemp("rehearsals")), [on_cpu])

    def result(scene):
        if isinstance(results[scene], Exception):
            raise results[scene]
        return results[scene]

    return result


@pytest.mark.parametrize("scene", ["stage 1", "stage 2", "stage 3", "compiled"])
def test_the_kernels_first_use_check_runs_under_recomputation(seen, scene):
    assert seen(scene)["losses"] == pytest.approx(seen("plain")["losses"], abs=1e-4)
    assert seen(scene)["checks"] == 1 and seen(scene)["compiled"] == (scene == "compiled")


def test_lowering_the_loss_scale_is_no_fault_however_long_it_takes(seen):
    found = seen("loss_scale")
    scales = [line["loss_scale"] for line in found["metrics"]]
    assert scales[11] < scales[10] < scales[9] and scales[-1] == scales[-2] > 1  # more in a row than faults may be
    assert not found["warnings"] and found["metrics"][-1]["skipped_steps"] == 0
    assert found["cleared"] == [0]  # at the start of the epoch
    assert found["resumed"] == found["unbroken"] and None not in found["unbroken"]


def test_another_optimizer_and_further_terms_need_no_change_to_the_loop_or_the_checkpoints(seen):
    found = seen("other_recipe")
    assert found["unbroken"] == pytest.approx(found["one term"], abs=1e-4) and found["resumed"] == found["unbroken"]
    assert [line["again"] for line in found["metrics"]] == pytest.approx(found["unbroken"], abs=1e-4)


def test_a_step_keeps_to_its_device_and_never_waits_for_it(seen):
    found = seen("meta_device")
    assert found["operations"] > 1000 and found["mixed"] == [] and found["devices"] == {"meta"}


def test_running_out_of_memory_or_failing_to_compile_names_the_setting_to_change(seen):
    assert "train.micro_batch_size below 4" in seen("no_memory")
    assert seen("no_compiler").endswith("Failed to find C compiler. Run again with train.compile=false.")
