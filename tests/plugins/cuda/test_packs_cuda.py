"""Packs for GPUs, made without one: their targets, the second toolchain, and the tile languages."""

import shutil

import pytest
from kernels import no_toolkit, nvrtc  # noqa: F401
from optional import need
from pack_support import index_of, no_packs_left, serve  # noqa: F401
from tile_languages import import_file, load, meta

import jitcu
from jitcu_cuda.device import driver

SOURCE = '#include <cuda_fp16.h>\n#include "../n.h"\ntemplate <class T> __global__ void f(T* x) { *x = N; }'


def kernels(folder, **arguments):
    return jitcu.load_kernels("targets", folder / "src/k.cu", backend="cuda", **arguments)


@pytest.fixture(scope="module")
def project(nvrtc, tmp_path_factory):  # noqa: F811
    folder = tmp_path_factory.mktemp("project")
    (folder / "src").mkdir()
    (folder / "src/k.cu").write_text(SOURCE), (folder / "n.h").write_text("#define N 2\n")
    with jitcu.record(folder / "p", arches=[80, 86, "90a", "compute_90", "Ascend910B1"]):
        kernels(folder)["f<half>"]
    return folder


def with_gpus(monkeypatch, *capabilities):
    found = driver.devices()._replace(
        names=("Fake",) * len(capabilities), capabilities=capabilities
    )
    monkeypatch.setattr(driver, "devices", lambda: found)
    monkeypatch.setattr(driver, "version", lambda: (99, 0))


@pytest.mark.parametrize(
    ("gpus", "target"),
    [
        ((80,), "sm_80"),
        ((89,), "sm_86"),
        ((90, 90), "sm_90a"),
        ((120,), "compute_90"),
        ((80, 86), "sm_80"),
        ((75,), None),
        ((80, 90), None),
    ],
)
def test_the_best_target_that_fits_every_gpu(project, gpus, target, tmp_path, monkeypatch, serve):  # noqa: F811
    folder = shutil.copytree(project, tmp_path / "moved")
    with_gpus(monkeypatch, *gpus)
    serve(folder / "p")
    if target is None:
        with pytest.raises(jitcu.JitcuError, match=rf"and this GPU is sm_{gpus[0]}"):
            kernels(folder)
        return
    mod = kernels(folder)
    assert jitcu.build_info(mod).targets == (target,)
    assert mod["f<half>"]._signature.late_entry.record.targets == [target]


def test_no_toolkit_is_needed_and_named_arches_are_kept_to(project, tmp_path, serve, no_toolkit):  # noqa: F811
    folder = shutil.copytree(project, tmp_path / "moved")
    serve(folder / "p")
    assert {tuple(build["files"]) for build in index_of(folder / "p")["builds"]} == {
        ("source 0/../n.h",)
    }
    assert jitcu.build_info(kernels(folder, arches=86)).targets == ("sm_86",)
    with pytest.raises(jitcu.JitcuError, match="arches: sm_89 here, and sm_86 in the pack"):
        kernels(folder, arches=89)
    (folder / "n.h").write_text("#define N 3\n")
    with pytest.raises(jitcu.JitcuError, match=r"n\.h differs"):
        kernels(folder, arches=86)


def test_a_recording_with_no_gpu_and_no_targets_says_where_they_go(project, tmp_path, monkeypatch):
    with_gpus(monkeypatch)
    refusal = pytest.raises(jitcu.BackendUnavailableError, match=r"(?s)which GPU.*pack --arch")
    with refusal, jitcu.record(tmp_path / "p"):
        kernels(project)


def test_a_source_that_a_further_target_cannot_take(nvrtc, tmp_path):  # noqa: F811
    source = "#if __CUDA_ARCH__ == 750\n#error too old\n#endif\n__global__ void f() {}"
    with jitcu.record(tmp_path / "p", arches=["90a", 75]):
        with pytest.raises(jitcu.CompilationError, match="for sm_75, which the pack is to cover"):
            jitcu.load_kernels("new", source, backend="cuda", toolchain="nvrtc")
        jitcu.load_kernels("new", source, backend="cuda", toolchain="nvrtc", arches="90a")
    assert [build["targets"] for build in index_of(tmp_path / "p")["builds"]] == [["sm_90a"]]


@pytest.mark.nvcc
@pytest.mark.slow
def test_a_pack_remembers_that_nvcc_was_needed(nvrtc, tmp_path, serve):  # noqa: F811
    source = (
        "#include <vector>\nstd::vector<int> on_host();\n__global__ void f(float* x) { *x = 1; }"
    )
    with jitcu.record(tmp_path / "p", arches="90a"):
        jitcu.load_kernels("second", source, backend="cuda")
    assert not any(build["files"] for build in index_of(tmp_path / "p")["builds"])
    serve(tmp_path / "p")
    info = jitcu.build_info(jitcu.load_kernels("second", source, backend="cuda"))
    assert info.toolchain == "nvcc" and "nvrtc gave" in info.toolchain_reason


PROGRAMS = {
    "cutile": """
import cuda.tile as ct
BY = 2

@ct.kernel
def scale(x):
    ct.store(x, (0,), ct.load(x, (0,), (16,)) * BY)
""",
    "cutedsl": """
from cutlass import cute
import cuda.bindings.driver as cuda
BY = 2

@cute.kernel
def kernel(x: cute.Tensor):
    x[0] = x[0] * BY

@cute.jit
def scale(x: cute.Tensor, stream: cuda.CUstream):
    kernel(x).launch(grid=(1, 1, 1), block=(1, 1, 1), stream=stream)
""",
}


@pytest.mark.slow
@pytest.mark.parametrize("language", ["cutile", pytest.param("cutedsl", marks=pytest.mark.nvcc)])
def test_a_tile_function_is_matched_by_what_it_traces_to(language, tmp_path, monkeypatch, serve):  # noqa: F811
    need(language)

    def load_from(folder, text, example):
        (tmp_path / folder).mkdir()
        module = import_file(tmp_path / folder / "packed_tiles.py", text, monkeypatch)
        return load(language, module.scale, example, arches=None, options="--generate-line-info")

    with_gpus(monkeypatch, 90)
    with jitcu.record(tmp_path / "p", arches=[100] if language == "cutile" else None):
        load_from("first", PROGRAMS[language], meta())
    serve(tmp_path / "p")
    monkeypatch.setattr("subprocess.Popen", None)
    monkeypatch.setattr("jitcu_cuda.tiles.cutile.toolchain._places", tuple)
    assert jitcu.build_info(load_from("moved", PROGRAMS[language], meta())).targets == ("sm_90a",)
    for folder, text, example in [
        ("edited", PROGRAMS[language].replace("BY = 2", "BY = 3"), meta()),
        ("matrix", PROGRAMS[language], meta(1024)),
    ]:
        with pytest.raises(jitcu.JitcuError, match="the function gives other code here"):
            load_from(folder, text, example)
