"""An entry whose library is a file in memory, which needs no folder to write to."""

import contextlib
import ctypes
import errno
import fcntl
import os
import resource

from jitcu_core._cache.entry import Entry
from jitcu_core._cache.manifest import Inputs
from jitcu_core._cache.record import Record
from jitcu_core._cache.store import file_label
from jitcu_core._system.forks import ForkSafeLock
from jitcu_core.errors import JitcuError

_CLOSE_ON_EXEC = 1  # MFD_CLOEXEC
_SELECT_LIMIT = 1024  # select() takes only lower descriptors, so those are left to the program
_PLENTY = 16384

_lock = ForkSafeLock()


class MemoryEntry(Entry):
    """Its descriptor is never closed: the dynamic loader would take a later file for the same one."""

    def __init__(self, record: Record, image: bytes) -> None:
        try:
            with open(memory_file(file_label(record.name)), "wb") as file:
                file.write(image)
                descriptor = _high_copy(file.fileno())
        except OSError as error:
            raise JitcuError(
                f'Cannot unpack "{record.name}": the cache cannot take it, and nor can a file in '
                f"memory ({error.strerror}). Set JITCU_CACHE_DIR to a folder that you can write to."
            ) from error
        no_inputs = Inputs([], "", [], b"", frozenset())
        super().__init__(f"/proc/self/fd/{descriptor}", "", "", record, no_inputs, {})

    @property
    def library(self) -> str:
        return self.folder


def has_spare_descriptors() -> bool:
    """Whether another such entry would take none of those that the program may count on."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    return _SELECT_LIMIT <= soft < hard or soft >= _PLENTY


def memory_file(name: str) -> int:
    """It asks the C library, since conda's Pythons lack os.memfd_create."""
    create = getattr(ctypes.CDLL(None, use_errno=True), "memfd_create", None)
    descriptor: int = create(name.encode(), _CLOSE_ON_EXEC) if create else -1
    if descriptor < 0:
        number = ctypes.get_errno() if create else errno.ENOSYS
        raise OSError(number, os.strerror(number))
    return descriptor


def _high_copy(descriptor: int) -> int:
    """Raises the soft limit on open files by one, so that the program keeps all that it had."""
    with _lock, contextlib.suppress(OSError, ValueError):
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if soft < hard:
            resource.setrlimit(resource.RLIMIT_NOFILE, (soft + 1, hard))
        return fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, _SELECT_LIMIT)
    return os.dup(descriptor)
