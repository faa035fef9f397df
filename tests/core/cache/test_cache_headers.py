"""No edit to a header, and no new header, leaves a stale kernel."""

import os
import time

import pytest
from cache_support import (
    FROM_HEADER,
    assert_noticed,
    define,
    edit_in_disguise,
    outcome,
    retarget,
    run_child,
    write,
)
from optional import need
from support import cpu, cuda, returning

pytestmark = pytest.mark.usefixtures("cache")
NVCC = pytest.param("nvcc", marks=pytest.mark.nvcc)


@pytest.fixture
def load(request, monkeypatch):
    if request.param == "nvcc":
        return cuda
    monkeypatch.setenv("CXX", need(request.param))
    return cpu


def with_compilers(*names):
    return pytest.mark.parametrize("load", names, indirect=True)


@with_compilers("g++", "clang++", NVCC)
def test_disguised_edit_two_includes_deep_under_odd_paths(load, tmp_path, monkeypatch):
    odd = tmp_path / "my café 核函数"
    odd.mkdir()
    retarget(tmp_path / "cache é 缓存", odd)
    monkeypatch.setenv("JITCU_CACHE_DIR", str(tmp_path / "cache é 缓存" / "a b"))
    write(odd / "in clude" / "value.h", "#include <deep/inner é.h>\n")
    inner = define(odd / "in clude" / "deep" / "inner é.h", 1)
    reason = assert_noticed(
        lambda: edit_in_disguise(inner, "1", "2"),
        write(odd / "source 源.cpp", FROM_HEADER),
        load,
        extra_include_paths=[odd / "in clude"],
    )
    assert reason == f"{inner} changed"


def test_disguised_edit_between_processes(tmp_path):
    header, env = define(tmp_path / "inc" / "value.h", 1), {"CPATH": tmp_path / "inc"}
    time.sleep(0.15)  # so that its stamp is trusted
    assert run_child(FROM_HEADER, env=env) == "1 built"
    edit_in_disguise(header, "1", "2")
    assert run_child(FROM_HEADER, env=env) == "2 built"
    assert run_child(FROM_HEADER, env=env) == "2 hit"


def test_what_changes_no_code_is_a_hit(tmp_path):
    header = define(tmp_path / "inc" / "value.h", 1)
    kwargs = {"extra_include_paths": [header.parent]}
    first = cpu(FROM_HEADER, **kwargs)
    define(tmp_path / "saved.h", 1).replace(header)
    define(header.parent / "unrelated.h", 5)
    assert outcome(cpu(FROM_HEADER, **kwargs)) == (1, "hit")
    define(header, 2)
    assert (cpu(FROM_HEADER, **kwargs).value(), first.value()) == (2, 1)
    define(header, 1)
    assert outcome(cpu(FROM_HEADER, **kwargs)) == (1, "hit")


@with_compilers("g++", "clang++")
def test_header_name_that_make_escapes(load, tmp_path):
    header = define(tmp_path / "a#b $c: d" / "value.h", 1)
    assert_noticed(lambda: define(header, 2), load=load, extra_include_paths=[header.parent])


@pytest.mark.parametrize("flag", ["-I", "-isystem"])
@pytest.mark.parametrize("linked", ["", "value.h", "sub", "sub/inner.h"])
def test_retargeted_link(tmp_path, linked, flag):
    # The link is the longer path, which g++ leaves out of a depfile for a system header.
    for version in (1, 2):
        write(
            tmp_path / f"v{version}" / "value.h",
            f"#include <sub/inner.h>\n#define VALUE (INNER * {version if linked == 'value.h' else 1})\n",
        )
        write(tmp_path / f"v{version}" / "sub" / "inner.h", f"#define INNER {version}\n")
    folder = tmp_path / "a-folder-with-a-long-name"
    if linked:
        for name in ("value.h", "sub/inner.h"):
            if not name.startswith(linked):
                write(folder / name, (tmp_path / "v1" / name).read_text())
        (folder / linked).parent.mkdir(exist_ok=True)
    retarget(folder / linked, tmp_path / "v1" / linked)
    assert_noticed(
        lambda: retarget(folder / linked, tmp_path / "v2" / linked),
        extra_cflags=[flag, str(folder)],
    )


@with_compilers("g++", "clang++", NVCC)
def test_relative_include_path_follows_the_working_directory(load, tmp_path, monkeypatch):
    for value in (1, 2):
        define(tmp_path / str(value) / "inc" / "value.h", value)
    monkeypatch.chdir(tmp_path / "1")
    assert_noticed(lambda: os.chdir(tmp_path / "2"), load=load, extra_cflags=["-Iinc"])
    os.chdir(tmp_path / "1")
    assert outcome(load(FROM_HEADER, extra_cflags=["-Iinc"])) == (1, "hit")


