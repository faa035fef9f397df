"""A pack serves a load that the user gave alike, wherever it lies, and never one that differs."""

import shutil
import subprocess
from pathlib import Path

import pytest
from optional import need
from pack_support import index_of, no_packs_left, serve  # noqa: F401
from support import cpu, returning

import jitcu

FILES = {
    "src/k.cpp": returning(
        "BESIDE + ABOVE + LISTED + FLAGGED + OPTIONAL + N",
        '#include "beside.h"\n#include "../above.h"\n#include "lib/listed.h"\n#include <flagged.h>\n'
        '#if __has_include("optional.h")\n#define OPTIONAL 10000\n#endif\n'
        '#if __has_include("absent.h") || __has_include("../local.h")\n#error\n#endif',
    ),
    "src/beside.h": "#define BESIDE 1\n",
    "src/optional.h": "",
    "above.h": "#define ABOVE 10\n",
    "include/lib/listed.h": "#define LISTED 100\n",
    "more/flagged.h": "#define FLAGGED 1000\n",
}


def load(root, name="project", **changes):
    arguments = {
        "defines": {"N": 100000},
        "extra_include_paths": [root / "include"],
        "extra_cflags": [f"-I{root}/more", "-Wall"],
        "options": "--opt-level 1",
    }
    return cpu(changes.pop("source", root / "src/k.cpp"), name=name, **arguments | changes)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    root = tmp_path_factory.mktemp("original")
    for name, text in FILES.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    with jitcu.record(root / "project.jitcu"):
        assert jitcu.build_info(load(root)).pack is None
    return root


@pytest.fixture
def moved(original, tmp_path, serve):  # noqa: F811
    root = Path(shutil.copytree(original, tmp_path / "moved here"))
    serve(root / "project.jitcu")
    return root


def test_a_moved_project_loads_with_no_compiler(moved):
    lib = load(moved)
    info = jitcu.build_info(lib)
    assert (lib.value(), info.cached, info.pack) == (111111, True, moved / "project.jitcu")
    (moved / "src/unrelated.h").write_text("#error")
    renamed = (moved / "src/k.cpp").rename(moved / "src/other.cpp")
    assert load(moved, source=renamed).value() == 111111


def test_line_ends_and_a_byte_order_mark_make_no_difference(moved):
    for name, text in FILES.items():
        (moved / name).write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert load(moved).value() == 111111


def test_only_the_users_files_are_matched(original):
    (build,) = index_of(original / "project.jitcu")["builds"]
    assert sorted(build["files"]) == [
        "flag 0/flagged.h",
        "include 0/lib/listed.h",
        "source 0/../above.h",
        "source 0/beside.h",
    ]
    assert str(original) not in str(build)


@pytest.mark.parametrize("name", [name for name in FILES if name != "src/optional.h"])
def test_an_edit_is_a_miss_that_names_the_file(moved, name):
    load(moved)
    (moved / name).write_text(FILES[name] + "\n")
    with pytest.raises(jitcu.JitcuError, match=rf"(?s){Path(name).name} differs.*JITCU_COMPILE=0"):
        load(moved)
    (moved / name).write_text(FILES[name])
    assert load(moved).value() == 111111


@pytest.mark.parametrize(
    "name", ["src/lib/listed.h", "include/flagged.h", "src/absent.h", "local.h"]
)
def test_a_new_file_that_the_build_would_find_is_a_miss(moved, name):
    load(moved)
    (moved / name).parent.mkdir(exist_ok=True)
    (moved / name).write_text("")
    with pytest.raises(jitcu.JitcuError, match=f"{name} is new"):
        load(moved)


