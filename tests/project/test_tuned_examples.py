"""The tuned softmax, RMSNorm and matrix product under examples/."""

import functools
import itertools
import random
import re
import runpy
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest
import torch
import tuned_matmul
import tuned_rms_norm
import tuned_rows
import tuned_softmax
from kernels import nvrtc  # noqa: F401
from optional import need
from support import ROOT
from tuned_matmul import matmul, matmul_into
from tuned_rms_norm import rms_norm, rms_norm_into
from tuned_softmax import softmax, softmax_into

import jitcu

EXAMPLES = pytest.mark.parametrize(
    "example", [tuned_softmax, tuned_rms_norm], ids=["softmax", "rms_norm"]
)
# Several rows in a warp, two warps for a row, and the largest block.
ON_THE_CPU = [jitcu.Config({"THREADS": t, "PACKS": p}) for t, p in [(8, 2), (64, 1), (1024, 8)]]
FITS = [{"EXACT": fit == 0, "LONGER": fit > 0} for fit in (-1, 0, 1)]


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    if request.param == "cuda":
        request.getfixturevalue("nvrtc")
    torch.manual_seed(0)
    return request.param


@pytest.fixture
def hopper():
    need("cutlass")
    if torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("the matrix product needs a Hopper GPU")
    torch.manual_seed(0)


def normal(*shape, device):
    return (3 * torch.randn(shape, device=device)).bfloat16()


def assert_rounded(got, exact):
    """Within one step of bfloat16. torch's default atol would pass a long row of zeros."""
    assert got.dtype == torch.bfloat16
    torch.testing.assert_close(got.double(), exact, rtol=2**-7, atol=1e-30, equal_nan=True)


def exact_rms_norm(x, weight, eps=1e-6):
    x = x.double()
    return x / (x.square().mean(-1, keepdim=True) + eps).sqrt() * weight.double()


def row_kernel(example, config, out, x, weight):
    """Runs that config, and gives the right answer."""
    if example is tuned_softmax:
        tuned, args, exact = softmax_into, (out, x), x.double().softmax(-1)
    else:
        tuned, args, exact = rms_norm_into, (out, x, weight, 0.5), exact_rms_norm(x, weight, 0.5)
    tuned.__wrapped__(*args, **config.kwargs)(*args)
    return exact


def replayed(function, x, *rest):
    """The result for -x, from a graph that was captured with x."""
    function(x, *rest)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        result = function(x, *rest)
    x.neg_()
    graph.replay()
    return result


@pytest.mark.slow
@EXAMPLES
def test_row_kernels_keep_16_byte_packs_in_registers(example, nvrtc, monkeypatch):  # noqa: F811
    monkeypatch.setenv("JITCU_OPTIONS", "--gpu-arch sm_90a")
    # Only those with the most packs come near the limit on registers.
    tight = [config for config in tuned_rows.CONFIGS if config.kwargs["PACKS"] == 8]
    others = random.Random(0).sample([c for c in tuned_rows.CONFIGS if c not in tight], 2)
    for config, fit in itertools.product((*tight, *others), FITS):
        (kernel,) = jitcu.build_info(example.load("cuda", **config.kwargs, **fit)).kernels
        # Beside a long row's packs, RMSNorm has no room for what it knows of the row's ends.
        allowed = 16 if fit["LONGER"] and example is tuned_rms_norm else 0
        assert max(kernel.spill_store_bytes, kernel.stack_bytes) <= allowed, (config, fit)
    need("cuobjdump")
    need("nvdisasm")
    monkeypatch.setenv("JITCU_OPTIONS", "--gpu-arch sm_90a --keep-sass")
    for fit in FITS:
        mod = example.load("cuda", THREADS=256, PACKS=4, **fit)
        sass = jitcu.build_info(mod).artifacts[0].read_text()
        assert sass.partition("FFMA")[0].count("LDG.E.128") == 4  # before any is needed
        assert len(re.findall(r"STG\.E(?:\.EF)?\.128", sass)) == 4


def test_pruning_leaves_a_few_configs_for_every_length():
    for length in (*range(1, 200), *(2**n + d for n in range(7, 34) for d in (-1, 0, 1))):
        x = torch.empty(1, length, device="meta")
        assert 3 <= sum(not tuned_rows.prune(x, x, **c.kwargs) for c in tuned_rows.CONFIGS) <= 8


