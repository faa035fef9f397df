"""What every backend, with its default toolchain, must do.

    pytest --pyargs jitcu.testing.conformance --jitcu-backends=NAME

`TestHost` builds and calls host functions, and needs no device. `TestDevice` passes tensors on the
backend's device; the device code among its tests is the plugin's own `conformance_kernel` file.
"""

import ctypes
import inspect
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest

import jitcu
from jitcu.testing import BackendUnderTest
from jitcu_core import Backend, Status, Toolchain
from jitcu_core._interface import get_registry, runs_on_host
from jitcu_core._request import C_SUFFIX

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
_ELEMENTS = 1 << 14

LoadCxx = Callable[..., Any]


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
def toolchain(backend: Backend) -> Toolchain:
    return get_registry().toolchain(backend, None)


@pytest.fixture(scope="module")
def load_cxx(
    jitcu_backend: BackendUnderTest, toolchain: Toolchain, tmp_path_factory: pytest.TempPathFactory
) -> LoadCxx:
    suffix = next((suffix for suffix in toolchain.suffixes if suffix != C_SUFFIX), None)
    if suffix is None:
        pytest.skip(f"the {toolchain.name} toolchain takes only C sources")

    def load(*texts: str, **arguments: Any) -> jitcu.Library:
        folder = tmp_path_factory.mktemp("sources")
        paths = [folder / f"part{index}{suffix}" for index in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_text(text)
        return jitcu_backend.load_ops("conformance", paths, **arguments)

    return load


@pytest.fixture(scope="module")
def functions(load_cxx: LoadCxx) -> Any:
    return load_cxx(_HOST_FUNCTIONS)


@pytest.fixture(scope="module")
def kernel(jitcu_backend: BackendUnderTest, backend: Backend, load_cxx: LoadCxx) -> Any:
    folder = Path(getattr(inspect.getmodule(type(backend)), "__file__", ".")).parent
    if files := sorted(folder.glob("conformance_kernel.*")):
        return jitcu_backend.load_ops("conformance", files[0])
    if not runs_on_host(backend.device_types):
        pytest.skip(f"there is no conformance_kernel source in {folder}")
    return load_cxx(_HOST_KERNEL)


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


def _load(target: BackendUnderTest, expression: str, head: str = "", **arguments: Any) -> Any:
    source = head + _EITHER_LANGUAGE % expression
    return target.load_ops("conformance", source, func_specs={"store": "u64"}, **arguments)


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

    def test_probe_names_the_compiler_files(self, toolchain: Toolchain) -> None:
        settings = toolchain.adjust(dict(toolchain.options))
        compiler = toolchain.find(settings)
        assert compiler == toolchain.find(settings), "what find returns is part of the cache key"
        probe = toolchain.probe(compiler)
        assert probe.version
        assert probe.files, "without them an upgrade of the compiler leaves old builds in use"
        assert [path for path in probe.files if not os.path.exists(path)] == []

    def test_builds_once_then_hits_the_cache(self, jitcu_backend: BackendUnderTest) -> None:
        first, second = (_load(jitcu_backend, "6 * 7") for _ in range(2))
        assert [jitcu.build_info(lib).cached for lib in (first, second)] == [False, True]
        assert _value(first) == _value(second) == 42

    def test_defines_and_flags_reach_the_compiler(self, jitcu_backend: BackendUnderTest) -> None:
        lib = _load(jitcu_backend, "TENS + ONES", defines={"TENS": 40}, extra_cflags=["-DONES=3"])
        assert _value(lib) == 43

    def test_assertions_follow_the_options(self, jitcu_backend: BackendUnderTest) -> None:
        head = "#ifdef NDEBUG\n#define CHECKED 0\n#else\n#define CHECKED 1\n#endif\n"
        for enabled in (True, False):
            options = jitcu.CompileOptions(enable_assertions=enabled)
            assert _value(_load(jitcu_backend, "CHECKED", head, options=options)) == enabled

    def test_header_edit_rebuilds(self, jitcu_backend: BackendUnderTest, tmp_path: Path) -> None:
        folder = tmp_path / "my héaders"
        folder.mkdir()
        (folder / "outer.h").write_text('#include "inner.h"\n')
        for number in (1, 2):
            (folder / "inner.h").write_text(f"#define NUMBER {number}\n")
            lib = _load(
                jitcu_backend, "NUMBER", "#include <outer.h>\n", extra_include_paths=[folder]
            )
            assert _value(lib) == number, "a compile step must write a depfile, and name it"

    def test_link_flags_reach_the_linker(self, jitcu_backend: BackendUnderTest) -> None:
        with pytest.raises(jitcu.CompilationError, match="jitcu_absent"):
            _load(jitcu_backend, "0", extra_ldflags=["-ljitcu_absent"])

    def test_compile_error_names_its_line(self, jitcu_backend: BackendUnderTest) -> None:
        with pytest.raises(jitcu.CompilationError) as caught:
            _load(jitcu_backend, "0", "\n" * 70 + "int number = never_declared;\n")
        summary = "\n".join(str(caught.value).splitlines()[:2])
        assert "never_declared" in summary, "read_log must find the compiler's errors"
        assert "71" in summary

    def test_sources_link_together(self, load_cxx: LoadCxx) -> None:
        lib = load_cxx(
            'int five();\nextern "C" int six(void*) { return five() + 1; }\n',
            'int five() { return 5; }\nextern "C" int seven(void*) { return 7; }\n',
        )
        assert (lib.six(), lib.seven()) == (6, 7)

    def test_each_build_keeps_its_own_symbols(self, load_cxx: LoadCxx) -> None:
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
        _add_repeatedly(kernel, torch, jitcu_backend.device)

    def test_kernel_runs_in_order_on_a_side_stream(
        self, jitcu_backend: BackendUnderTest, kernel: Any, torch: Any, streams: Any
    ) -> None:
        with streams.stream(streams.Stream()):
            _add_repeatedly(kernel, torch, jitcu_backend.device)

    def test_calls_are_timed(
        self, jitcu_backend: BackendUnderTest, backend: Backend, kernel: Any, torch: Any
    ) -> None:
        ones = torch.ones(_ELEMENTS, device=jitcu_backend.device)
        total = torch.zeros_like(ones)
        backend.synchronize()
        seconds = backend.time_call(lambda: kernel.add(total, total, ones, _ELEMENTS))
        assert 0 < seconds < 60
        assert total.min().item() >= 1


def _add_repeatedly(kernel: Any, torch: Any, device: str) -> None:
    """torch's work and the kernel's alternate without a wait, and each needs the one before."""
    steps = torch.arange(_ELEMENTS, dtype=torch.float32, device=device)
    total, addend = torch.zeros_like(steps), torch.empty_like(steps)
    for index in range(50):
        torch.add(steps, index, out=addend)
        kernel.add(total, total, addend, _ELEMENTS)
    assert torch.equal(total.cpu(), 50 * steps.cpu() + sum(range(50)))
