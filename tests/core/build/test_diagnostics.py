"""What a user is told: errors, fixes, warnings, kernels' resources, progress and logs."""

import contextlib
import ctypes.util
import io
import logging
import os
import pty
import re
import shlex
import subprocess
import sys
import termios

import pytest
from optional import need
from support import cpu, cuda, returning, run_python, start_python, write_script

import jitcu
from jitcu_core._process.cxx_driver import run_probe
from jitcu_core._system import logs

FINE = returning(1).lstrip()


@pytest.fixture(params=["g++", "clang++", pytest.param("nvcc", marks=pytest.mark.nvcc)])
def load(request, monkeypatch):
    if request.param == "nvcc":
        return cuda
    monkeypatch.setenv("CXX", need(request.param))
    return cpu


def failure(load, source, **arguments):
    with pytest.raises(jitcu.CompilationError) as caught:
        load(source, **arguments)
    return caught.value


def opening(error):
    return str(error).partition("\n\nWhile building")[0].split("\n")


def test_the_first_error_opens_with_the_line_of_the_users_text(load):
    source = "#include <jitcu/ops.h>\n\nint a = first_typo;\nint b = second_typo;\n" + FINE
    error = failure(load, source, defines={"A": 1, "B": 2})
    place, line = opening(error)
    assert re.search(r"/ops\.(cpp|cu):3(:9)?: error: .*first_typo", place)
    assert line == "    3 | int a = first_typo;"
    assert "second_typo" in error.log and "search starts here" not in error.log
    assert re.search(r"(gcc|clang) version \d+", error.toolchain_version)
    assert error.targets and "-c" in error.command
    facts = [shlex.join(error.command), error.toolchain_version, *error.targets, error.log.strip()]
    assert [fact for fact in facts if fact not in str(error)] == []


def test_an_error_in_a_file_names_that_file(load, tmp_path):
    path = tmp_path / "my kernel (2).cpp"
    path.write_bytes(b"\xef\xbb\xbf// one\r\n\r\nint a = typo; // caf\xe9\r\n")
    place, line = opening(failure(load, path))
    assert place.startswith(f"{path}:3") and line.startswith("    3 | int a = typo; // caf")


@pytest.mark.parametrize("opener", ["namespace open {", 'extern "C" void f(void*) {'])
def test_a_missing_brace_is_reported_in_the_users_text(load, opener):
    lines = opening(failure(load, f"{FINE}{opener}\n  int last [[maybe_unused]];\n\n"))
    assert re.search(r"/ops\.(cpp|cu):3(:\d+)?: error: expected.*}", lines[0])
    assert lines[1] == "    3 |   int last [[maybe_unused]];"


def test_an_error_inside_a_header_shows_the_line_that_led_to_it(load, tmp_path):
    (tmp_path / "twice.h").write_text("template <class X>\nX twice(X x) { return x + x; }\n")
    source = '#include "twice.h"\nstruct A {};\nA a = twice(A{});\n'
    lines = opening(failure(load, source, extra_include_paths=[tmp_path]))
    assert lines[0].startswith(f"{tmp_path}/twice.h:2")
    assert lines[3] == "    3 | A a = twice(A{});"


def test_an_error_in_a_define_shows_where_it_was_used(load):
    lines = opening(failure(load, "\nint a = N;\n", defines={"N": "typo"}))
    assert "typo" in lines[0] and "/tmp/" not in lines[0].partition("cached_ops")[2]
    assert lines[-1] == "    2 | int a = N;"


@pytest.mark.parametrize(
    ("source", "arguments", "fix"),
    [
        ("#include <absent.h>\n", {}, "extra_include_paths"),
        ("#include <torch/extension.h>\n", {}, "no torch or Python header"),
        ('extern "C" void f(jc::Stream) {}\n', {}, "Include <jitcu/ops.h>"),
        ("#include <jitcu/ops.h>\nvoid f(int, View<float, 1> x) {}\n", {}, "write jc::"),
        ("#include <jitcu/ops.h>\njc::OwnedTensor f();\n", {}, "<jitcu/alloc.h>"),
        ("const char* text = “curly”;\n", {}, "curly quote"),
        ("template <class X> concept Any = true;\n", {}, "cxx_standard=20"),
        (FINE, {"extra_ldflags": ["-labsent"]}, "-L/folder"),
    ],
)
def test_well_known_causes_get_their_fix(load, source, arguments, fix):
    last = opening(failure(load, source, **arguments))[-1]
    assert last.startswith("Fix: ") and fix in last


def test_a_function_defined_twice_gets_its_fix():
    first, fix = opening(failure(cpu, [FINE, FINE]))
    assert "multiple definition of `value'" in first and "one source only" in fix


CALLER = "__device__ int far();\n__global__ void k(int* p) { *p = far(); }\n"