@pytest.mark.slow
@EXAMPLES
def test_any_config_is_right_for_any_row_and_writes_nothing_else(example, device):
    for config in ON_THE_CPU if device == "cpu" else tuned_rows.CONFIGS:
        held = 8 * config.kwargs["THREADS"] * config.kwargs["PACKS"]
        count = 2 if held > 4096 else 19
        for length in (1, 7, 8, 21, held - 8, held, 2 * held + 13):
            # The offsets of x, out and weight, the step between columns, and the gap between rows.
            for at, out_at, weight_at, step, gap in (
                (0, 0, 0, 1, 0),
                (3, 3, 3, 1, 0),
                (3, 3, 3, 1, -length % 8 + 8),
                (3, 0, 3, 1, 8),
                (0, 0, 5, 1, 8),
                (0, 0, 0, 2, 0),
            ):
                pitch = step * length + gap
                source, target = (normal(count * pitch + 16, device=device) for _ in range(2))
                layout = (count, length), (pitch, step)
                x, out = source.as_strided(*layout, at), target.as_strided(*layout, out_at)
                weight, before = normal(length + 8, device=device), target.clone()
                weight = weight[weight_at : weight_at + length]
                assert_rounded(out, row_kernel(example, config, out, x, weight))
                before.as_strided(*layout, out_at).copy_(out)
                assert torch.equal(target, before), (config, length)


def test_softmax_treats_extremes_as_torch_does(device):
    x, limit = normal(9, 61, device=device), torch.finfo(torch.bfloat16).max
    x[0, ::2] = x[1, :-1] = x[2] = -torch.inf
    x[3, 40], x[4, 60], x[5], x[6] = torch.inf, torch.nan, -limit, 1e10
    x[7, :30], x[7, 30:] = -limit, limit
    assert_rounded(softmax(x), x.double().softmax(-1))
    assert all(trial.ms or trial.status == "skipped" for trial in softmax_into.results(x + 0, x))


def test_rms_norm_is_tuned_and_takes_eps_at_each_call(device):
    x, weight = normal(2, 3, 40, device=device), normal(80, device=device)[::2]
    x[0, 0], x[0, 1, 5] = 0, -torch.inf
    for eps in (1e-6, 4.0):
        assert_rounded(rms_norm(x, torch.nn.Parameter(weight), eps), exact_rms_norm(x, weight, eps))


@pytest.mark.parametrize("shape", [(0, 8), (8, 0), (2, 0, 8), (0,)])
def test_empty_rows_need_no_kernel(shape):
    x = torch.empty(shape, dtype=torch.bfloat16)
    assert softmax(x).shape == rms_norm(x, x.new_empty(shape[-1])).shape == shape


def test_wrong_arguments_are_refused_before_any_build(cache):
    x = torch.ones(4, 8, dtype=torch.bfloat16)
    huge = x[:1, :1].expand(1, 1 << 31)
    for error, text, function, *args in (
        (TypeError, "bfloat16, not torch.float32", softmax, x.float()),
        (TypeError, "torch.float16", rms_norm, x, x[0].half()),
        (ValueError, "a row's shape", rms_norm, x, x[0, :7]),
        (ValueError, "up to 2..30 numbers", tuned_rows.fit, huge, huge, 8, 1),
        (TypeError, "on a GPU", matmul, x, x.T),
    ):
        with pytest.raises(error, match=text):
            function(*args)
    assert not cache.exists()


@pytest.mark.gpu
@pytest.mark.parametrize("shape", [(1, 4096), (4099, 128), (300, 50257), (3, 300_000), (5,), ()])
def test_tuned_row_kernels_replay_in_a_graph(shape, nvrtc):  # noqa: F811
    x, weight = normal(*shape, device="cuda"), normal(*shape[-1:], device="cuda")
    assert_rounded(replayed(softmax, x), x.double().softmax(-1))
    assert_rounded(replayed(rms_norm, x, weight), exact_rms_norm(x, weight))


@pytest.fixture(scope="module")
def product():
    """One kernel, whose host code also sees CPU tensors."""
    need("cuobjdump")
    need("nvdisasm")
    need("cutlass")
    load = functools.partial(jitcu.load_ops, strict=False, keep_sass=True)
    with mock.patch.object(jitcu, "load_ops", load):
        return tuned_matmul.load(tuned_matmul.KERNELS[-1], True)


