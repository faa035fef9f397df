"""Records which builds a piece of code loads, so that the tuner can tell when they change."""

import contextlib
import contextvars
from collections.abc import Iterator

from jitcu_core._cache.entry import Entry
from jitcu_core._cache.manifest import FILE
from jitcu_core._system.files import digest_of

_observers: contextvars.ContextVar[tuple[set[str], ...]] = contextvars.ContextVar(
    "observers", default=()
)


@contextlib.contextmanager
def observed_loads() -> Iterator[set[str]]:
    """Yields a set that gains a digest for each load in this thread, of its key and its files."""
    found: set[str] = set()
    token = _observers.set((*_observers.get(), found))
    try:
        yield found
    finally:
        _observers.reset(token)


def note_load(key: str, entry: Entry) -> None:
    for found in _observers.get():
        read = zip(entry.inputs.kinds, entry.inputs.digests, strict=True)
        # As a set: a build that reuses parts lists its headers in another order.
        files = sorted({digest for kind, digest in read if kind == FILE})
        found.add(digest_of(" ".join([key, *files]).encode())[:16])
