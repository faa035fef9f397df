"""The two kinds of load: host functions in a shared object, and kernels for a backend's launcher."""

import ctypes
from collections.abc import Mapping, Sequence

from jitcu_core import _native
from jitcu_core._cache import Export, Record
from jitcu_core._codegen import write_function_units, write_kernel_units
from jitcu_core._interface import Backend, ElementType, launcher_of
from jitcu_core._request import LoadKind, Opened, Request, Unit
from jitcu_core._system import read_needs
from jitcu_core.errors import JitcuError


class _Functions(LoadKind):
    loader, other_loader, plan_method, launched = "load_ops", "load_kernels", "plan", False

    def default_toolchain(self, backend: Backend) -> str:
        return backend.default_toolchain

    def element_types(self, backend: Backend) -> Mapping[str, ElementType]:
        return backend.element_types

    def suffix(self, backend: Backend) -> str:
        return ".so"

    def write_units(
        self, request: Request, paths: Sequence[str]
    ) -> tuple[list[Unit], list[Export]]:
        return write_function_units(request, paths)

    def read_needs(self, image: bytes) -> tuple[list[str], list[str]]:
        return read_needs(image)

    def open(self, path: str, record: Record, backend: Backend, shared: bool) -> Opened:
        if "__asan_init" in record.undefined and not hasattr(ctypes.CDLL(None), "__asan_init"):
            # Its runtime would end the process on finding that it was not loaded first.
            raise JitcuError(
                f'Cannot load "{record.name}": it is built with AddressSanitizer. Start Python with '
                "LD_PRELOAD set to that runtime, which `c++ -print-file-name=libasan.so` names."
            )
        return Opened(handle=_native.open_library(path, shared))


class _Kernels(LoadKind):
    loader, other_loader, plan_method, launched = "load_kernels", "load_ops", "plan_kernels", True

    def default_toolchain(self, backend: Backend) -> str:
        return launcher_of(backend).default_toolchain

    def element_types(self, backend: Backend) -> Mapping[str, ElementType]:
        own = launcher_of(backend).element_types
        return backend.element_types if own is None else own

    def suffix(self, backend: Backend) -> str:
        return launcher_of(backend).suffix

    def write_units(
        self, request: Request, paths: Sequence[str]
    ) -> tuple[list[Unit], list[Export]]:
        return write_kernel_units(request, paths)

    def read_needs(self, image: bytes) -> tuple[list[str], list[str]]:
        return [], []

    def open(self, path: str, record: Record, backend: Backend, shared: bool) -> Opened:
        return Opened(kernels=launcher_of(backend).open(path))


FUNCTIONS: LoadKind = _Functions()
KERNELS: LoadKind = _Kernels()


def kind_of(record: Record) -> LoadKind:
    return KERNELS if record.launched else FUNCTIONS
