"""A gap in the lean headers leads to torch's own, and a mistake in the user's code does not."""

import json
import time
import zipfile

import pytest
import torch
from support import ARCHES, cached

import jitcu
from jitcu._extension import loading
from jitcu._extension.mentions import find_mentions
from jitcu.cpp_extension import load_inline

X = torch.arange(4.0)


class WouldFallBackError(Exception):
    pass


@pytest.fixture
def no_slow_build(monkeypatch):
    def stop(program, reason, load):
        raise WouldFallBackError(reason)

    monkeypatch.setattr(loading, "_load_with_torch", stop)


def build(body, head="", on_cuda=False, **arguments):
    source = f"{head}\ntorch::Tensor f(torch::Tensor x) {{\n  {body}\n  return x;\n}}"
    if not on_cuda:
        return load_inline("tried", source, functions="f", **arguments)
    flags = [f"-arch=sm_{each}" for each in ARCHES or ()]
    return load_inline("tried", "", source, extra_cuda_cflags=flags, is_python_module=False)


BOTH_COMPILERS = pytest.mark.parametrize(
    "on_cuda", [False, pytest.param(True, marks=[pytest.mark.nvcc, pytest.mark.slow])]
)


@BOTH_COMPILERS
@pytest.mark.parametrize(
    ("head", "body", "named"),
    [
        ("", "x.backward();", "Tensor::backward"),
        ("", "torch::nn::Linear layer(1, 1);", "nn"),
        ("#include <ATen/TensorIterator.h>", "", "ATen/TensorIterator.h"),
        ("", "TORCH_CHECK_EQ(x.dim(), 1);", "TORCH_CHECK_EQ"),
        ("", "promoteTypes(x.scalar_type(), x.scalar_type());", "promoteTypes"),
        ("using namespace at;", "DimVector sizes;", "DimVector"),
        ("", "c10::SmallVector<int, 4> items;", "SmallVector"),
        ("", "std::cout << x;", "<<"),
        ("C10_NODISCARD int g();", "", ""),
        ("void g(PyObject* object) {}", "", "PyObject"),
        ("using namespace at;\nstruct Mine : TensorMaker {};", "", ""),
        ("using namespace std;", "mutex lock;", "mutex"),
        ("using namespace torch;", "nn::Linear layer(1, 1);", "nn"),
        ("#include <ATen/AccumulateType.h>", "at::toAccumulateType(at::kInt, true);", "toAccum"),
        ('#if __has_include("c10/core/SymInt.h")\n#endif', "", "c10/core/SymInt.h"),
        ("#ifndef CHECK\n#endif", "", "tests the macro CHECK"),
        ("#ifdef C10_LOG_API_USAGE_ONCE\n#endif", "", "tests the macro C10_LOG_API_USAGE_ONCE"),
        ("#if __has_include(<c10/core/SymInt.h>)\n#endif", "", "c10/core/SymInt.h"),
        (
            "namespace at { bool get_num_interop_threads(); }",
            "at::get_num_interop_threads();",
            "it calls",
        ),
    ],
)
def test_a_gap_is_named(no_slow_build, on_cuda, head, body, named):
    with pytest.raises(WouldFallBackError, match=named or None):
        build(body, head, on_cuda)


@BOTH_COMPILERS
@pytest.mark.parametrize(
    ("head", "body", "words"),
    [
        ("", "int n = idx + x.size(0);", "idx"),
        ("", "auto y = torch::zeros_like(x)", "expected"),
        ("", "x.sizee(0);", "sizee"),
        ("", "x.shape[0];", "shape"),
        ("using namespace std;", "int n = idx;", "idx"),
        ("", "at::cuda::getCurrentCUDAStream();", "getCurrentCUDAStream"),
        ("", "C10_CUDA_KERNEL_LAUNCH_CHECK();", "LAUNCH_CHECK"),
        ("", "torch::zeroes({1});", "zeroes"),
        ("void g(float*, int);", "g(x.data_ptr<float>());", "too few arguments"),
        ("void g(float*) {}", "g(x);", "Tensor"),
        ("#include <absent.h>", "", "absent.h"),
        ("#ifndef AT_CHECK\n#endif\nint n;\n#error stop", "", "stop"),
        ("void absent();", "absent();", r"undefined symbol: absent\(\)"),
    ],
)
def test_a_mistake_is_reported_from_the_lean_build(no_slow_build, on_cuda, head, body, words):
    with pytest.raises(jitcu.CompilationError, match=words):
        build(body, head, on_cuda)


@pytest.mark.parametrize("flags", ["-I{}", "-isystem {}", "-I {} -include {}/mine.h"])
@pytest.mark.parametrize(
    ("header", "body", "named"),
    [
        ("#ifdef PY_VERSION_HEX\n#endif", "", "tests the macro PY_VERSION_HEX"),
        ("namespace at {}\nusing namespace at;", "DimVector sizes;", "DimVector"),
    ],
)
def test_the_users_headers_count(no_slow_build, tmp_path, flags, header, body, named):
    (tmp_path / "mine.h").write_text(header)
    head = "" if "-include" in flags else "#include <mine.h>"
    with pytest.raises(WouldFallBackError, match=named):
        build(body, head, extra_cflags=[flags.format(tmp_path, tmp_path)])