@pytest.mark.parametrize("name", ["src/optional.h", "more/flagged.h"])
def test_a_file_that_is_gone_is_a_miss(moved, name):
    (moved / name).unlink()
    with pytest.raises(jitcu.JitcuError, match=f"{name} is missing"):
        load(moved)


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"name": "projekt"}, "nothing there has that name. Did you mean 'project'"),
        ({"defines": {"N": 2}}, "defines: #define N 2 here, and #define N 100000 in the pack"),
        ({"options": None}, "opt_level: the default here, and 1 in the pack"),
        ({"options": "--opt-level 1 --fast-math"}, "fast_math: True here, and the default in"),
        ({"extra_cflags": []}, r"extra_cflags: none here, and \['-I', '-Wall'\] in the pack"),
        ({"extra_ldflags": ["-lm"]}, r"extra_ldflags: \['-lm'\] here, and none in the pack"),
        ({"extra_include_paths": []}, "no folder is given for include 0/lib/listed.h"),
        ({"external_libs": ["openmp"]}, r"external_libs: \['openmp'\] here"),
        ({"func_names": ["value"]}, "functions: .*value.* here"),
        ({"toolchain": "emulator"}, "toolchain: emulator here, and cxx in the pack"),
        ({"source": FILES["src/k.cpp"]}, "no folder is given for source 0/"),
        ({"source": "// more\n" + FILES["src/k.cpp"]}, "the source text differs"),
    ],
)
def test_other_arguments_are_a_miss_that_says_which(moved, changes, said):
    with pytest.raises(jitcu.JitcuError, match=said):
        load(moved, **changes)


