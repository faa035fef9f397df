"""cuTile and CuTe DSL as toolchains: the cache, errors, options and examples, without a GPU."""

import importlib.metadata
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from optional import missing, need
from packaging.requirements import Requirement
from support import ROOT, cached, run_python
from tile_languages import bundles, import_file, load, meta

import jitcu
import jitcu_core
from jitcu_core._interface.registry import get_registry
from jitcu_cuda import toolkit

pytestmark = pytest.mark.nvcc

HELPERS = """
GAIN = 2.0
def gain(): return GAIN
def bias(): return 1.0
"""
# `kernel(x, n, TILE)`, whose code depends on each kind of reference.
PROGRAMS = {
    "cutile": """
import os
import cuda.tile as ct
import tile_helpers

SHIFT = 1.0
TABLE = {"k": [1.0]}
def local(value): return value + SHIFT

def make(closed):
    @ct.kernel
    def kernel(x, n, TILE: ct.Constant[int]):
        value = local(ct.load(x, (0,), (TILE,))) * tile_helpers.gain() + tile_helpers.bias()
        far = ct.static_eval(TABLE["k"][0] + len(os.environ["TILE_TEST"]))
        ct.store(x, (n,), value * closed + far)
    return kernel
""",
    "cutedsl": """
import os
import cutlass
from cutlass import cute
import tile_helpers

SHIFT = 1.0
TABLE = {"k": [1.0]}
def local(value): return value + SHIFT

def make(closed):
    class Op:
        threads = 1

        def scaled(self, value): return value * closed

        @cute.kernel
        def body(self, x, n):
            value = local(x[0]) * tile_helpers.gain() + tile_helpers.bias()
            x[n] = self.scaled(value) + TABLE["k"][0] + len(os.environ["TILE_TEST"])

        @cute.jit
        def __call__(self, x, n, TILE: cutlass.Constexpr, stream):
            self.body(x, n).launch(grid=(TILE, 1, 1), block=(self.threads, 1, 1), stream=stream)
    return Op()
""",
}


@pytest.fixture(params=PROGRAMS)
def language(request):
    need(request.param)
    return request.param


@pytest.fixture
def helpers(tmp_path, monkeypatch):
    monkeypatch.setenv("TILE_TEST", "a")
    return import_file(tmp_path / "tile_helpers.py", HELPERS, monkeypatch)


@pytest.fixture
def written(language, helpers, tmp_path, monkeypatch):
    """Imports the language's program, after one edit."""

    def write(old="", new=""):
        assert old in PROGRAMS[language]
        text = PROGRAMS[language].replace(old, new, 1)
        (tmp_path / "é x").mkdir(exist_ok=True)
        return import_file(tmp_path / "é x" / "tile_program.py", text, monkeypatch)

    return write


def code_of(lib):
    return [path.read_bytes() for path in jitcu.build_info(lib).artifacts]


@pytest.mark.slow
def test_a_change_to_anything_that_it_refers_to_is_a_new_build(
    language, written, helpers, tmp_path, monkeypatch
):
    program = written()
    kernel, seen = program.make(3.0), []

    def loaded(function=None, tile=16):
        return load(language, function or kernel, meta(), 0, tile, keep_cubin=True)

    def is_new(lib, in_cubin=True):
        assert not cached(lib) and (code_of(lib) not in seen) == in_cubin
        seen.append(code_of(lib))

    is_new(loaded())
    assert cached(loaded()) and cached(loaded(program.make(3.0)))
    is_new(loaded(program.make(5.0)))
    is_new(loaded(tile=32), in_cubin=language == "cutile")
    program.SHIFT = 7.0
    is_new(loaded())
    program.TABLE["k"][0] = 9.0
    is_new(loaded())
    helpers.GAIN = 11.0
    is_new(loaded())
    monkeypatch.setenv("TILE_TEST", "abc")
    is_new(loaded())
    edited = HELPERS.replace("return 1.0", "return 4.0")
    helpers.bias = import_file(tmp_path / "tile_edited.py", edited, monkeypatch).bias
    is_new(loaded())
    if language == "cutedsl":
        kernel.threads = 2
        is_new(loaded())
        type(kernel).scaled = lambda self, value: value * value
        is_new(loaded())


