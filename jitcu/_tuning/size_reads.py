"""Tells from a function's bytecode which sizes of its arguments it may read.

A use that is not known to leave a size alone counts as reading it, so an error costs only builds.
"""

import dis
import functools
import inspect
from collections.abc import Sequence
from types import CodeType
from typing import Any, NamedTuple

from jitcu._tuning import methods
from jitcu._tuning.sizes import ALL_DIMS, SIZELESS

_REACH_ALL_LOCALS = {"eval", "exec", "f_locals", "locals", "vars"}
_IGNORED = {"EXTENDED_ARG", "PRECALL"}


class Reads(NamedTuple):
    """Each mask has a bit for each dimension, as in a `Rule`."""

    dims: int = 0
    dims_from_end: int = 0

    def __or__(self, other: "Reads") -> "Reads":
        return Reads(self.dims | other.dims, self.dims_from_end | other.dims_from_end)


NO_SIZE, ANY_SIZE = Reads(), Reads(ALL_DIMS)


def find_reads(function: Any, signature: inspect.Signature) -> dict[str, Reads]:
    """`function` gets the arguments of `signature` by position, and may have its own names for them."""
    while isinstance(function, functools.partial) and not function.args:
        function = function.func
    function, bound = methods.as_written(function)
    if not inspect.isfunction(function) or _REACH_ALL_LOCALS & {*function.__code__.co_names}:
        return dict.fromkeys(signature.parameters, ANY_SIZE)
    code, found = function.__code__, {}
    positional = code.co_varnames[bound : code.co_argcount]
    keywords = code.co_varnames[code.co_argcount :][: code.co_kwonlyargcount]
    rest = inspect.getargs(code).varargs
    instructions = [each for each in dis.get_instructions(code) if each.opname not in _IGNORED]
    for position, (name, parameter) in enumerate(signature.parameters.items()):
        if parameter.kind < parameter.VAR_POSITIONAL and position < len(positional):
            found[name] = _reads_of(positional[position], code, instructions)
        elif parameter.kind <= parameter.VAR_POSITIONAL and position >= len(positional) and rest:
            found[name] = _reads_of(rest, code, instructions)
        elif parameter.kind == parameter.KEYWORD_ONLY and name in keywords:
            found[name] = _reads_of(name, code, instructions)
        else:
            found[name] = ANY_SIZE
    return found


def _reads_of(name: str, code: CodeType, instructions: Sequence[dis.Instruction]) -> Reads:
    reads = ANY_SIZE if name in code.co_cellvars else NO_SIZE
    for index, instruction in enumerate(instructions):
        if "LOAD_FAST" in instruction.opname:
            # From Python 3.13 on, one instruction may load two variables.
            loaded = instruction.argval
            *others, last = loaded if isinstance(loaded, tuple) else [loaded]
            if name in others:
                return ANY_SIZE
            if name == last:
                reads |= _read_by(instructions[index + 1 : index + 4])
    return reads


def _read_by(following: Sequence[dis.Instruction]) -> Reads:
    """Knows `x.dtype` and the like, and `x.shape[1]` and `x.size(1)` with a constant."""
    if following[0].opname not in ("LOAD_ATTR", "LOAD_METHOD"):
        return ANY_SIZE
    if following[0].argval in SIZELESS:
        return NO_SIZE
    if len(following) < 3 or following[1].opname not in ("LOAD_CONST", "LOAD_SMALL_INT"):
        return ANY_SIZE
    attribute, dim, use = following[0].argval, following[1].argval, following[2]
    is_subscript = use.opname == "BINARY_SUBSCR" or (use.opname, use.argrepr) == ("BINARY_OP", "[]")
    is_call = use.opname in ("CALL", "CALL_METHOD") and use.arg == 1
    is_one_size = (attribute == "shape" and is_subscript) or (attribute == "size" and is_call)
    if not is_one_size or type(dim) is not int or not -64 <= dim < 64:
        return ANY_SIZE
    return Reads(1 << dim) if dim >= 0 else Reads(0, 1 << ~dim)
