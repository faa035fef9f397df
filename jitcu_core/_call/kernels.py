"""Binds a built file's kernels, and writes the errors of their launches."""

import ctypes
import numbers
import operator
from collections.abc import Callable, Sequence
from typing import Any

from jitcu_core import _native
from jitcu_core._call.array_routes import runtime_of
from jitcu_core._call.keywords import Defaults, with_kernel_defaults
from jitcu_core._call.params import CxxType, Form, Kind, Param, UnsupportedTypeError, make_param
from jitcu_core._call.signature import Signature
from jitcu_core._interface.backend import Backend, LaunchShape, NativeKernel, launcher_of
from jitcu_core._load.kinds import KERNELS
from jitcu_core._load.loader import MappedLibrary
from jitcu_core.errors import KernelError

_VOID = Param(Kind.VOID, 0, 0, 0, 1, 0, "void")
_IN_HOST_MEMORY = (Kind.TENSOR, Kind.TENSOR_POINTER, Kind.LIST, Kind.STRING)
_MAX_RECOVERIES = 3

# In a worker of the tuner: what its parent has written to each module's variables.
inherited_values: dict[str, dict[tuple[str, int], bytes]] = {}


class KernelSignature(Signature):
    generic: frozenset[int] = frozenset()  # the parameters whose types depend on the instance
    _why_unavailable = (
        "a launch applies a default only if it is a constant integer, float, double, bool, enum or "
        "null pointer, it uses no template parameter but its own type, and its text must mean the "
        "same after the sources. Pass it, or give it a plain constant as its default."
    )

    def __init__(
        self,
        name: str,
        backend: Backend,
        params: Sequence[Param],
        names: Sequence[str],
        doubt: str,
        kernel: NativeKernel | None,
        defaults: Defaults,
    ) -> None:
        super().__init__(name, backend, _VOID, params, names, doubt, defaults)
        self._kernel = kernel

    def outline(self) -> "KernelSignature":
        """A signature with the kinds and traits that every instance has. A plain kernel's is its own."""
        return self

    def prepare(self, device: int, shape: LaunchShape) -> None:
        if self._kernel and self._kernel.prepare:
            self._call_plugin(self._kernel.prepare, device, shape)

    def _call_plugin(self, function: Callable[..., None], *args: object) -> None:
        """Adds the kernel's name to its errors."""
        try:
            function(*args)
        except (KernelError, ValueError) as error:
            error.args = (f"{self.name}(): {error}",)
            raise

    # The dispatcher calls these.

    def usage_error(self) -> TypeError:
        return TypeError(
            f"{self.name} is a kernel. Launch it as kernel[grid, block](...), "
            "kernel[grid, block, shared_bytes](...) or kernel.configure(grid, block, ...)(...)."
        )

    def size_error(self, what: str, value: object) -> Exception:
        wanted = f"an int from {1 if what in ('block', 'cluster') else 0} to 2**63 - 1"
        items = [value]
        if what != "shared_bytes":
            wanted += ", or a tuple of one to three such ints"
            items = list(value) if isinstance(value, tuple | list) else items
        message = f"{self.name}(): {what} must be {wanted}, not {value!r}."
        if all(isinstance(i, numbers.Integral) and not isinstance(i, bool) for i in items):
            return ValueError(message)
        return TypeError(message)

    def stream_handle(self, stream: object) -> int:
        return launcher_of(self.backend).stream_handle(stream)

    def launch_settings(
        self, fields: tuple[Any, ...], grid: object, stream: object
    ) -> dict[str, Any]:
        shape = LaunchShape(*fields)
        return shape._asdict() | {
            "grid": shape.grid if grid is None else grid,
            "cluster": shape.cluster if any(shape.cluster) else None,
            "stream": stream,
        }

    def reduce_launch(self, launch: _native.Launch, stream: int) -> tuple[object, ...]:
        if stream:
            raise TypeError(
                f"A launch of {self.name} with stream= cannot be pickled, since the stream belongs "
                "to this process. Pickle the kernel, and configure the copy."
            )
        settings = launch._settings | {"stream": None}
        return operator.methodcaller("configure", **settings), (launch._kernel,)

    def recover(self, attempt: int, status: int, device: int, shape: tuple[Any, ...]) -> None:
        assert self._kernel
        if self._kernel.recover:
            self._call_plugin(self._kernel.recover, status, device, LaunchShape(*shape))
        if attempt == _MAX_RECOVERIES:
            raise KernelError(f"{self.name}(): the launch keeps failing with status {status}.")

    def launch(
        self, shape: tuple[Any, ...], device: int, stream: int, args: int, array_bytes: int
    ) -> None:
        """Runs a launcher that is a Python function. The last two are the addresses of launch.h's arrays."""
        assert self._kernel and callable(self._kernel.launcher)
        types = [CxxType(*each) for each in self._kernel.types]
        places = (ctypes.c_size_t * len(types)).from_address(args)
        sizes = (ctypes.c_int64 * len(types)).from_address(array_bytes)
        arguments: list[bytes | tuple[int, int]] = []
        for index, cxx in enumerate(types):
            if cxx.form == Form.POINTER:
                arguments.append((ctypes.c_size_t.from_address(places[index]).value, sizes[index]))
            else:  # a View is an address, a shape and strides
                size = 8 + 16 * max(cxx.rank, 1) if cxx.form == Form.VIEW else cxx.size
                arguments.append(ctypes.string_at(places[index], size))
        self._call_plugin(self._kernel.launcher, LaunchShape(*shape), device, stream, arguments)


