"""Reads which other files a thin archive or a linker script brings into a link."""

import os
import re

from jitcu_core._request.sources import OBJECT_SUFFIXES

_THIN_MAGIC = b"!<thin>\n"
_HEADER_BYTES = 60
_SCRIPT_WORD = r'"([^"]+)"|([^\s(),;"]+)'


def referenced_names(path: str) -> list[str]:
    """The names as the file spells them. For a script, those are among all of its words."""
    if (members := thin_members(path)) or not path.endswith(OBJECT_SUFFIXES):
        return members
    with open(path, "rb") as file:
        data = file.read()
    words = [] if b"\0" in data else re.findall(_SCRIPT_WORD, os.fsdecode(data))
    return [quoted or bare for quoted, bare in words]


def thin_members(path: str) -> list[str]:
    """Their names, which are relative to the archive's folder. Any other file has none."""
    with open(path, "rb") as file:
        is_thin = file.read(len(_THIN_MAGIC)) == _THIN_MAGIC
        # Only the symbol table and the table of names, "//", have contents, and they come first.
        while is_thin and (header := file.read(_HEADER_BYTES)).startswith(b"/"):
            size = int(header[48:58])
            table = file.read(size + size % 2)
            if header.startswith(b"//"):
                return os.fsdecode(table).split("/\n")[:-1]
    return []
