import pytest

from tests.launcher.support import NOISY, ON_CPU, arguments
from tests.support import run


@pytest.fixture(scope="session")
def noisy(shards, tmp_path_factory):
    """A finished run with dropout, in bf16."""
    out = tmp_path_factory.mktemp("noisy") / "run"
    assert run(*arguments(shards, out, *NOISY), env=ON_CPU).stdout == f"{out / 'model'}\n"
    return out
