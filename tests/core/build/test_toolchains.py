"""Finding compilers, choosing targets, and the runtimes that built code meets."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from kernels import no_toolkit  # noqa: F401
from optional import need
from support import OPS, cached, cpu, cuda, returning, run_python, write_script

import jitcu
from jitcu_cuda import toolkit
from jitcu_cuda.device import driver
from jitcu_cuda.nvcc.find import find_nvcc, probe_nvcc
from jitcu_cuda.nvrtc.find import find_nvrtc
from jitcu_cuda.targets import parse_targets, runs_on
from jitcu_cuda.tiles.cutile.toolchain import CuTileToolchain

GCC_MAJOR = returning("__GNUC__")


@pytest.fixture
def no_settings(monkeypatch):
    for name in ("CXX", "CUDACXX", "CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX", "NVCC_CCBIN"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.delenv("CUDAHOSTCXX", raising=False)


@pytest.fixture(scope="module")
def real_toolkit():
    probe = probe_nvcc(find_nvcc())
    major, minor = re.search(r"release (\d+)\.(\d+)", probe.version).groups()
    return Path(probe.facts["root"]), int(major), int(minor)


def only_on_path(folder, monkeypatch, *names):
    folder.mkdir(exist_ok=True)
    for name in names:
        (folder / name).symlink_to(need(name))
    monkeypatch.setenv("PATH", str(folder))


def test_cxx_is_a_program_or_a_command(monkeypatch):
    monkeypatch.setenv("CXX", need("g++-11"))
    assert cpu(GCC_MAJOR).value() == 11
    monkeypatch.setenv("CXX", f"env {need('clang++')} -DEXTRA=5")
    assert cpu(returning("EXTRA * __clang__")).value() == 5
    monkeypatch.setenv("CXX", "absent++")
    with pytest.raises(jitcu.ToolchainNotFoundError, match=r"CXX is 'absent\+\+'"):
        cpu(GCC_MAJOR)


def test_clang_serves_where_there_is_no_gcc(tmp_path, monkeypatch, no_settings):
    only_on_path(tmp_path / "bin", monkeypatch, "clang++", "ld")
    assert cpu(returning("__clang__")).value() == 1
    (tmp_path / "bin/clang++").unlink()
    with pytest.raises(jitcu.ToolchainNotFoundError, match=r"Tried: CXX \(unset\); PATH"):
        cpu(GCC_MAJOR)


@pytest.mark.usefixtures("no_toolkit")
def test_the_order_in_which_nvcc_is_sought(tmp_path, monkeypatch):
    roots = ["cudacxx", "home", "path", "on-path", "site/nvidia/cu13", "site/nvidia/cu9", "conda"]
    roots += ["prefix", "usual/cuda", "usual/cuda-12.10", "usual/cuda-12.9"]
    programs = [write_script(tmp_path / root / "bin/nvcc", "") for root in roots]
    only_on_path(programs[3].parent, monkeypatch, "g++")
    settings = {"CUDACXX": programs[0], "CUDA_HOME": tmp_path / "home"}
    settings |= {"CUDA_PATH": tmp_path / "path", "CONDA_PREFIX": tmp_path / "conda"}
    for name, value in settings.items():
        monkeypatch.setenv(name, str(value))

    explicit = list(settings)[:3]
    for program in programs:
        assert find_nvcc().command == (str(program),)
        program.unlink()
        if explicit:  # a setting that is wrong is not passed over
            with pytest.raises(jitcu.ToolchainNotFoundError, match=f"{explicit[0]} is set"):
                find_nvcc()
            monkeypatch.delenv(explicit.pop(0))
    with pytest.raises(jitcu.ToolchainNotFoundError) as caught:
        cuda(GCC_MAJOR, arches=90)
    places = ['build "ops" for cuda', "CUDA_HOME (unset)", "PATH (no nvcc)", "cu13/bin/nvcc"]
    places += ["conda/bin/nvcc", "cuda-12.9/bin/nvcc", "pip install"]
    assert [place for place in places if place not in str(caught.value)] == []


def install(root, *files):
    for file in files:
        write_script(root / file, "")
    return root


@pytest.mark.usefixtures("no_toolkit")
def test_the_order_in_which_nvrtc_is_sought(tmp_path, monkeypatch):
    roots = ["home", "path", "site/nvidia/cu13", "site/nvidia/cuda_nvrtc", "conda", "prefix"]
    roots += ["usual/cuda", "module", "usual/cuda-12.10", "usual/cuda-12.9"]
    libraries = [write_script(tmp_path / root / "lib64/libnvrtc.so.13", "") for root in roots]
    (tmp_path / "links").mkdir()
    (tmp_path / "links/nvcc").symlink_to(write_script(tmp_path / "module/bin/nvcc", ""))
    settings = {"CUDA_HOME": "home", "CUDA_PATH": "path", "CONDA_PREFIX": "conda", "PATH": "links"}
    for name, folder in settings.items():
        monkeypatch.setenv(name, str(tmp_path / folder))
    for library in libraries:
        assert find_nvrtc().command == (str(library),)
        library.unlink()
        library.symlink_to("gone")
    with pytest.raises(jitcu.ToolchainNotFoundError, match=r"(?s)CUDA_HOME \(none in.*pip install"):
        jitcu.load_kernels("k", "__global__ void k() {}", backend="cuda", arches=90)


@pytest.mark.usefixtures("no_toolkit")
def test_nvrtc_is_found_behind_a_wrapper_of_nvcc(tmp_path, monkeypatch):
    root = install(tmp_path / "sdk", "bin/nvcc", "lib64/libnvrtc.so.12")
    write_script(tmp_path / "wrappers/nvcc", f'export A=1\nexec ccache "{root}/bin/nvcc" "$@"')
    monkeypatch.setenv("PATH", str(tmp_path / "wrappers"))
    assert find_nvrtc().command == (f"{root}/lib64/libnvrtc.so.12",)


WITH_WHEELS = """
import sys, jitcu
from jitcu_cuda import toolkit
from jitcu_cuda.nvcc.find import find_nvcc
from jitcu_cuda.nvrtc.find import find_nvrtc
toolkit._DEFAULT_ROOTS = toolkit._OTHER_ROOTS = ()  # no setting can hide /usr/local/cuda
sys.path, sys.prefix = [sys.argv[1]], sys.argv[1] + "/prefix"
for find in (find_nvrtc, lambda: find_nvcc("/bin/sh")):
    try:
        print(find().command[0])
    except jitcu.ToolchainNotFoundError as error:
        print(str(error).splitlines()[-1])
