"""Tells which candidates run the same machine code in the same way, so that one trial serves all."""

import contextlib
import os
import zipfile

from jitcu_core import JitcuError, NativeKernel, _native
from jitcu_core._call import compiled_code
from jitcu_core._system import digest_of, loaded_contents


def identity_of(candidate: object) -> object:
    """Returns a value that only interchangeable candidates share, or None if that is unknown."""
    if (own := compiled_code(candidate)) is None:
        return None
    signature = own._signature
    if (library := getattr(signature, "library", None)) is None:
        return None
    entry = signature.late_entry or library._entry
    launch: tuple[object, ...] = ()
    if isinstance(candidate, _native.Launch):
        # A grid may be a function, and a stream any object.
        settings = candidate._settings.values()
        launch = tuple(v if isinstance(v, tuple | int | None) else id(v) for v in settings)
        is_comparable = _is_all_in_its_file(signature._kernel)
    else:
        is_comparable = len(entry.record.exports) == 1  # another function may have set a global
    code = (is_comparable and _digest(entry.library)) or entry.library
    return code, signature.name, own._strict, library._bound.release_gil, launch


def _is_all_in_its_file(kernel: NativeKernel | None) -> bool:
    """A template's code is not in its module's file, and a variable may have been written."""
    try:
        return bool(kernel and kernel.variables and not kernel.variables())
    except (JitcuError, OSError):  # a stripped file does not list them
        return False


def _digest(path: str) -> str:
    """Leaves out what differs between two builds of the same code. It is "" for a lost file."""
    with contextlib.suppress(OSError), open(path, "rb") as file:
        if (image := file.read()).startswith(b"\x7fELF\x02"):
            return digest_of(loaded_contents(image, os.path.basename(path)))
        if image.startswith(b"PK"):  # an archive has dates
            with zipfile.ZipFile(file) as archive:
                members = [(name, digest_of(archive.read(name))) for name in archive.namelist()]
            image = repr(members).encode()
        return digest_of(image)
    return ""