def test_a_builds_text_does_not_name_the_folder_of_jitcu(language, written):
    # The tuner goes by that text, so a winner would lapse when jitcu moves.
    path = Path(jitcu.build_info(load(language, written().make(17.0), meta(), 0, 16)).path)
    (text,) = (source.read_text() for source in path.parents[1].glob("tile.c*"))
    assert "kernel" in text or "jitcu_run" in text
    assert str(Path(toolkit.__file__).parent) not in text


def test_the_values_and_devices_of_examples_do_not_count(language, written):
    kernel = written().make(13.0)
    assert not cached(load(language, kernel, meta(), 0, 16))
    with torch._subclasses.FakeTensorMode():
        fake = torch.empty(7)
    for x in (torch.ones(33), np.frombuffer(torch.ones(5).numpy(), "float32"), fake):
        assert cached(load(language, kernel, x, 5, 16))
    assert cached(load(language, kernel, meta(), 0, np.int64(16)))
    assert not cached(load(language, kernel, meta()[1:], 0, 16))


def test_candidates_build_in_several_threads(language, written):
    kernel = written().make(17.0)

    def candidate(tile):
        return load(language, kernel, meta(), 0, defines={"TILE": tile})

    with ThreadPoolExecutor(3) as pool:
        built = list(pool.map(candidate, (16, 32, 64)))
    again = [candidate(tile) for tile in (16, 32, 64)]
    assert [lib.lib_path for lib in built] == [lib.lib_path for lib in again]
    assert len({lib.lib_path for lib in built}) == 3 and all(map(cached, again))


@pytest.mark.slow
def test_the_example_runs_and_finds_the_build_of_another_process(language):
    bundles.build(language, "add", arches=None if torch.cuda.is_available() else "90")
    code = """
        import jitcu, runpy, sys
        names = runpy.run_path(sys.argv[1], run_name="__main__")
        print(jitcu.build_info(names["adding"]).cached)
    """
    output = run_python(code, ROOT / f"examples/{language}_kernels.py")
    assert "KernelResources(" in output and output.endswith("True")


@pytest.mark.slow
def test_cutedsl_loads_write_to_no_freed_memory(tmp_path, cache):
    need("cutedsl")
    watcher, source = tmp_path / "watcher.so", ROOT / "tests/helpers/freed_memory.c"
    subprocess.run([need("gcc"), "-O2", "-shared", "-fPIC", source, "-o", watcher], check=True)
    code = """
        import ctypes, functools, gc, os, sys
        del os.environ["LD_PRELOAD"]
        sys.path += sys.argv[1:]
        from tile_languages import bundles, cutedsl_features
        process = ctypes.CDLL(None)
        process.watch_freed()
        for name in ("add", "mixed", "add"):
            bundles.build("cutedsl", name, arches="90a")
        # The DSL's caches keep parts of a trace alive, until later traces push them out.
        for each in gc.get_objects():
            if type(each) is functools._lru_cache_wrapper:
                each.cache_clear()
        gc.collect()
        print(process.count_written())
    """
    folders = ROOT / "tests/helpers", ROOT / "examples"
    assert run_python(code, *folders, env={"LD_PRELOAD": watcher}) == "0"


