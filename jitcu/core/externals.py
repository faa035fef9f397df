"""Finds external libraries, as the original jitcu does."""

from dataclasses import dataclass
from pathlib import Path

from jitcu_core import FoundLib
from jitcu_core._request import ExternalLibs, find_libraries

__all__ = ["ResolvedExternal", "resolve_externals"]


@dataclass(frozen=True)
class ResolvedExternal:
    """Where a library is, in terms that suit a compiler command of your own.

    Attributes:
        name: The library's name.
        root: The folder that it was found in, or `None` if it comes with the compiler.
        include_paths: The folders to pass with `-I`.
        lib_paths: The folders to pass with `-L`.
        link_libs: Flags such as `-lz`, or `-l:libz.so.1` if there is only a versioned file.
        extra_cuda_cflags: The other flags that nvcc needs for it.
    """

    name: str
    root: Path | None
    include_paths: list[Path]
    lib_paths: list[Path]
    link_libs: list[str]
    extra_cuda_cflags: list[str]


def resolve_externals(spec: ExternalLibs) -> list[ResolvedExternal]:
    """Finds a list of libraries, or a dict of them with their paths.

    It raises `RuntimeError` for one that is not found, and `KeyError` for an unknown name.
    """
    return [_resolved(found) for found in find_libraries(spec)]


def _resolved(found: FoundLib) -> ResolvedExternal:
    host_flags = [f"-Xcompiler={flag}" for flag in found.cflags]
    return ResolvedExternal(
        name=found.name,
        root=found.root,
        include_paths=list(found.include_paths),
        lib_paths=list(dict.fromkeys(file.parent for file in found.files)),
        link_libs=[_link_flag(file) for file in found.files],
        extra_cuda_cflags=[*found.settings.get("extra_cuda_cflags", ()), *host_flags],
    )


def _link_flag(file: Path) -> str:
    is_versioned = file.suffix not in (".so", ".a")
    return f"-l:{file.name}" if is_versioned else f"-l{file.stem.removeprefix('lib')}"
