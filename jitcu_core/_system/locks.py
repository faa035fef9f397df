"""File locks that prevent duplicate work. They end with their process, and no result needs one.

They are plain flock calls because lock libraries neither go on without a lock nor let go of one in
a forked child, and the best known takes longer to import than a small kernel takes to build.
"""

import contextlib
import fcntl
import os
import time
from collections.abc import Callable, Iterator

from jitcu_core._system.forks import close_private, keep_private, no_fork

_POLL_S = 0.01
# A holder that has not touched its lock for this long is stopped, or on a host that went down.
_SILENCE_S = 20.0


@contextlib.contextmanager
def file_lock(
    path: str, timeout_s: float = 0, tick: Callable[[], None] = lambda: None
) -> Iterator[bool]:
    """Yields False if the holder outlasts the timeout or stops touching the file, and else True."""
    descriptor, free = None, True
    began = heard = time.monotonic()
    touched = 0
    while True:
        try:
            descriptor = _acquire(path)
            break
        except BlockingIOError:
            now = time.monotonic()
            with contextlib.suppress(OSError):
                if (modified := os.stat(path).st_mtime_ns) != touched:
                    touched, heard = modified, now
            if now - began >= timeout_s or now - heard >= _SILENCE_S:
                free = False
                break
        except OSError:  # this file system has no locks
            break
        tick()
        time.sleep(_POLL_S)
    try:
        yield free
    finally:
        if free:
            with contextlib.suppress(OSError):
                os.unlink(path)
        if descriptor is not None:
            close_private(descriptor)


def _acquire(path: str) -> int:
    for _ in range(100):
        with no_fork():
            descriptor = keep_private(os.open(path, os.O_RDWR | os.O_CREAT, 0o666))
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # The last holder unlinks the file, so this may be a lock on one that is gone.
            with contextlib.suppress(FileNotFoundError):
                if os.path.samestat(os.fstat(descriptor), os.stat(path)):
                    return descriptor
        except BaseException:
            close_private(descriptor)
            raise
        close_private(descriptor)
    raise OSError("this file system has no stable inode numbers")
