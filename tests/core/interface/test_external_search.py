"""The search for external libraries and the flags that it gives, on made-up install trees."""

import os
import subprocess
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from optional import need
from plugin_support import fresh_registry, plugin
from support import cached, cpu, cuda, returning

import jitcu
from jitcu.core.externals import resolve_externals
from jitcu_core import ExternalLib, FoundLib, package_folders, register_plugin
from jitcu_core._interface.external_lib import find_library
from jitcu_core._interface.registry import get_registry

NVSHMEM_VARIABLES = ("NVSHMEM_HOME", "NVSHMEM_DIR", "NVSHMEM_PREFIX")
NVSHMEM_WHEEL = ("include/nvshmem.h", "lib/libnvshmem_host.so.3", "lib/libnvshmem_device.a")


def tree(root, *files):
    for name in files:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def library(name="demo", **attributes):
    return type("Demo", (ExternalLib,), {"name": name, **attributes})()


@pytest.fixture
def site(tmp_path, monkeypatch):
    """The only site-packages of a machine that has none of the built-in libraries."""
    fresh_registry(monkeypatch)
    for found in get_registry().libraries.values():
        for variable in found.env_vars:
            monkeypatch.delenv(variable, raising=False)
        if found.folders:
            found.folders = (str(tmp_path / "usual"),)
    monkeypatch.syspath_prepend(tmp_path / "site")
    monkeypatch.setattr(
        "jitcu_core._interface.external_lib.package_folders",
        lambda name: [path for path in package_folders(name) if path.startswith(str(tmp_path))],
    )
    return tmp_path / "site"


def test_search_order(site, tmp_path, monkeypatch):
    def found(path=None):
        return resolve_externals({"nvshmem": path})[0].root

    assert tree(tmp_path / "usual", *NVSHMEM_WHEEL) == found()
    assert tree(site / "nvidia/nvshmem", *NVSHMEM_WHEEL) == found()
    for variable in reversed(NVSHMEM_VARIABLES):
        monkeypatch.setenv(variable, str(tree(tmp_path / variable, *NVSHMEM_WHEEL)))
        assert found() == tmp_path / variable
    given_path = tree(tmp_path / "given", *NVSHMEM_WHEEL)
    assert found(given_path) == found(str(given_path)) == given_path


def test_paths_may_be_relative_or_in_the_home(site, tmp_path, monkeypatch):
    root = tree(tmp_path / "copy", *NVSHMEM_WHEEL)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    assert [resolve_externals({"nvshmem": p})[0].root for p in ("copy", "~/copy")] == [root, root]


@pytest.mark.parametrize("origin", ["external_libs", "NVSHMEM_DIR"])
@pytest.mark.parametrize(
    ("files", "problem"),
    [
        ((), "no such directory"),
        (NVSHMEM_WHEEL[1:], "no nvshmem.h in include"),
        (NVSHMEM_WHEEL[:2], "no libnvshmem_device.so"),
    ],
)
def test_wrong_explicit_path_is_an_error(site, tmp_path, monkeypatch, origin, files, problem):
    tree(site / "nvidia/nvshmem", *NVSHMEM_WHEEL)
    wrong = tree(tmp_path / "wrong", *files)
    if origin != "external_libs":
        monkeypatch.setenv(origin, str(wrong))
    with pytest.raises(jitcu.JitcuError) as caught:
        resolve_externals({"nvshmem": wrong if origin == "external_libs" else None})
    assert f"{wrong} (given in {origin}): {problem}" in str(caught.value)


def test_miss_lists_every_place_and_what_to_install(site, tmp_path):
    tree(site / "nvidia/nvshmem", "include/nvshmem.h")
    with pytest.raises(RuntimeError) as caught:
        cuda(returning(1), external_libs=["nvshmem"])
    _, *places, advice = (line.strip() for line in str(caught.value).splitlines())
    assert places[:3] == [f"{variable} (unset)" for variable in NVSHMEM_VARIABLES]
    assert places[3].startswith(f"{site}/nvidia/nvshmem (no libnvshmem_host.so")
    assert places[4:] == [f"{tmp_path}/usual (no such directory)"]
    assert "pip install nvidia-nvshmem-cu13" in advice
    assert "set NVSHMEM_HOME or pass external_libs={'nvshmem': path}" in advice


def test_incomplete_package_is_passed_over(site, tmp_path):
    tree(site / "nvidia/nvshmem", "include/nvshmem.h")
    usual = tree(tmp_path / "usual", *NVSHMEM_WHEEL)
    assert resolve_externals(["nvshmem"])[0].root == usual


