"""Reads a cubin: the sizes of its kernels' parameters, and the resources that they use."""

import struct
from collections.abc import Iterator, Mapping

from jitcu_core import KernelResources
from jitcu_cuda.compiler_log import reserved_bytes

_ELF_FOR_CUDA = 190
_SYMBOL_BYTES = 24
_SIZED_RECORD = 4  # the only form of a record in .nv.info that has a body
_REGISTERS, _STACK = 0x2F, 0x12  # EIATTR_REGCOUNT and EIATTR_MIN_STACK_SIZE
_PARAMETER, _LARGE_PARAMETER = 0x17, 0x45  # the second is for kernels with over 4 KiB of them


def read_target(cubin: bytes) -> str:
    if not cubin.startswith(b"\x7fELF") or cubin[18] != _ELF_FOR_CUDA:
        raise ValueError("it is no ELF file for a GPU")
    return f"sm_{cubin[48] if cubin[8] < 8 else cubin[49]}"  # version 8 of the format moved it


def read_parameter_sizes(cubin: bytes) -> dict[str, list[int]]:
    """The sizes of each kernel's parameters, by its symbol."""
    return {
        name.removeprefix(".nv.info."): _parameter_sizes(cubin[offset : offset + size])
        for name, (offset, size) in _sections(cubin).items()
        if name.startswith(".nv.info.")
    }


def read_resources(cubins: Mapping[str, bytes]) -> list[KernelResources]:
    """For a compiler that does not print what its kernels use. `cubins` are by target."""
    return [kernel for target, cubin in cubins.items() for kernel in _resources(cubin, target)]


def _parameter_sizes(info: bytes) -> list[int]:
    sizes = {}
    for attribute, body in _records(info):
        if attribute in (_PARAMETER, _LARGE_PARAMETER):
            place, facts = struct.unpack_from("<4xH2xI", info, body)
            sizes[place] = facts >> 18 if attribute == _PARAMETER else facts & 0xFFFF
    return [sizes[place] for place in range(len(sizes))]


def _resources(cubin: bytes, target: str) -> Iterator[KernelResources]:
    sections = _sections(cubin)
    start, size = sections.get(".nv.info", (0, 0))
    info = cubin[start : start + size]
    figures: dict[str, dict[int, int]] = {}
    for attribute, body in _records(info):
        if attribute in (_REGISTERS, _STACK):
            index, value = struct.unpack_from("<II", info, body)
            symbol = sections[".symtab"][0] + _SYMBOL_BYTES * index
            (offset,) = struct.unpack_from("<I", cubin, symbol)
            figures.setdefault(_text(cubin, sections[".strtab"][0] + offset), {})[attribute] = value
    for name, found in figures.items():
        if _STACK in found:  # only a kernel has one
            _, size = sections.get(f".nv.shared.{name}", (0, 0))
            shared = max(size - reserved_bytes(target), 0)
            registers, stack = found.get(_REGISTERS, 0), found[_STACK]
            yield KernelResources(name, target, registers, 0, 0, stack, shared)


def _records(info: bytes) -> Iterator[tuple[int, int]]:
    """Yields the attribute of each record in an .nv.info section, and where its body starts."""
    at = 0
    while at < len(info):
        form, attribute, length = struct.unpack_from("<BBH", info, at)
        yield attribute, at + 4
        at += 4 + (length if form == _SIZED_RECORD else 0)


def _sections(cubin: bytes) -> dict[str, tuple[int, int]]:
    """Each section's offset and size, by its name."""
    table, step, count, names = struct.unpack_from("<40xQ10xHHH", cubin)
    headers = [struct.unpack_from("<I20xQQ24x", cubin, table + step * i) for i in range(count)]
    return {_text(cubin, headers[names][1] + name): (at, size) for name, at, size in headers}


def _text(data: bytes, at: int) -> str:
    return data[at : data.index(b"\0", at)].decode(errors="replace")
