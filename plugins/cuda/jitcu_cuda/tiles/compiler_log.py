"""Puts a tile compiler's errors at their line of the user's Python."""

import contextlib
import dataclasses
import inspect
import os
import re
import traceback
import unicodedata
from types import CodeType, ModuleType
from typing import Any

from jitcu_core import CompilationError, Diagnostic, Report
from jitcu_cuda.compiler_log import read_nvcc_log

_PLUGIN = os.path.dirname(os.path.dirname(__file__)) + os.sep
_DEFINITION = re.compile(r"\s*def\s+(\w+)")
_COLOURS = re.compile(r"\x1b\[[\d;]*m")
# MLIR's form. The first of several places is the innermost.
_LOCATED = re.compile(r'^loc\(.*?"((?:[^"\\]|\\.)+)":(\d+):\d+.*?\): (error: .*)', re.M)
_ESCAPE = re.compile(rb"\\([0-9A-F]{2})")


def failure(
    error: Exception, said: str, places: list[tuple[str, int]], code: CodeType, compiler: ModuleType
) -> CompilationError:
    """Puts a compiler's error at the user's line. `places` are those it names, innermost first."""
    cause: BaseException | None = error
    frames: list[tuple[str, int]] = []
    while cause:
        frames += [(f.filename, f.lineno or 0) for f in traceback.extract_tb(cause.__traceback__)]
        cause = cause.__cause__
    libraries = (os.path.dirname(str(compiler.__file__)), _PLUGIN)

    def is_users(file: str) -> bool:
        is_standard = os.path.dirname(file) == os.path.dirname(os.__file__)
        return os.path.isfile(file) and not file.startswith(libraries) and not is_standard

    found = [p for p in [*places, *reversed(frames)] if p[0] == code.co_filename or is_users(p[0])]
    file, line = found[0] if found else (code.co_filename, code.co_firstlineno)
    summary = " ".join(said.split())
    return CompilationError(f"{file}:{line}: error: {summary}\n{without_colours(str(error))}")


def check_source(function: Any) -> None:
    """Refuses a function that has moved in its file, as both compilers read what is now at its line."""
    code = function.__code__
    with contextlib.suppress(OSError):
        lines, first = inspect.findsource(function)
        names = (found[1] for line in lines[first:] if (found := _DEFINITION.match(line)))
        if unicodedata.normalize("NFKC", next(names, "")) == code.co_name:
            return
    if os.path.exists(code.co_filename) and code.co_name.isidentifier():
        why = (
            "is no longer at this line: the file was edited after it was imported. Import it again."
        )
    else:
        why = "has no source to compile. Define it with `def` in a file or a notebook cell."
    place = f"{code.co_filename}:{code.co_firstlineno}"
    raise CompilationError(f"{place}: error: {code.co_name}() {why}")


def without_colours(text: str) -> str:
    return _COLOURS.sub("", text)


def unescaped(file: str) -> str:
    """MLIR writes the bytes past ASCII in hexadecimal."""
    return os.fsdecode(_ESCAPE.sub(lambda code: bytes.fromhex(code[1].decode()), os.fsencode(file)))


def read_log(text: str) -> Report:
    report = read_nvcc_log(_LOCATED.sub(lambda m: f"{unescaped(m[1])}:{m[2]}: {m[3]}", text))
    errors = report.errors or [Diagnostic(line) for line in re.findall(r"^error: .*", text, re.M)]
    return dataclasses.replace(report, errors=errors)