@pytest.mark.nvcc
@pytest.mark.parametrize(
    ("source", "arguments", "first", "fix"),
    [
        (FINE, {"arches": ["999"]}, "Unsupported gpu", "does not know compute_999"),
        (FINE, {"options": "--cxx-standard 26"}, "c++26", "Lower cxx_standard"),
        (FINE, {"extra_cuda_cflags": ["-fopenmp"]}, "Unknown option", "-Xcompiler=-fopenmp"),
        (
            '__global__ void k() { asm volatile("wgmma.fence.sync.aligned;"); }',
            {"arches": ["90"]},
            "ptxas error: Instruction 'wgmma.fence'",
            '"90a"',
        ),
        (CALLER, {}, "ptxas error: Unresolved extern function 'far()'", "-rdc=true"),
        (
            "__global__ void k(int* p) { __shared__ int s[1 << 16]; s[p[0]] = 1; p[1] = s[p[2]]; }",
            {},
            "'k(int*)' uses too much shared data",
            "extern __shared__",
        ),
        ("int f();\n__global__ void k(int* p) { *p = f(); }", {}, ":2: error", "__device__"),
        ("void f() { auto g = [] __device__() {}; g; }", {}, ":1: error", "--extended-lambda"),
        ("__global__ void k(half* p) {}", {}, ":1: error", "cuda_fp16.h"),
    ],
)
def test_nvccs_well_known_causes_get_their_fix(source, arguments, first, fix):
    lines = opening(failure(cuda, source, **arguments))
    assert first in lines[0] and lines[-1].startswith("Fix: ") and fix in lines[-1]


def test_a_compiler_that_fails_in_its_own_words_is_quoted(tmp_path, monkeypatch):
    body = f'case "$*" in *-MD*) echo "no licence left"; exit 3;; esac; {need("g++")} "$@"'
    monkeypatch.setenv("CXX", str(write_script(tmp_path / "g++", body)))
    assert opening(failure(cpu, FINE)) == ["The compiler ended with status 3: no licence left"]


def test_warnings_reach_the_line_that_loaded_and_stay_in_the_log(load):
    source = "[[deprecated]] inline int old() { return 5; }\n" + returning("old()")
    with pytest.warns(jitcu.CompilerWarning, match=r"(?s)ops\.(cpp|cu)[:(]3.*deprecated") as caught:
        assert load(source).value() == 5
    assert len(caught) == 1 and caught[0].filename.endswith("support.py")
    assert "ptxas info" not in str(caught[0].message)
    assert "deprecated" in jitcu.build_info(load(source)).log


UNDEFINED = returning("lonely::f(1, 2.f)", "namespace lonely { long f(int, float); }")


def test_an_undefined_symbol_is_reported_at_load_demangled(load):
    first, fix = opening(failure(load, UNDEFINED))
    assert first == "error: undefined symbol: lonely::f(int, float)" and "extra_ldflags" in fix


def test_demangling_frees_with_a_preloaded_allocator(tmp_path):
    (tmp_path / "own.c").write_text("""
        void __libc_free(void*); int strcmp(const char*, const char*);
        int freed;
        void free(void* p) { freed += p && !strcmp(p, "lonely::f(int)"); __libc_free(p); }
    """)
    command = [need("gcc"), "-shared", "-fPIC", "own.c", "-o", "own.so"]
    subprocess.run(command, cwd=tmp_path, check=True)
    code = """
    import ctypes, jitcu_core
    print(jitcu_core.demangle("_ZN6lonely1fEi"), ctypes.c_int.in_dll(ctypes.CDLL(None), "freed").value)
    """
    assert run_python(code, env={"LD_PRELOAD": tmp_path / "own.so"}) == "lonely::f(int) 1"


def test_demangling_under_the_heap_checks_of_glibc():
    """That allocator's free has a version, so a look-up by name alone finds libc's."""
    allocator = "libc_malloc_debug.so.0"
    if not ctypes.util.find_library("c_malloc_debug"):
        pytest.skip(f"{allocator} comes with glibc 2.34 and later")
    code = """
    from jitcu_core import demangle
    print(all(demangle(f"_Z{n}{'f' * n}i") == "f" * n + "(int)" for n in range(1, 1000)))
    """
    checked = {"LD_PRELOAD": allocator, "MALLOC_CHECK_": "3"}
    assert run_python(code, env=checked) == "True"


def test_a_shared_library_that_is_not_found_at_load_is_named(tmp_path):
    command = [need("g++"), "-shared", "-fPIC", "-xc++", "-", "-o", tmp_path / "libfar.so"]
    subprocess.run(command, input=b"long far() { return 9; }", check=True)
    source, flags = returning("far()", "long far();"), [f"-L{tmp_path}", "-lfar"]
    with pytest.raises(jitcu.JitcuError, match=r"needs libfar\.so, which was not found.*-rpath"):
        cpu(source, extra_ldflags=flags)
    assert cpu(source, extra_ldflags=[*flags, f"-Wl,-rpath,{tmp_path}"]).value() == 9


