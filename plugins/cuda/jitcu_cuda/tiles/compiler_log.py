"""The logs of the tile toolchains: errors placed in the user's Python, and resource figures."""

import contextlib
import dataclasses
import inspect
import os
import re
import struct
import traceback
import unicodedata
from collections.abc import Iterator
from types import CodeType
from typing import Any

from jitcu_core import CompilationError, Diagnostic, KernelResources, Report
from jitcu_cuda.compiler_log import read_nvcc_log

_HERE = os.path.dirname(__file__)
_DEFINITION = re.compile(r"\s*def\s+(\w+)")
_COLOURS = re.compile(r"\x1b\[[\d;]*m")
# MLIR's form. The first of several places is the innermost.
_LOCATED = re.compile(r'^loc\(.*?"((?:[^"\\]|\\.)+)":(\d+):\d+.*?\): (error: .*)', re.M)
_ESCAPE = re.compile(rb"\\([0-9A-F]{2})")
_FIGURES = re.compile(
    r"^(.+) on (sm_\w+): (\d+) registers, (\d+) bytes of stack, (\d+) bytes of shared memory$", re.M
)
_REGISTERS, _STACK = 0x2F, 0x12  # EIATTR_REGCOUNT and EIATTR_MIN_STACK_SIZE
_SIZED_RECORD = 4
_RESERVED_SHARED_BYTES = 1024  # from sm_90 on; the section counts them, and ptxas's figure does not


def failure(
    error: Exception, said: str, places: list[tuple[str, int]], code: CodeType, compiler: str
) -> CompilationError:
    """`places` are those that the error names, innermost first, and `compiler` is its folder."""
    cause: BaseException | None = error
    frames: list[tuple[str, int]] = []
    while cause:
        frames += [(f.filename, f.lineno or 0) for f in traceback.extract_tb(cause.__traceback__)]
        cause = cause.__cause__
    file, line = next(
        (file, line)
        for file, line in [*places, *reversed(frames), (code.co_filename, code.co_firstlineno)]
        if file == code.co_filename
        or (
            os.path.isfile(file)
            and not file.startswith((compiler, _HERE))
            and not _is_standard(file)
        )
    )
    summary = " ".join(said.split())
    return CompilationError(f"{file}:{line}: error: {summary}\n{without_colours(str(error))}")


def check_source(function: Any) -> None:
    """Both compilers compile whatever is now at the function's line of its file."""
    code = function.__code__
    with contextlib.suppress(OSError):
        lines, first = inspect.findsource(function)
        names = (found[1] for line in lines[first:] if (found := _DEFINITION.match(line)))
        if unicodedata.normalize("NFKC", next(names, "")) == code.co_name:
            return
    why = (
        "is no longer at this line: the file was edited after it was imported. Import it again."
        if os.path.exists(code.co_filename) and code.co_name.isidentifier()
        else "has no source to compile. Define it with `def` in a file or a notebook cell."
    )
    raise CompilationError(
        f"{code.co_filename}:{code.co_firstlineno}: error: {code.co_name}() {why}"
    )


def without_colours(text: str) -> str:
    return _COLOURS.sub("", text)


def unescaped(file: str) -> str:
    """MLIR writes the bytes past ASCII in hexadecimal."""
    return os.fsdecode(_ESCAPE.sub(lambda code: bytes.fromhex(code[1].decode()), os.fsencode(file)))


def _is_standard(file: str) -> bool:
    return os.path.dirname(file) == os.path.dirname(os.__file__)


def read_log(text: str) -> Report:
    report = read_nvcc_log(_LOCATED.sub(lambda m: f"{unescaped(m[1])}:{m[2]}: {m[3]}", text))
    errors = report.errors or [Diagnostic(line) for line in re.findall(r"^error: .*", text, re.M)]
    kernels = [
        KernelResources(name, target, int(registers), 0, 0, int(stack), int(shared))
        for name, target, registers, stack, shared in _FIGURES.findall(text)
    ]
    return dataclasses.replace(report, errors=errors, kernels=kernels)


def resource_lines(cubin: bytes, target: str) -> str:
    """Neither compiler prints the figures, so they are read from its output."""
    sections = dict(_sections(cubin))
    figures: dict[str, dict[int, int]] = {}
    at, size = sections.get(".nv.info", (0, 0))
    end = at + size
    while at < end:
        form, attribute, length = struct.unpack_from("<BBH", cubin, at)
        if attribute in (_REGISTERS, _STACK):
            symbol, value = struct.unpack_from("<II", cubin, at + 4)
            (name,) = struct.unpack_from("<I", cubin, sections[".symtab"][0] + 24 * symbol)
            figures.setdefault(_text(cubin, sections[".strtab"][0] + name), {})[attribute] = value
        at += 4 + length * (form == _SIZED_RECORD)
    reserved = _RESERVED_SHARED_BYTES * (int(re.sub(r"\D", "", target)) >= 90)
    return "".join(
        f"{name} on {target}: {found.get(_REGISTERS, 0)} registers, {found[_STACK]} bytes of stack, "
        f"{max(sections.get(f'.nv.shared.{name}', (0, 0))[1] - reserved, 0)} bytes of shared memory\n"
        for name, found in figures.items()
        if _STACK in found  # only a kernel has one
    )


def _sections(elf: bytes) -> Iterator[tuple[str, tuple[int, int]]]:
    """Each one's name, offset and size."""
    table, entry_size, count, names = struct.unpack_from("<Q10xHHH", elf, 0x28)
    headers = [struct.unpack_from("<I20xQQ", elf, table + i * entry_size) for i in range(count)]
    for name, offset, size in headers:
        yield _text(elf, headers[names][1] + name), (offset, size)


def _text(data: bytes, at: int) -> str:
    return data[at : data.index(b"\0", at)].decode(errors="replace")
