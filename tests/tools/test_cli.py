"""The `jitcu` command."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import quickstart
from optional import need
from support import ARCHES, cached, cpu, returning

import jitcu
from jitcu._cli import main
from jitcu_cuda.device import driver
from jitcu_cuda.nvcc.find import find_nvcc


@pytest.fixture
def run(cache, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        assert main(arguments) == status
        out, err = capsys.readouterr()
        return err if status else out

    return run


@pytest.mark.parametrize(
    "command", [[sys.executable, "-m", "jitcu"], [Path(sys.executable).with_name("jitcu")]]
)
def test_both_spellings_run(command, cache):
    out = subprocess.run(
        [*command, "cache", "list"], capture_output=True, text=True, check=True
    ).stdout
    assert out == f"0 builds, 0 B of 10.0 GiB, in {cache}\n"
    assert not cache.exists()


@pytest.mark.nvcc
@pytest.mark.skipif(not ARCHES, reason="with a GPU, the target is detected")
def test_a_build_without_a_target_names_the_flag(run):
    Path("add.cu").write_text(quickstart.CUDA)
    assert run("build", "add.cu", status=1).endswith("arches= is --arch.\n")


def test_doctor_warns_that_torch_npu_needs_cann(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch_npu", None)
    assert "only beside CANN" in json.loads(run("doctor", "--json"))["backends"]["ascend"]["reason"]


def test_doctor_says_what_works_and_why_not(run, monkeypatch, cache):
    monkeypatch.setenv("CUDA_HOME", "/nowhere")
    monkeypatch.delenv("CUDACXX", raising=False)
    report = json.loads(run("doctor", "--json"))
    assert report["toolchains"]["cxx"]["ok"]
    assert "version" in report["toolchains"]["cxx"]["reason"]
    assert not report["toolchains"]["nvcc"]["ok"]
    assert report["runtime"]["cache"] == {"ok": True, "reason": str(cache)}
    assert "no  nvcc             CUDA_HOME is set, and /nowhere/bin/nvcc is not" in run("doctor")
    assert jitcu.backends()["cpu"].can_build
    assert "/nowhere/bin/nvcc" in jitcu.backends()["cuda"].can_build.reason


@pytest.mark.nvcc
@pytest.mark.parametrize(("release", "is_ok"), [((11, 8), False), ((99, 0), True)])
def test_doctor_holds_nvcc_against_the_driver(run, monkeypatch, release, is_ok):
    monkeypatch.setenv("CUDACXX", find_nvcc().command[0])  # so the search cannot pass over it
    monkeypatch.setattr(driver, "version", lambda: release)
    monkeypatch.setattr(driver, "devices", lambda: driver.Devices((90,), ("H100",)))
    nvcc = json.loads(run("doctor", "--json"))["toolchains"]["nvcc"]
    assert nvcc["ok"] == is_ok and "nvcc release" in nvcc["reason"]
    assert ("the driver supports 11.8. Upgrade the driver" in nvcc["reason"]) != is_ok


def test_build_warms_the_cache_and_writes_a_bundle(run):
    Path("inc").mkdir()
    Path("inc/n.h").write_text("#define BASE 40\n")
    Path("k.cpp").write_text(returning("BASE + A + B", '#include "n.h"'))
    arguments = ("build", "k.cpp", "-I", "inc", "-DA", "-D", "B=1")
    assert run(*arguments).startswith("Built in")
    assert run(*arguments, "-o", "out/k.jitcu").startswith("Cached")
    assert jitcu.load_bundle("out/k.jitcu").value() == 42
    assert cached(cpu("k.cpp", name="k", extra_include_paths=["inc"], defines={"A": 1, "B": 1}))
    assert "Functions: value" in run("inspect", "out/k.jitcu")


def test_inspect_says_why_the_last_load_rebuilt(run):
    header = Path("n.h").absolute()
    header.write_text("#define N 1\n")
    source = returning("N", f'#include "{header}"')
    cpu(source)
    assert "Why built: the cache has no build of this name" in run("inspect", "ops")
    header.write_text("#define N 2\n")
    assert f"Outdated:  {header} changed" in run("inspect", "ops")
    cpu(source)
    assert json.loads(run("inspect", "ops", "--json"))["reason"] == f"{header} changed"
    cpu(source, options="--opt-level 1")
    assert "options (opt_level)" in run("inspect", "ops")
    assert "-O1" in run("inspect", "ops", "--log")
    assert "has no PTX" in run("inspect", "ops", "--ptx", status=1)
    with pytest.raises(jitcu.CompilationError):
        cpu("oops", name="failed")
    assert "'failed'. The choices are: ops." in run("inspect", "failed", status=1)


@pytest.mark.nvcc
def test_inspect_shows_resources_ptx_and_sass(run):
    need("cuobjdump")
    need("nvdisasm")
    Path("add.cu").write_text(quickstart.CUDA)
    run("build", "add.cu", "--arch", "90a", "--arch", "80", "-o", "add.jitcu")
    rows = [line.split() for line in run("inspect", "add").splitlines() if "add_kernel(" in line]
    assert sorted((row[0], int(row[1]) > 0, row[2:6]) for row in rows) == [
        (target, True, ["0"] * 4) for target in ("sm_80", "sm_90a")
    ]
    assert ".target sm_90a" in run("inspect", "add", "--ptx")
    assert "FADD" in run("inspect", "add.jitcu", "--sass")


def test_cache_list_prune_and_clear(run, cache):
    libs = {name: cpu(returning(1), name=name) for name in ("a", "b", "c", "d")}
    cpu(returning(1), name="a")
    notes = cache / "cached_ops" / "a" / "notes.txt"
    notes.write_text("mine")

    def listed():
        return json.loads(run("cache", "list", "--json"))

    assert [row["name"] for row in listed()] == ["a", "d", "c", "b"]
    assert run("cache", "prune").startswith("Removed 0 builds")
    run("cache", "prune", "--max-size", str(sum(row["bytes"] for row in listed()[:3])))
    run("cache", "clear", "c")
    run("cache", "clear", "")
    assert [row["name"] for row in listed()] == ["a", "d"]
    assert run("cache", "clear").startswith("Removed 2 builds")
    assert (listed(), notes.read_text(), libs["b"].value()) == ([], "mine", 1)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["build", "absent.cpp"], "No such source file"),
        (["build", "bad.cpp"], "bad.cpp:1:"),
        (["build", "bad.cpp", "-o", "bad.cpp"], "is one of the sources"),
        (["build", "bad.txt"], "Give --backend"),
        (["build", "bad.cpp", "--backend", "cpuu"], "Did you mean 'cpu'"),
        (["build", "bad.cpp", "--lib", "nope"], "jitcu: There is no external library 'nope'"),
        (["inspect", "nothing"], "has no finished build of 'nothing'"),
        (["inspect", "bad.cpp"], "not a jitcu bundle"),
        (["cache", "prune", "--max-size", "lots"], "such as 500M"),
    ],
)
def test_a_mistake_gets_a_message_and_status_1(run, arguments, words):
    Path("bad.cpp").write_text("oops\n")
    assert words in run(*arguments, status=1)
