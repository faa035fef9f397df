"""jitcu/math.h against torch in float64. With -s, each test prints the errors that it measured."""

import functools
import math
import re

import pytest
import torch
from kernels import emulated, kernels, nvrtc  # noqa: F401
from optional import need
from support import cpu, cuda

import jitcu
from jitcu_core._interface.dtypes import dtype_name

FUNCTIONS = ["exp", "exp2", "log", "log2", "rsqrt", "tanh"]
FORMS = [*FUNCTIONS, *(f"fast::{name}" for name in FUNCTIONS)]
TYPES = {torch.float32: "float", torch.float16: "jc::Half", torch.bfloat16: "jc::BFloat16"}
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Wshadow"]
# Short macros must not break the header.
MACROS = dict.fromkeys(["T", "N", "F", "Value", "Item"], "@")

COMMON = "\n".join(
    [
        "#include <jitcu/math.h>",
        "template <class E> JITCU_HOST_DEVICE void every_form(E* out, const E* x, int n, int i) {",
        *(f"  out[{row} * n + i] = jc::math::{form}(x[i]);" for row, form in enumerate(FORMS)),
        "}",
        """
// Each kind of array gives 4 of the 20 results.
template <class Four> JITCU_HOST_DEVICE void arrays(float* out, const float* x) {
  struct Vector { float x, y, z, w; };
  float flat[4] = {x[0], x[1], x[2], x[3]}, table[2][2] = {{x[0], x[1]}, {x[2], x[3]}};
  const jc::Half halves[4] = {x[0], x[1], x[2], x[3]};
  jc::Half logs[4];
  jc::math::exp(flat, flat);
  jc::math::fast::tanh(table, table);
  jc::math::log2(logs, halves);
  const Four roots = jc::math::fast::rsqrt(Four{{x[0], x[1], x[2], x[3]}});
  const Vector powers = jc::math::exp2(Vector{x[0], x[1], x[2], x[3]});
  const float lanes[4] = {powers.x, powers.y, powers.z, powers.w};
  for (int i = 0; i < 4; ++i) {
    out[i] = flat[i], out[4 + i] = table[i / 2][i % 2], out[8 + i] = float(logs[i]);
    out[12 + i] = float(roots[i]), out[16 + i] = lanes[i];
  }
}
""",
    ]
)
HOST = "\n".join(
    [
        "#include <jitcu/ops.h>",
        COMMON,
        *(
            f'extern "C" void run_{dtype_name(dtype)}(jc::Stream, {cxx}* out, const {cxx}* x, int n) '
            "{ for (int i = 0; i < n; ++i) every_form(out, x, n, i); }"
            for dtype, cxx in {**TYPES, torch.float64: "double"}.items()
        ),
        "struct Four { using value_type = float; float items[4];",
        "  JITCU_HOST_DEVICE int size() const { return 4; }",
        "  JITCU_HOST_DEVICE float& operator[](int i) { return items[i]; }",
        "  JITCU_HOST_DEVICE const float& operator[](int i) const { return items[i]; } };",
        'extern "C" void run_arrays(jc::Stream, float* out, const float* x) { arrays<Four>(out, x); }',
    ]
)
KERNELS = "\n".join(
    [
        COMMON,
        "#ifdef JITCU_EMULATED\n#include <array>\nusing Four = std::array<float, 4>;\n#else",
        "#include <cuda/std/array>\nusing Four = cuda::std::array<float, 4>;\n#endif",
        *(
            f"__global__ void run_{dtype_name(dtype)}({cxx}* out, const {cxx}* x, int n) "
            "{ int i = blockIdx.x * blockDim.x + threadIdx.x; if (i < n) every_form(out, x, n, i); }"
            for dtype, cxx in {**TYPES, torch.float64: "double"}.items()
        ),
        "__global__ void run_arrays(float* out, const float* x) { arrays<Four>(out, x); }",
    ]
)


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    """On a busy machine, torch's threads spend longer waiting for each other than computing."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


class Built:
    """One build of the functions above, called on CPU tensors wherever it runs."""

    def __init__(self, way):
        self.on_gpu, self.launched = way.endswith("gpu"), way.endswith(("gpu", "emulated"))
        if self.on_gpu:
            self.lib = kernels(KERNELS, toolchain=way.split()[0])
        elif way == "emulated":
            self.lib = emulated(KERNELS)
        elif way == "nvcc host":
            self.lib = cuda(HOST, strict=False)
        else:
            with pytest.MonkeyPatch.context() as patch:
                patch.setenv("CXX", need(way.split()[0]))
                options = "--fast-math" if way.endswith("fast math") else ""
                self.lib = cpu(HOST, defines=MACROS, extra_cflags=STRICT, options=options)

    def call(self, name, shape, x, *count):
        x = x.cuda() if self.on_gpu else x
        out, function = x.new_zeros(shape), self.lib[f"run_{name}"]
        grid = ((len(x) + 127) // 128, 128) if count else (1, 1)
        (function[grid] if self.launched else function)(out, x, *count)
        return out.cpu()

    def forms(self, x):
        out = self.call(dtype_name(x.dtype), (len(FORMS), len(x)), x, len(x))
        return dict(zip(FORMS, out.double(), strict=True))


@pytest.fixture(
    scope="module",
    params=[
        "g++",
        "clang++",
        "emulated",
        pytest.param("nvcc host", marks=pytest.mark.nvcc),
        pytest.param("nvcc gpu", marks=pytest.mark.gpu),
        pytest.param("nvrtc gpu", marks=pytest.mark.gpu),
    ],
)
def built(request):
    return Built(request.param)


@functools.cache
def inputs(dtype):
    """Every 16-bit value. Of float, a spread of all bit patterns, and the places where code turns."""
    if dtype != torch.float32:
        return torch.arange(-(1 << 15), 1 << 15).to(torch.int16).view(dtype)
    spread = torch.arange(-(1 << 31), 1 << 31, 16411).to(torch.int32)
    edges = [0, 2**-149, 2**-126, 0.3, 0.5, 0.5**0.5, 1, 2**0.5, 2, 10, 87.336544, 88.722839]
    edges = torch.tensor([*edges, 125.5, 126, 127.5, 128, 149, 150, 2**22, 2**31, math.inf])
    near = torch.cat([edges, -edges]).view(torch.int32)[:, None] + torch.arange(-64, 65).int()
    usual = torch.linspace(-12, 12, 100_003)
    return torch.cat([torch.cat([spread, near.flatten()]).view(dtype), usual])


def ulp(value, dtype):
    info = torch.finfo(dtype)
    return value.abs().clamp(info.tiny, info.max).log2().floor().exp2() * info.eps


def float_error(form, x, exact, on_gpu):
    """What docs/device-helpers.md allows a float result, as a distance from the true one."""
    unit, size, middle = ulp(exact, torch.float32), exact.abs(), (x >= 0.5) & (x <= 2)
    if form == "fast::exp":
        return (3 + (1.173 * x).abs().floor().clamp(max=200)) * unit
    if not on_gpu:
        ulps = {"tanh": 2.5, "fast::exp2": 1.5, "fast::log": 4.5, "fast::log2": 3.5}
        return (ulps | {"fast::rsqrt": 1.5, "fast::tanh": 4.5}).get(form, 1) * unit
    # NVIDIA counts ulps from the rounded result, which is half of one away.
    return {
        "log": 1.5 * unit,
        "log2": 1.5 * unit,
        "fast::log": torch.where(middle, 2**-21.41, 3.5 * unit),
        "fast::log2": torch.where(middle, 2**-22, 2**-22 * size),
        "fast::rsqrt": 2**-22.9 * size,
        "fast::tanh": 2**-11 * size,
    }.get(form, 2.5 * unit)


def allowed_error(form, dtype, x, exact, on_gpu):
    error = float_error(form, x, exact, on_gpu)
    if dtype == torch.float32:
        return error
    is_half = dtype == torch.float16
    if on_gpu and form == "fast::exp2":
        error = exact.abs() * (2**-9.9 if is_half else 2**-7) + 2**-25 * is_half
    if on_gpu and form == "fast::tanh":
        error = error.clamp(min=2**-10.987 if is_half else 2**-8)
    return error + ulp(exact, dtype) / 2


def check(built, dtype, x, forms=FORMS):
    """Returns each form's largest error in ulps."""
    results, wide, tiny, worst = built.forms(x), x.double(), 2.0**-126, {}
    beyond = 2.0 ** math.ceil(math.log2(torch.finfo(dtype).max))  # infinity, as the next number
    for form in forms:
        flushes = form.startswith("fast") and form != "fast::tanh"
        seen = torch.where(wide.abs() < tiny, wide * 0, wide) if flushes else wide
        exact, got = getattr(torch, form.removeprefix("fast::"))(seen), results[form]
        assert torch.equal(got.isnan(), exact.isnan()), form

        edge = ((seen == 0) | seen.isinf()) & ~exact.isnan()
        assert torch.equal(got[edge].view(torch.int64), exact[edge].view(torch.int64)), form

        exact, got = exact.clamp(-beyond, beyond), got.clamp(-beyond, beyond)
        error = (got - exact).abs().nan_to_num(0)
        if flushes:
            assert not ((got != 0) & (got.abs() < tiny)).any(), form
            error[(got == 0) & (exact.abs() < tiny * 1.0001)] = 0
        wrong = error > allowed_error(form, dtype, wide, exact, built.on_gpu)
        assert not wrong.any(), f"{form}({wide[wrong][:3]}) is {got[wrong][:3]}"
        worst[form] = (error / ulp(exact, dtype)).nan_to_num(0).max().item()
    return worst