def test_resolve_externals_has_the_original_attributes(site):
    root = tree(site / "nvidia/nvshmem", *NVSHMEM_WHEEL)
    (found,) = resolve_externals(["nvshmem"])
    assert vars(found) == {
        "name": "nvshmem",
        "root": root,
        "include_paths": [root / "include"],
        "lib_paths": [root / "lib"],
        "link_libs": ["-l:libnvshmem_host.so.3", "-lnvshmem_device"],
        "extra_cuda_cflags": ["-rdc=true"],
    }
    assert resolve_externals(None) == resolve_externals([]) == resolve_externals({}) == []


@pytest.mark.parametrize(
    ("spec", "error", "message"),
    [
        (["nvshemm"], KeyError, "Did you mean 'nvshmem'"),
        (["fftw"], KeyError, "cublas, cutlass, nccl, nvshmem, openmp"),
        ([7], KeyError, "no external library 7"),
        ({"nvshmem": True}, TypeError, "must be a path or None, not True"),
        ({"nvshmem": "a\0b"}, jitcu.JitcuError, "no such directory"),
        ({"openmp": "/usr"}, jitcu.JitcuError, "comes with the compiler, so it takes no path"),
    ],
)
def test_bad_requests(spec, error, message):
    with pytest.raises(error, match=message):
        resolve_externals(spec)


@pytest.mark.parametrize(
    ("name", "where", "headers", "libraries"),
    [
        ("cublas", "site/nvidia/cu13", "include", "lib"),
        ("cublas", "site/nvidia/cublas", "include", "lib"),
        ("cublas", "usual", "targets/x86_64-linux/include", "targets/x86_64-linux/lib"),
        ("nccl", "site/nvidia/nccl", "include", "lib"),
        ("nccl", "usual", "include", f"lib/{os.uname().machine}-linux-gnu"),
        ("nvshmem", "usual", "include/nvshmem_13", "lib/x86_64-linux-gnu/nvshmem/13"),
        ("nvshmem", "usual", "include", "lib64"),
    ],
)
def test_layouts(site, tmp_path, name, where, headers, libraries):
    wanted = get_registry().library(name)
    files = [f"{libraries}/lib{link}.so.13" for link in wanted.links]
    root = tree(tmp_path / where, f"{headers}/{wanted.header}", *files)
    found = find_library(wanted)
    assert root / headers in found.include_paths
    assert found.files == tuple(root / file for file in files)


def test_cutlass_brings_its_utilities(site):
    files = ("include/cutlass/cutlass.h", "tools/util/include/cutlass/util/host_tensor.h")
    root = tree(site / "cutlass_library/source", *files)
    (found,) = resolve_externals("cutlass")
    assert found.include_paths == [root / "include", root / "tools/util/include"]
    assert found.link_libs == found.lib_paths == []


def test_usual_folders_take_variables_and_wildcards(tmp_path, monkeypatch):
    demo = library(header="demo.h", folders=("$DEMO_UNSET", "$DEMO_PREFIX/demo-*"))
    monkeypatch.setenv("DEMO_PREFIX", str(tmp_path / "[odd] *name"))
    with pytest.raises(jitcu.JitcuError, match=r"DEMO_UNSET \(unset\)\n.*demo-\* \(no such dir"):
        find_library(demo)
    for version in ("9.0", "10.1"):
        newest = tree(tmp_path / f"[odd] *name/demo-{version}", "include/demo.h")
    tree(tmp_path / "[odd] *name/demo-11.0", "README")
    found = find_library(demo)
    assert (found.root, found.origin) == (newest, "a usual folder")


def test_which_file_stands_for_a_link_name(tmp_path):
    demo = library(links=("c++",))
    tree(tmp_path, "lib/libc++abi.so", "lib/libc++.so.99.debug")
    (tmp_path / "lib/libc++.so.98").symlink_to("gone")
    for name in ("libc++.a", "libc++.so.3", "libc++.so"):
        tree(tmp_path, f"lib/{name}")
        assert find_library(demo, tmp_path).files == (tmp_path / "lib" / name,)


@given(st.lists(st.lists(st.integers(0, 200), min_size=1, max_size=3), min_size=1, max_size=5))
def test_highest_version_wins(versions):
    def name(version):
        return f"lib/libdemo.so.{'.'.join(map(str, version))}"

    with tempfile.TemporaryDirectory() as folder:
        root = tree(Path(folder), *map(name, versions))
        assert find_library(library(links=("demo",)), root).files == (root / name(max(versions)),)


def test_path_that_the_loader_would_split_is_refused(tmp_path):
    with pytest.raises(jitcu.JitcuError, match="path with ':'"):
        find_library(library(links=("demo",)), tree(tmp_path / "a:b", "lib/libdemo.so"))