def test_another_compiler_is_a_new_build(language, monkeypatch):
    bundles.build(language, "add", arches="90a")
    monkeypatch.setattr(
        sys.modules["cuda.tile" if language == "cutile" else "cutlass"], "__version__", "0"
    )
    assert not cached(bundles.build(language, "add", arches="90a"))


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [("value + SHIFT", "value + shift", "shift"), ("tile_helpers.bias()", "x.nothing", "nothing")],
)
def test_an_error_opens_with_the_python_line(language, written, old, new, words):
    program = written(old, new)
    with pytest.raises(jitcu.CompilationError) as raised:
        load(language, program.make(1.0), meta(), 0, 16)
    place, source = str(raised.value).splitlines()[:2]
    line = PROGRAMS[language].partition(old)[0].count("\n") + 1
    assert place.startswith(f"{program.__file__}:{line}: error: ") and words in place
    assert new in source and "\x1b" not in str(raised.value)
    assert raised.value.targets == ("sm_90a",) and raised.value.__cause__


def test_a_function_that_is_not_in_its_file_is_refused(language, written):
    program = written()
    kernel, text = program.make(1.0), PROGRAMS[language]
    Path(program.__file__).write_text(text.replace("kernel(x", "new(x").replace("__call__", "new"))
    with pytest.raises(jitcu.CompilationError, match="edited after it was imported"):
        load(language, kernel, meta(), 0, 16)
    exec(text, typed := {})
    with pytest.raises(jitcu.CompilationError, match="in a file or a notebook cell"):
        load(language, typed["make"](1.0), meta(), 0, 16)


@pytest.mark.parametrize("language", ["cutedsl"], indirect=True)
@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("x[n] =", "x[n, 1, 2] =", r"congruent.*\n +\d+ \| +x\[n, 1, 2\]"),
        (", stream=stream", "", "launches a kernel on the default stream"),
        ("self.body(x, n).launch", "dict", "launches no kernel"),
        ("grid=(TILE", "grid=(1 + int.from_bytes(os.urandom(3), 'big')", "cannot be cached"),
    ],
)
def test_cutedsl_functions_that_cannot_be_built(language, written, old, new, message):
    with pytest.raises(jitcu.CompilationError, match=rf"tile_program.py:\d+: error: .*{message}"):
        load(language, written(old, new).make(1.0), meta(), 0, 16)


