"""What reaches the driver, seen through a mock of it."""

import json

import pytest
from kernels import build_mock_driver, nvrtc  # noqa: F401
from kernels.on_mock_driver import SCENARIOS
from support import ROOT, run_python


@pytest.fixture(scope="module")
def outcomes(nvrtc, tmp_path_factory):  # noqa: F811
    driver = build_mock_driver(nvrtc, tmp_path_factory.mktemp("driver"))
    code = """
        import ctypes, sys
        ctypes.CDLL(sys.argv[1])
        sys.path.insert(0, sys.argv[2])
        from kernels.on_mock_driver import main
        main()
    """
    return json.loads(run_python(code, driver, ROOT / "tests/helpers"))


@pytest.mark.parametrize("name", [function.__name__ for function in SCENARIOS])
def test_on_a_mock_driver(outcomes, name):
    assert not outcomes[name], outcomes[name]
