"""What differs between the releases of nvcc and NVRTC. scripts/test_versions.py runs this on several."""

import codecs
import contextlib
import re

import pytest
from kernels import kernels, nvrtc  # noqa: F401
from support import OPS, cuda, returning, run_python

import jitcu
from jitcu_core._call.params import CxxType, make_param
from jitcu_core._interface.dtypes import dtype_mask
from jitcu_cuda.kernels import kernel_file

pytestmark = pytest.mark.usefixtures("nvrtc")

NVCC = pytest.param("nvcc", marks=pytest.mark.nvcc)
STORE = "__global__ void store(int* out) { *out = %s; }\n"
BOM = codecs.BOM_UTF8


def stored(mod):
    """The numbers from 4200 to 4299 that are in the code."""
    ptx = kernel_file.dump("ptx", jitcu.build_info(mod).path)
    return sorted(map(int, set(re.findall(r", (42\d\d);", ptx))))


@pytest.mark.parametrize("toolchain", ["nvrtc", NVCC])
def test_parameters_are_described(toolchain):
    source = f"#include <cuda_fp16.h>\n{OPS}__global__ void none() {{}}\n"
    source += "__global__ void some(View<const half, 2> x, unsigned char n, const double* y) {}"
    types = kernel_file.read(jitcu.build_info(kernels(source, toolchain=toolchain)).path).types
    assert [[(name, size) for name, size, *_ in each] for each in types] == [
        [],
        [("Type_ = __half]", 2), ("Type_ = unsigned char]", 1), ("Type_ = double]", 8)],
    ]


@pytest.mark.parametrize("toolchain", ["nvrtc", NVCC])
def test_a_struct_that_is_only_numbers_is_known_as_such(toolchain):
    source = "#include <cuda_fp16.h>\nstruct Id { int n; }; struct Mixed { float x; int n; };\n"
    source += "__global__ void k(Id, float2, Mixed, __half_raw) {}"
    (types,) = kernel_file.read(jitcu.build_info(kernels(source, toolchain=toolchain)).path).types
    assert [make_param(CxxType(name.encode(), *facts), {}).dtypes for name, *facts in types] == [
        dtype_mask("int32"),
        dtype_mask("complex64"),
        0,
        dtype_mask("uint16"),
    ]


@pytest.mark.nvcc
def test_nvcc_builds_a_host_function_beside_a_kernel():
    assert cuda(returning("6 * 7", head=STORE % 1)).value() == 42


def test_a_compile_leaves_the_locale_as_it_was():
    code = """
    import locale, sys, jitcu
    before = locale.setlocale(locale.LC_ALL, "C.UTF-8")
    jitcu.load_kernels("locale", sys.argv[1], backend="cuda", arches=90, force_recompile=True)
    print(locale.setlocale(locale.LC_ALL) == before, locale.getpreferredencoding(False).upper())
    """
    assert run_python(code, STORE % 1) == "True UTF-8"


@pytest.mark.parametrize("toolchain", ["nvrtc", NVCC])
def test_files_are_read_however_they_were_saved(toolchain, tmp_path):
    files = {
        "main.cu": BOM
        + b'#include "near.h"\r#include <lib/far.h>\r// note\r__global__ void store(int* out) {\r'
        + b"out[0] = NEAR; out[1] = far(); out[2] = DEEP; out[3] = 4200 + __LINE__;\r\n"
        + b"// \\ \nout[3] = 4299;\n}\n",
        "near.h": b'// note\r#include "include/lib/far.h"\r#define NEAR \\\t\r4210\r',
        "include/lib/far.h": BOM
        + b'#pragma once\n#include "../lib/deep.h"\n__device__ int far() { return 4220; }',
        "include/lib/deep.h": b"\0// note\r#define DEEP 4230 \\\n",
    }
    for name, data in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(data)
    options = {"extra_include_paths": [tmp_path / "include"], "toolchain": toolchain}
    with pytest.warns(jitcu.CompilerWarning) if toolchain == "nvcc" else contextlib.nullcontext():
        mod = kernels(tmp_path / "main.cu", **options)
    assert (stored(mod), hasattr(mod, "store")) == ([4205, 4210, 4220, 4230], True)


