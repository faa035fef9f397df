"""Tells a mistake in the user's code from a gap in the lean headers.

Only what is surely a mistake is reported from the lean build. For all else torch's headers decide.
"""

import ctypes
import functools
import os
import re
from pathlib import Path

import torch

from jitcu._extension.installed_torch import include_folders
from jitcu._extension.operators import write_operators
from jitcu._extension.torch_names import torch_names
from jitcu_core import CompilationError, Diagnostic, JitcuError, demangle
from jitcu_core._request import Request
from jitcu_core._system import INCLUDE_DIR

LEAN_DIR = f"{INCLUDE_DIR}/jitcu/lean"

_OF_TORCH = re.compile(r"\b(?:at|c10|torch|caffe2|py|pybind11|jitcu_lean)::")
_TORCH_MACRO = re.compile(r"\b(?:AT|C10|TORCH|CAFFE2|THC?|PY|PYBIND11|Py|USE|FMT)_\w+")
# What torch's CUDA headers bring, which cannot be preprocessed with every torch and toolkit.
_OF_CUDA_HEADERS = re.compile(
    r"(?i:.*(?:half|bfloat|bf16|fp16|fp8|nv_).*)|__h.*|h2?[a-z0-9]{3,6}|gpuAtomic.*|THC.*|CUDA_.*|CU.*"
    r"|cu(?!da[A-Z]).*|make_cu.*|(?:AT|C10|TORCH)_.*|WARP_.*|thrust|cub"
)
_MISSING_HEADER = re.compile(
    r"""([^\s"']+)(?:: No such file|' file not found)|source file "(.+)\""""
)
_UNDECLARED = re.compile(
    r"""identifier "(\w+)" is undefined|'(\w+)' (?:was not|has not been) declared(?! in ')"""
    r"""|'(\w+)' does not name a type|(?:undeclared identifier|unknown type name) '(\w+)'"""
)
_NO_MEMBER = re.compile(
    r"""has no member (?:named )?["'](\w+)|no \w+ named '(\w+)'"""
    r"""|'(\w+)' (?:is not a member of|in namespace)"""
)
_SYNTAX = re.compile(r"^(?:error: )?(?:expected|missing|stray|unrecognized token|extra text)")
_TENSOR_AS_PLAIN = re.compile(
    r"""(?:from|convert) ["'](?:const )?[\w:]+Tensor["'](?: \{aka '[^']+'\})? to ["'][\w *]+["']"""
)
_COMPLETE_METHODS = re.compile(r"\.(?:data_ptr|size|stride|numel|dim)\b")
_LINES_BEFORE = 3


class GapError(JitcuError):
    """The sources need something that the lean headers lack, and would compile all the same."""


def check_conditions(request: Request, conditions: str) -> None:
    """An #if must not take another branch than it does under torch."""
    tested = set(_TORCH_MACRO.findall(conditions)) - _lean_words()
    tested -= set(re.findall(r"\w+", request.defines))
    if found := re.search(
        r"__has_include\s*\(\s*<?((?:torch|ATen|c10|pybind11)/[\w/.]+)", conditions
    ):
        raise GapError(f"a source asks whether there is {found[1]}")
    if tested and (known := tested & torch_names(request).macros):
        raise GapError(f"a source tests the macro {min(known)}")


def find_gap(request: Request, error: CompilationError) -> str:
    """Names what the lean build failed on, or returns "" if torch's headers would not help."""
    if found := re.search(r"undefined symbol: ([^\s,]+)", error.log):
        function = demangle(found[1])
        return f"it calls {function}" if _is_in_torch(found[1], function) else ""
    errors = request.toolchain.read_log(error.log).errors
    if not errors:
        return ""
    first = errors[0]
    place = f" ({os.path.basename(first.file)}:{first.line})" if first.file else ""
    if name := _lacking_name(request, first):
        return f"the lean headers lack {name}{place}"
    if name == "" or _is_mistake(request, first):
        return ""
    return f"the lean headers gave: {first.message.removeprefix('error: ')}{place}"


