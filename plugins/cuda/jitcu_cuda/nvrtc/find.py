"""Finds NVRTC and the headers that go with it."""

import functools
import os
import sys
from collections.abc import Iterator, Sequence

from jitcu_core import Compiler, ToolchainNotFoundError, package_folders
from jitcu_cuda import toolkit
from jitcu_cuda.nvrtc.binding import Nvrtc

INSTALL_HINT = '`pip install "cuda-toolkit[nvrtc,cudart,crt,cccl]"`'
_LIBRARY_FOLDERS = ("lib64", "lib", "lib/*-linux-gnu")
_HEADER_FOLDERS = ("include", "targets/*/include")
_CUDA_12_WHEELS = ("cuda_runtime", "cuda_cccl", "cuda_nvcc")


def find_nvrtc() -> Compiler:
    """Its `identity` is the folders of CUDA's headers."""
    roots = list(_roots())
    for origin, root in roots:
        if found := _matches(
            root, [f"{folder}/libnvrtc.so.[1-9][0-9]" for folder in _LIBRARY_FOLDERS]
        ):
            library = max(found)
            folders = _header_folders(root, library[-2:], [other for _, other in roots])
            return Compiler((library,), origin, identity=folders)
    tried = "; ".join(f"{origin} (none in {root})" for origin, root in roots)
    raise ToolchainNotFoundError(
        f"NVRTC was not found.\nTried: {tried}.\nInstall it with {INSTALL_HINT}, set CUDA_HOME to a "
        'toolkit that has it, or pass toolchain="nvcc".'
    )


def _roots() -> Iterator[tuple[str, str]]:
    for variable in ("CUDA_HOME", "CUDA_PATH"):  # a toolkit may lack NVRTC, so these are not final
        if value := os.environ.get(variable):
            yield variable, os.path.abspath(value)
    for root in (*toolkit.wheel_roots(), *package_folders("nvidia/cuda_nvrtc")):
        yield "NVIDIA's wheels", root
    for prefix in dict.fromkeys(filter(None, [os.environ.get("CONDA_PREFIX"), sys.prefix])):
        yield "conda or Python prefix", prefix
    for root in ("/usr/local/cuda", "/opt/cuda"):
        yield "usual folder", root


def _matches(root: str, patterns: Sequence[str]) -> list[str]:
    return [path for pattern in patterns for path in toolkit.matches(root, pattern)]


def _header_folders(own: str, major: str, roots: Sequence[str]) -> tuple[str, ...]:
    """Those beside NVRTC. Headers come in several wheels, so a toolkit may fill a gap."""
    if os.path.basename(own) == "cuda_nvrtc":
        folders = _matches(os.path.dirname(own), [f"{name}/include" for name in _CUDA_12_WHEELS])
    else:
        folders = _matches(own, _HEADER_FOLDERS)
    runtimes = [f"{folder}/libcudart.so.{major}" for folder in _LIBRARY_FOLDERS]
    for root in roots:
        if root != own and _matches(root, runtimes):
            folders += _matches(root, _HEADER_FOLDERS)[:1]
    nested = (path for folder in folders for path in (folder, f"{folder}/cccl"))
    return tuple(dict.fromkeys(filter(os.path.isdir, nested)))


@functools.cache
def load_nvrtc(path: str) -> Nvrtc:
    try:
        return Nvrtc(path)
    except OSError as error:
        raise ToolchainNotFoundError(
            f"NVRTC does not load: {error}. Reinstall it with {INSTALL_HINT}."
        ) from error
