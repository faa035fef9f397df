"""Inputs that no depfile lists: what flags, response files, wrapper scripts and sources name."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence

from jitcu_core._system.programs import find_programs

_MAX_SCRIPT_BYTES = 1 << 16
# A file that one of these names is not read, and may well change with every build or run.
_NAMES_NO_INPUT = re.compile(
    r"-D|-Wa,-a|-f(opt-info|dump-|time-trace|optimization-record)|(-Wl,)?--?(Map|dependency-file)\b"
)
_OUTPUT_FOLLOWS = ("-D", "-Map", "--Map")
_RESPONSE_FILE = re.compile(r"(?:^|[,=])@([^,]+)")
_COMMAND = re.compile(r"""["'](/[^"'\n]+)["']|(?<![\w$})/])(/[^\s"';)]+)|\bexec +([\w.+-]+)""")
_INCBIN = re.compile(rb'\.incbin\s*\\?"([^"\\\n]+)')


def with_response_files(flags: Sequence[str]) -> list[str]:
    """The flags, and those in the response files that they name, to any depth."""
    words, seen = list(flags), set()
    for word in words:
        for path in _RESPONSE_FILE.findall(word):
            if path not in seen and os.path.isfile(path):
                seen.add(path)
                words += _split(_read(path))
    return words


def named_files(flags: Sequence[str]) -> Iterator[str]:
    """Files that flags mention, such as response files and linker scripts."""
    words = [flag for flag in flags if flag != "-Xlinker"]
    for previous, flag in zip(["", *words], words, strict=False):
        if _NAMES_NO_INPUT.match(flag) or previous.removeprefix("-Wl,") in _OUTPUT_FOLLOWS:
            continue
        for piece in dict.fromkeys([flag, *re.split(r"[,=]", flag)]):
            path = piece.removeprefix("@").removeprefix("-T")
            if os.path.isfile(path):
                yield path


def library_paths(flags: Sequence[str]) -> Iterator[str]:
    words = [
        word
        for flag in flags
        for word in (flag.split(",")[1:] if flag.startswith("-Wl,") else [flag])
        if word != "-Xlinker"
    ]
    for word, following in zip(words, [*words[1:], ""], strict=False):
        if option := re.match(r"-L|--library-path=?", word):
            yield word[option.end() :] or following


def embedded_files(source: bytes) -> Iterator[str]:
    """The files that the assembler copies in for an .incbin directive."""
    return filter(os.path.isfile, map(os.fsdecode, _INCBIN.findall(source)))


def behind_scripts(programs: Iterable[str]) -> dict[str, str]:
    """The programs, and those that wrapper scripts among them run. A script maps to its text."""
    texts: dict[str, str] = {}
    pending = list(programs)
    for path in pending:
        if path not in texts:
            texts[path] = _read(path, _MAX_SCRIPT_BYTES) if _read(path, 2) == "#!" else ""
            names = map("".join, _COMMAND.findall(texts[path].partition("\n")[2]))
            pending += [found for name in names for found in find_programs(name)[:1]]
    return texts


def _read(path: str, size: int = -1) -> str:
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read(size)).replace("\0", " ")
    except OSError:
        return ""


def _split(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError:  # compilers accept an unclosed quote
        return text.split()