def test_edits_to_a_file_with_a_byte_order_mark_are_seen(tmp_path):
    (tmp_path / "main.cu").write_bytes(BOM + b'#include "value.h"\n' + (STORE % "VALUE").encode())
    for value in (4201, 4202, 4203):  # the later ones use precompiled headers
        (tmp_path / "value.h").write_bytes(BOM + b"#define VALUE %d\n" % value)
        assert stored(kernels(tmp_path / "main.cu")) == [value]
    (tmp_path / "value.h").write_bytes(BOM + b"// one\r// two\rnonsense\r")
    with pytest.raises(jitcu.CompilationError, match=r"value\.h\(3\): error"):
        kernels(tmp_path / "main.cu")


def test_a_header_is_never_taken_for_another_of_its_name(tmp_path):
    for folder, text in [("a", b"// note\r#define A 4201\n"), ("b", b"#define B 1\n")]:
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "config.h").write_bytes(text)
        (tmp_path / folder / "all.h").write_text('#include "config.h"\n')
    source = (
        "#include <a/{0}.h>\n#include <b/{0}.h>\n" + "__global__ void k(int* o) {{ *o = A + B; }}"
    )
    assert stored(kernels(source.format("config"), extra_include_paths=[tmp_path])) == [4202]
    with pytest.raises(jitcu.CompilationError, match=r"(?s)a/config\.h.*lone carriage return"):
        kernels(source.format("all"), toolchain="nvrtc", extra_include_paths=[tmp_path])


def test_nvrtc_takes_the_usual_flags_of_nvcc(tmp_path):
    (tmp_path / "c.h").write_text("#define C 4\n")
    flags = (
        "-O3 -g --expt-relaxed-constexpr --expt-extended-lambda --use_fast_math -lineinfo -lcuda"
    )
    flags += " -std c++17 --threads 4 -Xptxas -O2 -maxrregcount 64 -ccbin g++ -D A=4200"
    flags += " -U__CUDA_NO_HALF_OPERATORS__ -Xcompiler -fPIC,-O3,-Wall,-DB=30 -Xcompiler=-fopenmp"
    flags = [*flags.split(), "-I", str(tmp_path)]
    mod = kernels("#include <c.h>\n" + STORE % "A + B + C", extra_cuda_cflags=flags)
    assert stored(mod) == [4234]


def test_nvrtc_takes_a_list_of_macros_as_nvcc_does():
    source = "#ifndef TENS\n#define TENS 0\n#endif\n" + STORE % "(FIRST) + TENS + max(PAIR)"
    mod = kernels(source, extra_cuda_cflags=["-DFIRST=4200,TENS=30", "-DPAIR=4,1"])
    assert stored(mod) == [4234]


@pytest.mark.parametrize("flag", ["--default-stream=per-thread", "-Xcompiler=-funsigned-char"])
def test_a_flag_that_nvrtc_lacks_is_traced_to_its_option(flag):
    name = re.search(r"default-stream|funsigned-char", flag)[0]
    with pytest.raises(
        jitcu.CompilationError, match=rf"does not take -+{name}.* extra_cuda_cflags"
    ):
        kernels(STORE % 1, toolchain="nvrtc", extra_cuda_cflags=[flag])


@pytest.mark.parametrize("toolchain", ["nvrtc", NVCC])
def test_a_dropped_target_is_traced_to_the_variable(toolchain, monkeypatch):
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "Kepler")
    with pytest.raises(
        jitcu.CompilationError, match=r"know \w+_35, which TORCH_CUDA_ARCH_LIST asks for"
    ):
        kernels(STORE % 1, arches=None, toolchain=toolchain)
    with pytest.raises(jitcu.CompilationError, match=r"know \w+_37\. Use another toolkit"):
        kernels(STORE % 1, arches=37, toolchain=toolchain)