@pytest.mark.nvcc
@pytest.mark.slow
@pytest.mark.parametrize(
    ("head", "body", "named"),
    [
        ("", "thrust::complex<float> number;", "thrust"),
        ("#include <c10/cuda/CUDAStream.h>", "at::cuda::getCurrentCUDAStream().query();", "query"),
    ],
)
def test_a_gap_in_cuda_headers_is_named(no_slow_build, head, body, named):
    with pytest.raises(WouldFallBackError, match=named):
        build(body, head, on_cuda=True)


def test_an_if_in_a_header_without_torch_gets_its_macro(tmp_path):
    (tmp_path / "a.cu").write_text('#include "old.h"')
    (tmp_path / "old.h").write_text("#if CUDA_VERSION < 12000\n#endif")
    assert find_mentions(str(tmp_path / "a.cu"), [], []).groups == ["DRIVER"]


def test_operators_may_be_named_through_a_macro():
    head = "#define CALL(f) f(x)\n#define METHOD(f) x.f()"
    module = build("x = CALL(exp); x = METHOD(neg);", head, headers="lean")
    assert torch.equal(module.f(X), -X.exp())


@pytest.mark.parametrize(
    "piece", ["a", " ", "(", "F(", 'R"(', "/*", "#if \\\n", "#define F(a", "."]
)
def test_reading_an_odd_source_takes_no_time(tmp_path, piece):
    (tmp_path / "a.cpp").write_text("#define F(f) f(x)\n" + piece * 100_000)
    start = time.process_time()
    find_mentions(str(tmp_path / "a.cpp"), [], [])
    assert time.process_time() - start < 2


def test_an_error_has_the_users_own_line():
    with pytest.raises(jitcu.CompilationError, match=r"tried\.cpp:3:.*\n +3 \|   return idx;"):
        build("return idx;")


def test_lean_can_be_forced():
    with pytest.raises(jitcu.CompilationError, match="backward"):
        build("x.backward();", headers="lean")


def test_linked_code_may_know_torchs_own_types(no_slow_build):
    with pytest.raises(WouldFallBackError, match="it links -lmine"):
        build("", extra_ldflags=["-lm", "-ltorch", "-lmine"])


@pytest.mark.parametrize(
    ("text", "groups"),
    [
        ('// half, cout\nf("string", stream); std::vector<int> v; std::max(1, 2);', []),
        ("std::cout << std::max({1, 2});", ["ALGORITHMS", "STREAMS"]),
        ("x.to(torch::kFloat16); throw std::runtime_error(what);", ["HALF", "STRINGS"]),
        ("std::mutex lock;", ["LIBRARY"]),
        ('f(R"(\n/* half)"); std::mutex lock;', ["LIBRARY"]),
    ],
)
def test_only_the_standard_headers_that_a_text_needs_are_included(tmp_path, text, groups):
    (tmp_path / "a.cpp").write_text(text)
    assert find_mentions(str(tmp_path / "a.cpp"), [], []).groups == groups


@pytest.mark.slow
def test_the_fallback_works_and_is_remembered(tmp_path, monkeypatch):
    source = """
    struct Counter { int count = 0; int next() { return ++count; } };
    PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
      py::class_<Counter>(m, "Counter").def(py::init<>()).def("next", &Counter::next);
      m.def("twice", [](at::Tensor x) { return 2 * x; });
    }
    TORCH_LIBRARY(fallback_ops, m) { m.def("same", [](at::Tensor x) { return x.clone(); }); }"""
    module = load_inline("fallback", source)
    assert module.Counter().next() == 1 and torch.equal(module.twice(X), 2 * X)
    assert torch.equal(torch.ops.fallback_ops.same(X), X)
    info = jitcu.build_info(module)
    assert info.headers == "torch" and "class_ (fallback.cpp:4)" in info.headers_reason

    monkeypatch.setattr(loading, "find_gap", None)  # no lean build may be tried
    again = load_inline("fallback", source)
    assert cached(again) and jitcu.build_info(again).headers_reason == info.headers_reason

    # A second copy of the library would make torch end the process.
    bundle = jitcu.export(module, tmp_path / "own.jitcu")
    with pytest.raises(jitcu.JitcuError, match="Load this one in a new process"):
        jitcu.load_bundle(bundle)
    with zipfile.ZipFile(bundle) as old, zipfile.ZipFile(tmp_path / "other.jitcu", "w") as new:
        description = json.loads(old.read("bundle.json"))
        description["record"]["headers"]["built_for"] = "torch 1.0"
        new.writestr("bundle.json", json.dumps(description))
        new.writestr("library.so", old.read("library.so"))
    with pytest.raises(jitcu.BackendUnavailableError, match=r"headers of torch 1\.0"):
        jitcu.load_bundle(tmp_path / "other.jitcu")
