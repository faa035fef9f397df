"""Makes NVRTC read a file as nvcc does, by handing it a copy where the two would differ.

nvcc leaves reading to the host's preprocessor. NVRTC's own refuses a byte-order mark, and does not
end a line at a lone carriage return, which puts the next statement inside a // comment.
"""

import codecs
import contextlib
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

# The first line of every copy. By it, NVRTC's listing tells a copy from the file on disk.
MARK = b"// a copy by jitcu"
_LOOSE_SPLICE = re.compile(rb"\\[ \t\f\v]+\n")


def plain_text(data: bytes) -> bytes:
    """The text that the host's preprocessor sees in a file."""
    text = data.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    text = _LOOSE_SPLICE.sub(rb"\\\n", text.replace(b"\0", b" "))
    return text + b"\n\n" if text.endswith((b"\\", b"\\\n")) else text


class Copies:
    """The copies that one compile needs. Nearly always there are none."""

    def __init__(self, searched: Sequence[str]) -> None:
        self._texts: dict[str, bytes] = {}
        self._folders = set(searched)  # all from which an #include may start

    def add(self, paths: Iterable[str]) -> list[str]:
        """Copies those of the files that NVRTC would misread, and returns them."""
        misread = []
        for path in paths:
            with contextlib.suppress(OSError):  # the cache notices a file that has gone
                data = Path(path).read_bytes().replace(b"\r\n", b"\n")
                if plain_text(data) != data:
                    self._texts[path] = plain_text(Path(path).read_bytes())
                    misread.append(path)
        return misread

    def headers(self, files_read: Iterable[str]) -> dict[str, bytes]:
        """The copies as NVRTC's in-memory headers, which it finds by the name in the #include.

        A file's text goes under its full path, so that its own includes start from its folder.
        Its other names only include that one, so `#pragma once` still works.
        """
        if not self._texts:
            return {}
        self._folders.update(map(os.path.dirname, files_read))
        headers: dict[str, bytes] = {}
        first_paths: dict[str, str] = {}
        for path, text in self._texts.items():
            first = first_paths.setdefault(os.path.realpath(path), path)
            for name in (path, *self._short_names(path)):
                headers[name] = b'%s\n#include "%s"\n' % (MARK, os.fsencode(first))
            if path == first:
                headers[path] = b"%s\n#line 1\n%s" % (MARK, text)
        return headers

    def _short_names(self, path: str) -> list[str]:
        """The names by which an #include may reach this file, and can reach no other."""
        above = [folder for folder in self._folders if path.startswith(f"{folder}/")]
        names = [path.removeprefix(f"{folder}/") for folder in above]
        return [name for name in names if self._files_called(name) == {os.path.realpath(path)}]

    def _files_called(self, name: str) -> set[str]:
        paths = (f"{folder}/{name}" for folder in self._folders)
        return {os.path.realpath(path) for path in paths if os.path.isfile(path)}
