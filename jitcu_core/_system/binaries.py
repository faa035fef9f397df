"""Reads built code: what a 64-bit shared object needs, and the C++ names of its symbols."""

import ctypes
import functools
import os
import struct

_SECTION = struct.Struct("<4xIQQQQI20x")
_SYMBOL = struct.Struct("<IBxHQ8x")
_STRING_SECTION, _DYNAMIC_SECTION, _SYMBOL_SECTION = 3, 6, 11
_WITHOUT_CODE = (7, 8, 0x6FFFFFFD)  # notes, zeroed data, and the versions, which hash the path
_ALLOCATED = 2
_NEEDED_TAG, _GLOBAL_BINDING = 1, 1


def read_needs(image: bytes) -> tuple[list[str], list[str]]:
    """Returns the libraries that a shared object needs, and its undefined symbols that are not weak."""
    sections, needed, undefined = _sections(image), [], []
    for kind, _, _, offset, size, link in sections:
        if kind not in (_DYNAMIC_SECTION, _SYMBOL_SECTION):
            continue
        table, strings = image[offset : offset + size], sections[link][3]
        if kind == _DYNAMIC_SECTION:
            tags = struct.iter_unpack("<qQ", table)
            needed += [_text(image, strings + at) for tag, at in tags if tag == _NEEDED_TAG]
        else:
            undefined += [
                _text(image, strings + at)
                for at, info, section, _ in _SYMBOL.iter_unpack(table)
                if not section and info >> 4 == _GLOBAL_BINDING
            ]
    return needed, undefined


def exported_ints(image: bytes, prefix: str) -> list[int]:
    """The first int of each constant that a shared object exports under a name with this prefix."""
    sections = _sections(image)
    found: list[int] = []
    for kind, _, _, offset, size, link in sections:
        symbols = image[offset : offset + size] if kind == _SYMBOL_SECTION else b""
        for at, _, section, address in _SYMBOL.iter_unpack(symbols):
            if section and image.startswith(prefix.encode(), sections[link][3] + at):
                _, _, base, start, *_ = sections[section]
                found += struct.unpack_from("<i", image, start + address - base)
    return found


def loaded_contents(image: bytes, file_name: str) -> bytes:
    """What a shared object puts in memory, without the build's id and the file's own path."""
    parts = []
    for kind, flags, address, offset, size, _ in _sections(image):
        if not flags & _ALLOCATED:
            continue
        content = b"" if kind in _WITHOUT_CODE else image[offset : offset + size]
        if kind == _STRING_SECTION:
            own = os.fsencode(file_name)
            content = b"\0".join(text for text in content.split(b"\0") if not text.endswith(own))
        parts += [struct.pack("<5Q", kind, flags, address, size, len(content)), content]
    return b"".join(parts)


def _sections(image: bytes) -> list[tuple[int, ...]]:
    """Each one's type, flags, address, offset in the file, size and linked section."""
    start, count = struct.unpack_from("<Q12xH", image, 40)
    return list(_SECTION.iter_unpack(image[start : start + count * _SECTION.size]))


def demangle(symbol: str) -> str:
    """Returns the C++ name of a linker symbol, or the symbol itself if it is not mangled."""
    if not symbol.startswith("_Z") or (runtime := _runtime()) is None:
        return symbol
    convert = runtime["__cxa_demangle"]
    convert.restype = ctypes.c_void_p
    address = convert(symbol.encode(), None, None, None)
    if not address:
        return symbol
    name = ctypes.string_at(address).decode(errors="replace")
    # libstdc++'s own operator delete calls the free that matches its malloc, whatever is preloaded.
    runtime["_ZdlPv"](ctypes.c_void_p(address))
    return name


@functools.cache
def _runtime() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL("libstdc++.so.6")
    except OSError:
        return None


def _text(image: bytes, start: int) -> str:
    return os.fsdecode(image[start : image.index(b"\0", start)])
