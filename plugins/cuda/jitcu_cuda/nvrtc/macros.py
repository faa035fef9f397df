"""Keeps the user's macros out of jitcu's code under NVRTC, which has no `#pragma push_macro`."""

import os
import re
from collections.abc import Sequence

_FLAG = re.compile(r"(-[DU]|--(?:un)?define-macro=)=?(\w+)([^=]*)(?:=(.*))?", re.S)
_PUSH = re.compile(rb'^#pragma push_macro\("(\w+)"\)\n#undef \w+\n', re.M)
_POP = re.compile(rb'^#pragma pop_macro\("(\w+)"\)\n', re.M)
_ENTRY = re.compile(rb'^ *#include ".*/kernels/entry\.h"\n', re.M)
# The headers that use members with plain names such as `size`.
_HAS_MEMBERS = re.compile(r"/jitcu/(ops|print|detail/(kinds|types))\.h$")


def without_push_macro(unit: bytes, flags: Sequence[str]) -> bytes:
    """Where the unit restores a macro of a -D flag, this defines it again."""
    defined: dict[bytes, bytes] = {}
    for flag in filter(None, map(_FLAG.fullmatch, flags)):
        option, name, parameters, value = flag.groups()
        line = f"#define {name}{parameters} {1 if value is None else value}\n"
        defined[name.encode()] = b"" if option[:4] in ("-U", "--un") else os.fsencode(line)
    unit = _PUSH.sub(lambda push: b"#undef %s\n" % push[1] if defined.get(push[1]) else b"", unit)
    return _POP.sub(lambda pop: defined.get(pop[1], b""), unit)


def with_types_first(unit: bytes, headers: Sequence[str], log: str) -> bytes | None:
    """If jitcu's types did not compile, returns a unit that has them before any macro of the user's."""
    paths = [path for path in headers if _HAS_MEMBERS.search(path)]
    if not any(re.search(rf"{re.escape(path)}\(\d+\): error", log) for path in paths):
        return None
    includes = os.fsencode("".join(f'  #include "{path}"\n' for path in paths))
    return _ENTRY.sub(lambda entry: entry[0] + includes, unit, count=1)