@pytest.mark.parametrize("language", ["cutedsl"], indirect=True)
def test_cutedsl_signatures_that_cannot_be_bound(language, written):
    for old, new, options, message in [
        ("Constexpr, stream", "Constexpr", {}, "one parameter `stream"),
        ("x, n, TILE", "x, n: int, TILE", {}, "Annotate it as cutlass.Int32"),
        ("x, n, TILE", "x, n, *rest, TILE", {}, r"takes \*rest"),
        ("", "", {"example_args": (meta(), 16), "defines": {"n": 1}}, "n is not a constant"),
        ("", "", {"read_only": "n"}, r"the arrays of Op\(\) are x"),
        ("", "", {"ptxas_options": ["-v'"]}, "cannot pass"),
        ("", "", {"arches": "130"}, "does not know sm_130"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            load(language, written(old, new).make(1.0), meta(), 0, 16, **options)


@pytest.mark.parametrize("language", ["cutile"], indirect=True)
def test_tileiras_and_its_errors(language, written, monkeypatch):
    kernel = written().make(1.0)
    monkeypatch.setenv("CUDA_HOME", "/nowhere")  # which it would look in for ptxas
    assert not cached(load(language, kernel, meta(), 0, 64))
    with pytest.raises(jitcu.CompilationError, match=r"maximum of.*\nFix: .*tile_program.py:11"):
        load(language, kernel, meta(), 0, 1 << 26)
    with pytest.raises(jitcu.CompilationError, match="does not know that target"):
        load(language, kernel, meta(), 0, 16, arches="75")


def test_bad_loads_say_what_to_change(language, written):
    kernel, good = written().make(1.0), (meta(), 0, 16)
    for examples, options, kind, message in [
        (good[:2], {}, TypeError, "has 2 items.*passes 3: x, n, TILE"),
        (good, {"defines": {"TILE": 16}}, TypeError, "has 3 items.*passes 2: x, n"),
        (good, {"defines": {"TYLE": 16}}, TypeError, "defines has 'TYLE'"),
        (good, {"example_args": None}, TypeError, "example_args has 0 items"),
        (good, {"example_args": meta(3)}, TypeError, "a tuple of arguments.*got Tensor"),
        (good, {"arches": "compute_90"}, ValueError, "machine code only"),
        (([meta()], 0, 16), {}, TypeError, "The example of x is a list"),
        ((memoryview(b"x"), 0, 16), {}, TypeError, "The example of x is a memoryview"),
        ((torch.ones(4).to_sparse(), 0, 16), {}, TypeError, "Make it dense"),
        ((meta(dtype=torch.cfloat), 0, 16), {}, TypeError, "x has dtype complex64"),
        ((np.ones(4, "f")[::-1], 0, 16), {}, ValueError, "negative stride"),
        ((meta(), 0, (16,)), {}, TypeError, r"Move it from example_args to defines=\{'TILE'"),
    ]:
        with pytest.raises(kind, match=message):
            load(language, kernel, *examples, **options)
    for source in ("text", [kernel], lambda x: x):
        with pytest.raises(TypeError, match=r"@ct\.kernel|@cute\.jit"):
            load(language, source, *good)
    right, wrong = (jitcu.load_kernels, jitcu.load_ops)[:: 1 if language == "cutile" else -1]
    common = {"backend": "cuda", "arches": "90", "example_args": good}
    with pytest.raises(ValueError, match=f"Use {right.__name__}"):
        wrong("tile", kernel, toolchain=language, **common)
    with pytest.raises(TypeError, match="Leave the names out"):
        right("tile", kernel, ["kernel"], toolchain=language, **common)
    with pytest.raises(TypeError, match="toolchains do: cutile, cutedsl"):
        right("tile", kernel, **common)


@pytest.mark.parametrize("toolchain", PROGRAMS)
def test_a_missing_compiler_names_the_packages_of_its_extra(toolchain, monkeypatch):
    requirements = map(Requirement, importlib.metadata.requires("jitcu"))
    wanted = [r for r in requirements if r.marker and r.marker.evaluate({"extra": toolchain})]
    monkeypatch.setattr(sys, "path", [])
    with pytest.raises(jitcu.ToolchainNotFoundError) as caught:
        load(toolchain, print)
    advised = str(caught.value).partition("`pip install ")[2].partition("`")[0]
    assert sorted(advised.split()) == sorted(f"{r.name}{r.specifier}" for r in wanted) != []


def test_the_signature_shows_what_is_written(language):
    assert bundles.build(language, "matmul", arches="90a").__doc__ == (
        "matmul(View<__half, 2> c, View<const __half, 2> a, View<const __half, 2> b) -> void"
    )


@pytest.mark.parametrize("language", ["cutile"], indirect=True)
def test_cutile_finds_writes_behind_branches_and_atomics(language, tmp_path, monkeypatch):
    text = """
import cuda.tile as ct
@ct.kernel
def exp(a, b, source, new, größe, first, KIND: ct.Constant, SHAPE: ct.Constant = (16,)):
    at = ct.arange(16, dtype=ct.int32)
    ct.atomic_add(a if first else b, at, ct.gather(source, at))
    ct.store(new.slice(0, 1, 17), (0,), ct.zeros(SHAPE, KIND))
    ct.printf("%d", größe)
"""
    kernel = import_file(tmp_path / "tile_writes.py", text, monkeypatch).exp
    arrays = [meta() for _ in range(4)]
    assert load(
        language, kernel, *arrays, 1 << 40, True, defines={"KIND": torch.float32}
    ).__doc__ == (
        "exp(View<float, 1> a, View<float, 1> b, View<const float, 1> source, View<float, 1> new_, "
        "int64_t größe, bool first) -> void"
    )


@pytest.mark.parametrize("language", ["cutile"], indirect=True)
def test_cutile_takes_dataclasses_and_numpy_in_defines(language, tmp_path, monkeypatch):
    text = """
import dataclasses, cuda.tile as ct
Config = dataclasses.make_dataclass("Config", ["size", "kind"], frozen=True)
@ct.kernel
def fill(x, config: ct.Constant):
    ct.store(x, (0,), ct.ones((config.size,), config.kind).astype(x.dtype))
"""
    program = import_file(tmp_path / "tile_config.py", text, monkeypatch)
    same = [(16, program.ct.float16), (np.int64(16), np.float16), (16, np.dtype("float16"))]
    paths = [
        load(language, program.fill, meta(), defines={"config": program.Config(*fields)}).lib_path
        for fields in [*same, (32, torch.float16)]
    ]
    assert paths[0] == paths[1] == paths[2] != paths[3]


@pytest.mark.parametrize("language", ["cutedsl"], indirect=True)
def test_cutedsl_takes_names_that_cxx_reserves(language, written):
    old = "x, n, TILE: cutlass.Constexpr, stream):"
    new = "double, EOF, TILE: cutlass.Constexpr, stream, odd: cutlass.Constexpr):\n            x, n = double, EOF"
    program = written(old, new).make(1.0)
    type(program).__name__ = "tanh"
    lib = load(language, program, meta(), 0, 16, defines={"odd": 'é \\ $ % @ ; # " *+=?'})
    assert lib.__doc__ == "tanh(View<float, 1> double_, int32_t EOF, int64_t TILE) -> void"


@pytest.mark.parametrize("language", ["cutedsl"], indirect=True)
def test_cutedsl_sees_an_edit_to_linked_bitcode(language, written, tmp_path):
    roots = map(Path, toolkit.wheel_roots())
    if not (found := [path for root in roots for path in root.glob("nvvm/libdevice/*.bc")]):
        missing("cutile is not installed")  # its wheels bring libdevice
    bitcode = Path(shutil.copy(found[0], tmp_path))
    program = written("return value + SHIFT", "return SINE(value)")
    real = program.cutlass.Float32
    program.SINE = program.cute.ffi(
        name="__nv_sinf",
        params_types=[real],
        return_type=real,
        source=program.cute.BitCode(str(bitcode)),
    )
    assert not cached(load(language, program.make(1.0), meta(), 0, 16))
    assert cached(load(language, program.make(1.0), meta(), 0, 16))
    bitcode.write_bytes(b"no longer bitcode")
    with pytest.raises(jitcu.CompilationError):
        load(language, program.make(1.0), meta(), 0, 16)


def test_options_reach_the_compiler_and_figures_come_back(language, tmp_path):
    options = jitcu.CompileOptions(
        opt_level=2, generate_line_info=True, keep_cubin=True, keep_sass=True, dump_dir=tmp_path
    )
    info = jitcu.build_info(bundles.build(language, "add", arches="90a", options=options))
    cubin, sass = sorted(info.artifacts, key=lambda path: path.suffix)
    assert cubin.parent == tmp_path and b"_kernels.py" in cubin.read_bytes()
    assert "FADD" in sass.read_text()
    assert ("-O2" if language == "cutile" else "2") in info.commands[0]

    info = jitcu.build_info(bundles.build(language, "matmul", arches="90a", keep_cubin=True))
    (kernel,) = info.kernels
    listing = jitcu_core.run_probe([need("cuobjdump"), "-res-usage", str(info.artifacts[0])])
    shared = kernel.shared_bytes + 1024  # which the chip reserves
    assert f"REG:{kernel.registers} STACK:{kernel.stack_bytes} SHARED:{shared} " in listing
    assert kernel.target == "sm_90a" and "matmul" in kernel.name
    assert "EXIT" in get_registry().toolchains[language].dump("sass", info.path)
