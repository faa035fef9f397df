"""Tells a library's header from a file that the user edits, given its path in a report."""

import os
import re
from pathlib import Path

from jitcu_core._interface import get_registry

# These need no files on this machine, so they also serve for a report from another one.
_USUAL_PLACES = re.compile(
    r"^/usr/(local/)?include/|^/(usr/local|opt)/cuda[^/]*/include/|/targets/[^/]+/include/"
    r"|/nvidia/(cu\d+|cuda_\w+)/include/|/(site|dist)-packages/.*/include/"
    r"|/include/(jitcu|cutlass|cute|cub|thrust|c\+\+)/"
)


def is_library_header(file: str) -> bool:
    """Knows an external library by its own header, wherever `external_libs` found it."""
    if _USUAL_PLACES.search(file):
        return True
    path = Path(file)
    if path.suffix in (".cu", ".cpp", ".cc", ".py"):
        return False
    return any(
        os.path.isfile(folder / library.header)
        for library in get_registry().libraries.values()
        for pattern in library.include_dirs
        for folder in path.parents
        if library.header and (pattern in ("", ".") or folder.match(pattern))
    )
