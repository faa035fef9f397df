"""Paths, defines and flags stay text: they work or are refused by name, and never run."""

import ctypes
import os
import shlex
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st
from optional import need
from support import ARCHES, cached, cpu, cuda, returning

import jitcu
from jitcu_core._interface.compiler_log import read_depfile
from jitcu_cuda.nvcc import flags as nvcc_flags

BOTH = [cpu, pytest.param(cuda, marks=pytest.mark.nvcc)]
# Each of these would make the file "ran" in the working directory, if a shell read it.
COMMANDS = ["$(touch ran)", "`touch ran`", ";touch ran;", "'&touch ran&'", '";touch ran;"']
AWKWARD = "a b,c 'd' $e $$f #g é 中 (*) " + " ".join(COMMANDS[:4])
SAME = """
#include <string.h>
#define SPELL_(...) #__VA_ARGS__
#define SPELL(...) SPELL_(__VA_ARGS__)
extern "C" bool same(void*, int i, const char* text) {
  const char* values[] = {%s};
  return !strcmp(values[i], text);
}
extern "C" void compare(void*, int i, const char* text, bool* out) { *out = same(0, i, text); }
"""


@pytest.fixture(autouse=True)
def nothing_ran(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    assert list(tmp_path.rglob("ran")) == []


def original(source, **arguments):
    return jitcu.load_cuda_ops("ops", source, {"compare": "i32_s_i64"}, arches=ARCHES, **arguments)


def literal(text):
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


@pytest.mark.parametrize("load", BOTH)
def test_awkward_paths_build_hit_and_notice_an_edit(load, tmp_path):
    folder = tmp_path / AWKWARD
    (folder / "include").mkdir(parents=True)
    header, source = folder / "include" / "n.h", folder / f"{AWKWARD}.cu"
    header.write_text("#define N 1\n")
    source.write_text(returning("N", "#include <n.h>"))
    arguments = {"name": AWKWARD, "extra_include_paths": [header.parent]}
    assert load(source, **arguments).value() == 1
    assert cached(load(source, build_directory=folder / "out", **arguments))
    header.write_text("#define N 2\n")
    assert load(source, **arguments).value() == 2


@pytest.mark.parametrize("load", BOTH)
def test_awkward_defines_and_host_flags_arrive_whole(load):
    text = AWKWARD + COMMANDS[4] + "\\"
    arguments = {"defines": {"A": literal(text)}, "extra_cflags": [f"-DB={literal(text)}"]}
    lib = load(SAME % "A, B", extra_ldflags=[f"-L{AWKWARD}"], **arguments)
    assert lib.same(0, text) and lib.same(1, text)


@pytest.mark.nvcc
def test_awkward_nvcc_flags_arrive_whole_through_the_original_loader(tmp_path, monkeypatch):
    folder = tmp_path / AWKWARD
    folder.mkdir()
    (folder / "n.h").write_text('#define FROM_HEADER "header"\n')
    (tmp_path / "nvcc.flags").write_text(f"-DFROM_FILE={shlex.quote(literal(COMMANDS[0]))}\n")
    monkeypatch.setenv("NVCC_APPEND_FLAGS", "-Xcompiler '-DLATE=$(touch${IFS}ran)'")
    expected = {
        "A": AWKWARD,
        "SPELL(B)": "Shape<1,2>",
        "SPELL(C)": "1,2",
        "SPELL(D E)": "3 4",
        "SPELL(F)": "x,y",
        "SPELL(G H)": "5 6",
        "FROM_HEADER": "header",
        "FROM_FILE": COMMANDS[0],
        "SPELL(LATE)": "$(touch${IFS}ran)",
    }
    lib = original(
        "#include <n.h>\n" + SAME % ", ".join(expected),
        extra_cflags=[f"-DA={literal(AWKWARD)}", "-D", "B=Shape<1,2>", "-DC=1,2", "-DD=3,E=4"],
        extra_cuda_cflags=["-DF=x\\,y", "-Xcompiler", "-DG=5 -DH=6", f"-I{folder}"],
        extra_ldflags=[f"-L{folder}", "-Xlinker", f"-rpath={folder}", "-optf", "nvcc.flags"],
    )
    same = ctypes.c_bool()
    for i, text in enumerate(expected.values()):
        lib.compare(i, text, ctypes.addressof(same))
        assert same, text
    assert os.fsencode(folder) in lib.lib_path.read_bytes()


@pytest.mark.nvcc
@pytest.mark.parametrize("command", COMMANDS)
def test_what_only_nvccs_shell_could_carry_is_refused_by_name(command, monkeypatch):
    for attempt in (
        lambda: cuda(SAME, ptxas_options=[command]),
        lambda: cuda(SAME, extra_cuda_cflags=["-Xcudafe", command]),
        lambda: cuda(SAME, extra_cflags=[f"-std=c++17{command}"]),
        lambda: original(SAME, extra_cflags=[f"--keep-dir={command}"]),
        lambda: original(SAME, extra_ldflags=["-rdc=true", f"-l{command}"]),
    ):
        with pytest.raises(ValueError, match=r"touch ran.* would hand to a shell"):
            attempt()
    monkeypatch.setenv("NVCC_PREPEND_FLAGS", shlex.quote(f"-Xptxas={command}"))
    with pytest.raises(ValueError, match=r"touch ran.* would hand to a shell"):
        cuda(SAME)


@pytest.mark.nvcc
def test_a_macro_that_nvcc_would_split_at_a_comma_is_refused():
    with pytest.raises(ValueError, match="'-DPAIR=float,int' may be one macro or several"):
        cuda(SAME, extra_cuda_cflags=["-DPAIR=float,int"])


def test_an_awkward_cache_folder_and_compiler_path_on_the_cpu(tmp_path, monkeypatch):
    (tmp_path / AWKWARD).mkdir()
    (tmp_path / AWKWARD / "g++").symlink_to(need("g++"))
    monkeypatch.setenv("CXX", str(tmp_path / AWKWARD / "g++"))
    monkeypatch.setenv("JITCU_CACHE_DIR", str(tmp_path / AWKWARD / "cache"))
    assert cpu(returning(1)).value() == 1 and cached(cpu(returning(1)))


@pytest.mark.nvcc
def test_an_awkward_cache_folder_host_compiler_and_tmpdir_under_nvcc(tmp_path, monkeypatch):
    folder = tmp_path / "a b é 中 (1) #2 ;touch ran; '&touch ran&'"
    folder.mkdir()
    (folder / "g++").symlink_to(need("g++"))
    (tmp_path / COMMANDS[0]).mkdir()
    monkeypatch.setenv("NVCC_CCBIN", str(folder / "g++"))
    monkeypatch.setenv("JITCU_CACHE_DIR", str(folder / "cache"))
    monkeypatch.setenv("TMPDIR", str(tmp_path / COMMANDS[0]))
    source = returning("N", "__global__ void k() {}")
    flags = ["-rdc=true", "-DN=(1)"]
    assert cuda(source, extra_cuda_cflags=flags).value() == 1
    assert cached(cuda(source, extra_cuda_cflags=flags))


@pytest.mark.nvcc
@pytest.mark.parametrize("name", [*COMMANDS[:2], COMMANDS[4], "a,b"])
@pytest.mark.parametrize("through_a_link", [False, True])
def test_a_cache_folder_that_nvcc_cannot_take_is_refused(
    name, through_a_link, tmp_path, monkeypatch
):
    (tmp_path / name).mkdir(mode=0o700)
    (tmp_path / "link").symlink_to(name)
    monkeypatch.setenv("JITCU_CACHE_DIR", str(tmp_path / ("link" if through_a_link else name)))
    with pytest.raises(ValueError, match=r"cache folder \(JITCU_CACHE_DIR\) .* contains"):
        cuda(returning(1))


@pytest.mark.parametrize("character", ['"', "\\", "\n"])
def test_a_path_that_no_include_line_can_spell_is_refused(tmp_path, character):
    with pytest.raises(ValueError, match=r"source path .* symbolic link"):
        cpu(tmp_path / f"a{character}b.cpp")
    with pytest.raises(ValueError, match=r"include path .* symbolic link"):
        cpu(returning(1), extra_include_paths=[tmp_path / f"a{character}b"])


@pytest.mark.parametrize("name", ["../out", "/out", "..", "", "a\nb", "a\0b", "n" * 200])
def test_a_name_cannot_leave_the_cache(name, cache):
    with pytest.raises(ValueError, match=r"name (must|is longer)"):
        cpu(returning(1), name=name)
    assert not cache.exists()


PIECES = [*" ,'\"\\$`;&|#()<>*=\nab", "-D", "-I", "-l", "-Xcompiler", "-Xptxas", "-include", "-std"]
FLAGS = st.lists(st.lists(st.sampled_from(PIECES), min_size=1, max_size=5).map("".join), max_size=4)


@given(FLAGS)
def test_no_flag_that_reaches_nvcc_can_leave_its_place_in_a_command(flags):
    try:
        words = nvcc_flags.sort_flags(flags).compile
    except ValueError as error:
        assert "nvcc" in str(error) or "quotes" in str(error)
        return
    for word, previous in zip(words, ["", *words], strict=False):
        # nvcc puts a path in double quotes, and pastes the rest as it is.
        pasted = f'"{word}"' if previous == "-include" else word
        lexer = shlex.shlex(f"{pasted} end", posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        tokens = list(lexer)
        assert tokens[-1] == "end" and not set("$`\n") & set(word)
        assert previous == "-include" or not set(";&|<>()") & set("".join(tokens))


TEXT = st.text(st.sampled_from([*" \t,'\"\\$`;#()*=é中a"]), min_size=1)


@given(st.lists(TEXT, min_size=1, max_size=4))
def test_host_flags_survive_the_response_file(tmp_path_factory, values):
    path = tmp_path_factory.getbasetemp() / "host.flags"
    words = [f"-DX={value}" for value in [*values, "$"]]
    assert nvcc_flags.host_arguments(words, str(path)) == ["-Xcompiler", f'"@{path}"']
    command = [need("g++"), "-###", "-E", "-xc++", os.devnull]
    listings = [
        subprocess.run([*command, *extra], capture_output=True, check=True).stderr
        for extra in (words, [f"@{path}"])
    ]
    options = [[line for line in text.split(b"\n") if b"_OPTIONS=" in line] for text in listings]
    assert options[0] and options[0] == options[1]


@given(st.lists(st.text(st.sampled_from([*" ,'$#:é中a"]), min_size=1).map("/{}".format)))
def test_depfiles_round_trip(paths):
    escaped = [p.replace("$", "$$").replace("#", "\\#").replace(" ", "\\ ") for p in paths]
    assert read_depfile("/out\\ put.o: " + " \\\n ".join(escaped) + "\n") == paths
