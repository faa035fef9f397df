"""autotune on a cuTile kernel or a @cute.jit function, and the IR among a build's kept files."""

import os

import pytest
import torch
from optional import need
from support import run_python
from tile_languages import bundles, import_file, meta

import jitcu
from jitcu._system_files import SYSTEM_FILES
from jitcu._torch_op.callees import _describe_tuned
from jitcu._tuning.isolation import pickling
from jitcu_core._load import observed_loads


@pytest.fixture(params=bundles.NAMES)
def language(request):
    if not (request.node.get_closest_marker("gpu") and os.environ.get("JITCU_TEST_BUNDLES")):
        need(request.param)
    return request.param


@pytest.mark.nvcc
def test_each_config_is_compiled_in_and_a_hook_reads_the_ir(language):
    suffix = {"cutile": ".tileir", "cutedsl": ".mlir"}[language]
    listings = []

    def read(info):
        listings.extend(path.read_text() for path in info.artifacts if path.suffix == suffix)

    options = jitcu.CompileOptions(keep_ir=True)
    with jitcu.post_compile_hook(read):
        libs = bundles.candidates(language, arches="90a", options=options, force_recompile=True)
    constant = {"cutile": "Tile[float32,({})]", "cutedsl": "nvvm.reqntid = array<i32: {}, 1, 1>"}
    for config, listing, lib in zip(bundles.TILES, listings, libs.values(), strict=True):
        assert constant[language].format(config.kwargs["TILE"]) in listing
        assert repr(lib.tiled_add).count("View<") == 3 and "TILE" not in repr(lib.tiled_add)
    assert list(bundles.tune(language).__signature__.parameters) == ["c", "a", "b"]


@pytest.mark.nvcc
def test_the_grid_is_needed_only_by_a_kernel(language):
    source = bundles.tiled_add(language)
    grid, message = (None, "needs its grid") if language == "cutile" else (4, "Leave grid out")
    with pytest.raises(TypeError, match=message):
        jitcu.autotune(bundles.TILES, grid=grid)(source)


@pytest.mark.nvcc
def test_an_object_is_tuned_and_a_bare_kernel_or_method_is_refused(tmp_path, monkeypatch):
    need("cutedsl")
    text = """
import cutlass
from cutlass import cute

@cute.kernel
def kernel(x, value): x[0] = value

class Fill:
    def __init__(self, value): self.value = value

    @cute.jit
    def __call__(self, x, stream, THREADS: cutlass.Constexpr, kind: cutlass.Constexpr = cutlass.Float32):
        kernel(x, kind(self.value)).launch(grid=(1, 1, 1), block=(THREADS, 1, 1), stream=stream)
"""
    program = import_file(tmp_path / "filling.py", text, monkeypatch)
    tune = jitcu.autotune(jitcu.Config.grid(THREADS=[1, 2]), load_args={"arches": "90a"})
    one, two = tune(program.Fill(1.0)), tune(program.Fill(2.0))
    assert repr(one) == "<jitcu tuned function Fill(x)>" and one._label != two._label
    assert "Fill(View<float, 1> x)" in repr(one.__wrapped__(meta(), THREADS=2))
    with pytest.raises(TypeError, match="Pass the one that launches the kernels"):
        tune(program.kernel)
    with pytest.raises(TypeError, match="Give it the method of an object"):
        tune(program.Fill.__call__)


ANNOTATED = {
    "cutile": """
import cuda.tile as ct

@ct.kernel
def f(x: ct.IndexedWithInt64, y, n: int, on: bool, EPS: ct.Constant[float], TILE: ct.Constant[int]): ...
""",
    "cutedsl": """
from cutlass import Boolean, Constexpr, Int32, cute

@cute.jit
def f(x: cute.Pointer, y, n: Int32, on: Boolean, EPS: Constexpr[float], TILE: Constexpr, stream): ...
""",
}


def test_its_constants_and_its_schema_come_from_the_annotations(language, tmp_path, monkeypatch):
    source = import_file(tmp_path / "annotated.py", ANNOTATED[language], monkeypatch).f
    tuned = jitcu.autotune(bundles.TILES, grid=bundles.GRIDS[language])(source)
    assert tuned.__wrapped__._constants == ["EPS"]
    types = [argument.type for argument in _describe_tuned(tuned).arguments]
    assert types == ["Tensor", "Tensor", "SymInt", "bool", "float"]


