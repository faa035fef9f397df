"""Records which builds a piece of code loads, so that the tuner can tell when they change.

A load's digest covers what the user chose: sources, headers, flags and the compiler's version. It
leaves out jitcu's own files, the system headers that those include, and where jitcu is installed.
"""

import contextlib
import contextvars
import json
import os
import re
from collections.abc import Iterable, Iterator

from jitcu_core._cache.entry import Entry
from jitcu_core._cache.store import Slot, cache_root
from jitcu_core._interface.options import CommonOptions
from jitcu_core._request.request import Request
from jitcu_core._system.code_version import package_path
from jitcu_core._system.files import PACKAGE_DIR, digest_of, list_folder, real_path
from jitcu_core._system.frozen import NamedTuple

_VERSION = "2-"  # digests of version 1 have no prefix, and covered jitcu's own files
_CHOICES = ("name", "backend", "defines", "targets", "flags", "environment", "CPU features")


class Observer(NamedTuple):
    found: dict[str, Request]
    system_files: re.Pattern[str]
    owner: object


_observers: contextvars.ContextVar[tuple[Observer, ...]] = contextvars.ContextVar(
    "observers", default=()
)


@contextlib.contextmanager
def observed_loads(
    system_files: re.Pattern[str], owner: object = None
) -> Iterator[dict[str, Request]]:
    """Yields a dict that gains the digest and the request of each load in this thread.

    `system_files` matches the paths of the files that come with the system or a compiler. `owner` is
    the function that makes the loads.
    """
    found: dict[str, Request] = {}
    token = _observers.set((*_observers.get(), Observer(found, system_files, owner)))
    try:
        yield found
    finally:
        _observers.reset(token)


def note_load(request: Request, entry: Entry) -> None:
    for found, system_files, _ in _observers.get():
        found[load_digest(request, entry, system_files)] = request


def note_packed_load(request: Request, digest: str) -> None:
    """A build from a pack has the digest that it had where it was built."""
    for observer in _observers.get():
        observer.found[digest] = request


def current_observer() -> Observer | None:
    observers = _observers.get()
    return observers[-1] if observers else None


def load_digest(request: Request, entry: Entry, system_files: re.Pattern[str]) -> str:
    return _digest(request, entry, own_packages(request), system_files)


def own_packages(request: Request) -> list[str]:
    """The folders of the core, and of the plugins that build the request."""
    parts = (request.backend, request.toolchain)
    packages = [package_path(cls.__module__) for part in parts for cls in type(part).__mro__]
    return [PACKAGE_DIR, *filter(None, packages)]


def renewed_digests(requests: Iterable[Request], system_files: re.Pattern[str]) -> dict[str, str]:
    """Maps digests of version 1 to today's, for the cached builds that have these loads' names.

    An old digest cannot be taken apart, but the entry that it was made from says what it covered.
    """
    renewed = {}
    for request in {(each.name, each.toolchain.name): each for each in requests}.values():
        root = cache_root()
        for key in list_folder(os.path.dirname(Slot(root, request.name, request.key).folder)):
            for entry in map(Entry.read, Slot(root, request.name, key).builds()):
                if not entry or entry.code_digest:
                    continue
                if entry.record.toolchain == request.toolchain.name:
                    files = entry.inputs.file_digests()
                    old = digest_of(" ".join([key, *sorted(set(files.values()))]).encode())[:16]
                    # Such an entry lists modules of the core and of its plugins as inputs.
                    packages = [os.path.dirname(path) for path in files if path.endswith(".py")]
                    renewed[old] = _digest(request, entry, packages, system_files)
    return renewed


def _digest(
    request: Request, entry: Entry, packages: list[str], system_files: re.Pattern[str]
) -> str:
    """Reads only default options from the request, so that it also serves for older entries."""
    key = json.loads(json.dumps(entry.key_inputs))
    defaults = json.loads(json.dumps(vars(CommonOptions()) | dict(request.toolchain.options)))
    chosen = [
        [key[name] for name in _CHOICES],
        key["sources"],
        key["functions"],
        key["compiler"][0][1:],
        entry.record.toolchain_version,
        # Without the defaults, since a later release may add an option.
        {name: value for name, value in key["options"].items() if value != defaults.get(name)},
        # As a set: a build that reuses parts lists its headers in another order.
        sorted(set(users_files(entry, packages, system_files).values())),
    ]
    return _VERSION + digest_of(json.dumps(chosen, sort_keys=True).encode())[:16]


def users_files(entry: Entry, packages: list[str], system_files: re.Pattern[str]) -> dict[str, str]:
    """Returns the digests of the user's files that the build read, by their paths."""
    own_headers, *include_paths = entry.key_inputs["include paths"]
    sources = [path for path, *_ in entry.key_inputs["sources"] if path]
    ours = _spellings([own_headers, *packages])
    theirs = _spellings([*include_paths, *map(os.path.dirname, sources)])
    files = entry.inputs.file_digests()
    return {p: d for p, d in files.items() if _is_users(p, ours, theirs, system_files)}


def _spellings(folders: list[str]) -> set[str]:
    return {f"{form}/" for path in folders for form in (os.path.normpath(path), real_path(path))}


def _is_users(path: str, ours: set[str], theirs: set[str], system_files: re.Pattern[str]) -> bool:
    """The innermost folder decides, since jitcu may be installed within the user's project."""
    path = os.path.normpath(path)
    our, their = (
        max((len(folder) for folder in folders if f"{path}/".startswith(folder)), default=0)
        for folders in (ours, theirs)
    )
    return our <= their and not system_files.search(path, max(their - 1, 0))
