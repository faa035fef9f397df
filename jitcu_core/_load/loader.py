"""Maps a built library into the process, or says why it cannot be."""

import os
import re
from typing import Any, NamedTuple

from jitcu_core._build.build_errors import build_error
from jitcu_core._cache.entry import Entry
from jitcu_core._cache.record import Record
from jitcu_core._interface.backend import Backend, Binary
from jitcu_core._load.kinds import kind_of
from jitcu_core._request.request import LoadKind
from jitcu_core._system.binaries import demangle
from jitcu_core.errors import JitcuError


class MappedLibrary(NamedTuple):
    """A built file that this process has opened. It stays open until the process ends."""

    entry: Entry
    kind: LoadKind
    opened: Any  # what the kind's `open` returned
    bound: dict[tuple[bool, bool], Any]  # its callables, by (strict, release_gil)


_mapped: dict[str, MappedLibrary] = {}  # by the entry's folder


def mapped_entry(folder: str) -> Entry | None:
    return _mapped[folder].entry if folder in _mapped else None


def map_entry(
    entry: Entry, backend: Backend, *, shared: bool = False, bundled: bool = False
) -> MappedLibrary:
    if entry.folder in _mapped:
        return _mapped[entry.folder]
    record, path, kind = entry.record, entry.library, kind_of(entry.record)
    backend.prepare_load(
        Binary(
            record.name,
            tuple(record.targets),
            record.toolchain_version,
            tuple(record.needed),
            tuple(record.undefined),
            bundled,
        )
    )
    try:
        opened = kind.open(entry, backend, shared)
    except OSError as error:
        if error.errno:  # the dynamic loader's errors have none
            raise
        if not os.path.exists(path):
            raise FileNotFoundError(2, "The library was removed from the cache", path) from None
        raise _explain(str(error), path, record) from None
    return _mapped.setdefault(entry.folder, MappedLibrary(entry, kind, opened, {}))


def _explain(message: str, path: str, record: Record) -> JitcuError:
    if symbol := re.search(r"undefined symbol: ([^\s,]+)", message):
        return build_error(
            f"error: undefined symbol: {demangle(symbol[1])}\nFix: Define it, add the source that "
            "does to sources, or link its library through external_libs or extra_ldflags. A C "
            'function must be declared extern "C".',
            f'"{record.name}" for {record.backend}',
            tuple(record.commands[-1]) if record.commands else (),
            record.toolchain_version,
            tuple(record.targets),
            record.log + message,
        )

    if version := re.search(
        r"(\S[^:]*): version [`']((GLIBCXX|CXXABI|\w+?)_[\d.]+)' not found", message
    ):
        remedy = (
            # Left visible, the copy's locale data would be merged with the old runtime's.
            "Build with extra_ldflags=['-static-libstdc++', '-Wl,--exclude-libs,libstdc++.a'], or "
            "upgrade that runtime (in conda: conda install -c conda-forge libstdcxx-ng)."
            if version[3] in ("GLIBCXX", "CXXABI")
            else "Build it on this system, or on one that is no newer."
        )
        why = f"it needs {version[2]}, which the runtime in use, {version[1]}, lacks. {remedy}"
    elif missing := re.match(r"(.+): cannot open shared object file", message):
        why = (
            f"it needs {missing[1]}, which was not found. Add that library's folder to "
            "LD_LIBRARY_PATH, or build with extra_ldflags=['-Wl,-rpath,/folder']."
        )
    elif "failed to map segment" in message and os.statvfs(path).f_flag & os.ST_NOEXEC:
        why = (
            f"{path} is on a file system mounted noexec. Set JITCU_CACHE_DIR to a folder from "
            "which programs may run."
        )
    else:
        why = message
    return JitcuError(f'Cannot load "{record.name}": {why}')