@pytest.mark.parametrize(
    ("spelling", "existing", "shadow"),
    [
        ("value.h", "first/other.h", "first/value.h"),
        ("value.h", "other.h", "first/value.h"),
        ("value.h", "other.h", "src/value.h"),
        ("a/b/value.h", "first/other.h", "first/a/b/value.h"),
        ("a/b/value.h", "first/a/b/other.h", "first/a/b/value.h"),
        ("a/value.h", "src/a/other.h", "src/a/value.h"),
    ],
    ids=["earlier", "new-folder", "beside-source", "new-subfolder", "subfolder", "below-source"],
)
def test_new_header_shadows_an_old_one(tmp_path, spelling, existing, shadow):
    define(tmp_path / "second" / spelling, 1)
    write(tmp_path / existing, "")
    reason = assert_noticed(
        lambda: define(tmp_path / shadow, 2),
        write(tmp_path / "src" / "k.cpp", returning("VALUE", f'#include "{spelling}"')),
        extra_include_paths=[tmp_path / "first", tmp_path / "second"],
    )
    assert f"appeared in or left {tmp_path}" in reason


@with_compilers("clang++", NVCC)
def test_other_compilers_say_where_they_search(load, tmp_path):
    define(tmp_path / "second" / "value.h", 1)
    paths = [tmp_path / "first", tmp_path / "second"]
    assert_noticed(lambda: define(paths[0] / "value.h", 2), load=load, extra_include_paths=paths)


def test_new_header_beside_an_including_header(tmp_path):
    define(tmp_path / "value.h", 1)
    write(tmp_path / "lib" / "outer.h", '#include "value.h"\n')
    source = returning("VALUE", "#include <lib/outer.h>")
    assert_noticed(
        lambda: define(tmp_path / "lib" / "value.h", 2), source, extra_include_paths=[tmp_path]
    )


def test_new_header_shadows_a_system_header(tmp_path):
    assert_noticed(
        lambda: write(tmp_path / "inc" / "sysexits.h", "#define EX_USAGE 65\n"),
        returning("EX_USAGE - 63", "#include <sysexits.h>"),
        extra_include_paths=[tmp_path / "inc"],
    )


def test_new_header_shadows_a_forced_include(tmp_path, monkeypatch):
    define(tmp_path / "inc" / "value.h", 1)
    monkeypatch.chdir(tmp_path)
    assert_noticed(
        lambda: define(tmp_path / "value.h", 2),
        returning("VALUE"),
        extra_cflags=["-include", "value.h", f"-I{tmp_path}/inc"],
    )


def test_removing_a_shadow_uncovers_the_header_behind_it(tmp_path):
    shadow, behind = define(tmp_path / "a" / "value.h", 1), define(tmp_path / "b" / "value.h", 2)
    assert_noticed(shadow.unlink, extra_include_paths=[shadow.parent, behind.parent])


@pytest.mark.parametrize(
    ("question", "in_header"),
    [
        ("__has_include(<opt/extra.h>)", False),
        ('__has_include ( "opt/extra.h" )', True),
        ("__has_include_next(<opt/extra.h>)", True),
        ('__has_include("{}/second/opt/extra.h")', False),
        ("__has_include(EXTRA)", True),
        ("MY_HAS_INCLUDE(<opt/extra.h>)", True),
    ],
)
def test_header_that_was_only_asked_about(tmp_path, question, in_header):
    text = f"#if {question.format(tmp_path)}\n#define VALUE 2\n#else\n#define VALUE 1\n#endif\n"
    text = "#define EXTRA <opt/extra.h>\n#define MY_HAS_INCLUDE(x) __has_include(x)\n" + text
    write(tmp_path / "first" / "value.h", text)
    assert_noticed(
        lambda: write(tmp_path / "second" / "opt" / "extra.h", ""),
        FROM_HEADER if in_header else returning("VALUE", text),
        extra_include_paths=[tmp_path / "first", tmp_path / "second"][
            : 1 if "{}" in question else 2
        ],
    )


@pytest.mark.parametrize("variable", ["CPATH", "CPLUS_INCLUDE_PATH"])
def test_include_path_from_the_environment(tmp_path, monkeypatch, variable):
    define(tmp_path / "b" / "value.h", 1)
    define(tmp_path / "c" / "value.h", 2)
    monkeypatch.setenv(variable, f"{tmp_path}/b")
    reason = assert_noticed(lambda: monkeypatch.setenv(variable, f"{tmp_path}/a:{tmp_path}/c"))
    assert f"environment ({variable})" in reason
    define(tmp_path / "a" / "value.h", 3)
    assert outcome(cpu(FROM_HEADER)) == (3, "built")


@with_compilers("g++", NVCC)
def test_line_directives_neither_hide_a_header_nor_invent_one(load, tmp_path):
    header = write(tmp_path / "inc" / "value.h", '#line 1 "gone.y"\nenum { VALUE = 1 };\n')
    source = returning("VALUE", f'#include "{header}"\n#line 9 "{header}"')
    assert_noticed(lambda: edit_in_disguise(header, "= 1", "= 2"), source, load)


@pytest.mark.parametrize("flag", ["-MP", "-MMD"])
def test_depfile_flags_of_the_users_own(tmp_path, flag):
    header = define(tmp_path / "inc" / "value.h", 1)
    assert_noticed(lambda: define(header, 2), extra_cflags=[flag, f"-I{header.parent}"])
