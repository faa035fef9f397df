"""Takes the kernels of a .ptx or .cubin file, whose types come from the user's specs.

Each spec is compiled as an empty kernel, which gives the types. Its parameters must then have the
sizes that the file's kernel has.
"""

import re
import struct
from pathlib import Path
from typing import NamedTuple

from jitcu_core import Job, demangle
from jitcu_cuda.kernels.cubin import read_parameter_sizes, read_target
from jitcu_cuda.targets import capability_of, runs_on

_SPECIFIED = r'(?m)^JITCU_SPECIFIED_\(\d+, "(.*?)"'
_COMMENT = r"(?s)//[^\n]*|/\*.*?(?:\*/|\Z)"
_ENTRY = r"\.entry\s+([\w$]+)\s*(?:\(([^()]*)\))?"
_PARAMETER = r"\.param\b[^,]*?\.[bsuf](\d+)\b[^,\[]*(?:\[(\d+)\])?"


class CompiledFile(NamedTuple):
    target: str
    image: bytes
    sizes: dict[str, list[int]]  # of each kernel's parameters, by its symbol


def read_compiled(job: Job) -> CompiledFile:
    path, *others = job.objects
    if others:
        raise ValueError(f"error: {others[0]} is a second compiled file. Load each by itself.")
    try:
        file = _read_ptx(path) if path.suffix == ".ptx" else _read_cubin(path.read_bytes())
    except (ValueError, IndexError, KeyError, struct.error) as error:
        raise ValueError(
            f"error: {path} is damaged, or is no {path.suffix} file ({error})."
        ) from None
    if not any(runs_on(file.target, capability_of(target)) for target in job.targets):
        raise ValueError(
            f"error: {path} is for {file.target}, which does not run on {', '.join(job.targets)}. "
            "Compile it for that GPU, or pass arches=."
        )
    return file


def find_symbols(job: Job, file: CompiledFile, stub_ptx: str, stubs: list[str]) -> list[str]:
    """The file's symbol for each spec. `stubs` are those of the specs' empty kernels in `stub_ptx`."""
    symbols, specified = [], _ptx_sizes(stub_ptx)
    for name, stub in zip(re.findall(_SPECIFIED, job.units[0].read_text()), stubs, strict=True):
        found = [each for each in file.sizes if name.replace(" ", "") in _spellings(each)]
        if len(found) != 1:
            raise ValueError(
                f"error: {job.objects[0]} has {len(found)} kernels called {name}. Name one of "
                f"these: {', '.join(found or file.sizes)}."
            )
        if file.sizes[found[0]] != specified[stub]:
            raise ValueError(
                f"error: the parameters of {name} have {file.sizes[found[0]]} bytes, and those of "
                f"its spec {specified[stub]}. Write the kernel's own parameter list."
            )
        symbols += found
    return symbols


def _spellings(symbol: str) -> tuple[str, str]:
    return symbol, demangle(symbol).removeprefix("void ").partition("(")[0].replace(" ", "")


def _read_ptx(path: Path) -> CompiledFile:
    # The driver refuses anything but ASCII, even in a comment.
    text = path.read_text("utf-8-sig", "replace").rstrip("\0")
    if not (target := re.search(r"^\s*\.target\s+sm_(\w+)", text, re.M)):
        raise ValueError("it has no .target line")
    return CompiledFile(f"compute_{target[1]}", text.encode("ascii", "replace"), _ptx_sizes(text))


def _ptx_sizes(text: str) -> dict[str, list[int]]:
    return {
        symbol: [
            int(bits) // 8 * int(count or 1) for bits, count in re.findall(_PARAMETER, parameters)
        ]
        for symbol, parameters in re.findall(_ENTRY, re.sub(_COMMENT, "", text))
    }


def _read_cubin(image: bytes) -> CompiledFile:
    return CompiledFile(read_target(image), image, read_parameter_sizes(image))
