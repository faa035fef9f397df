"""Reads which other files a thin archive or a linker script brings into a link."""

import os
import re

from jitcu_core._request.sources import OBJECT_SUFFIXES

_THIN_MAGIC = b"!<thin>\n"
_HEADER_BYTES = 60
_SCRIPT_WORD = r'"([^"]+)"|([^\s(),;"]+)'


def referenced_names(path: str) -> list[str]:
    """The names as the file spells them. For a script, those are among all of its words."""
    with open(path, "rb") as file:
        start = file.read(len(_THIN_MAGIC))
        if start == _THIN_MAGIC:
            # Only the symbol table and the table of names, "//", have contents, and they come first.
            while (header := file.read(_HEADER_BYTES)).startswith(b"/"):
                size = int(header[48:58])
                table = file.read(size + size % 2)
                if header.startswith(b"//"):
                    return os.fsdecode(table).split("/\n")[:-1]
        elif path.endswith(OBJECT_SUFFIXES) and b"\0" not in (data := start + file.read()):
            return [quoted or bare for quoted, bare in re.findall(_SCRIPT_WORD, os.fsdecode(data))]
    return []