@pytest.mark.parametrize("dtype", TYPES, ids=str)
def test_errors_and_edge_values(built, dtype):
    worst = check(built, dtype, inputs(dtype))
    print(f"\n{dtype}, ulps:", ", ".join(f"{form} {ulps:.3f}" for form, ulps in worst.items()))


def test_the_hosts_fast_forms_survive_fast_math():
    check(Built("g++ fast math"), torch.float32, inputs(torch.float32), FORMS[6:])


def test_a_double_keeps_its_precision(built):
    x = torch.linspace(0.001, 20, 999, dtype=torch.float64)
    for form, got in built.forms(x).items():
        exact = getattr(torch, form.removeprefix("fast::"))(x)
        torch.testing.assert_close(got, exact, rtol=1e-15, atol=0)


def test_arrays_are_mapped_item_by_item(built):
    x = torch.tensor([0.25, 0.5, 2, 8])
    expected = torch.stack([x.exp(), x.tanh(), x.log2(), x.rsqrt(), x.exp2()])
    torch.testing.assert_close(built.call("arrays", (5, 4), x), expected, rtol=1e-3, atol=0)


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("1", r"Convert an integer with float\(x\)"),
        ("items", r"For a built-in array, call f\(out, in\)"),
        ("Span{items}", "owns its items, not a view"),
    ],
)
def test_what_it_cannot_take_does_not_compile(argument, message):
    source = f"""#include <jitcu/math.h>
        struct Span {{ using value_type = float; float* p; int size() const; float& operator[](int) const; }};
        extern "C" void f(void*) {{ float items[2] = {{}}; jc::math::exp({argument}); }}"""
    with pytest.raises(jitcu.CompilationError, match=message):
        cpu(source)