@pytest.mark.slow
@pytest.mark.nvcc
def test_a_matrix_product_compiles_to_hoppers_own_instructions(product):
    info = jitcu.build_info(product)
    (kernel,) = info.kernels
    assert (kernel.spill_store_bytes, kernel.stack_bytes) == (0, 0)
    assert not re.search(r"serialized|C75\d\d", info.log)
    sass = info.artifacts[0].read_text()
    assert all(name in sass for name in ("HGMMA", "UTMALDG", "UTMASTG", "USETMAXREG"))


@pytest.mark.slow
@pytest.mark.nvcc
def test_the_matrix_product_refuses_what_tma_cannot_reach(product):
    x, odd = (torch.zeros(64, length, dtype=torch.bfloat16) for length in (64, 68))
    for text, c, a, b in (
        ("the shapes must be", x, x[:32], x.T),
        ("a's rows .* 16 bytes", x, x[:, 1:57], x[:, :56].T),
        ("a's rows .* 16 bytes", x, x[:, :63], x[:, :63].T),
        ("b's rows .* 16 bytes", x, x, odd[:, :64].T),
        ("c's rows .* 16 bytes", x[:, :60], x, x[:60].T),
        ("a must have dense rows", x, x.T, x.T),
        ("c must have dense rows", x[:1].expand(64, 64), x, x.T),
        ("a is empty", x, x[:, :0], x[:, :0].T),
    ):
        with pytest.raises(jitcu.KernelError, match=text):
            product.matmul(c, a, b, 1)


def integers(*shape):
    """Their products are exact in any order."""
    return torch.randint(-3, 4, shape, device="cuda").bfloat16()


def exact_product(a, b):
    return (a.double() @ b.double()).bfloat16()


@pytest.mark.gpu
@pytest.mark.parametrize("transposed", [False, True])
def test_every_config_of_the_matrix_product_is_exact(hopper, transposed):
    for m, n, k in ((2000, 1544, 520), (1, 8, 8), (129, 264, 72)):
        a = integers(m, k + 16)[:, 8:-8]
        b = integers(n, k + 8)[:, :k].T if transposed else integers(k, n + 8)[:, :n]
        assert torch.equal(matmul(a, b), exact_product(a, b))
        assert all(trial.ms for trial in matmul_into.results(a.new_empty(m, n), a, b))
        for config in tuned_matmul.CONFIGS:
            padded = a.new_full((m + 1, n + 8), torch.nan)
            c = padded[:m, :n]
            matmul_into.__wrapped__(c, a, b, **config.kwargs)(c, a, b)
            assert torch.equal(c, exact_product(a, b)), config
            assert padded[m].isnan().all() and padded[:, n:].isnan().all(), config


@pytest.mark.gpu
def test_the_matrix_product_in_a_graph_in_a_new_thread_and_when_empty(hopper):
    a, b = integers(256, 128), integers(128, 512)
    assert torch.equal(replayed(matmul, a, b), exact_product(a, b))
    with ThreadPoolExecutor(1) as pool:
        assert torch.equal(pool.submit(matmul, a, b).result(), exact_product(a, b))
    assert torch.equal(matmul(a[:, :0], b[:0]), a.new_zeros(256, 512))
    assert matmul(a[:0], b).shape == (0, 512)


@pytest.mark.gpu
def test_the_tuned_matrix_product_says_why_it_refuses(hopper):
    a, b = integers(64, 72), integers(64, 64)
    assert torch.equal(matmul(a[:, :64], b), exact_product(a[:, :64], b))
    for text, *args in (
        ("multiples of 16 bytes", a[:, 1:65], b),
        ("multiples of 16 bytes", a[:, :63], b[:63]),
        ("dense rows", b.T, b),
    ):
        with pytest.raises(jitcu.JitcuError, match=text):
            matmul(*args)
    with pytest.raises(ValueError, match="shapes"):
        matmul(a, b)


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["softmax", "rms_norm", "matmul"])
def test_an_example_runs(name, request, capsys):
    request.getfixturevalue("hopper" if name == "matmul" else "nvrtc")
    runpy.run_path(str(ROOT / f"examples/tuned_{name}.py"), run_name="__main__")
    assert "graph replay" in capsys.readouterr().out
