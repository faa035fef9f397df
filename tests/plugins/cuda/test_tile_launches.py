"""What a cuTile or CuTe DSL bundle hands to the driver, seen through a mock of it."""

import functools
import json
import re
import subprocess

import pytest
from kernels import build_mock_driver, nvrtc  # noqa: F401
from optional import need
from support import ROOT, run_python
from tile_languages import bundles
from tile_languages.on_mock_driver import SCENARIOS

import jitcu

pytestmark = pytest.mark.nvcc

RUNTIME = ROOT / "tests/helpers/tile_languages/runtime.cpp"


def parameter_sizes(lib):
    """As the cubin describes them to the driver."""
    (cubin,) = (path for path in jitcu.build_info(lib).artifacts if "sm_90a" in path.name)
    cuobjdump = need("cuobjdump")
    listing = subprocess.run([cuobjdump, "-elf", cubin], capture_output=True, text=True).stdout
    found = re.findall(r"Ordinal : (\w+)\s+Offset\s+: \w+\s+Size\s+: (\w+)", listing)
    return [size for _, size in sorted((int(at, 16), int(size, 16)) for at, size in found)]


@pytest.fixture(scope="module")
def outcomes(nvrtc, tmp_path_factory):  # noqa: F811
    folder = tmp_path_factory.mktemp("tiles")
    driver, runtime = build_mock_driver(nvrtc, folder), folder / "runtime.o"
    includes = [f"-I{path}" for path in nvrtc.identity]
    subprocess.run([need("g++"), "-c", "-fPIC", *includes, RUNTIME, "-o", runtime], check=True)
    wraps = [f"-Wl,--wrap={name}" for name in re.findall(r"__wrap_(\w+)", RUNTIME.read_text())]
    code = """
        import ctypes, sys
        ctypes.CDLL(sys.argv[1])
        sys.path.insert(0, sys.argv[2])
        from tile_languages.on_mock_driver import main
        main()
    """

    @functools.cache
    def run(language):
        need(language)
        options = {"extra_ldflags": [runtime, *wraps]} if language == "cutedsl" else {}
        for name in bundles.NAMES[language]:
            arches = "80 90a" if name == "add" else "90a"
            lib = bundles.build(language, name, arches=arches, keep_cubin=True, **options)
            jitcu.export(lib, folder / f"{language}_{name}.jitcu")
            (folder / f"{language}_{name}.json").write_text(json.dumps(parameter_sizes(lib)))
        env = {"PATH": "", "JITCU_CACHE_DIR": folder / "cache"}
        output = run_python(code, driver, ROOT / "tests/helpers", folder, language, env=env)
        return json.loads(re.search(r"^\{.*", output, re.M)[0])  # a failed assertion prints too

    return run


@pytest.mark.slow
@pytest.mark.parametrize(
    ("language", "name"),
    [
        (language, function.__name__)
        for language, listed in SCENARIOS.items()
        for function in listed
    ],
)
def test_on_a_mock_driver(outcomes, language, name):
    assert not outcomes(language)[name], outcomes(language)[name]
