"""Gives the native table its Python half, before the first torch extension is opened."""

import array
import ctypes
import functools
import os
import re
from collections.abc import Callable, Sequence
from typing import Any

import torch

from jitcu_core import _native
from jitcu_core._cache.record import Record
from jitcu_core._host import autograd_nodes, operations
from jitcu_core._host.aten import find_operator
from jitcu_core._host.definitions import Definitions
from jitcu_core._host.numbering import decode, device_type_number, encode
from jitcu_core._host.operators import Operators, register
from jitcu_core._host.overloads import Overload
from jitcu_core._system.machine import torch_and_python
from jitcu_core._system.tracing import hide_from_tracing
from jitcu_core.errors import BackendUnavailableError, JitcuError, KernelError

_OWNERS = {
    "": operations,
    "torch": torch,
    "Definitions": Definitions,
    "Node": autograd_nodes,
    "Operators": Operators,
    "Overload": Overload,
}
# By the class in c10, or the mangled name of the standard one. Any other is a RuntimeError.
_ERRORS: dict[str, type[BaseException]] = {
    "IndexError": IndexError,
    "KernelError": KernelError,
    "ValueError": ValueError,
    "TypeError": TypeError,
    "NotImplementedError": NotImplementedError,
    "DispatchError": NotImplementedError if torch.__version__ >= "2.8" else RuntimeError,
    "AcceleratorError": getattr(torch, "AcceleratorError", RuntimeError),
    "St9bad_alloc": MemoryError,
    "St20bad_array_new_length": MemoryError,
    "St12domain_error": ValueError,
    "St16invalid_argument": ValueError,
    "St12length_error": ValueError,
    "St11range_error": ValueError,
    "St12out_of_range": IndexError,
    "St14overflow_error": OverflowError,
}
_TYPE_NAME = re.compile(r"(Sparse)?([A-Z]{3,4})(Byte|Char|Short|Int|Long|Half|Float|Double)Type")
_LIBRARY_CONSTRUCTOR = "_ZN5torch7LibraryC"

_has_native_operators: set[str] = set()  # the names of extensions


def open_extension(record: Record, open_library: Callable[[], int]) -> int:
    """Opens a torch extension's library, whose global initializers then run."""
    assert record.headers
    built_for = record.headers.built_for
    if built_for and built_for != torch_and_python(torch):
        raise BackendUnavailableError(
            f'"{record.name}" was built against the headers of {built_for}, and this process has '
            f"{torch_and_python(torch)}. Build it again here."
        )
    has_operators = any(name.startswith(_LIBRARY_CONSTRUCTOR) for name in record.undefined)
    if has_operators:
        if record.name in _has_native_operators:  # torch would end the process
            raise JitcuError(
                f'Another build of "{record.name}" has registered its operators through torch\'s '
                "own headers, and torch cannot replace those. Load this one in a new process."
            )
        register(record.name, [])
    try:
        handle = open_library()
    except OSError:
        _share_dependencies(record.undefined)
        handle = open_library()
    if has_operators:
        _has_native_operators.add(record.name)
    return handle


def _share_dependencies(symbols: Sequence[str]) -> None:
    """An extension may use the math libraries that torch links, without linking them itself."""
    process, through_torch = ctypes.CDLL(None), ctypes.CDLL(torch._C.__file__)
    for symbol in symbols:
        if not hasattr(process, symbol) and hasattr(through_torch, symbol):
            place = (ctypes.c_char_p * 4)()  # a Dl_info, which starts with the file's name
            process.dladdr(through_torch[symbol], place)
            path = os.fsdecode(bytes(place[0] or b""))
            if not os.path.basename(path).startswith(("libtorch", "libc10")):
                ctypes.CDLL(path, os.RTLD_GLOBAL)


def _resolve(name: str) -> Callable[..., Any]:
    if "::" in name:
        found = find_operator(name)
    else:
        owner, *path = name.split(".") if "." in name else ("", name)
        found = functools.reduce(getattr, path, _OWNERS[owner])
    hide_from_tracing(found, getattr(type(found), "__call__", None))  # noqa: B004
    return found


def _describe(tensor: Any) -> tuple[Any, ...]:
    """Returns its address or None, rank, sizes and strides, whether it has those, dtype and device."""
    with torch._C.DisableTorchFunction():
        shape, device, is_strided = tensor.shape, tensor.device, tensor.layout is torch.strided
        dims = array.array("q", map(int, (*shape, *(tensor.stride() if is_strided else ()))))
        # Asking an odd tensor may raise or warn, so that is left until the library needs it.
        is_plain = is_strided and type(tensor) in (torch.Tensor, torch.nn.Parameter)
        address = tensor.data_ptr() if is_plain and torch._C._has_storage(tensor) else None
        dtype = encode(_native.JITCU_IS_DTYPE, tensor.dtype)
        if dtype is None:
            raise TypeError(f'The lean headers lack {tensor.dtype}. Load with headers="torch".')
    kind, index = device_type_number(device.type), -1 if device.index is None else device.index
    return address, len(shape), dims.tobytes(), is_strided, dtype, kind, index


def _without_overrides(function: Callable[..., Any], *args: Any) -> Any:
    with torch._C.DisableTorchFunction():
        return function(*args)


def _python_type_name(match: re.Match[str]) -> str:
    sparse, device, dtype = match.groups()
    module = "torch" if device == "CPU" else f"torch.{device.lower()}"
    return f"{module}.{'sparse.' if sparse else ''}{dtype}Tensor"


def _make_error(kind: str, message: bytes) -> BaseException:
    text = message.decode(errors="replace")
    if not kind.startswith("St"):  # torch, but not pybind11, gives tensor types their Python names
        text = _TYPE_NAME.sub(_python_type_name, text)
    return _ERRORS.get(kind, RuntimeError)(text)


_CALLBACKS = _resolve, _describe, encode, decode
hide_from_tracing(*_CALLBACKS, _without_overrides, _make_error)
_native.start_host(
    torch.Tensor,
    torch.nn.Parameter,
    *_CALLBACKS,
    torch._C._len_torch_function_stack,
    _without_overrides,
    _make_error,
)