def test_the_environment_counts_where_it_changes_the_code(moved, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("JITCU_OPTIONS", "--debug")
        with pytest.raises(jitcu.JitcuError, match="debug: True here"):
            load(moved)
    compiler = shutil.which("c++") or shutil.which("g++")
    monkeypatch.setenv("CXX", f"{compiler} -DN=3")
    with pytest.raises(jitcu.JitcuError, match=r"environment: \['-DN=3'\] here"):
        load(moved)
    monkeypatch.setenv("CXX", compiler)
    monkeypatch.setenv("LIBRARY_PATH", "/opt/stubs")
    assert load(moved).value() == 111111


def test_a_miss_compiles_if_it_may_and_else_says_both_reasons(moved, monkeypatch):
    (moved / "above.h").write_text("#define ABOVE 20\n")
    monkeypatch.delenv("JITCU_COMPILE")
    with pytest.raises(jitcu.ToolchainNotFoundError, match=r"(?s)above.h differs.*CXX is"):
        load(moved)
    monkeypatch.delenv("CXX")
    lib = load(moved)
    assert (lib.value(), jitcu.build_info(lib).pack) == (111121, None)
    # The cache has it now, but a test of the pack must not pass on that account.
    monkeypatch.setenv("JITCU_COMPILE", "0")
    with pytest.raises(jitcu.JitcuError, match=r"above\.h differs"):
        load(moved)
    monkeypatch.setenv("JITCU_PACKS", "")
    assert load(moved).value() == 111121
    with pytest.raises(jitcu.JitcuError, match='JITCU_COMPILE=0 forbids building "other"'):
        load(moved, name="other")
    monkeypatch.setenv("JITCU_COMPILE", "false")
    with pytest.raises(ValueError, match="JITCU_COMPILE must be 0 or 1"):
        load(moved, name="other")


def test_a_header_by_its_absolute_path_and_a_library_that_is_not_here(tmp_path, serve):  # noqa: F811
    (tmp_path / "cutlass/include/cutlass").mkdir(parents=True)
    theirs, mine = tmp_path / "cutlass/include/cutlass/cutlass.h", tmp_path / "mine.h"
    theirs.write_text("#define THEIRS 1\n"), mine.write_text("#define MINE 2\n")
    source = returning("THEIRS + MINE", f'#include <cutlass/cutlass.h>\n#include "{mine}"')
    libraries = {"cutlass": tmp_path / "cutlass"}
    with jitcu.record(tmp_path / "p.jitcu"):
        cpu(source, external_libs=libraries)
    serve(tmp_path / "p.jitcu")
    for path in (theirs, mine):
        text = path.read_text()
        path.write_text("")
        with pytest.raises(jitcu.JitcuError, match=f"{path} differs"):
            cpu(source, external_libs=libraries)
        path.write_text(text)
    shutil.rmtree(tmp_path / "cutlass")
    assert cpu(source, external_libs=libraries).value() == 3


@pytest.mark.parametrize("edited", ["new/cwd/forced.h", "old/src/fixed.h", "new/src/sysroot/a.h"])
def test_headers_that_are_easy_to_overlook(tmp_path_factory, tmp_path, monkeypatch, serve, edited):  # noqa: F811
    old = tmp_path_factory.getbasetemp() / "overlooked/old"
    files = {
        "cwd/forced.h": "",
        "src/fixed.h": "",
        "src/sysroot/a.h": f'#include "{old}/src/fixed.h"',
    }
    for name, text in (files | {"src/k.cpp": returning("1", '#include "sysroot/a.h"')}).items():
        (old / name).parent.mkdir(parents=True, exist_ok=True)
        (old / name).write_text(text)

    def load_in(root):
        monkeypatch.chdir(root / "cwd")
        return cpu(root / "src/k.cpp", extra_cflags=["-include", "forced.h"])

    with jitcu.record(tmp_path / "p"):
        load_in(old)
    serve(tmp_path / "p")
    assert load_in(shutil.copytree(old, tmp_path / "new")).value() == 1
    (old.parent / edited if "old" in edited else tmp_path / edited).write_text("// edited")
    with pytest.raises(jitcu.JitcuError, match=f"{Path(edited).name} differs"):
        load_in(tmp_path / "new")


INDIRECT = {
    "src/k.cpp": returning(
        "FAR + FORCED + LISTED + SEARCHED + FLAG",
        '#include "{far}/far.h"\n#include <listed.h>\n#include <searched.h>\n'
        '#if __has_include("{far}/local.h")\n#error\n#endif\n'
        'asm(".data\\n.incbin \\"table.txt\\"\\n.text");',
    ),
    "cwd/flags": "-I../first -I../second",
    "cwd/table.txt": "a\n",
    "second/forced.h": "#define FORCED 1\n",
    "second/listed.h": "#define LISTED 10\n",
    "second/inner.h": "#define FAR 100\n",
    "cpath/searched.h": '#include "../above_cpath.h"\n',
    "above_cpath.h": "#define SEARCHED 1000\n",
}


def load_indirect(root, monkeypatch, flag=10000):
    monkeypatch.chdir(root / "cwd")
    monkeypatch.setenv("CPATH", str(root / "cpath"))
    monkeypatch.setenv("CXX", f"{shutil.which('c++') or shutil.which('g++')} -D FLAG={flag}")
    return cpu(root / "src/k.cpp", extra_cflags=["@flags", "-include", "forced.h"])


@pytest.fixture(scope="module")
def indirect(tmp_path_factory):
    root, far = tmp_path_factory.mktemp("indirect"), tmp_path_factory.mktemp("far")
    (far / "far.h").write_text('#include "inner.h"\n')
    for name, text in INDIRECT.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text(text.replace("{far}", str(far)))
    with pytest.MonkeyPatch.context() as patch, jitcu.record(root / "p"):
        load_indirect(root, patch)
    return root, far


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("cwd/forced.h", "", "is new"),
        ("first/listed.h", "", "is new"),
        ("{far}/inner.h", "", "is new"),
        ("{far}/local.h", "", "is new"),
        ("{far}/far.h", None, "is missing"),
        ("cpath/searched.h", "", "differs"),
        ("above_cpath.h", "", "differs"),
        ("cwd/table.txt", "a\r\n", "differs"),
    ],
)
def test_files_that_no_argument_names(indirect, tmp_path, monkeypatch, serve, name, text, said):  # noqa: F811
    root, far = shutil.copytree(indirect[0], tmp_path / "moved"), indirect[1]
    serve(root / "p")
    assert load_indirect(root, monkeypatch).value() == 11111
    with pytest.raises(jitcu.JitcuError, match=r"\['-D FLAG=2'\] here, and \['-D FLAG=10000'\]"):
        load_indirect(root, monkeypatch, flag=2)
    path = root / name.format(far=far)
    path.parent.mkdir(exist_ok=True)
    path.unlink(missing_ok=True)
    if text is not None:
        path.write_bytes(text.encode())
    try:
        with pytest.raises(jitcu.JitcuError, match=f"{path.name} {said}"):
            load_indirect(root, monkeypatch)
    finally:
        for each in far.iterdir():
            each.unlink()
        (far / "far.h").write_text('#include "inner.h"\n')


