"""Files that a toolchain keeps in the cache from one build to the next."""

import contextlib
import os
import zlib
from collections.abc import Callable
from pathlib import Path

from jitcu_core._cache.eviction import account_for
from jitcu_core._cache.store import Slot, discard, scratch_folder, writable_root
from jitcu_core._system.files import digest_of, link_or_copy, unique_id

_NAME = "_parts"
_CHECKED_BYTES = 1 << 20


class CachedParts:
    """Each part has a key of its own in the cache, so it is evicted like a build."""

    def __init__(self, root: str, scratch: str, identity: bytes, reuse: bool) -> None:
        self._root, self._scratch, self._identity, self._reuse = root, scratch, identity, reuse

    def fetch(self, key: bytes, path: Path) -> bool:
        slot = self._slot(key)
        folders = slot.builds() if self._reuse else []
        if not folders:
            return False
        with contextlib.suppress(OSError, ValueError):
            (name,) = os.listdir(folders[0])
            link_or_copy(f"{folders[0]}/{name}", path)
            if _fingerprint(path) == name:
                slot.mark_used(folders[0])
                return True
        path.unlink(missing_ok=True)
        discard(self._root, folders[0])
        return False

    def keep(self, key: bytes, path: Path) -> None:
        folder = f"{self._scratch}/{unique_id()}"
        with contextlib.suppress(OSError):  # a build does not need its parts kept
            os.mkdir(folder)
            link_or_copy(path, f"{folder}/{_fingerprint(path)}")
            self._slot(key).publish(folder)
            account_for(self._root, path.stat().st_size)

    def _slot(self, key: bytes) -> Slot:
        return Slot(self._root, _NAME, digest_of(self._identity + key))


def kept_bytes(key: bytes, make: Callable[[], bytes]) -> bytes:
    """What `make` returns, or returned earlier under the same key."""
    root = writable_root()
    with scratch_folder(root, digest_of(key)) as scratch:
        parts, path = CachedParts(root, scratch, b"", reuse=True), Path(scratch, "bytes")
        if not parts.fetch(key, path):
            path.write_bytes(make())
            parts.keep(key, path)
        return path.read_bytes()


def _fingerprint(path: Path) -> str:
    """Detects a damaged file. Hashing all of a precompiled header would cost much of what it saves."""
    with open(path, "rb") as file:
        status = os.fstat(file.fileno())
        file.seek(max(0, status.st_size - _CHECKED_BYTES))
        return f"{status.st_size}-{status.st_mtime_ns}-{zlib.crc32(file.read()):08x}"