def bind_kernel(
    library: MappedLibrary, index: int, backend: Backend, strict: bool, release_gil: bool
) -> tuple[_native.Kernel, Signature]:
    export, native = library.entry.record.exports[index], library.opened[index]
    if native is None:
        raise TypeError(
            f"{export.name}() cannot be bound: it is overloaded, an #if leaves it out, or "
            "it is not a kernel. Choose an overload in kernel_names, as in "
            f"'static_cast<void (*)(float*)>({export.name})'."
        )
    kernel = make_kernel(
        export.name, export.parameters, export.doubt, native, backend, strict, release_gil
    )
    return kernel, kernel._signature


def make_kernel(
    name: str,
    names: Sequence[str],
    doubt: str,
    native: NativeKernel,
    backend: Backend,
    strict: bool,
    release_gil: bool,
) -> _native.Kernel:
    plain = [_param(name, backend, index, each) for index, each in enumerate(native.types)]
    params, defaults = with_kernel_defaults(plain, native.defaults)
    signature = KernelSignature(name, backend, params, names, doubt, native, defaults)
    function = make_function(signature, params, strict, release_gil)
    address = 0 if callable(native.launcher) else native.launcher  # 0 leads to signature.launch
    return _native.Kernel(function, address, native.state)


def make_function(
    signature: KernelSignature, params: Sequence[Param], strict: bool, release_gil: bool
) -> _native.Function:
    """The dispatcher's rules for a kernel's arguments. It has no code to call."""
    runtime = runtime_of(signature.backend)
    return _native.Function(runtime, signature, _VOID, tuple(params), 0, 0, 0, strict, release_gil)


def _param(name: str, backend: Backend, index: int, described: tuple[Any, ...]) -> Param:
    cxx = CxxType(*described)
    cannot = f"{name}() cannot be bound: argument {index + 1} is"
    if cxx.element == "long double":  # a GPU's is not the host's
        raise TypeError(f"{cannot} {cxx}, which kernels do not have. Take a double.")
    elements = KERNELS.element_types(backend)
    try:
        param = None if cxx.form == Form.REFERENCE else make_param(cxx, elements)
    except UnsupportedTypeError as error:
        raise TypeError(f"{cannot} {error}.") from None
    if param is None or param.kind in _IN_HOST_MEMORY:
        raise TypeError(
            f"{cannot} {cxx}, which would point into host memory. Take a View, a pointer to an "
            "array (bytes as const uint8_t*), or a value."
        )
    return param