LINKED = {
    "relative": "objects/relative.o",  # a member of lib/thin.a
    "absolute": "src/absolute.o",  # another, which that archive names by its whole path
    "scripted": "lib/scripted (1).o",  # the linker script lib/script.a names it
    "searched": "objects/searched.o",  # a member of a thin archive in LIBRARY_PATH
    "flagged": "src/flagged.o",  # a flag has its whole path
}


def load_linked(root, original, monkeypatch):
    monkeypatch.setenv("LIBRARY_PATH", str(root / "search"))
    sources = [root / name for name in ("src/k.cpp", "lib/thin.a", "lib/script.a")]
    return cpu(sources, extra_ldflags=["-lsearched", str(original / LINKED["flagged"])])


@pytest.fixture(scope="module")
def linked(tmp_path_factory):
    root = tmp_path_factory.mktemp("linked")
    for folder in ("objects", "src", "lib", "search"):
        (root / folder).mkdir()
    for power, (name, path) in enumerate(LINKED.items()):
        command = [need("gcc"), "-xc", "-c", "-fPIC", "-", "-o", root / path]
        subprocess.run(command, input=f"long {name} = {10**power};", text=True, check=True)
    for archive in (
        ["lib/thin.a", LINKED["relative"], root / LINKED["absolute"]],
        ["search/libsearched.a", LINKED["searched"]],
    ):
        subprocess.run(["ar", "rcsT", *archive], cwd=root, check=True)
    (root / "lib/script.a").write_text('/* script.a */ INPUT("scripted (1).o")')
    declared = f'extern "C" long {", ".join(LINKED)};'
    (root / "src/k.cpp").write_text(returning(" + ".join(LINKED), declared))
    with pytest.MonkeyPatch.context() as patch, jitcu.record(root / "p"):
        load_linked(root, root, patch)
    return root


@pytest.mark.parametrize("name", LINKED)
def test_an_object_is_compared_where_it_is_linked_from(linked, tmp_path, monkeypatch, serve, name):  # noqa: F811
    moved = shutil.copytree(linked, tmp_path / "moved")
    serve(moved / "p")
    assert load_linked(moved, linked, monkeypatch).value() == 11111
    path = (linked if name in ("absolute", "flagged") else moved) / LINKED[name]
    data = path.read_bytes()
    try:
        path.write_bytes(data + b"\0")
        with pytest.raises(jitcu.JitcuError, match=rf"{name}.*\.o differs"):
            load_linked(moved, linked, monkeypatch)
        if name != "flagged":
            path.unlink()
            with pytest.raises(jitcu.JitcuError, match=rf"{name}.*\.o is missing"):
                load_linked(moved, linked, monkeypatch)
    finally:
        path.write_bytes(data)


def test_a_copy_does_not_depend_on_the_original_members(linked, tmp_path, monkeypatch, serve):  # noqa: F811
    moved = shutil.copytree(linked, tmp_path / "moved")
    serve(moved / "p")
    try:
        (linked / LINKED["relative"]).write_text("edited")
        assert load_linked(moved, linked, monkeypatch).value() == 11111
    finally:
        shutil.copy(moved / LINKED["relative"], linked / LINKED["relative"])


def test_a_build_whose_inputs_are_unknown_is_not_recorded(tmp_path):
    source = returning("1", "#define S(x) #x\n#if __has_include(S(a.h))\n#endif")
    with pytest.raises(jitcu.JitcuError, match="Cannot record"), jitcu.record(tmp_path / "p"):
        cpu(source)
    assert list(tmp_path.iterdir()) == []
