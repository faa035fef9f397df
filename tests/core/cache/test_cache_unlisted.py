"""Inputs that no depfile lists are tracked, or else the build is not cached."""

import os
import re
import subprocess

import pytest
from cache_support import assert_noticed, define, outcome, write
from optional import need
from support import ARCHES, cached, cpu, cuda, returning

import jitcu
from jitcu_cuda.kernels import kernel_file

pytestmark = pytest.mark.usefixtures("cache")
BLOB = '\nextern "C" __attribute__((visibility("hidden"))) const char blob[];\n'
IF_FOUND = "#if {}\n#define VALUE 2\n#else\n#define VALUE 1\n#endif\n"


def embedding(directive, head=""):
    code = rf'asm(".section .rodata\nblob: " {directive} "\n.text");'
    return returning("blob[0] - '0'", f"{head}\n{code}{BLOB}")


def assert_never_cached(change, source, caplog, cause, **kwargs):
    assert outcome(cpu(source, **kwargs)) == (1, "built")
    assert cause in caplog.text
    change()
    assert outcome(cpu(source, **kwargs)) == (2, "built")


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_assembler_includes_a_file_that_embeds_another(tmp_path, monkeypatch, compiler):
    monkeypatch.setenv("CXX", need(compiler))
    paths = [tmp_path / "first", tmp_path / "second"]
    write(paths[1] / "table.s", '.incbin "data/table.bin"\n')
    blob = write(paths[1] / "data" / "table.bin", "1")
    source = embedding(r'".include \"table.s\""')
    assert_noticed(lambda: write(blob, "2"), source, extra_include_paths=paths)
    write(paths[0] / "data" / "table.bin", "3")
    assert cpu(source, extra_include_paths=paths).value() == 3


@pytest.mark.parametrize(
    ("compiler", "suffix"),
    [
        ("g++", ".cpp"),
        ("g++ -flto", ".cpp"),
        ("clang++", ".cpp"),
        pytest.param("nvcc", ".cu", marks=pytest.mark.nvcc),
        pytest.param("nvcc", ".cpp", marks=pytest.mark.nvcc),
    ],
)
def test_incbin_that_macros_put_together(tmp_path, monkeypatch, compiler, suffix):
    blob = write(tmp_path / "table.bin", "1")
    head = r"""#define TEXT(x) #x
        #define WORD(a, b) TEXT(a##b)
        #define EMBED(name) "\056inc" WORD(b, in) R"( ")" #name ".bin\"" """
    source = write(tmp_path / f"a{suffix}", embedding("EMBED(table)", head))
    monkeypatch.chdir(tmp_path)  # with -flto, the assembler is given no include path
    program, *flags = compiler.split()
    monkeypatch.setenv("CXX", need("g++" if program == "nvcc" else program))

    def load(*others):
        files = [source, *(write(tmp_path / "b.cpp", text) for text in others)]
        build = cuda if program == "nvcc" else cpu
        return outcome(build(files, extra_include_paths=[tmp_path], extra_cflags=flags))

    assert [load("int a;"), load("int a;")] == [(1, "built"), (1, "hit")]
    # A unit whose object is reused keeps its inputs.
    assert [load("int b;"), load("int b;")] == [(1, "built"), (1, "hit")]
    write(blob, "2")
    assert load("int b;") == (2, "built")


@pytest.mark.nvcc
def test_incbin_that_nvccs_host_compiler_leaves_to_the_link(tmp_path):
    blob = write(tmp_path / "table.bin", "1")
    source = write(tmp_path / "a.cpp", embedding(rf'".incbin \"{blob}\""'))
    assert_noticed(lambda: write(blob, "2"), source, cuda, extra_cuda_cflags=["-Xcompiler=-flto"])