KERNELS = """
__device__ __noinline__ float pick(const float* p, int i) {
  volatile float a[64];
  for (int j = 0; j < 64; ++j) a[j] = p[j];
  return a[i];
}
__global__ void caller(float* p, int i) {
  __shared__ float tile[300];
  tile[threadIdx.x] = pick(p, i);
  __syncthreads();
  *p = tile[i];
}
extern "C" __global__ void __launch_bounds__(1024, 2) spills(volatile float* p) {
  float a[64];
  #pragma unroll
  for (int j = 0; j < 64; ++j) a[j] = p[j];
  #pragma unroll
  for (int j = 0; j < 64; ++j) p[j] = a[63 - j];
}
template <int N> static __global__ void lean(int* p) { *p = N; }
void launch() { caller<<<1, 1>>>(0, 0); spills<<<1, 1>>>(0); lean<3><<<1, 1>>>(0); }
"""


@pytest.mark.nvcc
@pytest.mark.parametrize(
    ("arches", "flags"), [([80, 90], []), ([80, 90], ["-rdc=true"]), ([90], ["-dc"])]
)
def test_kernels_resources(arches, flags):
    found = jitcu.build_info(cuda(KERNELS, arches=arches, extra_cuda_cflags=flags)).kernels
    assert len(found) == 3 * len(arches)
    for arch in arches:
        kernels = {kernel.name: kernel for kernel in found if kernel.target == f"sm_{arch}"}
        caller, spills = kernels["caller(float*, int)"], kernels["spills"]
        lean = kernels["void lean<3>(int*)"]
        assert caller.shared_bytes == 1200 and caller.spill_store_bytes == 0
        assert 256 <= caller.stack_bytes < 320  # the callee's array
        assert spills.registers == 32 and spills.shared_bytes == 0
        assert min(spills.spill_store_bytes, spills.spill_load_bytes, spills.stack_bytes) >= 128
        assert 0 < lean.registers <= 16 and lean.stack_bytes == lean.spill_load_bytes == 0


@pytest.fixture
def slow_compiler(tmp_path):
    body = f'case "$*" in *-MD*) sleep 2.3;; esac; exec {need("g++")} "$@"'
    return write_script(tmp_path / "slow++", body)


LOAD = "import jitcu, sys; print(jitcu.load_ops('slow', sys.argv[1], backend='cpu').value())"


def test_a_long_build_shows_progress_on_a_terminal_only(slow_compiler):
    ours, theirs = pty.openpty()
    if hasattr(termios, "tcsetwinsize"):
        termios.tcsetwinsize(theirs, (24, 80))
    env = {"CXX": slow_compiler}
    with (
        start_python(LOAD, returning(1), env=env, stderr=theirs) as on_terminal,
        start_python(LOAD, returning(2), env=env) as on_pipe,
    ):
        os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError):  # how a terminal ends
            while chunk := os.read(ours, 4096):
                shown += chunk
        os.close(ours)
        assert on_terminal.communicate()[0] == "1\n" and on_pipe.communicate() == ("2\n", "")
    assert re.search(rb"jitcu: building slow \(\d+ s\)", shown)
    assert re.search(rb"\r +\r$", shown) and b"\n" not in shown  # the line is wiped


class OnlyWrites:
    def write(self, text):
        raise AssertionError(text)


def test_progress_survives_any_stand_in_for_stderr(monkeypatch):
    monkeypatch.setattr(logs, "_PROGRESS_AFTER_S", 0)
    closed = io.StringIO()
    closed.close()
    for number, stream in enumerate([None, closed, OnlyWrites()]):
        with monkeypatch.context() as patch:
            patch.setattr(sys, "stderr", stream)
            assert cpu(returning(number), name="silent").value() == number


def test_logging_carries_pid_and_rank(caplog, capfd, monkeypatch):
    monkeypatch.setenv("RANK", "3")
    with caplog.at_level(logging.INFO, "jitcu"):
        cpu(FINE, name="100%s")
        cpu(FINE, name="100%s", verbose=True)
    assert all(text.startswith(f"[pid {os.getpid()} rank 3] ") for text in caplog.messages)
    assert "100%s: building, because" in caplog.messages[0]
    assert "100%s: cached" in caplog.messages[-1]
    assert capfd.readouterr() == ("", "")


def test_verbose_prints_commands_where_logging_is_not_set_up(capfd, monkeypatch):
    cpu(returning(1), name="told")
    assert capfd.readouterr() == ("", "")
    lib = cpu(returning(2), name="told", verbose=True)
    out, err = capfd.readouterr()
    assert out == "" and all(shlex.join(c) in err for c in jitcu.build_info(lib).commands)
    monkeypatch.setenv("JITCU_VERBOSE", "1")
    cpu(returning(2), name="told")
    assert f"told: cached, {lib.lib_path}" in capfd.readouterr().err


def test_a_failed_probe_shows_its_error_and_not_all_that_it_preprocessed(tmp_path):
    (source := tmp_path / "a.cpp").write_text("#include <vector>\n#include <absent.h>\n")
    with pytest.raises(jitcu.ToolchainNotFoundError, match=r"error: .*absent\.h") as caught:
        run_probe(["c++", "-E", str(source)])
    assert len(str(caught.value)) < 2000
