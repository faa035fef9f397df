"""Build where there is a compiler, and run where there is none."""

import os
from pathlib import Path

from jitcu_core._call import Library, bind, bind_kernels
from jitcu_core._load import load_bundled, write_bundle


def export(lib: Library, path: str | os.PathLike[str]) -> Path:
    """Writes the library to one relocatable file, and returns its path."""
    if not isinstance(lib, Library):
        raise TypeError(f"export takes what load_ops returned, not {type(lib).__name__}.")
    write_bundle(lib._entry, os.fspath(path))
    return Path(path)


def load_bundle(
    path: str | os.PathLike[str], *, strict: bool | None = None, release_gil: bool = True
) -> Library:
    """Loads what `export` wrote, or raises a JitcuError that names what does not fit.

    A bundle is native code: load only those that you trust. `strict` defaults to what the loader
    that built it does, which is True for `load_ops`.
    """
    loaded, backend = load_bundled(os.fspath(path))
    if strict is None:
        strict = not loaded.entry.record.trust_specs
    binder = bind_kernels if loaded.entry.record.launched else bind
    return binder(loaded, backend, strict, release_gil)