"""


def found_with_wheels(site, driver_env):
    """The NVRTC and the nvcc that a process finds, or its advice on each."""
    unset = dict.fromkeys(["CUDACXX", "CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"])
    return run_python(WITH_WHEELS, site, env=driver_env | unset | {"PATH": "/nowhere"}).split("\n")


def test_the_driver_decides_between_cuda_12_and_13(tmp_path, mock_driver):
    new = ["nvidia/cu13/lib/libnvrtc.so.13", "nvidia/cu13/bin/nvcc"]
    old = ["nvidia/cuda_nvrtc/lib/libnvrtc.so.12", "prefix/bin/nvcc"]
    install(tmp_path, *new)
    nvrtc, nvcc = found_with_wheels(tmp_path, mock_driver(12, 4))
    assert "pip install nvidia-cuda-nvrtc-cu12~=" in nvrtc and "conda install" in nvcc
    install(tmp_path, *old)
    for major, expected in [(12, old), (13, new)]:
        found = found_with_wheels(tmp_path, mock_driver(major, 4))
        assert found == [f"{tmp_path}/{path}" for path in expected]


@pytest.mark.parametrize(
    ("major", "torchs_wheel", "for_nvrtc", "for_nvcc"),
    [
        (12, "runtime_cu12-12.6.77", "nvidia-cuda-cccl-cu12~=12.6.0", "cuda-version=12.6"),
        (13, "runtime_cu12-12.6.77", "nvidia-cuda-cccl-cu12~=12.6.0", "nvidia-nvvm~=13.0.0"),
        (12, "runtime_cu12-12.1.105", "nvidia-cuda-cccl-cu12~=12.4.0", "cuda-version=12.1"),
        (13, "runtime-13.5.76", "nvidia-cuda-cccl~=13.3 ", "nvidia-nvvm~=13.5.0"),
        (13, "runtime-13.2.51", "nvidia-cuda-nvrtc~=13.2.0", "nvidia-cuda-crt~=13.2.0"),
    ],
)
def test_the_recipes_fit_the_driver_and_torch(
    tmp_path, mock_driver, major, torchs_wheel, for_nvrtc, for_nvcc
):
    for folder in ("nvidia", f"nvidia_cuda_{torchs_wheel}.dist-info"):
        (tmp_path / folder).mkdir()
    nvrtc, nvcc = found_with_wheels(tmp_path, mock_driver(major, 8))
    assert for_nvrtc in nvrtc and for_nvcc in nvcc


@pytest.mark.usefixtures("no_toolkit")
def test_a_toolkit_of_the_same_release_completes_nvrtcs_headers(tmp_path, monkeypatch):
    wheel = install(tmp_path / "site/nvidia/cu13", "lib/libnvrtc.so.13", "include/nvrtc.h")
    install(tmp_path / "usual/cuda", "lib64/libcudart.so.12", "include/cuda.h")
    runtime = f"lib/{os.uname().machine}-linux-gnu/libcudart.so.13"
    module = install(tmp_path / "odd [1] *", "bin/nvcc", runtime, "targets/x86/include/cccl/a.h")
    (tmp_path / "usual/cuda-13.0").symlink_to(module)
    monkeypatch.setenv("PATH", str(module / "bin"))
    headers = f"{module}/targets/x86/include"
    assert find_nvrtc().identity == (f"{wheel}/include", headers, f"{headers}/cccl")


@pytest.mark.usefixtures("no_toolkit")
def test_an_older_cuda_home_hides_no_tool_of_the_wheels(tmp_path, monkeypatch):
    (tmp_path / "site/cuda/tile").mkdir(parents=True)
    roots = ["site/nvidia/cu13", "home", "conda", "usual/cuda", "usual/cuda-13.1"]
    roots = [install(tmp_path / root, "bin/tileiras", "bin/nvdisasm") for root in roots]
    monkeypatch.setenv("CUDA_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("CONDA_PREFIX", str(tmp_path / "conda"))
    monkeypatch.setenv("PATH", "/nowhere")
    for root in roots:
        assert CuTileToolchain().find({"keep_sass": False}).command == (f"{root}/bin/tileiras",)
        assert toolkit.find_tool("nvdisasm") == f"{root}/bin/nvdisasm"
        shutil.rmtree(root)
    assert toolkit.find_tool("nvdisasm") is None
    with pytest.raises(jitcu.ToolchainNotFoundError, match=r"(?s)CUDA_HOME.*nvidia-cuda-tileiras"):
        CuTileToolchain().find({"keep_sass": False})


@pytest.mark.usefixtures("no_toolkit")
def test_the_nvcc_that_tileiras_brings_is_passed_over_beside_older_headers(tmp_path, monkeypatch):
    nvcc = write_script(tmp_path / "site/nvidia/cu13/bin/nvcc", "")
    (tmp_path / "site/nvidia_cuda_nvcc-13.5.37.dist-info").mkdir()
    headers = tmp_path / "site/nvidia_cuda_crt-13.0.88.dist-info"
    headers.mkdir()
    monkeypatch.setenv("PATH", "/nowhere")
    with pytest.raises(jitcu.ToolchainNotFoundError, match=r"is 13\.5 and nvidia-cuda-crt 13\.0"):
        find_nvcc("/bin/sh")
    headers.rename(tmp_path / "site/nvidia_cuda_crt-13.5.79.dist-info")
    assert find_nvcc("/bin/sh").command == (str(nvcc),)


@pytest.mark.nvcc
def test_nvcc_from_wheels(real_toolkit, tmp_path, monkeypatch, no_settings):
    real, major, _ = real_toolkit
    root = tmp_path / "site packages/nvidia" / f"cu{major}"
    (root / "bin").mkdir(parents=True)
    (root / "lib").mkdir()
    for path in [*(real / "bin").iterdir(), real / "nvvm", real / "include"]:
        (root / path.relative_to(real)).symlink_to(path)
    # The wheels have lib/ for lib64/, and no unversioned names.
    for pattern in ("libcudart_static.a", "libcudadevrt.a", "libcudart.so.*"):
        for path in (real / ("lib64" if (real / "lib64").exists() else "lib")).glob(pattern):
            (root / "lib" / path.name).symlink_to(path)
    only_on_path(tmp_path / "bin", monkeypatch, "g++", "gcc", "as", "ld")
    monkeypatch.syspath_prepend(tmp_path / "site packages")

    source = returning("CUDART_VERSION / 1000", "__global__ void k() {}")
    for flags in ([], ["-cudart=shared", "-lcudart"]):
        lib = cuda(source, extra_cuda_cflags=flags)
        compile_, link = jitcu.build_info(lib).commands
        assert lib.value() == major and compile_[0] == f"{root}/bin/nvcc"
        assert {word for word in link if word.startswith("-L")} == {f"-L{root}/lib"}


@pytest.mark.nvcc
def test_a_link_to_nvcc_leads_to_its_own_toolkit(real_toolkit, tmp_path, monkeypatch, no_settings):
    (tmp_path / "nvcc").symlink_to(real_toolkit[0] / "bin/nvcc")
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    assert cuda(returning("__CUDACC_VER_MAJOR__")).value() == real_toolkit[1]


@pytest.mark.nvcc
def test_a_host_compiler_that_is_too_new(real_toolkit, tmp_path, monkeypatch, no_settings):
    gcc, older = need("g++"), need("g++-11")
    body = f"""
    case "$*" in *-###*) {gcc} "$@" 2>&1 | sed 's/^gcc version [0-9]*/gcc version 99/'; exit;; esac
    exec {gcc} -U__GNUC__ -D__GNUC__=99 "$@"
    """
    write_script(tmp_path / "g++", body)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    fix = rf"Fix: .*release {real_toolkit[1]}.*gcc version 99.*later than \d+.*NVCC_CCBIN"
    with pytest.raises(jitcu.CompilationError, match=fix):
        cuda(GCC_MAJOR)
    monkeypatch.setenv("NVCC_CCBIN", older)
    assert cuda(GCC_MAJOR).value() == 11


@pytest.mark.nvcc
def test_ccbin_outranks_the_variables_and_may_be_clang(monkeypatch):
    monkeypatch.setenv("NVCC_CCBIN", "absent++")
    with pytest.raises(jitcu.ToolchainNotFoundError, match=r"NVCC_CCBIN is 'absent\+\+'"):
        cuda(GCC_MAJOR)
    flags = ["-ccbin", need("clang++"), "-DN=(2 + 3)"]
    source = returning("N * __clang__", OPS + "__global__ void k() {}")
    assert cuda(source, extra_cuda_cflags=flags).value() == 5


@pytest.mark.nvcc
def test_nvccs_flag_variables_reach_the_build_and_the_key(monkeypatch):
    monkeypatch.setenv("NVCC_PREPEND_FLAGS", "-DA=10 -arch=sm_86")
    for number in (1, 2):
        monkeypatch.setenv("NVCC_APPEND_FLAGS", f"-DB={number}")
        assert cuda(returning("A + B + __CUDA_ARCH_LIST__"), arches=None).value() == 870 + number


@pytest.mark.parametrize(
    ("spelling", "targets"),
    [
        (90, "sm_90"),
        (8.6, "sm_86"),
        ("90a", "sm_90a"),
        ("sm_100a", "sm_100a"),
        ("SM120f", "sm_120f"),
        ("9.0+PTX", "compute_90 sm_90"),
        ("compute_90", "compute_90"),
        ("8.0;9.0a 8.0", "sm_80 sm_90a"),
        (["10.0", 80], "sm_100 sm_80"),
        ("Hopper", "compute_90 sm_90"),
        ("Rubin", "compute_107 sm_107"),
        ("Pascal", "compute_61 sm_60 sm_61"),
        ("Blackwell+Tegra;Ampere+Tegra+PTX", "compute_87 sm_110 sm_87"),
    ],
)
def test_target_spellings(spelling, targets):
    assert parse_targets(spelling, "arches") == tuple(targets.split())


@pytest.mark.parametrize("spelling", ["9", (9, 0), "h100", "90b", "sm_", "9.00", "9٠", "90$(id)"])
def test_what_is_no_target_is_refused(spelling):
    with pytest.raises(ValueError, match=r"arches holds .* not a GPU target"):
        parse_targets(spelling, "arches")


@given(st.integers(3, 20), st.integers(0, 9), st.sampled_from(["", "a", "f"]), st.booleans())
def test_all_spellings_of_a_target_agree(major, minor, suffix, ptx):
    name, tail = f"{major}{minor}{suffix}", "+PTX" * ptx
    expected = (f"compute_{name}",) * ptx + (f"sm_{name}",)
    for spelling in (name + tail, f"sm_{name}{tail}", f"{major}.{minor}{suffix}{tail}", expected):
        assert parse_targets(spelling, "arches") == expected
    assert all(runs_on(target, 10 * major + minor) for target in expected)
    assert runs_on(expected[0], 10 * major + 10) == (ptx and not suffix)


def test_where_targets_come_from(mock_driver):
    code = """
    import os, pytest
    from jitcu_cuda.targets import choose_targets
    assert choose_targets(None, []) == ("sm_86", "sm_90a")
    os.environ["TORCH_CUDA_ARCH_LIST"] = "7.5;8.0+PTX"
    assert choose_targets(None, []) == ("compute_80", "sm_75", "sm_80")
    assert choose_targets(None, ["-arch=sm_89"]) == ()
    assert choose_targets([89], []) == ("sm_89",)
    os.environ["TORCH_CUDA_ARCH_LIST"] = "fast"
    with pytest.raises(ValueError, match="TORCH_CUDA_ARCH_LIST holds 'fast'"):
        choose_targets(None, [])
    """
    run_python(code, env=mock_driver(13, 0) | {"MOCK_GPUS": "86 90 90"})


@pytest.mark.parametrize(
    ("env", "reason"),
    [
        ({"MOCK_GPUS": "86 90"}, "Mock 0 (sm_86), Mock 1 (sm_90)"),
        ({"MOCK_GPUS": ""}, "no GPU is visible"),
        ({"MOCK_INIT_STATUS": 100}, "the NVIDIA driver reports MOCK_ERROR: it failed"),
        ({"MOCK_GPUS": "00"}, "cuDeviceGetAttribute failed with MOCK_ERROR: it failed"),
    ],
)
def test_gpus_are_found_without_torch_or_cuda_python(mock_driver, env, reason):
    code = """
    import sys
    sys.modules["torch"] = sys.modules["cuda"] = None
    import jitcu
    from jitcu_cuda.backend import CudaBackend
    print(CudaBackend().can_run().reason)
    try:
        print(*CudaBackend().targets(None, {}))
    except jitcu.BackendUnavailableError as error:
        print(error)
    """
    status, targets = run_python(code, env=mock_driver(13, 0) | env).split("\n")
    assert status == reason
    assert ("sm_86 sm_90a" if "sm_" in reason else f"{reason}. Pass arches=") in targets


@pytest.mark.nvcc
def test_a_suffix_reaches_nvcc_and_separates_entries(monkeypatch):
    source = """
    __global__ void k() {
    #if defined(__CUDA_ARCH_FEAT_SM90_ALL) || defined(__CUDA_ARCH_FEAT_SM100_ALL)
      asm volatile("// specific");
    #endif
    }
    """
    for arch in ("90", "90a", "100a"):
        info = jitcu.build_info(cuda(source, arches=[arch], keep_ptx=True))
        assert [kernel.target for kernel in info.kernels] == [f"sm_{arch}"]
        assert ("// specific" in info.artifacts[0].read_text()) == arch.endswith("a")
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "9.0a")
    assert cached(cuda(source, arches=None, keep_ptx=True))


# One m64n8k16 product. Without swizzling, an operand is 8x8 tiles of 128 bytes each.
WARPGROUP_MMA = r"""
#include <cuda_fp16.h>
__device__ uint64_t describe(const half* tiles) {
  const uint64_t address = __cvta_generic_to_shared(tiles), along_k = 128, along_rows = 256;
  return (address & 0x3ffff) >> 4 | along_k >> 4 << 16 | along_rows >> 4 << 32;
}
__device__ int tiled(int i) { return i / 128 * 128 + i % 16 / 8 * 64 + i / 16 % 8 * 8 + i % 8; }
__global__ void product(float* c, const half* a, const half* b) {
  __shared__ __align__(256) half sa[64 * 16], sb[8 * 16];
  const int t = threadIdx.x;
  for (int i = t; i < 64 * 16; i += 128) sa[tiled(i)] = a[i];
  sb[tiled(t)] = b[t];
  asm volatile("fence.proxy.async;" ::: "memory");
  __syncthreads();
  float d[4] = {};
  asm volatile(
      "{\n.reg .pred p;\nsetp.ne.b32 p, 1, 0;\nwgmma.fence.sync.aligned;\n"
      "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0,%1,%2,%3}, %4, %5, p, 1, 1, 0, 0;\n"
      "wgmma.commit_group.sync.aligned;\nwgmma.wait_group.sync.aligned 0;\n}"
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
      : "l"(describe(sa)), "l"(describe(sb))
      : "memory");
  const int row = t / 32 * 16 + t % 32 / 4, column = t % 4 * 2;
  for (int i = 0; i < 4; ++i) c[(row + i / 2 * 8) * 8 + column + i % 2] = d[i];
}
extern "C" void multiply(Stream stream, float* c, const half* a, const half* b) {
  product<<<1, 128, 0, stream>>>(c, a, b);
}
"""


@pytest.mark.nvcc
def test_detection_on_hopper_builds_warpgroup_mma(mock_driver):
    code = """
    import sys, jitcu
    lib = jitcu.load_ops("ops", sys.argv[1], backend="cuda")
    print(*(kernel.target for kernel in jitcu.build_info(lib).kernels))
    """
    assert run_python(code, OPS + WARPGROUP_MMA, env=mock_driver(99, 0)) == "sm_90a"


@pytest.mark.gpu
def test_detection_on_hopper_runs_warpgroup_mma():
    import torch

    if torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("warpgroup MMA needs a Hopper GPU")
    lib = cuda(OPS + WARPGROUP_MMA, arches=None)
    generator = torch.Generator().manual_seed(0)
    a, b = (torch.randint(-8, 9, (rows, 16), generator=generator).float() for rows in (64, 8))
    c = torch.zeros(64, 8, device="cuda")
    lib.multiply(c, a.half().cuda(), b.half().cuda())
    assert jitcu.build_info(lib).targets == ("sm_90a",) and torch.equal(c.cpu(), a @ b.T)


MOCK_DRIVER = r"""
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
int init_calls;
int cuDriverGetVersion(int* v) { *v = atoi(getenv("MOCK_VERSION")); return 0; }
int cuInit(unsigned flags) { ++init_calls; return atoi(getenv("MOCK_INIT_STATUS") ?: "0"); }
int cuDeviceGetCount(int* count) { *count = (strlen(getenv("MOCK_GPUS")) + 1) / 3; return 0; }
int cuDeviceGet(int* device, int index) { *device = index; return 0; }
int cuDeviceGetName(char* name, int size, int device) { snprintf(name, size, "Mock %d", device); return 0; }
int cuDeviceGetAttribute(int* value, int what, int device) {
  const int capability = atoi(getenv("MOCK_GPUS") + 3 * device);
  *value = what == 75 ? capability / 10 : capability % 10;
  return capability ? 0 : 999;
}
int cuGetErrorName(int status, const char** name) { *name = "MOCK_ERROR"; return 0; }
int cuGetErrorString(int status, const char** text) { *text = "it failed"; return 0; }
int cuGetProcAddress_v2(const char* name, void** found, int version, long flags, int* status) {
  *found = dlsym(dlopen("libcuda.so.1", RTLD_NOW), name);
  return 0;
}
"""
LOAD_EACH = """
import ctypes, json, sys, jitcu
results = []
for arches in json.loads(sys.argv[1]):
    try:
        lib = jitcu.load_ops("ops", "__global__ void k() {}", backend="cuda", arches=arches)
        results.append(" ".join(jitcu.build_info(lib).targets))
    except jitcu.BackendUnavailableError as error:
        results.append(str(error))