def test_incbin_whose_name_the_assembler_puts_together(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("CXX", need("clang++"))  # its assembler does not say what it read
    blob = write(tmp_path / "table.bin", "1")
    source = embedding(r'''"\n.irp name, table.bin\n.incbin \"\\name\"\n.endr"''')
    assert_never_cached(
        lambda: write(blob, "2"), source, caplog, ".incbin", extra_include_paths=[tmp_path]
    )


def test_words_in_comments_and_members_keep_a_build_cached(monkeypatch):
    monkeypatch.setenv("CXX", need("clang++"))
    head = """// .incbin and #embed
        /* #if __has_include(NAME(x)) */
        struct Options { int include; } options = { .include = 1 };
        #if defined(__has_include) && defined(USERS_CONFIG)
        #if __has_include(USERS_CONFIG)
        #endif
        #endif"""
    source = returning("options.include", head)
    assert [outcome(cpu(source, extra_cflags=["-w"])) for _ in "12"] == [(1, "built"), (1, "hit")]


@pytest.mark.parametrize("twin", ["vendor/copy.h", "vendor/value.h"])
def test_copy_of_a_header_that_pragma_once_skips(tmp_path, twin):
    text = "#pragma once\n#undef VALUE\n#define VALUE {}\n"
    for name in ("value.h", twin):
        os.utime(write(tmp_path / name, text.format(1)), (1e9, 1e9))
    source = returning("VALUE", f"#include <value.h>\n#include <{twin}>")
    assert_noticed(
        lambda: write(tmp_path / twin, text.format(2)), source, extra_include_paths=[tmp_path]
    )


@pytest.mark.parametrize(
    ("question", "arguments"),
    [
        ("__has_include(NAME)", {"defines": {"NAME": "OTHER", "OTHER": '"opt/extra.h"'}}),
        ("__has_include(NAME)", {"extra_cflags": ["-D", "NAME=<opt/extra.h>"]}),
        ("EXISTS(<opt/extra.h>)", {"defines": {"EXISTS(x)": "A(x)", "A(y)": "__has_include(y)"}}),
    ],
)
def test_has_include_through_macros_from_elsewhere(tmp_path, question, arguments):
    source = returning("VALUE", IF_FOUND.format(question))
    assert_noticed(
        lambda: write(tmp_path / "opt" / "extra.h", ""),
        source,
        extra_include_paths=[tmp_path],
        **arguments,
    )


def test_has_include_in_every_spelling(tmp_path):
    spellings = [
        "%:if __has_include(<0.h>)",
        "#\fif __has_include(<1.h>)",
        "#if __has_inc\\\nlude(<2.h>)",
        "#if \\ \n __has_include(<3.h>)",
        "// a line that ends in CR\r#if __has_include(<4.h>)",
        "#if __has_include(<.//5.h>)",
        'const char* raw = R"-(" /*)-";\n#if __has_include(<6.h>)',
        "#define NAME <7.h>\r%:\vif __has_include(NAME)",
    ]
    for index, line in enumerate(spellings):
        write(tmp_path / f"asks{index}.h", f"{line}\n+ 1\n#endif\n")
    # The sum goes on after the one header that has a declaration of its own.
    write(tmp_path / "asks6.h", f"{spellings[6]}\n#define SIX 1\n#else\n#define SIX 0\n#endif\n")
    terms = "".join(f"\n#include <asks{index}.h>\n" for index in range(8) if index != 6)
    source = returning(f"SIX {terms}", "#include <asks6.h>")

    def load():
        return outcome(cpu(source, extra_include_paths=[tmp_path], extra_cflags=["-w"]))

    assert [load(), load()] == [(0, "built"), (0, "hit")]
    for index in range(len(spellings)):
        write(tmp_path / f"{index}.h", "")
        assert load() == (index + 1, "built"), spellings[index]


@pytest.mark.nvcc
def test_macros_from_nvccs_lists_and_options_files(tmp_path):
    inner = write(tmp_path / "inner", "-DSTART=4200 -DUNUSED=1,NAME='<extra.h>'")
    flags = ["-optf", str(write(tmp_path / "outer", f"--options-file {inner}"))]
    source = IF_FOUND.format("__has_include(NAME)")
    source += "__global__ void k(int* out) { *out = START + VALUE; }"

    def load():
        options = {"extra_cuda_cflags": flags, "extra_include_paths": [tmp_path], "arches": ARCHES}
        mod = jitcu.load_kernels("k", source, backend="cuda", toolchain="nvcc", **options)
        ptx = kernel_file.dump("ptx", jitcu.build_info(mod).path)
        return int(re.search(r", (4\d\d\d);", ptx)[1]), cached(mod)

    assert [load(), load()] == [(4201, False), (4201, True)]
    write(tmp_path / "extra.h", "")
    assert load() == (4202, False)
    write(inner, inner.read_text().replace("4200", "4300"))
    assert load() == (4302, False)


@pytest.mark.parametrize("macro", ["__has_include(#x)", "__has_include(<x>)"])
def test_has_include_of_a_name_that_is_put_together(tmp_path, caplog, macro):
    source = returning("VALUE", f"#define HAS(x) {macro}\n" + IF_FOUND.format("HAS(extra.h)"))
    assert_never_cached(
        (tmp_path / "extra.h").touch, source, caplog, macro, extra_include_paths=[tmp_path]
    )


@pytest.mark.parametrize("link", ["sub", "sub/value.h"])
def test_dangling_link_gets_its_target(tmp_path, link):
    paths = [tmp_path / "first", tmp_path / "second"]
    define(paths[1] / "sub" / "value.h", 1)
    (paths[0] / link).parent.mkdir(parents=True)
    (paths[0] / link).symlink_to(tmp_path / "later" / link)
    assert_noticed(
        lambda: define(tmp_path / "later" / "sub" / "value.h", 2),
        returning("VALUE", "#include <sub/value.h>"),
        extra_include_paths=paths,
    )


def test_precompiled_header_appears_and_changes(tmp_path, monkeypatch):
    monkeypatch.setenv("CXX", need("g++"))
    header = define(tmp_path / "inc" / "value.h", 1)

    def precompile(value):
        flags = ["-std=c++17", "-O3", "-fPIC", "-pthread", "-x", "c++-header"]
        source = define(tmp_path / "other.h", value)
        subprocess.run(["g++", *flags, source, "-o", f"{header}.gch"], check=True)

    arguments = {"extra_cflags": ["-include", "value.h", f"-I{header.parent}"]}
    assert_noticed(lambda: precompile(2), returning("VALUE"), **arguments)
    precompile(3)
    assert cpu(returning("VALUE"), **arguments).value() == 3


def test_timestamp_follows_the_files_mtime(tmp_path):
    header = write(tmp_path / "value.h", "const long VALUE = __TIMESTAMP__[23] - '0';\n")
    os.utime(header, (1e9, 1e9))  # in 2001
    assert_noticed(lambda: os.utime(header, (1.03e9, 1.03e9)), extra_include_paths=[tmp_path])


def test_spec_files(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("CXX", need("g++"))
    text = "*cpp:\n+ -DVALUE={}\n\n"
    inner = write(tmp_path / "inner.specs", text.format(1))
    flags = [f"-specs={inner}"]
    assert_noticed(lambda: write(inner, text.format(2)), returning("VALUE"), extra_cflags=flags)
    write(inner, text.format(1))
    outer = write(tmp_path / "outer.specs", f"%include <{inner}>\n")
    flags = [f"-specs={outer}"]
    assert_never_cached(
        lambda: write(inner, text.format(2)),
        returning("VALUE"),
        caplog,
        "-specs",
        extra_cflags=flags,
    )


@pytest.mark.parametrize("name", ["outer.ld", "libouter.so"])
def test_linker_script_that_includes_another(tmp_path, name):
    inner = write(tmp_path / "my scripts" / "inner.ld", "HIDDEN(answer = first);\n")
    outer = write(inner.with_name(name), "INCLUDE inner.ld\n")
    head = """extern "C" { long first() { return 1; } long other() { return 2; }
        __attribute__((visibility("hidden"))) long answer(); }"""
    source, flags = returning("answer()", head), [f"-L{inner.parent}", str(outer)]
    assert_noticed(lambda: write(inner, "HIDDEN(answer = other);\n"), source, extra_ldflags=flags)
    write(inner.with_name("third.ld"), "HIDDEN(answer = first);\n")
    write(outer, "INCLUDE third.ld\n")
    assert cpu(source, extra_ldflags=flags).value() == 1
