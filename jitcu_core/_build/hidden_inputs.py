"""Inputs that no depfile lists: what flags, response files and wrapper scripts name."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence

from jitcu_core._build.text_lookups import UntrackableError
from jitcu_core._system.files import list_folder
from jitcu_core._system.programs import find_programs

_MAX_SCRIPT_BYTES = 1 << 16
# A file that one of these names is not read, and may well change with every build or run.
_NAMES_NO_INPUT = re.compile(
    r"-D|-Wa,-a|-f(opt-info|dump-|time-trace|optimization-record)|(-Wl,)?--?(Map|dependency-file)\b"
)
_OUTPUT_FOLLOWS = ("-D", "-Map", "--Map")
_RESPONSE_FILE = re.compile(r"(?:^|[,=])@([^,]+)")
_OPTIONS_FILE = ("--options-file", "-optf")  # another spelling, which takes a list of files
_COMMAND = re.compile(r"""["'](/[^"'\n]+)["']|(?<![\w$})/])(/[^\s"';)]+)|\bexec +([\w.+-]+)""")
# With these the compiler finds files by rules of its own, unless the flag's value is the file.
_FINDS_ITS_INPUT = (
    r"(?:--?specs|--config|-f(?:plugin|pass-plugin|auto-profile|profile-(?:instr-|sample-)?use))"
    r"(?:=(?P<value>.*))?|-f(?:branch-probabilities|modules|modules-ts|prebuilt-module-path=.*)"
    r"|-ivfsoverlay.*"
)
_NAMES_MORE_FILES = r"(?m)^[ \t]*(%include|@)"  # in a spec file or a config file
# What a compiler driver looks for under a prefix that -B gives.
_DRIVER_PARTS = ("specs", "cc1", "cc1plus", "as", "collect2", "ld", "ld.bfd", "ld.gold", "ld.lld")


def with_response_files(flags: Sequence[str]) -> list[str]:
    """The flags, and those in the response files that they name, to any depth."""
    words, seen = list(flags), set()
    for index, word in enumerate(words):
        paths = _RESPONSE_FILE.findall(word[1:-1] if word.startswith('"@') else word)
        if word.startswith(_OPTIONS_FILE):
            value = word.partition("=")[2] or "".join(words[index + 1 : index + 2])
            paths += [value, *value.split(",")]
        for path in paths:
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


def option_values(flags: Sequence[str], option: str) -> Iterator[str]:
    """The values of the options that match a pattern, whichever tool they are passed on to."""
    words = []
    for previous, flag in zip(["", *flags], flags, strict=False):
        if passed_on := re.match(r"-W[alp],|-Xcompiler=", flag):
            words += flag[passed_on.end() :].split(",")
        else:
            words += flag.split(",") if previous == "-Xcompiler" else [flag]
    words = [word for word in words if not word.startswith("-X")]
    pattern = re.compile(f"(?:{option})=?")
    for word, following in zip(words, [*words[1:], ""], strict=False):
        if found := pattern.match(word):
            yield word[found.end() :] or following


def macro_definitions(flags: Sequence[str]) -> Iterator[str]:
    for definition in option_values(flags, "-D|--define-macro"):
        yield "#define " + definition.replace("=", " ", 1)


def precompiled_headers(flags: Sequence[str], sources: Sequence[str]) -> Iterator[str]:
    """The names that may stand in for a unit's first include. No later one can be precompiled."""
    for name in (*option_values(flags, "--?(?:include|pre-include)(?!-)"), *sources):
        yield from (f"{name}.gch", f"{name}.pch")


def driver_parts(flags: Sequence[str]) -> Iterator[str]:
    """The paths at which -B lets a file replace a part of the compiler."""
    for prefix in option_values(flags, "-B(?!s(?:ymbolic|tatic)|dynamic)"):
        for name in _DRIVER_PARTS:
            yield from map(os.path.abspath, (prefix + name, f"{prefix}/{name}"))


def files_at(paths: Iterable[str]) -> Iterator[str]:
    """Those of the paths that are files, and the files in those that are folders."""
    for path in paths:
        yield from filter(os.path.isfile, [path, *(f"{path}/{n}" for n in list_folder(path))])


def check_flags_name_their_inputs(flags: Sequence[str]) -> None:
    for flag, following in zip(flags, [*flags[1:], ""], strict=False):
        if found := re.fullmatch(_FINDS_ITS_INPUT, flag.removeprefix("-Xcompiler=")):
            path = following if flag.endswith(("-specs", "-config")) else found["value"] or ""
            is_text = flag.lstrip("-").startswith(("specs", "config"))
            if not os.path.isfile(path) or (is_text and re.search(_NAMES_MORE_FILES, _read(path))):
                raise UntrackableError(f"the files that {flag} makes the compiler read")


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
