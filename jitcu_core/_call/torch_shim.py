"""Builds, checks and installs the shim that reads torch tensors, while calls go through DLPack."""

import atexit
import ctypes
import logging
import os
import threading
from pathlib import Path
from typing import Any

from jitcu_core import _native
from jitcu_core._interface.backend import Status, runs_on_host
from jitcu_core._interface.options import CommonOptions
from jitcu_core._interface.registry import get_registry
from jitcu_core._load.pipeline import load_helper
from jitcu_core._process.runner import AbandonedError, abandon
from jitcu_core._system.files import PACKAGE_DIR
from jitcu_core._system.logs import log
from jitcu_core.errors import JitcuError, ToolchainNotFoundError

_thread: threading.Thread | None = None
_status = Status(False, "no torch tensor has been passed yet")
_installed: tuple[Any, ...] = ()  # the arguments of set_torch_shim


class _TorchTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("ndim", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("scalar_type", ctypes.c_uint8),
        ("device_type", ctypes.c_uint8),
        ("needs_grad", ctypes.c_uint8),
        ("in_autograd", ctypes.c_uint8),
    )


class _TorchShim(ctypes.Structure):
    _fields_ = (
        ("read", ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p)),
        ("bump_version", ctypes.PYFUNCTYPE(None, ctypes.c_void_p)),
    )


def start_shim(torch: Any) -> None:
    """Starts to build and install the shim, in a thread that the caller's torch modes do not reach."""
    global _thread, _status
    if os.environ.get("JITCU_TORCH_FAST_PATH") == "0":
        _status = Status(False, "JITCU_TORCH_FAST_PATH is 0")
    elif _thread is None:
        _status = Status(False, "the shim is being built")
        _thread = threading.Thread(target=_install, args=(torch,), name="jitcu-shim", daemon=True)
        try:
            _thread.start()
        except RuntimeError as error:  # at shutdown, or out of threads
            _status = Status(False, str(error))


def wait_for_shim() -> Status:
    """Waits for the shim's installation, and returns whether it succeeded."""
    import torch

    start_shim(torch)
    if _thread and _thread.is_alive():
        _thread.join()
    return _status


def _install(torch: Any) -> None:
    global _installed, _status
    try:
        address = _build(torch)
        offset = _self_check(torch, _TorchShim.from_address(address))
        _installed = address, offset, vars(torch.autograd.forward_ad)
        _native.set_torch_shim(*_installed)
        _status = Status(True, "tensors are read from their TensorImpl")
    except AbandonedError:
        return
    except Exception as error:
        _status = Status(False, str(error).partition("\n")[0])
        # Having no compiler is normal where bundles are used. Any other cause is worth a word.
        level = logging.INFO if isinstance(error, ToolchainNotFoundError) else logging.WARNING
        log.log(
            level, "torch tensors will be read through DLPack, which is slower: %s", _status.reason
        )


def _build(torch: Any) -> int:
    hosts = [name for name, b in get_registry().backends.items() if runs_on_host(b.device_types)]
    if not hosts:
        raise JitcuError("no backend builds for the host")
    # A wheel has lib/ and include/ in the package, and conda has them in its prefix.
    roots = [Path(torch.__file__).parent, *Path(torch.__file__).parents[3:5]]
    includes = [
        root / "include" for root in roots if (root / "include/c10/core/TensorImpl.h").exists()
    ]
    libraries = [path for root in roots if (path := root / "lib/libc10.so").exists()]
    if not includes or not libraries:
        raise JitcuError(
            f"torch's C++ headers and libc10.so are not in {' or '.join(map(str, roots))}"
        )
    release = tuple(int(part) for part in torch.__version__.split(".")[:2])
    handle = load_helper(
        "_torch_shim",
        Path(PACKAGE_DIR, "native", "torch_shim.cpp"),
        backend=hosts[0],
        options=CommonOptions(
            opt_level=2, cxx_standard=20 if release >= (2, 12) else 17, enable_assertions=False
        ),
        defines={
            "_GLIBCXX_USE_CXX11_ABI": torch.compiled_with_cxx11_abi(),
            "JITCU_FOR_TORCH": f'"{torch.__version__} {torch.version.git_version}"',
        },
        extra_include_paths=includes[:1],
        extra_cflags=["-w", "-fno-plt"],
        # torch has already loaded this library, so the shim needs no search path for it.
        extra_ldflags=libraries[:1],
    )
    return _native.find_symbol(handle, "jitcu_torch_shim")


def _self_check(torch: Any, shim: _TorchShim) -> int:
    """Checks the shim on known tensors, and returns the offset of the TensorImpl in a tensor."""
    base = torch.empty((4, 5, 6), dtype=torch.float64, device="cpu")
    view = base[1:, ::2].transpose(0, 2)
    learnt = torch.empty(3, dtype=torch.float32, device="cpu", requires_grad=True)
    # Some releases put a flag between the object's header and the pointer.
    offsets = [
        offset
        for offset in (object.__basicsize__, object.__basicsize__ + 8)
        if all(
            ctypes.c_void_p.from_address(id(tensor) + offset).value == tensor._cdata
            for tensor in (base, view, learnt)
        )
    ]
    if not offsets:
        raise JitcuError("this torch does not keep its TensorImpl where the shim expects it")

    for tensor in (base, view, learnt):
        out, version = _TorchTensor(), tensor._version
        accepted = shim.read(tensor._cdata, 1, ctypes.byref(out))
        if accepted and (out.data, out.ndim) == (tensor.data_ptr(), tensor.ndim):
            shim.bump_version(tensor._cdata)
            read = (out.shape[: out.ndim], out.strides[: out.ndim], out.needs_grad, version + 1)
            if read == ([*tensor.shape], [*tensor.stride()], tensor.requires_grad, tensor._version):
                continue
        raise JitcuError("the shim misread a tensor in its self-check")
    return offsets[0]


@atexit.register
def _stop() -> None:
    # A daemon thread that is still inside torch when Python ends would abort the process.
    if _thread and _thread.is_alive():
        abandon(_thread)
        _thread.join(5)


def _forget_thread() -> None:
    global _thread
    _thread = _thread if _status else None


os.register_at_fork(after_in_child=_forget_thread)
