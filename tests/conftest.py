import os
import shutil
import tempfile

import pytest
from hypothesis import settings
from simulated import sim  # noqa: F401

import jitcu

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=100
)
settings.load_profile("seeded")


def pytest_configure(config):
    """One cache for the whole run, which xdist's workers inherit, and none of the user's settings."""
    if hasattr(config, "workerinput"):
        return
    for name in [name for name in os.environ if name.startswith("JITCU_")]:
        if not name.startswith("JITCU_TEST_"):
            del os.environ[name]
    os.environ.pop("TORCH_CUDA_ARCH_LIST", None)
    folder = os.environ["JITCU_CACHE_DIR"] = tempfile.mkdtemp(prefix="jitcu-tests-")
    config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))


def pytest_runtest_setup(item):
    needs_gpu = item.get_closest_marker("gpu")
    if not (needs_gpu or item.get_closest_marker("nvcc")):
        return
    cuda = jitcu.backends()["cuda"]
    if not cuda.can_build:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(cuda.can_build.reason)
    if needs_gpu:
        import torch

        if not cuda.can_run:
            pytest.skip(f"no GPU: {cuda.can_run.reason}")
        if not torch.cuda.is_available():
            pytest.skip("no GPU: this torch was built without CUDA")


@pytest.fixture(scope="session", autouse=True)
def torch_fast_path():
    """Built up front, so that its background build cannot land in a test's own cache."""
    from jitcu_core._call import torch_shim

    return torch_shim.wait_for_shim()


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """A cache folder of this test's own, which does not exist yet."""
    monkeypatch.setenv("JITCU_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"
