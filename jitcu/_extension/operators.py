"""Writes the lean forms of torch's operators, from the declarations in the installed torch's headers.

So each has exactly torch's overloads and defaults. Its body hands the arguments to torch.ops.aten.
"""

import functools
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from jitcu._extension.installed_torch import torch_root

_SIGNATURE = r"(?P<result>\S[^\n(]*?) (?:Tensor::)?(?P<name>\w+)\((?P<parameters>[^\n]*)\)"
_FUNCTION = re.compile(rf"^// aten::(?P<schema>.*)\n(?:TORCH_API )?inline {_SIGNATURE}", re.M)
_DECLARED_METHOD = re.compile(rf"^  {_SIGNATURE} const;", re.M)
_FACTORY = re.compile(rf"^inline {_SIGNATURE} {{", re.M)
_PARAMETER = re.compile(r"(?P<type>.+?) ?(?P<name>\w+)(?: ?=.*)?")
# The words of all types that the lean headers can pass.
_KNOWN_WORD = re.compile(
    r"const|std|at|c10|void|bool|double|int64_t|string_view|optional|tuple|vector|Device|Generator"
    r"|(Int|OptionalInt)?ArrayRef|ITensorListRef|Layout|MemoryFormat|Scalar(Type)?|Tensor(List|Options)?"
)
_WRITTEN_BY_HAND = {"item"}


class _Overload(NamedTuple):
    schema: str
    result: str
    name: str
    parameters: str


class Operators(NamedTuple):
    """C++ for the class Tensor, for namespace at and for namespace torch, a line for each overload."""

    methods: list[str]
    functions: list[str]
    factories: list[str]


def write_operators(calls: Iterable[str], methods: Iterable[str]) -> Operators:
    functions = [each for name in sorted(calls) for each in _functions(name)]
    return Operators(
        [_method(each) for name in sorted(methods) for each in _usable(_methods().get(name, ()))],
        [_function(each, "aten") for each in functions],
        [
            _function(each, "torch")
            for each in functions
            if "TensorOptions" in each.parameters and each.name in _factory_names()
        ],
    )


def is_tensor_member(name: str) -> bool:
    text = _header("ATen/core/TensorBody.h") + _header("ATen/core/TensorBase.h")
    return bool(re.search(rf"(?:[ &*]{name}\(|using {name} )", re.sub(r"//.*", "", text)))


@functools.cache
def _header(name: str) -> str:
    return (torch_root() / "include" / name).read_text(errors="replace")


@functools.cache
def _function_headers() -> set[str]:
    return {path.name for path in (torch_root() / "include/ATen/ops").iterdir()}


@functools.cache
def _factory_names() -> set[str]:
    text = _header("torch/csrc/autograd/generated/variable_factories.h")
    return {match["name"] for match in _FACTORY.finditer(text)}


def _functions(name: str) -> list[_Overload]:
    base = name.removesuffix("_outf").removesuffix("_out")
    for file in (f"{name}.h", f"{base}.h", f"{base.removesuffix('_')}.h"):
        if file in _function_headers():
            found = _FUNCTION.finditer(_header(f"ATen/ops/{file}"))
            return list(_usable(_Overload(**m.groupdict()) for m in found if m["name"] == name))
    return []


@functools.cache
def _methods() -> dict[str, list[_Overload]]:
    """The class declares its methods with their defaults, and defines them under their schemas."""
    text = _header("ATen/core/TensorBody.h")
    schemas = {(m["name"], m["parameters"]): m["schema"] for m in _FUNCTION.finditer(text)}
    methods: dict[str, list[_Overload]] = {}
    for match in _DECLARED_METHOD.finditer(text):
        bare = ", ".join(each.partition("=")[0] for each in _split(match["parameters"]))
        if (schema := schemas.get((match["name"], bare))) and match["name"] not in _WRITTEN_BY_HAND:
            methods.setdefault(match["name"], []).append(_Overload(schema, **match.groupdict()))
    return methods


def _usable(overloads: Iterable[_Overload]) -> Iterator[_Overload]:
    """Leaves out overloads whose types do not exist here, so that no call could choose them anyway.

    Those that spell a TensorOptions out go too. They are slow to compile, and their twins serve.
    """
    for each in overloads:
        types = [each.result, *(parameter["type"] for parameter in _parameters(each))]
        words = set(re.findall(r"\w+", " ".join(types)))
        is_spelt_out = "pin_memory" in each.parameters and "Layout" in words
        if all(map(_KNOWN_WORD.fullmatch, words)) and not is_spelt_out:
            yield each


def _split(parameters: str) -> list[str]:
    return parameters.split(", ") if parameters else []


def _parameters(overload: _Overload) -> list[re.Match[str]]:
    bare = (each.partition("=")[0].strip() for each in _split(overload.parameters))
    return [match for each in bare if (match := _PARAMETER.fullmatch(each))]


def _method(overload: _Overload) -> str:
    # In a few, such as where(), the tensor is not the schema's first argument. It is always `self`.
    body = _body(overload, "aten", {"self": "const_cast<Tensor&>(*this)"})
    return _deferred(overload, f"{_head(overload)} const {{ {body} }}")


def _function(overload: _Overload, space: str) -> str:
    return _deferred(overload, f"inline {_head(overload)} {{ {_body(overload, space, {})} }}")


def _deferred(overload: _Overload, code: str) -> str:
    """Makes a tuple or a vector cost nothing unless it is used, since `max` is seldom torch's."""
    if "<" not in overload.result:
        return code
    return f"template <class Result = {overload.result}> {code.replace(overload.result, 'Result')}"


def _head(overload: _Overload) -> str:
    parameters = overload.parameters.replace("c10::string_view", "::jitcu_lean::TextView")
    parameters = parameters.replace("const at::ITensorListRef &", "at::TensorList")
    return f"{overload.result} {overload.name}({parameters})"


def _body(overload: _Overload, space: str, implicit: dict[str, str]) -> str:
    parameters = _parameters(overload)
    values = implicit | {each["name"]: each["name"] for each in parameters}
    if overload.name == "to" and (target := values.get("options") or values.get("device")):
        values["copy"] = f"copy || is_transfer({target})"
    mutates = "!" if "!" in overload.schema else ""
    operation = f'"{mutates}{space}::{overload.schema.partition("(")[0]}({",".join(values)})"'
    arguments = f"({operation}, {{{', '.join(values.values())}}})"
    if "&" not in overload.result:
        return f"return ::jitcu_lean::call<{overload.result}>{arguments};"
    # It returns the arguments that it wrote to.
    written = [values[name] for name in re.findall(r"!\) (\w+)", overload.schema.split(" -> ")[0])]
    count = overload.result.count("&")
    returned = written[-1] if count == 1 else f"{{{', '.join(written[-count:])}}}"
    return f"::jitcu_lean::call<void>{arguments}; return {returned};"
