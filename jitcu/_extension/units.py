"""Writes the translation units of a torch extension."""

from collections.abc import Sequence

from jitcu._extension.gaps import check_conditions
from jitcu._extension.installed_torch import RELEASE
from jitcu._extension.mentions import find_mentions
from jitcu._extension.operators import write_operators
from jitcu_core._cache import Export
from jitcu_core._request import Request, Unit

_IMPLICIT_HEADERS = {
    ".cpp": ("torch/extension.h",),
    ".cu": ("cuda.h", "cuda_runtime.h", "torch/types.h"),
}


def write_units(
    request: Request, paths: Sequence[str], *, implicit_headers: bool
) -> tuple[list[Unit], list[Export]]:
    """The implicit headers are in the unit and not in the source, whose lines thus keep their numbers."""
    assert request.headers
    units = []
    suffixes = [source.suffix for source in request.sources if not source.is_object]
    for path, suffix in zip(paths, suffixes, strict=True):
        lines = [f"#include <{name}>" for name in _IMPLICIT_HEADERS[suffix] if implicit_headers]
        if request.headers.kind == "lean":
            if lines:
                # What comes before a unit's first declaration can be precompiled for other programs.
                lines[-1:-1] = ["#include <jitcu/lean/parts/standard.h>", "struct jitcu_unit;"]
            lines[:0] = _lean_macros(request, path)
        units.append(Unit(suffix, "\n".join([request.defines, *lines, f'#include "{path}"\n']), ""))
    return units, []


def _lean_macros(request: Request, path: str) -> list[str]:
    mentions = find_mentions(path, request.include_paths[2:], request.flags)
    check_conditions(request, mentions.conditions)
    operators = write_operators(mentions.calls, mentions.methods)
    release = zip(("MAJOR", "MINOR", "PATCH"), RELEASE, strict=True)
    return [
        *(f"#define JITCU_TORCH_{part} {number}" for part, number in release),
        *(f"#define JITCU_MENTIONS_{group}" for group in mentions.groups),
        *(
            " \\\n  ".join([f"#define JITCU_LEAN_{place.upper()}", *lines])
            for place, lines in operators._asdict().items()
        ),
    ]
