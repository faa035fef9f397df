"""Says where to look for each library, and which flags it needs."""

import dataclasses
import os
from pathlib import Path
from types import MappingProxyType

from jitcu_core import ExternalLib, FoundLib

_PREFIXES = ("$CONDA_PREFIX", "/usr/local", "/usr")
_TOOLKITS = ("$CUDA_HOME", "$CUDA_PATH", "/usr/local/cuda", "/opt/cuda")


class _CudaLibrary(ExternalLib):
    # Conda keeps a toolkit's files under targets/.
    include_dirs: tuple[str, ...] = ("include", "targets/*/include")
    lib_dirs: tuple[str, ...] = (*ExternalLib.lib_dirs, "targets/*/lib")

    def examine(self, root: Path) -> FoundLib | str:
        found = super().examine(root)
        if isinstance(found, str):
            return found
        # A folder that also holds a CUDA runtime's headers must be searched after nvcc's own, as
        # the two versions may differ. The CUDA 13 wheels all unpack into one such folder.
        shared = [path for path in found.include_paths if os.path.exists(f"{path}/cuda_runtime.h")]
        return dataclasses.replace(
            found,
            include_paths=tuple(path for path in found.include_paths if path not in shared),
            cflags=(*found.cflags, *(f"-idirafter{path}" for path in shared)),
        )


class Nvshmem(_CudaLibrary):
    name = "nvshmem"
    header = "nvshmem.h"
    links = ("nvshmem_host", "nvshmem_device")
    env_vars = ("NVSHMEM_HOME", "NVSHMEM_DIR", "NVSHMEM_PREFIX")
    packages = ("nvidia/nvshmem",)
    folders = ("/usr/local/nvshmem", "/opt/nvshmem", *_PREFIXES)
    include_dirs = (*_CudaLibrary.include_dirs, "include/nvshmem_*")
    lib_dirs = (*_CudaLibrary.lib_dirs, "lib/*-linux-gnu/nvshmem/*")
    # Without -rdc the link still succeeds, but kernels see NVSHMEM's state uninitialised.
    settings = MappingProxyType({"extra_cuda_cflags": ("-rdc=true",)})
    install_hint = "Install it with `pip install nvidia-nvshmem-cu13` (-cu12 for CUDA 12)."


class Cublas(_CudaLibrary):
    name = "cublas"
    header = "cublas_v2.h"
    links = ("cublas", "cublasLt")
    env_vars = ("CUBLAS_HOME",)
    packages = ("nvidia/cu[0-9]*", "nvidia/cublas")
    folders = (*_TOOLKITS, *_PREFIXES)
    install_hint = "Install it with `pip install nvidia-cublas` (nvidia-cublas-cu12 for CUDA 12)."


class Nccl(_CudaLibrary):
    name = "nccl"
    header = "nccl.h"
    links = ("nccl",)
    env_vars = ("NCCL_HOME", "NCCL_ROOT")
    packages = ("nvidia/nccl",)
    folders = ("/usr/local/nccl", "/opt/nccl", *_TOOLKITS, *_PREFIXES)
    install_hint = "Install it with `pip install nvidia-nccl-cu13` (-cu12 for CUDA 12)."


class Cutlass(_CudaLibrary):
    name = "cutlass"
    header = "cutlass/cutlass.h"
    env_vars = ("CUTLASS_HOME", "CUTLASS_PATH", "CUTLASS_DIR")
    packages = ("cutlass_library/source",)
    folders = ("/usr/local/cutlass", "/opt/cutlass", *_PREFIXES)
    include_dirs = ("include", "tools/util/include")
    install_hint = "Install its headers with `pip install --no-deps nvidia-cutlass`."


class OpenMp(ExternalLib):
    name = "openmp"
    cflags = ("-fopenmp",)
    ldflags = ("-fopenmp",)
