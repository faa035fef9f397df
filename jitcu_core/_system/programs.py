"""Looks for programs and installed packages without running or importing them."""

import os
import sys
from collections.abc import Sequence


def find_programs(name: str) -> list[str]:
    """Every executable that `name` may mean, best first: itself if a path, else those on PATH."""
    folders = [""] if "/" in name else os.environ.get("PATH", os.defpath).split(":")
    paths = (f"{folder}/{name}" if folder else name for folder in dict.fromkeys(folders))
    return [
        os.path.abspath(path) for path in paths if os.access(path, os.X_OK) and os.path.isfile(path)
    ]


def program_identity(programs: Sequence[str]) -> tuple[str, ...]:
    """What decides the program behind a name, for `Compiler.identity`.

    `programs` come from `find_programs`. A link named like a compiler may hand over to the next
    one, and a script may run anything on PATH.
    """
    try:
        with open(programs[0], "rb", buffering=0) as file:
            is_script = file.read(2) == b"#!"
    except OSError:
        is_script = False
    return (*programs, os.environ.get("PATH", "")) if is_script else tuple(programs)


def package_folders(relative: str) -> list[str]:
    """The folders of that relative name under the entries of `sys.path`."""
    paths = (os.path.join(entry, relative) for entry in sys.path if entry)
    return [os.path.abspath(path) for path in paths if os.path.isdir(path)]
