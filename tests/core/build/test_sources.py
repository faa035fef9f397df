"""Sources as people save them."""

import ctypes
import subprocess

import pytest
from optional import need
from support import cached, cpu, cuda, returning

from jitcu_core._request import sources


def numbered(number, comment=""):
    return (
        f'// {comment}\nextern "C" int f{number}(void*) {{\n  return {number} + \\\n __LINE__;\n}}'
    )


SAVED = [
    (numbered(0) + "\n").encode("utf-8-sig"),
    (numbered(1) + "\n").replace("\n", "\r\n").encode(),
    (numbered(2, "größe à côté") + "\n").encode("latin-1"),
    (numbered(3, "计算两个向量的和") + "\n").encode("gbk"),
    (numbered(4, "ベクトルの和") + "\n").encode("shift-jis"),
    numbered(5).encode(),
    (numbered(6) + " // no line break after this").encode(),
    (numbered(7) + "\n").replace("\n", "\r").encode(),
]


@pytest.fixture(params=["g++", "clang++"])
def compiler(request, monkeypatch):
    monkeypatch.setenv("CXX", need(request.param))


def write(folder, contents, suffix):
    paths = [folder / str(number) / f"kernel{suffix}" for number in range(len(contents))]
    for path, data in zip(paths, contents, strict=True):
        path.parent.mkdir()
        path.write_bytes(data)
    return paths


def test_files_in_any_saved_form_and_with_one_base_name(compiler, tmp_path):
    paths = write(tmp_path, SAVED, ".cpp")
    lib = cpu(paths)
    assert [lib[f"f{n}"]() for n in range(len(SAVED))] == [n + 4 for n in range(len(SAVED))]
    assert cached(cpu([str(path) for path in paths]))


@pytest.mark.nvcc
def test_saved_forms_through_nvcc(tmp_path):
    kernel = b"\r\nstatic __global__ void k() {}\r\nvoid launch() { k<<<1, 1>>>(); } // \xe9"
    mixed = [b"\xef\xbb\xbf" + SAVED[3].replace(b"\n", b"\r\n"), SAVED[2] + kernel]
    lib = cuda(write(tmp_path, mixed, ".cu"))
    assert (lib.f3(), lib.f2()) == (7, 6)


def test_text_in_any_saved_form():
    lib = cpu([data.decode(errors="surrogateescape") for data in SAVED])
    assert [lib[f"f{n}"]() for n in range(len(SAVED))] == [n + 4 for n in range(len(SAVED))]


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_wide_encodings_are_refused_with_the_fix(tmp_path, encoding):
    (path,) = write(tmp_path, [numbered(0).encode(encoding)], ".cpp")
    with pytest.raises(ValueError, match=r"kernel\.cpp is UTF-16.*Save it as UTF-8"):
        cpu(path)


@pytest.mark.parametrize(("last", "encoding"), [("運算誠", "gbk"), ("可能", "shift-jis")])
def test_a_comment_that_would_swallow_the_next_line_is_refused(tmp_path, last, encoding):
    assert last.encode(encoding).endswith(b"\\")
    text = f'extern "C" int f(void*) {{\n  int x = 1; // {last}\n  x = 2;\n  return x;\n}}\n'
    (path,) = write(tmp_path, [text.encode(encoding)], ".cpp")
    with pytest.raises(ValueError, match=r"line 2: .* skip the next line"):
        cpu(path)
    path.write_bytes(text.encode())
    assert cpu(path).f() == 2


def test_a_file_finds_the_headers_beside_it_by_a_relative_path(tmp_path, monkeypatch):
    for number, path in enumerate(write(tmp_path, [b'#include "n.h"\n'] * 2, ".cpp")):
        path.with_name("n.h").write_text(returning(number))
        monkeypatch.chdir(path.parent)
        assert cpu("kernel.cpp", ["value"]).value() == number


@pytest.mark.parametrize("suffix", [".cu", ".cuh", ".h", ".cc"])
def test_a_string_with_any_source_suffix_is_a_file(tmp_path, suffix):
    (path,) = write(tmp_path, [returning(8).encode()], suffix)
    assert cpu(str(path)).value() == 8


C_SOURCE = b"long from_c(void* stream, int new) { return new + sizeof 'a'; }\n"
USES_C = returning("from_c(0, 10)", 'extern "C" long from_c(void*, int);')


def test_c_files_are_compiled_as_c(compiler, tmp_path):
    (path,) = write(tmp_path, [C_SOURCE], ".c")
    assert cpu([USES_C, path], extra_cflags=["-std=gnu++20", "-std=c11"]).value() == 14
    path.write_text("void store(void* stream, char* out) { *out = sizeof 'a'; }")
    out = ctypes.c_byte()
    cpu(path, func_specs={"store": "i64"}).store(ctypes.addressof(out))
    assert out.value == 4


@pytest.mark.nvcc
def test_c_files_beside_cuda(tmp_path):
    assert cuda([USES_C, *write(tmp_path, [C_SOURCE], ".c")]).value() == 14


@pytest.mark.parametrize("name", ["part.o", "libpart.a", "libpart.so", "libpart.so.1"])
def test_objects_and_libraries_are_linked(tmp_path, name):
    (source,) = write(tmp_path, [C_SOURCE], ".c")
    path = tmp_path / name
    kind = ["-shared", f"-Wl,-soname,{name}"] if ".so" in name else ["-c"]
    built = tmp_path / "part.o" if name.endswith(".a") else path
    subprocess.run([need("gcc"), "-fPIC", *kind, source, "-o", built], check=True)
    if built != path:
        subprocess.run([need("ar"), "rc", path, built], check=True)
    assert cpu([USES_C, str(path)]).value() == 14


def test_what_is_not_a_source_is_refused(tmp_path, monkeypatch):
    (tmp_path / "folder.cpp").mkdir()
    with pytest.raises(FileNotFoundError, match=r"absent.cu"):
        cpu("absent.cu")
    with pytest.raises(ValueError, match="not a regular file"):
        cpu(tmp_path / "folder.cpp")
    with pytest.raises(ValueError, match="sources is empty"):
        cpu([])
    with pytest.raises(TypeError, match="not bytes"):
        cpu(returning(1).encode())
    monkeypatch.setattr(sources, "MAX_SOURCE_BYTES", 1 << 20)
    with pytest.raises(ValueError, match="limit of 1 MiB"):
        cpu(write(tmp_path, [b" " * (2 << 20)], ".cpp"))
