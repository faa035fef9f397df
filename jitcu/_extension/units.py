"""Writes the translation units of a torch extension."""

from collections.abc import Sequence

from jitcu._extension.gaps import check_conditions
from jitcu._extension.installed_torch import RELEASE
from jitcu._extension.mentions import Mentions, find_mentions
from jitcu._extension.operators import write_operators
from jitcu_core._cache import Export
from jitcu_core._request import Request, Unit

_IMPLICIT_HEADERS = {
    ".cpp": ("torch/extension.h",),
    ".cu": ("torch/types.h", "cuda.h", "cuda_runtime.h"),
}
# What comes before a unit's first declaration is precompiled, so that must suit other programs too.
_SHARED_START = """#if defined(__CUDACC__) && defined(JITCU_MENTIONS_DRIVER)
#include <cuda.h>
#endif
#include <jitcu/lean/parts/accessors.h>
#include <jitcu/lean/parts/options.h>
struct jitcu_unit;"""


def write_units(
    request: Request, paths: Sequence[str], *, implicit_headers: bool, may_trim: bool
) -> tuple[list[Unit], list[Export]]:
    """The implicit headers are in the unit and not in the source, whose lines thus keep their numbers."""
    assert request.headers
    units = []
    suffixes = [source.suffix for source in request.sources if not source.is_object]
    for path, suffix in zip(paths, suffixes, strict=True):
        lines = [f"#include <{name}>" for name in _IMPLICIT_HEADERS[suffix] if implicit_headers]
        if request.headers.kind == "lean":
            lines = lean_macros(request, [path])
            if implicit_headers:
                lines += [_SHARED_START, f"#include <{_IMPLICIT_HEADERS[suffix][0]}>"]
        elif may_trim and not _mentions(request, path).needs_frontend:
            lines.insert(0, "#define JITCU_TRIM_TORCH")
        units.append(Unit(suffix, "\n".join([request.defines, *lines, f'#include "{path}"\n']), ""))
    return units, []


def _mentions(request: Request, path: str) -> Mentions:
    return find_mentions(path, request.include_paths, request.flags)


def lean_macros(request: Request, paths: Sequence[str]) -> list[str]:
    """The lines that must come before the lean headers in a unit with these sources."""
    found = [_mentions(request, path) for path in paths]
    check_conditions(request, "\n".join(each.conditions for each in found))
    operators = write_operators(
        {name for each in found for name in each.calls},
        {name for each in found for name in each.methods},
    )
    groups = sorted({group for each in found for group in each.groups})
    release = zip(("MAJOR", "MINOR", "PATCH"), RELEASE, strict=True)
    return [
        *(f"#define JITCU_TORCH_{part} {number}" for part, number in release),
        *(f"#define JITCU_MENTIONS_{group}" for group in groups),
        *(
            " \\\n  ".join([f"#define JITCU_LEAN_{place.upper()}", *lines])
            for place, lines in operators._asdict().items()
        ),
    ]
