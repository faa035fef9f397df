"""Reads the arguments that say which functions or kernels to bind, and by what spec."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from jitcu_core._system.settings import MAX_PARAMETERS
from jitcu_core.errors import suggest

# entry.h gives each of these a C++ type, for a call that is made by the spec alone.
_CODES = ("t", "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "f32", "f64", "b", "s")

_EXPRESSION = r"(?:\w|::)(?:(?!//|/\*)[\w:<>,()\[\] *&+\-/%|^~!=?.'])*"
_PARAMETERS = r"[\w\s:<>,()\[\]*]*"

Spec = tuple[str, ...]


def read_functions(names: object, params: object, specs: object) -> dict[str, Spec | None] | None:
    """Maps each named function to its spec or None. If none is named, it returns None."""
    if isinstance(names, Mapping) and params is None and specs is None:
        names, specs = None, names
    if specs is not None:
        if names is not None or params is not None:
            raise TypeError("Give func_specs, or func_names with func_params, but not both.")
        if not isinstance(specs, Mapping):
            raise TypeError(f"func_specs must be a dict such as {{'add': 't_t_t'}}, not {specs!r}.")
        names, params = list(specs), list(specs.values())
    if names is None:
        if params is not None:
            raise TypeError("func_params needs func_names, to say which function each spec is for.")
        return None

    wanted = _strings("func_names", names)
    for name in wanted:
        if not re.fullmatch(r"[^\W\d]\w*", name):
            raise ValueError(
                f'{name!r} is not a C function name. For an extern "C" function in a namespace, '
                "give its plain name."
            )
    if params is None:
        return dict.fromkeys(wanted)
    texts = _strings("func_params", params)
    if len(texts) != len(wanted):
        raise ValueError(
            f"func_names has {len(wanted)} items and func_params {len(texts)}. Give one spec per "
            'function; "" means no arguments.'
        )
    return {name: _parse(name, text) for name, text in zip(wanted, texts, strict=True)}


def is_cxx_name(name: str) -> bool:
    """Whether it is text that stays one expression in generated code."""
    return bool(re.fullmatch(_EXPRESSION, name)) and name.count("(") == name.count(")")


def read_kernel_names(names: Iterable[str] | None) -> dict[str, Spec | None] | None:
    if names is None:
        return None
    listed = _strings("kernel_names", names)
    for name in listed:
        if not is_cxx_name(name):
            raise ValueError(
                f'{name!r} in kernel_names is not a C++ name such as "add" or "ns::scale<float, 128>".'
            )
    specs = names if isinstance(names, Mapping) else {}
    return {name: (specs[name],) if isinstance(specs.get(name), str) else None for name in listed}


def parameter_list(name: str, spec: Spec | None) -> str:
    """The C++ parameters that describe a compiled kernel."""
    if (
        spec is None
        or not re.fullmatch(_PARAMETERS, spec[0])
        or spec[0].count("(") != spec[0].count(")")
    ):
        raise ValueError(
            f"Compiled code does not say which types {name} takes. Give each kernel's parameters as "
            'in C++: kernel_names={"add": "float* c, const float* a, int n"}.'
        )
    return " ".join(spec[0].split())


def _strings(argument: str, value: object) -> list[str]:
    items: list[Any] = (
        list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    )
    for item in items:
        if not isinstance(item, str):
            raise TypeError(f"{argument} must hold strings, and {item!r} is not one.")
    return items


def _parse(name: str, text: str) -> Spec:
    codes = tuple(code.strip() for code in text.split("_") if code.strip())
    for code in codes:
        if code not in _CODES:
            raise ValueError(
                f"The spec {text!r} of {name} has an unknown code {code!r}. {suggest(code, _CODES)}"
            )
    if len(codes) > MAX_PARAMETERS:
        raise ValueError(
            f"{name} has {len(codes)} parameters and the limit is {MAX_PARAMETERS}. "
            "Group them in a TensorList or a struct."
        )
    return codes