@pytest.mark.gpu
def test_one_call_tunes_and_a_second_function_reuses_the_winner(language, tmp_path, monkeypatch):
    settings = {"cache_path": tmp_path / "tuned.json", "reference": lambda c, a, b: c.copy_(a + b)}
    tuned = bundles.obtain_tuned(language, monkeypatch, **settings)
    room, a, b = (torch.randn(size, device="cuda") for size in (4_001_025, 4_000_001, 4_000_001))
    c, beyond = room[: len(a)], room[len(a) :].clone()
    tuned(c, a, b)
    assert torch.equal(c, a + b) and torch.equal(room[len(a) :], beyond)
    results = tuned.results(c, a, b)
    assert len(results) == 3 and {trial.status for trial in results} <= {"timed", "dropped"}
    assert results[0].config.kwargs["TILE"] != 32  # whose blocks are too small to fill a GPU

    again = bundles.obtain_tuned(language, monkeypatch, **settings).results(c, a, b)
    assert [trial.ms for trial in again] == pytest.approx([trial.ms for trial in results], 1e-5)


@pytest.mark.gpu
def test_a_guided_dynamic_search_serves_a_bucket(language, tmp_path, monkeypatch):
    settings = {"cache_path": tmp_path / "tuned.json", "dynamic": True, "max_trials": 2}
    tuned, searches = bundles.obtain_tuned(language, monkeypatch, **settings), []
    for size in (2501, 4001):
        c, a, b = (torch.randn(size, device="cuda") for _ in range(3))
        tuned(c, a, b)
        assert torch.equal(c, a + b)
        searches.append(tuned.results(c, a, b))
    assert searches[0] == searches[1]
    assert [trial.status for trial in searches[0]].count("skipped") == 1


@pytest.mark.gpu
def test_an_isolated_search_times_the_languages_kernels(language, tmp_path):
    settings = {"cache_path": tmp_path / "tuned.json", "isolate": True}
    settings["reference"] = lambda c, a, b: c.copy_(a + b)

    def from_bundle(c, a, b, *, TILE):  # a worker would not see what obtain_tuned patches
        add = bundles.obtain(language, f"tiled_add_{TILE}").tiled_add
        return add[-(-len(c) // TILE), 1] if language == "cutile" else add

    if os.environ.get("JITCU_TEST_BUNDLES"):
        tuned = jitcu.autotune(bundles.TILES, **settings)(from_bundle)
    else:
        tuned = bundles.tune(language, **settings)
    c, a, b = (torch.randn(100_001, device="cuda") for _ in range(3))
    tuned(c, a, b)
    assert torch.equal(c, a + b)
    assert all(trial.ms for trial in tuned.results(c, a, b))


SCRIPTS = {
    "cutile": """
import cuda.tile as ct

@ct.function
def scaled(tile): return tile * GAIN

@jitcu.autotune(CONFIGS, grid=lambda x, TILE: len(x) // TILE, load_args=LOAD)
@ct.kernel(occupancy=ct.ByTarget(sm_90=2))
def tuned(x, TILE: ct.Constant[int]):
    ct.store(x, (0,), scaled(ct.load(x, (0,), (TILE,))))
""",
    "cutedsl": """
import cutlass
from cuda.bindings.driver import CUstream
from cutlass import cute
from jitcu_cuda.cutedsl import exp

x = (letter for letter in "A global with the name of a local is not sent, and this one cannot be.")

@cute.jit
def repeat(value, times: cutlass.Constexpr):
    return repeat(exp(value), times - 1) if cutlass.const_expr(times) else value

class Scale:
    @cute.jit
    def apply(self, value: cutlass.Float32): return repeat(value, 2) * GAIN if value > 0 else value

@cute.kernel
def kernel(x: cute.Tensor):
    for i in range(x.shape[0]):
        x[i] = Scale().apply(x[i])

@jitcu.autotune(CONFIGS, load_args=LOAD)
@cute.jit
def tuned(x: cute.Tensor, TILE: cutlass.Constexpr[int], stream: CUstream):
    kernel(x).launch(grid=(1, 1, 1), block=(TILE, 1, 1), stream=stream)
""",
}


@pytest.mark.nvcc
@pytest.mark.slow
def test_a_scripts_function_reaches_an_isolated_worker_as_the_same_code(
    language, tmp_path, monkeypatch
):
    text = """
import jitcu
GAIN, CONFIGS, LOAD = 3.0, jitcu.Config.grid(TILE=[16, 32]), {"arches": "90a"}
"""
    builder = import_file(
        tmp_path / "script.py", text + SCRIPTS[language], monkeypatch
    ).tuned.__wrapped__
    with observed_loads(SYSTEM_FILES) as loads:
        builder(meta(), TILE=32)
    (tmp_path / "sent").write_bytes(pickling.dumps("tuned", {"the function": builder}).data)
    code = """
        import pathlib, pickle, re, sys, torch
        from jitcu_core._load import observed_loads
        (builder,) = pickle.loads(pathlib.Path(sys.argv[1]).read_bytes())
        with observed_loads(re.compile(sys.argv[2])) as loads:
            builder(torch.empty(1001, device="meta"), TILE=32)
        print(*loads)
    """
    assert run_python(code, tmp_path / "sent", SYSTEM_FILES.pattern).split() == list(loads) != []
