"""The slow half of a launch: loading the code on a device, and saying why the driver refused."""

import ctypes
import functools
import math
import threading
from collections.abc import Sequence, Set
from typing import Any

from jitcu_core import JitcuError, KernelError, Launcher, LaunchShape, NativeKernel
from jitcu_cuda.device import contexts
from jitcu_cuda.kernels import file as kernel_file
from jitcu_cuda.targets import runs_on

# As in launch.c.
_MAX_DEVICES, _NOT_READY, _NOT_A_TILE_SHAPE, _BROKEN_RULE, _WIDE_TILE_GRID = 64, -1, -2, -3, -4
_DRIVER_FUNCTIONS = (
    "cuCtxGetCurrent",
    "cuCtxGetDevice",
    "cuCtxPushCurrent_v2",
    "cuCtxPopCurrent_v2",
    "cuLaunchKernel",
    "cuLaunchKernelEx",
)
# CUdevice_attribute; y and z follow each x.
_MAX_THREADS, _MAX_BLOCK_X, _MAX_GRID_X, _MAJOR, _MINOR, _MAX_SHARED = 1, 2, 5, 75, 76, 97
# CUfunction_attribute
_THREADS, _STATIC_SHARED, _DYNAMIC_SHARED, _LARGE_CLUSTERS = 0, 1, 8, 14
_ADVICE = {
    **dict.fromkeys(
        (700, 710, 715, 716, 719),
        " An earlier kernel may be at fault; CUDA_LAUNCH_BLOCKING=1 finds it.",
    ),
    1: " Check the grid, block and cluster against the kernel's own attributes.",
    400: " Check that the stream belongs to the arrays' device.",
    720: " All blocks of a cooperative launch must be resident at once. Use a smaller grid.",
    912: " Use a smaller cluster, or the size that the kernel declares.",
}


class _Loaded(ctypes.Structure):
    _fields_ = (
        ("context", ctypes.c_void_p),
        ("function", ctypes.c_void_p),
        ("shared_bytes", ctypes.c_longlong),
    )


class _State(ctypes.Structure):
    _fields_ = (("driver", ctypes.c_void_p), ("on", _Loaded * _MAX_DEVICES))


class _TileState(_State):
    _fields_ = (  # type: ignore[assignment]
        ("rules", ctypes.POINTER(ctypes.c_longlong)),
        ("slots", ctypes.POINTER(ctypes.c_longlong)),
        ("rule_count", ctypes.c_int),
        ("slot_count", ctypes.c_int),
    )


class CudaLauncher(Launcher):
    default_toolchain = "nvrtc"
    suffix = kernel_file.SUFFIX
    entry_code = kernel_file.ENTRY_CODE

    def is_kernel(self, specifiers: Set[str]) -> bool:
        return "__global__" in specifiers

    def open(self, path: str) -> Sequence[NativeKernel | None]:
        from jitcu_cuda._launch import address, tile_address

        module = _Module(kernel_file.read(path))
        tile = module.file.tile
        kernels: list[NativeKernel | None] = []
        for index, types in enumerate(module.file.types):
            kernel = _TileKernel(module, tile) if tile else _Kernel(module, index)
            described = [(name.encode(), *facts) for name, *facts in types or ()]
            native = NativeKernel(
                described,
                tile_address if tile else address,
                ctypes.addressof(kernel.state),
                kernel.recover,
            )
            kernels.append(None if types is None else native)
        return kernels

    def stream_handle(self, stream: Any) -> int:
        for name in ("cuda_stream", "ptr"):  # torch, CuPy
            if hasattr(stream, name):
                return super().stream_handle(getattr(stream, name))
        if hasattr(stream, "__cuda_stream__"):
            stream = stream.__cuda_stream__()[1]
        return super().stream_handle(stream)


@functools.cache
def _driver_table() -> "ctypes.Array[ctypes.c_void_p]":
    functions = (getattr(contexts.started(), name) for name in _DRIVER_FUNCTIONS)
    addresses = [ctypes.cast(function, ctypes.c_void_p) for function in functions]
    return (ctypes.c_void_p * len(addresses))(*addresses)


def _capability(device: int) -> int:
    return 10 * contexts.attribute(device, _MAJOR) + contexts.attribute(device, _MINOR)


class _Module:
    """Loaded once on each device, and never unloaded: a graph may hold its kernels."""

    def __init__(self, file: kernel_file.KernelFile) -> None:
        self.file = file
        self.lock = threading.Lock()
        self._loaded: dict[int, tuple[ctypes.c_void_p, str]] = {}

    def function(self, device: int, index: int) -> ctypes.c_void_p:
        if device not in self._loaded:
            target = self.target(_capability(device))
            # ctypes ends the bytes with the NUL that PTX needs.
            handle = contexts.create("cuModuleLoadData", self.file.images[target])
            self._loaded[device] = handle, target
        handle, target = self._loaded[device]
        symbol = self.file.symbols[target][index]
        return contexts.create("cuModuleGetFunction", handle, symbol.encode())

    def target(self, capability: int) -> str:
        def merit(target: str) -> tuple[bool, int, bool]:
            kind, _, version = target.partition("_")
            return kind == "sm", int(version.rstrip("af")), not version.isdigit()

        if usable := [target for target in self.file.images if runs_on(target, capability)]:
            return max(usable, key=merit)
        raise KernelError(
            f"it was built for {', '.join(self.file.images)} and this GPU is sm_{capability}. "
            f'Build it with arches=["{capability}"].'
        )