def test_search_starts_no_process(site, monkeypatch):
    tree(site / "nvidia/nvshmem", *NVSHMEM_WHEEL)
    for name in ("fork", "posix_spawn", "system"):
        monkeypatch.delattr(os, name)
    monkeypatch.delattr(subprocess, "Popen")
    assert [found.name for found in resolve_externals(["nvshmem", "openmp"])] == [
        "nvshmem",
        "openmp",
    ]


def test_examine_may_be_replaced(tmp_path, monkeypatch):
    def examine(self, root):
        if not (root / "VERSION").exists():
            return "no VERSION file"
        return FoundLib(name="demo", root=root, cflags=(f"-DV={(root / 'VERSION').read_text()}",))

    fresh_registry(monkeypatch)
    register_plugin(plugin(jitcu_external_libs=[library(examine=examine)]))
    with pytest.raises(jitcu.JitcuError, match="no VERSION file"):
        cpu(returning("V"), external_libs={"demo": tmp_path})
    (tmp_path / "VERSION").write_text("12")
    assert cpu(returning("V"), external_libs={"demo": tmp_path}).value() == 12


def build_wheel_like(root, name, number):
    """Like NVSHMEM's wheel: a versioned shared object, and an archive that alone uses it."""
    gcc, lib = need("gcc"), tree(root, f"include/{name}.h") / "lib"
    lib.mkdir(exist_ok=True)
    (root / f"include/{name}.h").write_text(f'extern "C" int {name}_outer();\n')

    def compile_(text, *flags):
        command = [gcc, "-fPIC", "-x", "c", "-", *flags]
        subprocess.run(command, input=text, text=True, cwd=lib, check=True)

    shared = f"lib{name}_host.so.3"
    compile_(
        f"int {name}_inner() {{ return 100; }}", "-shared", f"-Wl,-soname,{shared}", "-o", shared
    )
    outer = f"int {name}_inner(); int {name}_outer() {{ return {name}_inner() + {number}; }}"
    compile_(outer, "-c", "-o", "outer.o")
    subprocess.run(["ar", "rcs", f"lib{name}_device.a", "outer.o"], cwd=lib, check=True)


@pytest.mark.parametrize("load", [cpu, pytest.param(cuda, marks=pytest.mark.nvcc)])
def test_declared_library_links_and_loads(load, tmp_path, monkeypatch):
    name, root = f"demo_{load.__name__}", tmp_path / "my libs, 库"
    root = root if load is cpu else tmp_path / "my libs 库"  # nvcc splits its inputs at commas
    declared = library(
        header=f"{name}.h",
        links=(f"{name}_host", f"{name}_device"),
        cflags=("-DFOR_ALL=10",),
        settings={"extra_cuda_cflags": ("-rdc=true", "-DFOR_NVCC=1000")},
    )
    fresh_registry(monkeypatch)
    register_plugin(plugin(jitcu_external_libs=[declared]))
    head = f"#include <{name}.h>\n#ifndef __CUDACC_RDC__\n#define FOR_NVCC 0\n#endif"
    source = returning(f"{name}_outer() + FOR_ALL + FOR_NVCC", head)
    arguments = {"external_libs": {"demo": root}, "extra_ldflags": ["-Wl,--as-needed"]}
    for_nvcc = 1000 * (load is cuda)

    build_wheel_like(root, name, 1)
    assert load(source, **arguments).value() == 111 + for_nvcc
    assert cached(load(source, **arguments))
    if load is cpu:
        (root / "lib" / f"lib{name}_host.so.3").unlink()  # it is mapped, so not to be overwritten
        build_wheel_like(root, name, 2)
        assert load(source, **arguments).value() == 112


def test_further_libraries_of_its_folder_link_by_name(tmp_path, monkeypatch):
    build_wheel_like(tmp_path, "extra", 5)
    fresh_registry(monkeypatch)
    register_plugin(plugin(jitcu_external_libs=[library(links=("extra_host",))]))
    source = returning("extra_outer()", "#include <extra.h>")
    lib = cpu(source, external_libs={"demo": tmp_path}, extra_ldflags=["-lextra_device"])
    assert lib.value() == 105


@pytest.mark.nvcc
def test_runtime_beside_cublas_does_not_displace_the_toolkit(site):
    root = site / "nvidia/cu13"
    build_wheel_like(root, "blas", 0)
    for name in ("libcublas.so.13", "libcublasLt.so.13"):
        (root / "lib" / name).symlink_to("libblas_host.so.3")
    (root / "include/cublas_v2.h").write_text("")
    (root / "include/only_here.h").write_text('extern "C" int blas_inner();\n')
    (root / "include/cuda_runtime.h").write_text("#error another toolkit's header\n")
    (root / "lib/libcudart_static.a").write_text("another toolkit's runtime")
    lib = cuda(returning("blas_inner()", "#include <only_here.h>"), external_libs=["cublas"])
    assert lib.value() == 100
