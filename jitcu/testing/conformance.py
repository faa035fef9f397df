"""What every backend and toolchain must do. A test of something that they do not offer is skipped.

    pytest --pyargs jitcu.testing.conformance --jitcu-backends=NAME[:TOOLCHAIN]

`TestHost` and `TestHostKernels` build for `load_ops` and `load_kernels`, and need no device.
`TestDevice` and `TestDeviceKernels` use tensors on the backend's device. Their device code is the
plugin's own `conformance_kernel` and `conformance_launch` files.
"""

import contextlib
import ctypes
import functools
import inspect
import os
import re
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest

import jitcu
from jitcu.testing import BackendUnderTest
from jitcu.testing._usable import toolchain_or_skip
from jitcu_core import Backend, Status, Toolchain, Translator
from jitcu_core._interface import get_registry, runs_on_host
from jitcu_core._request import C_SUFFIX, SourceText

__all__: list[str] = []

# Source text is in the toolchain's first language. A C function's result cannot be bound.
_EITHER_LANGUAGE = """
#ifdef __cplusplus
extern "C"
#endif
void store(void* stream, unsigned long address) { *(long*)address = %s; }
"""
_HOST_KERNEL = """
#include <jitcu/ops.h>
extern "C" void add(jc::Stream, float* c, const float* a, const float* b, int64_t n) {
  for (int64_t i = 0; i < n; ++i) c[i] = a[i] + b[i];
}
"""
# None of these reads a tensor's elements, which may be on a device.
_HOST_FUNCTIONS = """
#include <jitcu/ops.h>
extern "C" double mix(jc::Stream, int8_t a, uint64_t b, float c, bool d, const char* e) {
  return a + double(b) + c + d + e[0];
}
extern "C" int positive(jc::Stream, int x) { JITCU_CHECK(x > 0, "got ", x); return x; }
extern "C" void throw_int(jc::Stream) { throw 7; }
extern "C" void twice(jc::Stream, jc::HostTensor& t) {
  for (int64_t i = 0; i < t.numel(); ++i) t.data_ptr<int64_t>()[i] *= 2;
}
extern "C" uint64_t address(jc::Stream, const jc::Tensor& t) { return uint64_t(t.data); }
extern "C" int64_t extent(jc::Stream, const jc::Tensor& t, int dim) { return t.size(dim); }
extern "C" int64_t stride(jc::Stream, const jc::Tensor& t, int dim) { return t.stride(dim); }
extern "C" bool is_int32(jc::Stream, const jc::Tensor& t) { return t.dtype == jc::kInt32; }
extern "C" uint64_t stream_for(jc::Stream stream, const jc::Tensor&) { return uint64_t(stream); }
"""
# Serves a launcher that has no conformance_launch file, if its kernels are __global__ functions.
_GLOBAL_KERNELS = """
#ifndef NUMBER
#define NUMBER 0
#endif
__global__ void add(float* c, const float* a, const float* b, long long n) {
  long long i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) c[i] = a[i] + b[i];
}
__global__ void scalars(long long* out, signed char a, unsigned long long b, float c) {
  out[0] = a, out[1] = b, out[2] = c * 4, out[3] = NUMBER;
}
__global__ void sizes(long long* out) {
  if (threadIdx.x + threadIdx.y + threadIdx.z + blockIdx.x + blockIdx.y + blockIdx.z) return;
  out[0] = gridDim.x, out[1] = gridDim.y, out[2] = gridDim.z;
  out[3] = blockDim.x, out[4] = blockDim.y, out[5] = blockDim.z;
}
__global__ void reverse(long long* x) {
  extern __shared__ long long copy[];
  copy[threadIdx.x] = x[threadIdx.x];
  __syncthreads();
  x[threadIdx.x] = copy[blockDim.x - 1 - threadIdx.x];
}
"""
# A backend whose device pass can compile the stub has no host_condition to tell that pass by.
_DEVICE_MACROS = ("__CUDA_ARCH__", "__HIP_DEVICE_COMPILE__", "__SYCL_DEVICE_ONLY__")
_ELEMENTS = 1 << 14

Load = Callable[..., Any]