@pytest.mark.parametrize(
    ("compiler", "flag", "said"),
    [
        ("g++", "-fopt-info-vec-optimized", "loop vectorized"),
        ("clang++", "-Rpass=loop-vectorize", "vectorized loop"),
    ],
)
@pytest.mark.filterwarnings("ignore::jitcu.CompilerWarning")
def test_loops_over_the_fast_forms_vectorise(compiler, flag, said, monkeypatch):
    monkeypatch.setenv("CXX", need(compiler))
    source = "#include <jitcu/math.h>\n" + "".join(
        f'extern "C" void {name}_all(void*, float* x) '
        f"{{ for (int i = 0; i < 1024; ++i) x[i] = jc::math::fast::{name}(x[i]); }}\n"
        for name in FUNCTIONS
    )
    log = jitcu.build_info(cpu(source, extra_cflags=[flag])).log
    assert set(re.findall(rf":(\d+):\d+: .*{said}", log)) >= set("234567")


def arithmetic(listing):
    """By (target, kernel), the instructions that do more than move data."""
    found = {}
    for target, code in re.findall(r"\.target\s+sm_(\w+)(.*?)(?=\.target|\Z)", listing, re.DOTALL):
        for name, body in re.findall(r"\n\.text\.(\w+):(.*?)(?=\n\.text|\Z)", code, re.DOTALL):
            words = re.findall(r"/\*[0-9a-f]{4}\*/\s+(?:@!?U?P\d )?([\w.]+)", body)
            moves = (
                "LD",
                "ULD",
                "ST",
                "MOV",
                "IMAD.MOV",
                "IMAD.U32",
                "PRMT",
                "SHF",
                "EXIT",
                "BRA",
                "NOP",
            )
            found[target, name] = [word for word in words if not word.startswith(moves)]
    return found


