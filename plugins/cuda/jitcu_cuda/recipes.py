"""Says how to install the CUDA that fits this machine's driver and the torch at hand.

The commands name NVIDIA's wheels one by one, at the release of those that torch brought. pip then
has nothing to replace. The cuda-toolkit package would not do, since torch may pin another of it.
"""

import glob
import os

from jitcu_core import package_folders
from jitcu_cuda.device import driver

_WHEELS = {
    # In CUDA 12 the nvcc wheel has headers and ptxas, but no nvcc.
    12: ("cuda-nvrtc-cu12", "cuda-runtime-cu12", "cuda-cccl-cu12", "cuda-nvcc-cu12"),
    13: ("cuda-nvrtc", "cuda-runtime", "cuda-cccl", "cuda-crt", "cuda-nvcc", "nvvm"),
}
_DEFAULT_RELEASES = {12: "12.8", 13: "13.0"}


def nvrtc_advice() -> str:
    has_cuda_12_torch = _installed_release(12) and not _installed_release(13)
    major = 13 if driver.supports(13) and not has_cuda_12_torch else 12
    return f"Install NVRTC and CUDA's headers with `{pip_command(major)}`."


def nvcc_advice() -> str:
    if driver.supports(13):
        return f"Install nvcc with `{pip_command(13)}`."
    release = _installed_release(12) or _DEFAULT_RELEASES[12]
    return (
        "This driver needs CUDA 12, whose wheels have no nvcc. Install it with NVIDIA's installer, "
        "or with `conda install -c conda-forge cuda-nvcc-impl cuda-cudart-dev cuda-cccl "
        f"cuda-version={release}`."
    )


def pip_command(major: int) -> str:
    release = _installed_release(major) or _DEFAULT_RELEASES[major]
    versions = dict.fromkeys(_WHEELS[major], f"{release}.0")
    if release == "12.1":
        versions["cuda-cccl-cu12"] = "12.4.0"  # that of 12.1 lacks <cuda/std/...>
    if major == 13 and release not in ("13.0", "13.1", "13.2"):
        versions["cuda-cccl"] = "13.3"  # from there on, its numbers are CCCL's own
    return "pip install " + " ".join(
        f"nvidia-{name}~={number}" for name, number in versions.items()
    )


def wheel_release(site: str, name: str) -> str:
    """The release of a wheel such as "cuda-nvcc" in a site-packages folder, as "13.0", or ""."""
    found = glob.glob(f"{glob.escape(site)}/nvidia_{name.replace('-', '_')}-*.dist-info")
    return ".".join(found[0].rsplit("-", 2)[1].split(".")[:2]) if found else ""


def _installed_release(major: int) -> str:
    """Every CUDA build of torch from pip brings the runtime's wheel, so it need not be imported."""
    name = "cuda-runtime-cu12" if major == 12 else "cuda-runtime"
    for folder in package_folders("nvidia"):
        release = wheel_release(os.path.dirname(folder), name)
        if release.startswith(f"{major}."):
            return release
    return ""