@pytest.fixture(scope="module", autouse=True)
def own_cache(tmp_path_factory: pytest.TempPathFactory) -> Iterator[None]:
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JITCU_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("JITCU_FORCE_RECOMPILE", raising=False)
        yield


@pytest.fixture(scope="module")
def backend(jitcu_backend: BackendUnderTest) -> Backend:
    return get_registry().backend(jitcu_backend.name)


@pytest.fixture(scope="module")
def toolchain(jitcu_backend: BackendUnderTest) -> Toolchain:
    """The one for `load_ops`."""
    return _for_text(toolchain_or_skip(jitcu_backend.name, jitcu_backend.toolchain, False))


@pytest.fixture(scope="module")
def kernel_toolchain(jitcu_backend: BackendUnderTest) -> Toolchain:
    tools = _for_text(toolchain_or_skip(jitcu_backend.name, jitcu_backend.toolchain, True))
    try:
        tools.find(tools.adjust(dict(tools.options)))
    except jitcu.ToolchainNotFoundError as error:  # the backend is usable, with its other toolchain
        pytest.skip(str(error))
    return tools


def _for_text(toolchain: Toolchain) -> Toolchain:
    if isinstance(toolchain, Translator):
        pytest.skip(f"the sources of the {toolchain.name} toolchain are Python objects")
    return toolchain


@pytest.fixture(scope="module")
def load_value(jitcu_backend: BackendUnderTest, toolchain: Toolchain) -> Load:
    """Loads a function that stores the value of an expression, which follows the lines of `head`."""
    if toolchain.suffixes[0] in toolchain.foreign_suffixes:
        pytest.skip(f"the {toolchain.name} toolchain's source text is neither C nor C++")

    def load(expression: str, head: str = "", **arguments: Any) -> jitcu.Library:
        source = head + _EITHER_LANGUAGE % expression
        return jitcu_backend.load_ops(
            "conformance", source, func_specs={"store": "u64"}, **arguments
        )

    return load