class _Kernel:
    def __init__(self, module: _Module, index: int) -> None:
        self.module, self.index, self.state = module, index, _State()

    def recover(self, status: int, device: int, shape: LaunchShape) -> None:
        self.state.driver = ctypes.addressof(_driver_table())
        if device >= _MAX_DEVICES:
            raise KernelError(f"device {device} is past the limit of {_MAX_DEVICES} devices.")
        if status == _NOT_READY:
            if device >= 0:  # else the launcher can now ask the driver which one is current
                with self.module.lock, contexts.on_device(device) as context:
                    self._prepare(device, context, shape)
            return
        if device >= 0 and (function := self.state.on[device].function):
            try:
                with contexts.on_device(device):
                    _check_limits(device, ctypes.c_void_p(function), shape)
            except KernelError:  # a broken context fails every call; the launch's status says why
                pass
        raise KernelError(f"{contexts.describe(status)}.{_ADVICE.get(status, '')}")

    def _prepare(self, device: int, context: ctypes.c_void_p, shape: LaunchShape) -> None:
        loaded = self.state.on[device]
        if not loaded.function:
            function = self.module.function(device, self.index)
            if _capability(device) >= 90:  # where it fails, the launch of such a cluster says so
                contexts.started().cuFuncSetAttribute(function, _LARGE_CLUSTERS, 1)
            loaded.shared_bytes = contexts.ask("cuFuncGetAttribute", _DYNAMIC_SHARED, function)
            loaded.context, loaded.function = context.value, function.value
        function = ctypes.c_void_p(loaded.function)
        if shape.shared_bytes > loaded.shared_bytes:
            limit = contexts.attribute(device, _MAX_SHARED)
            static = contexts.ask("cuFuncGetAttribute", _STATIC_SHARED, function)
            if shape.shared_bytes > limit - static:
                raise ValueError(
                    f"shared_bytes is {shape.shared_bytes} and the limit is {limit - static}: this "
                    f"GPU gives a block {limit} bytes, and the kernel has {static} static ones."
                )
            contexts.call("cuFuncSetAttribute", function, _DYNAMIC_SHARED, limit - static)
            loaded.shared_bytes = limit - static


class _TileKernel(_Kernel):
    def __init__(self, module: _Module, tile: dict[str, Any]) -> None:
        if tile["version"] != kernel_file.TILE_VERSION:
            raise JitcuError("This cuTile kernel was built by a later jitcu. Upgrade jitcu.")
        super().__init__(module, 0)
        self.messages = tile["messages"]
        self.state = state = _TileState(
            rule_count=len(tile["rules"]), slot_count=len(tile["slots"])
        )
        for table in ("rules", "slots"):
            words = [word for row in tile[table] for word in row]
            setattr(state, table, (ctypes.c_longlong * len(words))(*words))

    def recover(self, status: int, device: int, shape: LaunchShape) -> None:
        from jitcu_cuda._launch import broken_rule

        if status == _BROKEN_RULE:
            index, seen = broken_rule()
            raise ValueError(self.messages[index].replace("%lld", str(seen)))
        if status == _WIDE_TILE_GRID:
            raise ValueError(
                f"the grid is {shape.grid}, and cuTile's limit is {2**24 - 1} in each dimension. "
                "Use larger tiles, or several launches."
            )
        if status == _NOT_A_TILE_SHAPE:
            raise ValueError(
                "cuTile chooses the threads, shared memory and cluster itself, and has no "
                "cooperative launch. Write kernel[grid, 1](...), with a grid of several sizes in a "
                "tuple."
            )
        super().recover(status, device, shape)

    def _prepare(self, device: int, context: ctypes.c_void_p, shape: LaunchShape) -> None:
        loaded, file = self.state.on[device], self.module.file
        if not loaded.function:
            # As cuTile loads it. The driver then takes the launch's shape from the cubin.
            target = self.module.target(_capability(device))
            no_options = (None, None, 0) * 2
            library = contexts.create("cuLibraryLoadData", file.images[target], *no_options)
            kernel = contexts.create(
                "cuLibraryGetKernel", library, file.symbols[target][0].encode()
            )
            loaded.context, loaded.function = context.value, kernel.value


def _check_limits(device: int, function: ctypes.c_void_p, shape: LaunchShape) -> None:
    for what, sizes, first in (
        ("grid", shape.grid, _MAX_GRID_X),
        ("block", shape.block, _MAX_BLOCK_X),
    ):
        for axis, size in enumerate(sizes):
            if size > (limit := contexts.attribute(device, first + axis)):
                raise ValueError(
                    f"the {what} is {size} in {'xyz'[axis]}, and this GPU's limit is {limit}. "
                    "Let each thread do more of the work."
                )
    threads, limit = math.prod(shape.block), contexts.ask("cuFuncGetAttribute", _THREADS, function)
    if threads > limit:
        own = limit < contexts.attribute(device, _MAX_THREADS)
        whose = "this kernel's registers or __launch_bounds__ set" if own else "this GPU has"
        raise ValueError(f"the block has {threads} threads, and {whose} a limit of {limit}.")
    if shape.cluster[0] and any(g % c for g, c in zip(shape.grid, shape.cluster, strict=True)):
        raise ValueError(
            f"the grid {shape.grid} must be a multiple of the cluster {shape.cluster}."
        )
    if (shape.cluster[0] or shape.pdl) and _capability(device) < 90:
        raise ValueError(f"cluster and pdl need sm_90, and this GPU is sm_{_capability(device)}.")