mock = ctypes.CDLL("libcuda.so.1")
print(json.dumps([*results, ctypes.c_int.in_dll(mock, "init_calls").value]))
"""


@pytest.fixture(scope="module")
def mock_driver(tmp_path_factory):
    """The environment of a process whose driver has one sm_90 GPU and supports a given release."""
    folder = tmp_path_factory.mktemp("driver")
    command = [need("gcc"), "-shared", "-fPIC", "-xc", "-", "-Wl,-soname,libcuda.so.1"]
    subprocess.run(
        [*command, "-o", folder / "libcuda.so.1"], input=MOCK_DRIVER.encode(), check=True
    )
    return lambda major, minor: {
        "LD_LIBRARY_PATH": folder,
        "MOCK_GPUS": "90",
        "MOCK_VERSION": major * 1000 + minor * 10,
    }


def load_each(arches, env):
    return json.loads(run_python(LOAD_EACH, json.dumps(arches), env=env))


@pytest.mark.nvcc
def test_a_driver_of_an_earlier_minor_release(real_toolkit, mock_driver, tmp_path):
    root, major, _ = real_toolkit
    # No driver is a minor release behind an x.0 toolkit, so this nvcc claims to be x.99.
    body = f"""
    case "$*" in *--dryrun*)
      {root}/bin/nvcc "$@" 2>&1 | sed 's/VER_MINOR__=[0-9]*/VER_MINOR__=99/'; exit;;
    esac
    exec {root}/bin/nvcc "$@"
    """
    env = mock_driver(major, 1) | {"CUDACXX": write_script(tmp_path / "nvcc", body)}
    default, ptx, other_gpu, started = load_each([None, "compute_90", "80+PTX"], env)
    assert default == "sm_90a" and started == 1
    for message in (ptx, other_gpu):
        assert f"built with CUDA {major}.99 and the driver supports {major}.1" in message
        assert 'arches=["90"]' in message


@pytest.mark.nvcc
def test_a_driver_of_an_earlier_major_release_and_a_new_enough_one(real_toolkit, mock_driver):
    _, major, minor = real_toolkit
    message, _ = load_each(["compute_90"], mock_driver(major - 1, 8))
    assert f"CUDA {major}.{minor} and the driver supports {major - 1}.8. Upgrade" in message
    assert load_each(["compute_90"], mock_driver(major, minor)) == ["compute_90", 0]


DRIVER_API = """
#include <cuda.h>
#include <string.h>
extern "C" int driver_version(void*) {
  int version = 0;
  return cuDriverGetVersion(&version) == CUDA_SUCCESS ? version : -1;
}
extern "C" bool is_named(void*, int status, const char* expected) {
  const char* name = nullptr;
  cuGetErrorName(CUresult(status), &name);
  return !strcmp(name, expected);
}
"""
TENSOR_MAP = """
extern "C" int encode(void*, float* data, unsigned rows) {
  alignas(128) CUtensorMap map;
  const cuuint64_t shape[] = {64, 64}, strides[] = {64 * sizeof(float)};
  const cuuint32_t box[] = {32, rows}, steps[] = {1, 1};
  return cuTensorMapEncodeTiled(&map, CU_TENSOR_MAP_DATA_TYPE_FLOAT32, 2, data, shape, strides, box,
      steps, CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_NONE,
      CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
}
"""


@pytest.mark.nvcc
def test_the_driver_api_loads_and_fails_cleanly_without_a_driver():
    if driver.library():
        pytest.skip("this machine has a driver")
    lib = cuda(DRIVER_API + TENSOR_MAP, extra_ldflags=["-lcuda"])
    assert lib.driver_version() == -1 and lib.encode(None, 8) == 100
    assert lib.is_named(100, "CUDA_ERROR_NO_DEVICE")


@pytest.mark.nvcc
def test_the_driver_api_reaches_the_driver_that_is_there(mock_driver):
    code = """
    import sys, jitcu
    print(jitcu.load_ops("ops", sys.argv[1], backend="cuda", arches=90).driver_version())
    """
    assert run_python(code, DRIVER_API, env=mock_driver(99, 1)) == "99010"


@pytest.mark.gpu
def test_the_driver_api_needs_no_flag():
    import torch

    if torch.cuda.get_device_capability() < (9, 0):
        pytest.skip("tensor maps need a Hopper GPU or a later one")
    lib, data = cuda(DRIVER_API + TENSOR_MAP), torch.zeros(64, 64, device="cuda")
    major, minor = driver.version()
    assert lib.driver_version() == 1000 * major + 10 * minor
    assert lib.encode(data, 8) == 0 and lib.encode(data, 1000) == 1  # a box has at most 256 rows
    assert lib.is_named(1, "CUDA_ERROR_INVALID_VALUE")


OPENMP = """
#include <omp.h>
extern "C" long total(void*, long n, int* seen) {
  long sum = 0;
  #pragma omp parallel for reduction(+ : sum) schedule(static)
  for (long i = 0; i < n; ++i) { sum += i; seen[omp_get_thread_num() % 64] = 1; }
  return sum;
}
"""


def test_openmp_beside_torchs_runtime():
    code = """
    import json, os, sys, warnings, torch, jitcu
    torch.set_num_threads(3)
    torch.ones(1 << 22).sum()
    results = []
    for number, compiler in enumerate(sys.argv[2:]):
        os.environ["CXX"] = compiler
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            lib = jitcu.load_ops(f"omp{number}", sys.argv[1], backend="cpu", extra_cflags=["-fopenmp"])
        seen = torch.zeros(64, dtype=torch.int32)
        total = lib.total(1000, seen)
        results.append([total, int(seen.sum()), "".join(str(item.message) for item in caught)])
    print(json.dumps(results))
    """
    compilers = map(need, ["g++", "clang++", "g++"])
    env = {"OMP_NUM_THREADS": 5, "MKL_NUM_THREADS": None}
    gcc, clang, gcc_again = json.loads(run_python(code, OPENMP, *compilers, env=env))
    assert gcc == gcc_again == [499500, 3, ""]
    assert clang[0] == 499500 and clang[1] > 1
    assert re.search("runtime libomp.* already has libgomp.* Set CXX", clang[2])


NEW_RUNTIME = """
#include <condition_variable>
#include <sstream>
void wait(std::condition_variable& event, std::unique_lock<std::mutex>& lock) { event.wait(lock); }
extern "C" long value(void*) { std::ostringstream text; text << 1.25 << 7; return text.str().size(); }
"""


def test_a_cxx_runtime_older_than_the_compilers(tmp_path, no_settings):
    image = cpu(NEW_RUNTIME).lib_path.read_bytes()
    newest = max(re.findall(rb"GLIBCXX_3\.4\.\d\d\0", image))
    asked = [need("g++"), "-print-file-name=libstdc++.so.6"]
    runtime = Path(subprocess.check_output(asked, text=True).strip()).read_bytes()
    old = tmp_path / "libstdc++.so.6"
    old.write_bytes(runtime.replace(newest, newest.lower()))
    code = """
    import ast, re, sys, jitcu
    built = []
    with jitcu.post_compile_hook(built.append):
        try:
            jitcu.load_ops("ops", sys.argv[1], backend="cpu")
        except jitcu.JitcuError as error:
            print(error)
            remedy = ast.literal_eval(re.search(r"extra_ldflags=(\\[.*?\\])", str(error))[1])
        print(jitcu.load_ops("ops", sys.argv[1], backend="cpu", extra_ldflags=remedy).value(), len(built))
    """
    message, outcome = run_python(code, NEW_RUNTIME, env={"LD_PRELOAD": old}).split("\n")
    assert f"needs {newest[:-1].decode()}, which the runtime in use, {old}, lacks" in message
    assert outcome == "5 1"


def test_openmp_runtimes_that_would_abort_are_refused(tmp_path):
    intel = tmp_path / "libiomp5.so"
    subprocess.run([need("gcc"), "-shared", "-xc", os.devnull, "-o", intel], check=True)
    code = """
    import sys, jitcu
    try:
        jitcu.load_ops("ops", sys.argv[1], backend="cpu", extra_cflags=["-fopenmp"])
    except jitcu.JitcuError as error:
        print(error)
    """
    message = run_python(code, OPENMP, env={"LD_PRELOAD": intel, "CXX": need("clang++")})
    assert re.search(r"runtime libomp.* already has libiomp5\.so", message)


def test_a_link_that_the_quick_linker_fails_goes_to_the_default_one(tmp_path, monkeypatch):
    write_script(tmp_path / "ld.gold", f"touch '{tmp_path}/tried'; exit 1")
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setenv("COMPILER_PATH", str(tmp_path))
    lib = cpu(returning(7))
    assert (lib.value(), (tmp_path / "tried").exists()) == (7, True)
    assert "-fuse-ld=gold" not in jitcu.build_info(lib).commands[-1]


def test_a_compiler_that_is_replaced_is_probed_again(tmp_path, monkeypatch):
    link = tmp_path / "c++"
    monkeypatch.setenv("CXX", str(link))
    for major in (11, 12):
        link.unlink(missing_ok=True)
        link.symlink_to(need(f"g++-{major}"))
        for edit in range(2):
            lib = cpu(returning(f"__GNUC__ + 0 * {edit}"))
            assert lib.value() == major
            assert jitcu.build_info(lib).toolchain_version.startswith(f"gcc version {major}.")
