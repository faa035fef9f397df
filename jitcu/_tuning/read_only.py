"""Finds the arrays that a candidate's C++ signature keeps it from writing."""

import functools
import re
from collections.abc import Mapping, Sequence
from typing import Any

from jitcu._measuring.arguments import arrays_in, is_array
from jitcu._system_files import SYSTEM_FILES
from jitcu_core import JitcuError, _native
from jitcu_core._call import Kind, Param, compiled_code
from jitcu_core._interface import dtype_name
from jitcu_core._load import Loaded, own_packages, users_files
from jitcu_core._system import digest_of

# A const Tensor& is not among them: its data is writable without any cast of const.
_ENFORCED = (Kind.POINTER, Kind.VIEW, Kind.VIEW_POINTER)

# A false match, as in a comment, only costs a copy. A checksum reports the writes that these miss.
_CAST_TO_CONST = re.compile(rb"\((?=[\w\s:]*\bconst\b)[\w\s:]*[*&]\s*\)")
_WAY_AROUND_CONST = re.compile(
    rb"[*&](\s*(const|volatile|_*restrict_*)\b)*\s*\)\s*[\w(&*+\-\[:\\/]"  # the end of a C-style cast
    rb"|\(\s*(decltype|_*typeof_*)\b"
    rb"|\b(typedef|using)\b(?![^;{*]{0,500}[;{])"  # an alias of a pointer would hide a cast
    rb"|\b(const_cast|bit_cast|u?intptr_t|CUdeviceptr|_*asm_*|union|mutable)\b"
)


def only_read(candidate: object, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
    """Returns those of the arrays that the candidate gets as const wherever it gets them."""
    if (own := compiled_code(candidate)) is None:  # such as a lambda
        return []
    library = getattr(own._signature, "library", None)
    if library is None or _may_ignore_const(library._loaded):
        return []
    params = [param.given for param in _params_of(own._signature, args)]
    const = {
        index
        for index, param in enumerate(params[: len(args)])
        if param.kind in _ENFORCED and not param.traits & _native.WRITTEN
    }
    others = [*(arg for index, arg in enumerate(args) if index not in const), kwargs]
    written = {id(array) for _, array in arrays_in(others, "")}
    return [args[index] for index in const if id(args[index]) not in written]


def _may_ignore_const(loaded: Loaded) -> bool:
    """Looks in the user's sources, headers and flags. Code that has no source here may do anything."""
    request = loaded.request
    if request is None or loaded.packed or any(source.is_object for source in request.sources):
        return True
    if request.translated is not None:  # its compiler has found out what it writes
        return False
    flags = " ".join([request.defines, *request.cflags]).encode(errors="replace")
    texts = [flags, *(source.data for source in request.sources)]
    if any(map(has_way_around_const, texts)):
        return True
    files = users_files(loaded.entry, own_packages(request), SYSTEM_FILES)
    return any(_file_may_ignore_const(*file) for file in files.items())


@functools.lru_cache(maxsize=1024)
def _file_may_ignore_const(path: str, digest: str) -> bool:
    try:
        with open(path, "rb") as file:
            text = file.read()
    except OSError:
        return True
    is_source = b"\0" not in text and digest_of(text) == digest  # as it was built
    return not is_source or has_way_around_const(text)


def has_way_around_const(text: bytes) -> bool:
    return bool(_WAY_AROUND_CONST.search(_CAST_TO_CONST.sub(b" ", text)))


def _params_of(signature: Any, args: Sequence[Any]) -> Sequence[Param]:
    if signature.is_template:
        if len(args) != len(signature.params) or any(isinstance(arg, tuple) for arg in args):
            return ()
        described = [(dtype_name(arg.dtype), arg.ndim) if is_array(arg) else arg for arg in args]
        try:
            signature = signature.instance(described)._signature
        except (TypeError, ValueError, JitcuError):  # the call will report it
            return ()
    return tuple(signature.params)