def _is_in_torch(symbol: str, name: str) -> bool:
    in_namespace = _OF_TORCH.match(re.sub(r"^[^(<]* ", "", name))
    return bool(in_namespace) or hasattr(ctypes.CDLL(torch._C.__file__), symbol)


def _lacking_name(request: Request, error: Diagnostic) -> str | None:
    """The name if torch has it, "" if it surely has not, and None for another kind of error."""
    if header := _first_group(_MISSING_HEADER, error.message):
        is_there = any(os.path.exists(f"{folder}/{header}") for folder in include_folders())
        return header if is_there else ""
    if name := _first_group(_NO_MEMBER, error.message):
        owners = re.findall(r"[\w:]+(?=[\"'])", error.message.partition("; did you mean")[0])
        owner = next((each for each in owners if each != name), "")
        if re.search(r"cuda|native|detail", owner) or name in torch_names(request).anywhere:
            is_library = _OF_TORCH.match(f"{owner}::") or owner.startswith("std")
            return f"{owner}::{name}" if is_library else None
        return ""
    if name := _first_group(_UNDECLARED, error.message):
        names, text = torch_names(request), _read(error.file)
        if name in names.macros or name in names.in_global_scope:
            return name
        # It may be found through a namespace that is open, or through an argument's.
        is_open = re.search(r"namespace\s+(?:::)?(?:at|c10|torch|std|py|pybind11)\b", text)
        is_called = re.search(rf"\b{name}\s*(?:[(<]|::)", _lines_around(error))
        if name in names.anywhere and (is_open or is_called or error.file.startswith(LEAN_DIR)):
            return name
        return name if _OF_CUDA_HEADERS.fullmatch(name) and (is_called or len(name) > 7) else ""
    return None


def _is_mistake(request: Request, error: Diagnostic) -> bool:
    if not error.file:
        return not _OF_TORCH.search(error.message)
    if error.file.startswith((INCLUDE_DIR, "/usr/")) or "JITCU_LEAN_" in _read(error.file):
        return False
    lines = _lines_around(error)
    if _TENSOR_AS_PLAIN.search(error.message):
        return True
    if _SYNTAX.match(error.message):  # as a type or a macro that is unknown would cause too
        qualified = set(re.findall(r"\b(?:at|c10|torch|py|std|cuda|autograd)::(\w+)", lines))
        unknown = (qualified | set(re.findall(r"\b[A-Z]\w+", lines))) - _lean_words()
        unknown -= {name for name in qualified if write_operators([name], []).functions}
        names = torch_names(request) if unknown else None
        return not names or not (
            unknown & qualified or unknown & (names.macros | names.in_global_scope)
        )
    # A plain error, such as a kernel that gets too few arguments, where no name of torch's is near.
    near = _COMPLETE_METHODS.sub(
        "", re.sub(r"\w+::Tensor\b(?!::)", "", f"{error.message}\n{lines}")
    )
    is_about_tensors = "Tensor" in error.message and not re.search(
        r"too (few|many) arg", error.message
    )
    return not is_about_tensors and not re.search(
        rf"{_OF_TORCH.pattern}|{_TORCH_MACRO.pattern}|std::|incomplete|(?:\.|->)\w+\s*[(<]", near
    )


def _first_group(pattern: re.Pattern[str], message: str) -> str:
    found = pattern.search(message)
    return next(filter(None, found.groups())) if found else ""


def _read(path: str) -> str:
    return Path(path).read_text(errors="replace") if os.path.isfile(path) else ""


def _lines_around(error: Diagnostic) -> str:
    lines = _read(error.file).split("\n")[max(0, error.line - 1 - _LINES_BEFORE) : error.line]
    # Earlier lines count only as far as the statement may reach.
    while len(lines) > 1 and lines[0].rstrip().endswith((";", "}")):
        lines.pop(0)
    return "\n".join(lines)


@functools.cache
def _lean_words() -> set[str]:
    texts = (path.read_text() for path in Path(LEAN_DIR).rglob("*.*"))
    words = {word for text in texts for word in re.findall(r"\w+", re.sub(r"//.*", "", text))}
    return words | {f"k{word}" for word in words}  # a macro makes kFloat and its kin
