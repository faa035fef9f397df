"""Copies a build's files to `dump_dir` or `build_directory`. Nothing is loaded from there."""

import contextlib
import os
from pathlib import Path

from jitcu_core._cache.entry import Entry
from jitcu_core._cache.store import file_label
from jitcu_core._request.request import Request
from jitcu_core._system.files import write_atomically
from jitcu_core.errors import JitcuError


def copy_artifacts(entry: Entry, folder: str) -> None:
    for name in entry.record.artifacts:
        _copy(folder, name, Path(entry.folder, name).read_bytes())


def copy_build(request: Request, entry: Entry, folder: str) -> None:
    """Copies the library as `<name>.so`, and the first source that was given as text."""
    label = file_label(request.name)
    files = {f"{label}.so": Path(entry.library).read_bytes()}
    texts = [source for source in request.sources if source.path is None]
    if texts and not request.headers:  # torch writes no such file, so the user may have one
        files[label + texts[0].suffix] = texts[0].data
    for name, data in files.items():
        # Never overwrite an input of the build, which is the user's own file.
        inputs = [path for path in entry.inputs.paths if path.endswith(name)]
        inputs += [source.path for source in request.sources if source.path]
        if os.path.realpath(f"{folder}/{name}") not in map(os.path.realpath, inputs):
            _copy(folder, name, data)


def _copy(folder: str, name: str, data: bytes) -> None:
    path = os.path.join(folder, name)
    with contextlib.suppress(OSError):
        if os.path.getsize(path) == len(data) and Path(path).read_bytes() == data:
            return
    try:
        os.makedirs(folder, exist_ok=True)
        write_atomically(path, data)
    except OSError as error:
        raise JitcuError(
            f"Cannot write {path}: {error.strerror}. Choose another dump_dir or build_directory."
        ) from error
