"""A build belongs to its compiler, its flags and, if tuned to one, its CPU."""

import os

import pytest
from cache_support import assert_noticed, outcome, retarget, run_child, write
from optional import need
from support import cpu, cuda, returning, write_script

import jitcu

pytestmark = pytest.mark.usefixtures("cache")
IS_CLANG = returning("VALUE", "#ifdef __clang__\n#define VALUE 2\n#else\n#define VALUE 1\n#endif")
ON_ANOTHER_CPU = """
    import builtins, io
    real_open = open
    builtins.open = lambda path, *args, **kwargs: (
        io.StringIO("flags : fpu sse2") if path == "/proc/cpuinfo" else real_open(path, *args, **kwargs)
    )
    report(load(extra_cflags={}))
"""


@pytest.mark.parametrize("how", ["defines", "extra_cflags"])
def test_variants_live_side_by_side(how):
    def load(value):
        argument = {"VALUE": value} if how == "defines" else [f"-DVALUE={value}"]
        return outcome(cpu(returning("VALUE"), **{how: argument}))

    assert [load(1), load(2), load(1)] == [(1, "built"), (2, "built"), (1, "hit")]


@pytest.mark.parametrize("way", ["link", "script", "behind a script", "behind two scripts"])
def test_another_version_takes_over_the_path(tmp_path, monkeypatch, way):
    compiler, real = tmp_path / "bin" / "g++", tmp_path / "real-g++"
    compiler.parent.mkdir()
    monkeypatch.setenv("PATH", f"{compiler.parent}:{os.environ['PATH']}")
    monkeypatch.delenv("CXX", raising=False)
    if way.startswith("behind"):
        write_script(compiler, f'exec {real} "$@"')

    def load_with(program):
        if way in ("link", "behind a script"):
            retarget(compiler if way == "link" else real, program)
        else:
            write_script(compiler if way == "script" else real, f'exec {program} "$@"')
        return outcome(cpu(returning("__GNUC__")))

    new, old = need("g++-12"), need("g++-11")
    assert [*map(load_with, [new, old, new])] == [(12, "built"), (11, "built"), (12, "hit")]


def test_link_to_clang_behind_a_script(tmp_path, monkeypatch):
    """clang reports its resolved path, and never the link."""
    link = tmp_path / "real++"
    retarget(link, need("clang++"))
    monkeypatch.setenv("CXX", str(write_script(tmp_path / "c++", f'exec "{link}" "$@"')))
    assert outcome(cpu(IS_CLANG)) == (2, "built")
    retarget(link, need("g++"))
    assert outcome(cpu(IS_CLANG)) == (1, "built")


def test_inner_wrapper_adds_a_flag(tmp_path, monkeypatch):
    def inner(value):
        return write_script(tmp_path / "inner++", f'exec g++ -DVALUE={value} "$@"')

    monkeypatch.setenv("CXX", str(write_script(tmp_path / "outer++", f'exec {inner(1)} "$@"')))
    assert assert_noticed(lambda: inner(2), returning("VALUE")) == f"{tmp_path}/inner++ changed"


def test_script_finds_another_compiler_on_a_new_path(tmp_path, monkeypatch):
    for folder, program in (("a", "g++"), ("b", "clang++")):
        write_script(tmp_path / folder / "chosen++", f'exec {need(program)} "$@"')
    path = os.environ["PATH"]
    monkeypatch.setenv("CXX", str(write_script(tmp_path / "c++", 'exec chosen++ "$@"')))
    monkeypatch.setenv("PATH", f"{tmp_path}/a:{path}")
    assert_noticed(lambda: monkeypatch.setenv("PATH", f"{tmp_path}/b:{path}"), IS_CLANG)


@pytest.mark.nvcc
def test_nvcc_follows_its_variables_and_its_host_compiler(tmp_path, monkeypatch):
    host, source = tmp_path / "g++", returning("VALUE * __GNUC__")
    retarget(host, need("g++-12"))
    monkeypatch.setenv("NVCC_CCBIN", str(host))
    for value, expected in [(1, (12, "built")), (2, (24, "built")), (1, (12, "hit"))]:
        monkeypatch.setenv("NVCC_APPEND_FLAGS", f"-DVALUE={value}")
        assert outcome(cuda(source)) == expected
    retarget(host, need("g++-11"))
    assert outcome(cuda(source)) == (11, "built")


@pytest.mark.parametrize("way", ["flag", "response file", "wrapper"])
def test_native_build_stays_on_its_own_cpu(tmp_path, monkeypatch, way):
    flags = ["-march=native"]
    if way == "response file":
        flags = [f"@{write(tmp_path / 'flags', flags[0])}"]
    elif way == "wrapper":
        script = write_script(tmp_path / "c++", f'exec g++ {flags.pop()} "$@"')
        monkeypatch.setenv("CXX", str(script))
    first = cpu(returning(1), extra_cflags=flags)
    assert run_child(returning(1), ON_ANOTHER_CPU.format(flags)) == "1 built"
    again = jitcu.build_info(cpu(returning(1), extra_cflags=flags))
    assert (again.cached, again.path) == (True, first.lib_path)


def test_portable_build_is_shared_between_cpus():
    cpu(returning(1))
    assert run_child(returning(1), ON_ANOTHER_CPU.format([])) == "1 hit"