@pytest.mark.slow
@pytest.mark.usefixtures("nvrtc")
@pytest.mark.parametrize("toolchain", ["nvrtc", pytest.param("nvcc", marks=pytest.mark.nvcc)])
def test_the_fast_forms_are_single_instructions(toolchain):
    need("cuobjdump")
    need("nvdisasm")
    types = {"f": "float", "h": "__half", "b": "__nv_bfloat16", "hh": "__half2", "ffff": "float4"}
    source = "#include <jitcu/math.h>\n" + "".join(
        f'extern "C" __global__ void {name}_{code}({cxx}* x) {{ *x = jc::math::fast::{name}(*x); }}\n'
        for name in FUNCTIONS
        for code, cxx in types.items()
    )
    mod = kernels(source, toolchain=toolchain, arches=["75", "80", "90a"], keep_sass=True)
    [listing] = [path for path in jitcu.build_info(mod).artifacts if path.suffix == ".sass"]
    found = arithmetic(listing.read_text())
    assert {target for target, _ in found} == {"75", "80", "90a"}
    for target in ("75", "80", "90a"):
        expected = {
            "exp_f": ["FMUL", "MUFU.EX2"],
            "exp2_f": ["MUFU.EX2"],
            "log_f": ["MUFU.LG2", "FMUL"],
            "log2_f": ["MUFU.LG2"],
            "rsqrt_f": ["MUFU.RSQ"],
            "tanh_f": ["MUFU.TANH"],
            "exp2_h": ["MUFU.EX2.F16"],
            "tanh_h": ["MUFU.TANH.F16"],
            "tanh_hh": ["MUFU.TANH.F16"] * 2,
            "exp2_ffff": ["MUFU.EX2"] * 4,
        }
        if target == "90a":
            expected |= {"exp2_b": ["MUFU.EX2.BF16"], "tanh_b": ["MUFU.TANH.BF16"]}
        assert {name: found[target, name] for name in expected} == expected, target
    for (target, name), words in found.items():
        assert sum(word.startswith("MUFU") for word in words) == len(name.split("_")[1]), target


@pytest.mark.usefixtures("nvrtc")
def test_every_form_compiles_for_the_device():
    mod = kernels(KERNELS, arches=["75"])
    # Arrays stay in registers.
    assert [kernel.stack_bytes for kernel in jitcu.build_info(mod).kernels] == [0] * 5
