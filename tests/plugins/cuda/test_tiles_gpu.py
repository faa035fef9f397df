"""cuTile and CuTe DSL on a real GPU. tile_languages/bundles.py says how, without their compilers."""

import functools
import os

import pytest
import torch
from optional import need
from tile_languages import bundles, load

import jitcu

pytestmark = pytest.mark.gpu


@functools.cache
def function(language, name):
    if not os.environ.get("JITCU_TEST_BUNDLES"):
        need(language)
    lib = bundles.obtain(language, name)
    (only,) = lib
    return lib[only]


@pytest.fixture(params=bundles.NAMES)
def language(request):
    return request.param


def add(language, c, a, b):
    if language == "cutile":
        function(language, "add")[-(-len(c) // 256), 1](c, a, b, 256)
    else:
        function(language, "add")(c, a, b)


def floats(*shape):
    return torch.randn(*shape, device="cuda")


def small_ints(*shape):
    return torch.randint(-4, 5, shape, device="cuda")


def test_a_first_launch_is_captured_and_replayed(language):
    """The first test, so that the code is loaded during the capture."""
    function(language, "add")
    c, a, b = (floats(1000) for _ in range(3))
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        add(language, c, a, b)
    for _ in range(2):
        a.normal_()
        graph.replay()
        assert torch.equal(c, a + b)


@pytest.mark.parametrize("size", [1, 255, 4096, 1_000_003])
def test_add_matches_torch_and_stays_in_bounds(language, size):
    room, a, b = torch.zeros(size + 300, device="cuda"), floats(size), floats(size)
    add(language, room[:size], a, b)
    assert torch.equal(room[:size], a + b) and not room[size:].any()


@pytest.mark.parametrize(("m", "n", "k"), [(16, 16, 16), (208, 144, 80), (1024, 512, 96)])
def test_matmul_matches_torch(language, m, n, k):
    c, b = small_ints(m, n).half(), small_ints(k, n).half()
    a = small_ints(m, k + 16).half()[:, :k]
    matmul = function(language, "matmul")
    (matmul[(-(-m // 64), -(-n // 64)), 1] if language == "cutile" else matmul)(c, a, b)
    assert torch.equal(c.double(), a.double() @ b.double())  # exact: no sum passes 2048


def test_every_kind_of_parameter(language):
    out, x = torch.zeros(5, 8, device="cuda"), small_ints(8, 5).float().T
    bias = torch.tensor([10], dtype=torch.int32, device="cuda")
    mixed = function(language, "mixed")
    launch, arrays = (mixed[5, 1], (out, x)) if language == "cutile" else (mixed, (out, x, bias))
    launch(*arrays, -3, 1 << 41, 1.5, 2.5, False, None, 0.5)
    assert not out.any()
    launch(*arrays, -3, 1 << 41, 1.5, 2.5, True, None, 0.5)
    assert torch.equal(out, x * 1.5 + (-3 + 2 + 2.5 + 0.5 + 10 * (language == "cutedsl")))


def test_cutedsl_with_32_bit_strides_and_an_assertion():
    out, x, y = floats(33, 8), floats(8, 3, 33).permute(2, 0, 1), floats(24)[::3]
    with pytest.raises(jitcu.KernelError, match="too many rows"):
        function("cutedsl", "narrow")(out, x, y)
    function("cutedsl", "narrow")(out[:5], x[:5], y)
    assert torch.equal(out[:5], x[:5, :, 1] + y)


def test_it_runs_on_the_current_stream(language):
    c, a, b = (torch.zeros(1000, device="cuda") for _ in range(3))
    add(language, c, a, b)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        a.fill_(2)
        add(language, c, a, b)
    torch.cuda.synchronize()
    assert c.eq(2).all()


def test_cupy_arrays(language):
    cupy = pytest.importorskip("cupy")
    c, a, b = (cupy.arange(1000, dtype="float32") for _ in range(3))
    add(language, c, a, b)
    assert c.get().tolist() == list(range(0, 2000, 2))


def test_a_refusal_changes_nothing_and_a_launch_marks_only_its_output(language):
    c, a, b = torch.zeros(1000, device="cuda"), floats(2000), floats(1000).requires_grad_()
    for bad, message in ((a[::2], "stride 2"), (a[1:1001], "aligned to 16")):
        with pytest.raises((ValueError, jitcu.KernelError), match=message):
            add(language, c, bad, b)
    assert not c.any()
    before = c._version
    add(language, c, a[:1000], b)
    assert torch.equal(c, a[:1000] + b) and c._version > before and b._version == 0


def test_cutile_under_the_autotuner(tmp_path):
    need("cutile")
    from cutile_kernels import add

    @jitcu.autotune(jitcu.Config.grid(TILE=[128, 1024]), cache_path=tmp_path / "tuned.json")
    def tuned(c, a, b, *, TILE):
        mod = load("cutile", add, c, a, b, defines={"TILE": TILE}, arches=None)
        return mod.add[-(-len(c) // TILE), 1]

    c, a, b = (floats(100_000) for _ in range(3))
    tuned(c, a, b)
    assert torch.equal(c, a + b)
    assert {trial.status for trial in tuned.results(c, a, b)} <= {"timed", "dropped"}


def test_cutile_in_place_and_on_odd_layouts():
    a, b = floats(1000), floats(1000)
    expected = a + b
    with pytest.raises(ValueError, match="overlaps c"):
        function("cutile", "add")[4, 1](a, a, b, 256)
    function("cutile", "in_place")[4, 1](a, a, b, 256)
    assert torch.equal(a, expected)
    out, x = (small_ints(9, 9).short() for _ in range(2))
    function("cutile", "any_layout")[1, 1](out[1:8:2, 1:7:2], x.T[2:6, 3:6])
    assert torch.equal(out[1:8:2, 1:7:2], x.T[2:6, 3:6])
