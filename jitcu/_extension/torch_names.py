"""Asks the preprocessor which names torch's headers declare, once for each install of torch."""

import json
import re
from typing import NamedTuple

from jitcu._extension import installed_torch
from jitcu_core import run_probe
from jitcu_core._cache import kept_bytes
from jitcu_core._request import Request

# Braces whose contents are still in the global scope become "[[[".
_OPEN_SCOPE = re.compile(r'\bextern\s*"C[+]*"\s*\{|\benum\b(?!\s+(?:class|struct))[^{};()]*\{')
_LITERAL = re.compile(r""""(?:[^"\\\n]|\\.)*"|(?<!\w)'(?:[^'\\\n]|\\.)+'""")
_POINTER_NAME = re.compile(r"\(\s*\*\s*(\w+)\s*\)\s*\(")


class TorchNames(NamedTuple):
    """These include the names of Python's, pybind11's and the standard headers that torch's bring."""

    macros: set[str]
    in_global_scope: set[str]
    anywhere: set[str]  # also members, and the names of parameters


def torch_names(request: Request) -> TorchNames:
    host = request.compiler.helpers.get("host")
    command = [*([host] if host else request.compiler.command), installed_torch.STANDARD_FLAG]
    command += [*installed_torch.compile_flags(), "-w", "-E", "-P", "-dD", "-x", "c++"]
    command.append(f"{installed_torch.torch_root()}/include/torch/extension.h")
    key = repr(["torch's names", command, request.compiler.identity, request.generator]).encode()
    return TorchNames(*map(set, json.loads(kept_bytes(key, lambda: _index(run_probe(command))))))


def _index(text: str) -> bytes:
    macros = set(re.findall(r"^#define (\w+)", text, re.M))
    code = _LITERAL.sub("", _OPEN_SCOPE.sub("[[[", re.sub(r"(?m)^#.*", "", text)))
    visible = set(_POINTER_NAME.findall(code))
    hides: list[bool] = []  # for each open bracket
    depth = 0
    for piece in re.split(r"(\[\[\[|[{}()])", code):
        if piece in ("{", "(", "[[["):
            hides.append(piece != "[[[")
            depth += hides[-1]
        elif piece in ("}", ")"):
            depth -= hides.pop() if hides else 0
        elif not depth:
            visible.update(re.findall(r"\w+", piece))
    return json.dumps([list(macros), list(visible), list(set(re.findall(r"\w+", code)))]).encode()