@pytest.fixture(scope="module")
def load_cxx(
    jitcu_backend: BackendUnderTest, toolchain: Toolchain, tmp_path_factory: pytest.TempPathFactory
) -> Load:
    others = (C_SUFFIX, *toolchain.foreign_suffixes)
    suffix = next((suffix for suffix in toolchain.suffixes if suffix not in others), None)
    if suffix is None:
        pytest.skip(f"the {toolchain.name} toolchain takes no C++ sources")

    def load(*texts: str, **arguments: Any) -> jitcu.Library:
        folder = tmp_path_factory.mktemp("sources")
        paths = [folder / f"part{index}{suffix}" for index in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_text(text)
        return jitcu_backend.load_ops("conformance", paths, **arguments)

    return load


@pytest.fixture(scope="module")
def functions(load_cxx: Load) -> Any:
    return load_cxx(_HOST_FUNCTIONS)


@pytest.fixture(scope="module")
def kernel(
    jitcu_backend: BackendUnderTest, backend: Backend, toolchain: Toolchain, load_cxx: Load
) -> Any:
    if file := _supplied("conformance_kernel", backend, toolchain):
        return jitcu_backend.load_ops("conformance", file)
    if not runs_on_host(backend.device_types):
        pytest.skip(f"the {backend.name} plugin has no conformance_kernel source")
    return load_cxx(_HOST_KERNEL)


@pytest.fixture(scope="module")
def kernel_text(backend: Backend, kernel_toolchain: Toolchain) -> str:
    if file := _supplied("conformance_launch", backend, kernel_toolchain):
        return file.read_text("utf-8-sig")
    assert backend.launcher
    if kernel_toolchain.foreign_suffixes or not backend.launcher.is_kernel({"__global__"}):
        pytest.skip(f"the {backend.name} plugin has no conformance_launch source")
    return _GLOBAL_KERNELS


@pytest.fixture
def preprocessor(kernel_toolchain: Toolchain, kernel_text: str) -> None:
    if kernel_toolchain.foreign_suffixes and not re.search(r"(?m)^#(if|include)", kernel_text):
        pytest.skip("its conformance_launch source shows no sign of a C preprocessor")


@pytest.fixture(scope="module")
def load_kernels(
    jitcu_backend: BackendUnderTest, kernel_toolchain: Toolchain, kernel_text: str
) -> Load:
    """Loads those kernels after the lines of `head`. Naming the toolchain keeps another from stepping in."""

    def load(head: str = "", **arguments: Any) -> jitcu.Library:
        source = SourceText(head + kernel_text)
        arguments = {"toolchain": kernel_toolchain.name, "defines": {"NUMBER": 42}} | arguments
        return jitcu_backend.load_kernels("conformance", source, **arguments)

    return load


@pytest.fixture(scope="module")
def kernels(load_kernels: Load) -> Any:
    return load_kernels()


def _supplied(name: str, backend: Backend, toolchain: Toolchain) -> Path | None:
    """A source beside the module of the toolchain, of the backend, or of a class that they extend."""
    classes = [*type(toolchain).__mro__, *type(backend).__mro__]
    modules = (getattr(inspect.getmodule(cls), "__file__", None) for cls in classes)
    folders = dict.fromkeys(Path(module).parent for module in modules if module)
    files = (folder / f"{name}{suffix}" for folder in folders for suffix in toolchain.suffixes)
    return next(filter(Path.is_file, files), None)


@pytest.fixture(scope="module")
def torch() -> Any:
    import torch

    return torch


@pytest.fixture
def streams(jitcu_backend: BackendUnderTest, backend: Backend, torch: Any) -> Any:
    """torch's module for the device, such as torch.cuda."""
    module = getattr(torch, torch.device(jitcu_backend.device).type, None)
    if runs_on_host(backend.device_types) or not hasattr(module, "Stream"):
        pytest.skip(f"{backend.name} has no streams")
    return module


def _value(lib: Any) -> int:
    result = ctypes.c_long(-1)
    lib.store(ctypes.addressof(result))
    return result.value


@pytest.mark.jitcu_backends(needs_device=False)
class TestHost:
    def test_says_whether_it_can_run(self, backend: Backend) -> None:
        status = backend.can_run()
        assert isinstance(status, Status)
        assert status.ok or status.reason, "a backend that cannot run must say why"

    def test_probe_names_the_compiler_files(
        self, jitcu_backend: BackendUnderTest, backend: Backend
    ) -> None:
        _check_probe(get_registry().toolchain(backend, jitcu_backend.toolchain))

    def test_builds_once_then_hits_the_cache(self, load_value: Load) -> None:
        first, second = (load_value("6 * 7") for _ in range(2))
        assert [jitcu.build_info(lib).cached for lib in (first, second)] == [False, True]
        assert _value(first) == _value(second) == 42

    def test_defines_and_flags_reach_the_compiler(self, load_value: Load) -> None:
        lib = load_value("TENS + ONES", defines={"TENS": 40}, extra_cflags=["-DONES=3"])
        assert _value(lib) == 43

    def test_assertions_follow_the_options(self, load_value: Load) -> None:
        head = "#ifdef NDEBUG\n#define CHECKED 0\n#else\n#define CHECKED 1\n#endif\n"
        for enabled in (True, False):
            options = jitcu.CompileOptions(enable_assertions=enabled)
            assert _value(load_value("CHECKED", head, options=options)) == enabled

    def test_header_edit_rebuilds(self, load_value: Load, tmp_path: Path) -> None:
        folder = tmp_path / "my héaders"
        folder.mkdir()
        (folder / "outer.h").write_text('#include "inner.h"\n')
        for number in (1, 2):
            (folder / "inner.h").write_text(f"#define NUMBER {number}\n")
            lib = load_value("NUMBER", "#include <outer.h>\n", extra_include_paths=[folder])
            assert _value(lib) == number, "a compile step must write a depfile, and name it"

    def test_header_edit_in_the_device_pass_rebuilds(
        self, backend: Backend, toolchain: Toolchain, load_value: Load, tmp_path: Path
    ) -> None:
        on_host = backend.for_toolchain(toolchain.name).host_condition
        on_device = " || ".join([f"!({on_host})", *(f"defined({m})" for m in _DEVICE_MACROS)])
        head = f"#if {on_device}\n#include <inner.h>\n#endif\n"
        load = functools.partial(load_value, "0", head, extra_include_paths=[tmp_path])
        (tmp_path / "inner.h").write_text("#error in the device pass\n")
        with contextlib.suppress(jitcu.CompilationError):
            load()
            pytest.skip("found no device pass; if there is one, set Backend.host_condition")
        _check_header_is_watched(load, tmp_path / "inner.h")

    def test_link_flags_reach_the_linker(self, load_value: Load) -> None:
        with pytest.raises(jitcu.CompilationError, match="jitcu_absent"):
            load_value("0", extra_ldflags=["-ljitcu_absent"])

    def test_compile_error_names_its_line(self, load_value: Load) -> None:
        with pytest.raises(jitcu.CompilationError) as caught:
            load_value("0", "\n" * 70 + "int number = never_declared;\n")
        summary = "\n".join(str(caught.value).splitlines()[:2])
        assert "never_declared" in summary, "read_log must find the compiler's errors"
        assert "71" in summary

    def test_sources_link_together(self, load_cxx: Load) -> None:
        lib = load_cxx(
            'int five();\nextern "C" int six(void*) { return five() + 1; }\n',
            'int five() { return 5; }\nextern "C" int seven(void*) { return 7; }\n',
        )
        assert (lib.six(), lib.seven()) == (6, 7)

    def test_each_build_keeps_its_own_symbols(self, load_cxx: Load) -> None:
        # The C library has a step() too, and compilers like to share a template's static.
        source = """
        template <class T> struct Holder { static T& kept() { static T n = NUMBER; return n; } };
        extern "C" int step(void*) { return Holder<int>::kept()++; }
        """
        old, new = (load_cxx(source, defines={"NUMBER": number}) for number in (10, 20))
        assert (old.step(), new.step(), old.step()) == (10, 20, 11)

    def test_scalars_arrive(self, functions: Any) -> None:
        assert functions.mix(-3, 1 << 40, 0.5, True, "A") == -3 + (1 << 40) + 0.5 + 1 + 65

    def test_exceptions_become_kernel_errors(self, functions: Any) -> None:
        with pytest.raises(jitcu.KernelError, match="got -4"):
            functions.positive(-4)
        with pytest.raises(jitcu.KernelError):
            functions.throw_int()
        assert functions.positive(4) == 4

    def test_host_tensors_stay_on_the_host(self, functions: Any) -> None:
        import numpy

        array = numpy.arange(4, dtype=numpy.int64)
        functions.twice(array)
        assert array.tolist() == [0, 2, 4, 6]


@pytest.mark.jitcu_backends(needs_device=False)
class TestHostKernels:
    def test_kernel_probe_names_the_compiler_files(self, kernel_toolchain: Toolchain) -> None:
        _check_probe(kernel_toolchain)

    def test_kernels_are_found_and_cached(self, kernels: Any, load_kernels: Load) -> None:
        assert set(kernels) - {"reverse"} == {"add", "scalars", "sizes"}
        assert jitcu.build_info(load_kernels()).cached

    def test_named_kernels_keep_their_types(self, kernels: Any, load_kernels: Load) -> None:
        named = load_kernels(kernel_names=["sizes", "add"])
        assert list(named) == ["sizes", "add"]
        listings = (re.findall(r"(?m)^(\w+)\((.*)\)", each.__doc__) for each in (kernels, named))
        for listing in map(dict, listings):
            assert re.fullmatch(r"int64_t\*( \w+)?", listing["sizes"])
            types = re.sub(r"( \w+)?(,|$)", r"\2", listing["add"].replace(", ", ","))
            # Each language has its own name for a float.
            assert re.fullmatch(r"(\w+)\*,const \1\*,const \1\*,int64_t", types)

    def test_kernel_error_names_its_line(self, load_kernels: Load) -> None:
        with pytest.raises(jitcu.CompilationError) as caught:
            load_kernels("\n" * 70 + "@ never_valid;\n")
        assert re.search(r":71\b", str(caught.value).splitlines()[0]), (
            "read_log must find the errors"
        )

    def test_no_kernel_source_is_left_out(
        self,
        jitcu_backend: BackendUnderTest,
        kernel_toolchain: Toolchain,
        kernel_text: str,
        tmp_path: Path,
    ) -> None:
        paths = [tmp_path / f"{name}{kernel_toolchain.suffixes[0]}" for name in ("good", "bad")]
        for path, text in zip(paths, (kernel_text, "@ never_valid;\n"), strict=True):
            path.write_text(text)
        with pytest.raises((jitcu.JitcuError, ValueError)):  # it may also refuse a second source
            jitcu_backend.load_kernels("conformance", paths, toolchain=kernel_toolchain.name)

    @pytest.mark.usefixtures("preprocessor")
    def test_kernel_assertions_follow_the_options(self, load_kernels: Load) -> None:
        for enabled, if_wrong in ((True, "#ifdef"), (False, "#ifndef")):
            head = f"{if_wrong} NDEBUG\n#error NDEBUG must follow enable_assertions\n#endif\n"
            assert "add" in load_kernels(
                head, options=jitcu.CompileOptions(enable_assertions=enabled)
            )

    @pytest.mark.usefixtures("preprocessor")
    def test_kernel_header_edit_rebuilds(self, load_kernels: Load, tmp_path: Path) -> None:
        folder = tmp_path / "my héaders"
        folder.mkdir()
        (folder / "outer.h").write_text('#include "inner.h"\n')
        load = functools.partial(load_kernels, "#include <outer.h>\n", extra_include_paths=[folder])
        _check_header_is_watched(load, folder / "inner.h")


class TestDevice:
    def test_tensors_arrive_uncopied(
        self, jitcu_backend: BackendUnderTest, functions: Any, torch: Any
    ) -> None:
        view = torch.zeros(6, 8, dtype=torch.int32, device=jitcu_backend.device)[1:, 2::2].T
        assert functions.address(view) == view.data_ptr()
        assert [functions.extent(view, dim) for dim in (0, 1)] == [3, 5]
        assert [functions.stride(view, dim) for dim in (0, 1)] == [2, 8]
        assert functions.is_int32(view)
        assert not functions.is_int32(view.float())

    def test_tensors_from_elsewhere_are_refused(
        self, jitcu_backend: BackendUnderTest, functions: Any, torch: Any
    ) -> None:
        for device in {"meta", "cpu"} - {jitcu_backend.device}:
            with pytest.raises((TypeError, ValueError), match="address"):
                functions.address(torch.zeros(3, device=device))

    def test_stream_is_the_current_one(
        self, jitcu_backend: BackendUnderTest, functions: Any, torch: Any, streams: Any
    ) -> None:
        tensor = torch.zeros(1, device=jitcu_backend.device)
        default, side = functions.stream_for(tensor), streams.Stream()
        with streams.stream(side):
            seen = functions.stream_for(tensor)
        assert seen != default, "stream_getter must look the stream up at each call"
        assert seen == getattr(side, f"{tensor.device.type}_stream", seen)
        assert functions.stream_for(tensor) == default

    def test_kernel_runs_in_order_with_torch(
        self, jitcu_backend: BackendUnderTest, kernel: Any, torch: Any
    ) -> None:
        _add_repeatedly(kernel.add, torch, jitcu_backend.device)

    def test_kernel_runs_in_order_on_a_side_stream(
        self, jitcu_backend: BackendUnderTest, kernel: Any, torch: Any, streams: Any
    ) -> None:
        with streams.stream(streams.Stream()):
            _add_repeatedly(kernel.add, torch, jitcu_backend.device)

    def test_calls_are_timed(
        self, jitcu_backend: BackendUnderTest, backend: Backend, kernel: Any, torch: Any
    ) -> None:
        _check_timing(kernel.add, backend, torch, jitcu_backend.device)


class TestDeviceKernels:
    def test_launch_gets_its_grid_and_block(
        self, jitcu_backend: BackendUnderTest, kernels: Any, torch: Any
    ) -> None:
        out = torch.zeros(6, dtype=torch.int64, device=jitcu_backend.device)
        kernels.sizes[(2, 3, 4), (7, 6, 5)](out)
        assert out.tolist() == [2, 3, 4, 7, 6, 5]

    def test_launch_gets_scalars_and_defines(
        self, jitcu_backend: BackendUnderTest, kernels: Any, torch: Any
    ) -> None:
        out = torch.zeros(6, dtype=torch.int64, device=jitcu_backend.device)
        kernels.scalars[1, 1](out[1:5], -3, (1 << 40) + 1, 2.5)
        assert out.tolist() == [0, -3, (1 << 40) + 1, 10, 42, 0]

    def test_launch_gets_its_shared_memory(
        self, jitcu_backend: BackendUnderTest, kernels: Any, torch: Any
    ) -> None:
        if "reverse" not in kernels:
            pytest.skip("its conformance_launch source has no kernel with shared memory")
        x = torch.arange(128, device=jitcu_backend.device)
        kernels.reverse.configure(1, len(x), shared_bytes=x.nbytes)(x)
        assert x.tolist() == list(reversed(range(128)))

    def test_impossible_launch_raises(
        self, jitcu_backend: BackendUnderTest, kernels: Any, torch: Any
    ) -> None:
        out = torch.zeros(6, dtype=torch.int64, device=jitcu_backend.device)
        with pytest.raises((ValueError, jitcu.KernelError), match="sizes"):
            kernels.sizes[1, 1 << 24](out)
        kernels.sizes[1, 1](out)
        assert out.tolist() == [1] * 6

    def test_launch_runs_in_order_with_torch(
        self, jitcu_backend: BackendUnderTest, kernels: Any, torch: Any
    ) -> None:
        _add_repeatedly(kernels.add[_ELEMENTS // 64, 64], torch, jitcu_backend.device)

    def test_launch_runs_in_order_on_a_side_stream(
        self, jitcu_backend: BackendUnderTest, torch: Any, streams: Any, kernels: Any
    ) -> None:
        with streams.stream(streams.Stream()):
            _add_repeatedly(kernels.add[_ELEMENTS // 64, 64], torch, jitcu_backend.device)

    def test_launches_are_timed(
        self, jitcu_backend: BackendUnderTest, backend: Backend, kernels: Any, torch: Any
    ) -> None:
        _check_timing(kernels.add[_ELEMENTS // 64, 64], backend, torch, jitcu_backend.device)

    def test_opened_kernels_do_not_need_their_file(
        self,
        jitcu_backend: BackendUnderTest,
        kernels: Any,
        torch: Any,
        tmp_path: Path,
        monkeypatch: pytest.MonkeyPatch,
    ) -> None:
        monkeypatch.setenv("JITCU_CACHE_DIR", str(tmp_path / "cache"))
        unpacked: Any = jitcu.load_bundle(jitcu.export(kernels, tmp_path / "kernels.jitcu"))
        shutil.rmtree(tmp_path / "cache", ignore_errors=True)  # as a prune may do at any time
        out = torch.zeros(6, dtype=torch.int64, device=jitcu_backend.device)
        unpacked.sizes[1, 1](out)
        assert out.tolist() == [1] * 6


def _check_probe(toolchain: Toolchain) -> None:
    settings = toolchain.adjust(dict(toolchain.options))
    compiler = toolchain.find(settings)
    assert compiler == toolchain.find(settings), "what find returns is part of the cache key"
    probe = toolchain.probe(compiler)
    assert probe.version
    assert probe.files, "without them an upgrade of the compiler leaves old builds in use"
    assert [path for path in probe.files if not os.path.exists(path)] == []


def _check_header_is_watched(load: Load, header: Path) -> None:
    header.write_text("\n")
    load()
    header.write_text("#error edited\n")
    with pytest.raises(jitcu.CompilationError, match="edited"):
        load()
        pytest.fail(
            "the old build was used: the step needs a depfile of this pass, or follows_includes"
        )


def _check_timing(add: Any, backend: Backend, torch: Any, device: str) -> None:
    ones = torch.ones(_ELEMENTS, device=device)
    total = torch.zeros_like(ones)
    backend.synchronize()
    seconds = backend.time_call(lambda: add(total, total, ones, _ELEMENTS))
    assert 0 < seconds < 60
    assert total.min().item() >= 1


def _add_repeatedly(add: Any, torch: Any, device: str) -> None:
    """torch's work and the kernel's alternate without a wait, and each needs the one before."""
    steps = torch.arange(_ELEMENTS, dtype=torch.float32, device=device)
    total, addend = torch.zeros_like(steps), torch.empty_like(steps)
    for index in range(50):
        torch.add(steps, index, out=addend)
        add(total, total, addend, _ELEMENTS)
    assert torch.equal(total.cpu(), 50 * steps.cpu() + sum(range(50)))
