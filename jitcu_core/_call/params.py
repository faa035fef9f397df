"""Turns the stub's description of a C++ type into the dispatcher's rule for an argument."""

import re
from collections.abc import Mapping
from types import SimpleNamespace

from jitcu_core import _native
from jitcu_core._interface.backend import ElementType
from jitcu_core._interface.dtypes import ANY_DTYPE, DTYPE_CODES, DTYPES, dtype_mask
from jitcu_core._interface.parameter_types import DTYPE_MARK
from jitcu_core._native import (
    JITCU_IN_LIST,
    JITCU_IN_OPTIONAL,
    JITCU_SIZE_UNIT,
    MAX_RANK,
    NULLABLE,
    ON_HOST,
    TABLE_WRITTEN,
    TAKES_ADDRESS,
    TAKES_DTYPE,
    TAKES_RECORDS,
    TAKES_TABLE,
    WRITTEN,
)
from jitcu_core._system.frozen import NamedTuple


def constants(prefix: str) -> SimpleNamespace:
    """The dispatcher's constants whose names start with `prefix`, without it."""
    named = vars(_native).items()
    return SimpleNamespace(**{n.removeprefix(prefix): v for n, v in named if n.startswith(prefix)})


Kind, Category, Form = constants("KIND_"), constants("JITCU_"), constants("JITCU_BY_")
_STANDARD_TYPES = {
    "_Float16": ElementType(("float16",)),
    "__fp16": ElementType(("float16",)),
    "__bf16": ElementType(("bfloat16",)),
    "c10::Half": ElementType(("float16",)),
    "c10::BFloat16": ElementType(("bfloat16",)),
    "std::complex<float>": ElementType(("complex64",)),
    "std::complex<double>": ElementType(("complex128",)),
    # Their arrays may also come as raw bytes.
    **{
        spelling.format(real): ElementType((dtype, "uint8"))
        for real, dtype in (("float", "complex64"), ("double", "complex128"))
        for spelling in ("__complex__ {}", "_Complex {}", "c10::complex<{}>")
    },
}
_OWN_TYPES = {
    "jc::Tensor": Category.TENSOR,
    "jc::HostTensor": Category.HOST_TENSOR,
    "jc::TensorList": Category.TENSOR_LIST,
}
_DATA_TYPE = "jc::DataType"
_INTEGER_ARRAY = (
    r"(?:\w+::)?std::(?:__\w+::)*array<((?:(?:un)?signed|char|short|int|long| )+), ?(\d+)[UL]*>"
)
_SCALARS: dict[int, int] = {
    Category.BOOL: Kind.BOOL,
    Category.SIGNED: Kind.SIGNED,
    Category.CHAR: Kind.SIGNED,
    Category.UNSIGNED: Kind.UNSIGNED,
    Category.FLOAT: Kind.FLOAT,
}
_DTYPE_PREFIXES = {Category.SIGNED: "int", Category.UNSIGNED: "uint", Category.FLOAT: "float"}
_HALVES: dict[tuple[str, ...], int] = {("float16",): Kind.HALF, ("bfloat16",): Kind.BFLOAT}
_STRUCT_LIMIT = 1 << 16
ARRAY_KINDS = (Kind.TENSOR, Kind.TENSOR_POINTER, Kind.VIEW, Kind.VIEW_POINTER, Kind.POINTER)
_VIEW_POINTERS = (Form.VIEW_POINTER, Form.CONST_VIEW_POINTER)


class UnsupportedTypeError(TypeError):
    """Python cannot pass or receive this C++ type."""


class CxxType(NamedTuple):
    """A C++ type, as the stub describes it in a jitcu_type (see abi.h)."""

    pretty_function: bytes
    size: int
    align: int
    category: int
    const: int
    form: int
    rank: int

    @property
    def spelling(self) -> str:
        """The element's name, as the compiler gives it."""
        return (
            self.pretty_function.decode(errors="replace").partition("Type_ = ")[2].removesuffix("]")
        )

    @property
    def element(self) -> str:
        if self.spelling == _DATA_TYPE:
            return "DataType"
        if self.category in (Category.SIGNED, Category.UNSIGNED):
            return f"{_DTYPE_PREFIXES[self.category]}{8 * self.size}_t"
        if self.category == Category.BOOL:  # a device compiler may have a name of its own for it
            return "bool"
        return self.spelling.removeprefix("jc::")

    def __str__(self) -> str:
        if self.form & JITCU_IN_OPTIONAL:
            return (
                f"optional<{self._replace(form=self.form % JITCU_SIZE_UNIT & ~JITCU_IN_OPTIONAL)}>"
            )
        if self.form & JITCU_IN_LIST:
            container = self.spelling.partition("<")[0].rpartition("::")[2]
            item = self._replace(form=Form.VALUE)
            if f"<{_DATA_TYPE}" in self.spelling.replace("const ", ""):
                item = item._replace(pretty_function=f"Type_ = {_DATA_TYPE}]".encode())
            return f"{container}<{item}>"
        element = f"const {self.element}" if self.const else self.element
        view = f"View<{element}, {self.rank}>"
        spellings = {
            Form.REFERENCE: f"{element}&",
            Form.POINTER: f"{element}*",
            Form.VIEW: view,
            Form.VIEW_POINTER: f"{view}*",
            Form.CONST_VIEW_POINTER: f"const {view}*",
        }
        return spellings.get(self.form, element)


class Param(NamedTuple):
    """The rule for converting one argument: a Param of dispatcher.h, and the C++ type's name."""

    kind: int
    traits: int
    rank: int
    size: int
    align: int
    dtypes: int
    spelling: str
    item: "Param | None" = None  # what an optional, a list of integers or a vector type holds
    container_size: int = 0  # of such a container, if it may be given as its bytes

    @property
    def given(self) -> "Param":
        """The rule for an argument that is not None: an optional's item, or else this one."""
        return self.item if self.item and self.kind == Kind.OPTIONAL else self

    @property
    def code(self) -> str | None:
        """The code for this parameter in a spec such as "t_i32", if there is one."""
        if self.kind in ARRAY_KINDS:
            return "t"
        letters = {Kind.SIGNED: "i", Kind.UNSIGNED: "u", Kind.FLOAT: "f"}
        if self.kind in letters:
            return f"{letters[self.kind]}{8 * self.size}"
        return {Kind.BOOL: "b", Kind.STRING: "s"}.get(self.kind)


def make_param(cxx: CxxType, elements: Mapping[str, ElementType]) -> Param:
    container_size, form = divmod(cxx.form, JITCU_SIZE_UNIT)
    if container_size:
        return make_param(cxx._replace(form=form), elements)._replace(container_size=container_size)
    if cxx.form & JITCU_IN_OPTIONAL:
        item = make_param(cxx._replace(form=cxx.form & ~JITCU_IN_OPTIONAL), elements)
        traits = item.traits & (WRITTEN | ON_HOST)
        return Param(Kind.OPTIONAL, traits, 0, item.size, 1, 0, str(cxx), item)
    if cxx.form & JITCU_IN_LIST:
        item = _integer(_SCALARS[cxx.category], cxx.size, str(cxx).endswith("DataType>"))
        return Param(Kind.INTS, 0, 0, 0, 1, 0, str(cxx), item)
    # A source may declare jitcu's types itself, without the header that describes them.
    cxx = cxx._replace(category=_OWN_TYPES.get(cxx.spelling, cxx.category))
    if cxx.form in _VIEW_POINTERS:
        return _view_pointer(cxx, elements)
    written = 0 if cxx.const else WRITTEN
    if cxx.category in (Category.TENSOR, Category.HOST_TENSOR) and cxx.form != Form.VIEW:
        kind = Kind.TENSOR_POINTER if cxx.form == Form.POINTER else Kind.TENSOR
        traits = written | NULLABLE | (ON_HOST if cxx.category == Category.HOST_TENSOR else 0)
        return Param(kind, traits, 0, 0, 1, ANY_DTYPE, str(cxx))
    if cxx.category == Category.TENSOR_LIST and cxx.form in (Form.VALUE, Form.REFERENCE):
        return Param(Kind.LIST, written, 0, 0, 1, ANY_DTYPE, str(cxx))
    if cxx.form == Form.POINTER and cxx.category == Category.CHAR and cxx.const:
        return Param(Kind.STRING, 0, 0, 0, 1, 0, str(cxx))
    if cxx.form == Form.POINTER and cxx.category in (Category.VOID, Category.OPAQUE):
        # A pointer to an incomplete type is a handle, which no array can be.
        dtypes = ANY_DTYPE if cxx.category == Category.VOID else 0
        return Param(Kind.POINTER, written | TAKES_ADDRESS, 0, 0, 1, dtypes, str(cxx))
    if cxx.form in (Form.POINTER, Form.VIEW):
        if cxx.rank > MAX_RANK:
            raise UnsupportedTypeError(f"{cxx}, whose rank is above the limit of {MAX_RANK}")
        kind = Kind.VIEW if cxx.form == Form.VIEW else Kind.POINTER
        dtypes = dtype_mask(*_element_dtypes(cxx, elements))
        traits = written | (TAKES_RECORDS if cxx.category == Category.PLAIN else 0)
        return Param(kind, traits, cxx.rank, cxx.size, cxx.align, dtypes, str(cxx))
    if cxx.form == Form.REFERENCE and not cxx.const:
        raise UnsupportedTypeError(
            f"{cxx}, through which Python would not see writes; take it by value, or as a pointer "
            "to an array"
        )
    if (scalar := _scalar_kind(cxx, elements)) is not None:
        traits = TAKES_DTYPE if cxx.spelling == _DATA_TYPE else 0
        return Param(scalar, traits, 0, cxx.size, cxx.align, 0, str(cxx))
    if array := _integer_array(cxx):
        return array
    if cxx.category == Category.PLAIN and cxx.size <= _STRUCT_LIMIT:
        # The dtypes whose scalars are this very type.
        named = _named(cxx, elements) or ElementType(())
        own = [name for name in named.dtypes if DTYPES[DTYPE_CODES[name]].itemsize == cxx.size]
        kind = Kind.COMPLEX if {"complex64", "complex128"}.intersection(own) else Kind.STRUCT
        dtypes = dtype_mask(*(own or _wrapped_dtypes(cxx)))
        lanes = (*named.dtypes, f"float{4 * cxx.size}") if kind == Kind.COMPLEX else named.dtypes
        lane = Param(Kind.STRUCT, 0, 0, 1, 1, dtype_mask(*lanes), "") if lanes else None
        return Param(kind, 0, 0, cxx.size, cxx.align, dtypes, str(cxx), lane)
    raise UnsupportedTypeError(
        f"{cxx}, which Python cannot pass; use an array, a TensorList, a number, a const char*, a "
        f"trivially copyable struct of up to {_STRUCT_LIMIT >> 10} KiB, or a const reference to a "
        "SIMD vector"
    )


def _integer(kind: int, size: int, is_dtype: bool = False) -> Param:
    spelling = f"{'u' if kind == Kind.UNSIGNED else ''}int{8 * size}_t"
    return Param(kind, TAKES_DTYPE if is_dtype else 0, 0, size, size, 0, spelling)


def _integer_array(cxx: CxxType) -> Param | None:
    """A std::array of integers, which is a struct that also takes a list."""
    found = "array<" in cxx.spelling and re.fullmatch(_INTEGER_ARRAY, cxx.spelling)
    if not found or found[1] == "char" or not int(found[2]) or cxx.size > _STRUCT_LIMIT:
        return None
    count, kind = int(found[2]), Kind.UNSIGNED if "unsigned" in found[1] else Kind.SIGNED
    item, dtypes = _integer(kind, cxx.size // count), dtype_mask(*_wrapped_dtypes(cxx))
    const = "const {}&" if cxx.form == Form.REFERENCE else "{}"
    spelling = const.format(f"array<{item.spelling}, {count}>")
    return Param(Kind.INTS, 0, count, cxx.size, cxx.align, dtypes, spelling, item)


def _wrapped_dtypes(cxx: CxxType) -> list[str]:
    """The dtype of the one number that a struct is. Two floats are a complex number."""
    count, category = divmod(cxx.rank, 256)
    prefix = "complex" if count == 2 else _DTYPE_PREFIXES.get(category)
    name = "bool" if category == Category.BOOL else f"{prefix}{8 * cxx.size}"
    return [name] if name in DTYPE_CODES else []


def _view_pointer(cxx: CxxType, elements: Mapping[str, ElementType]) -> Param:
    """An optional array, or for a View of anything but bytes also a table of Views as uint8."""
    try:
        view = make_param(cxx._replace(form=Form.VIEW), elements)
    except UnsupportedTypeError:
        view = Param(Kind.VIEW, 0, cxx.rank, 1, 1, 0, "")
    traits = view.traits | NULLABLE
    if cxx.size > 1 or not view.dtypes & dtype_mask("uint8"):
        traits |= TAKES_TABLE | (TABLE_WRITTEN if cxx.form == Form.VIEW_POINTER else 0)
    return view._replace(kind=Kind.VIEW_POINTER, traits=traits, spelling=str(cxx))


def element_dtypes(cxx: CxxType, elements: Mapping[str, ElementType]) -> dict[str, int]:
    """The dtypes, with their sizes, that can hold values of this type. The plainest is first."""
    try:
        names = _element_dtypes(cxx, elements)
    except UnsupportedTypeError:
        names = ()
    sizes = {name: DTYPES[DTYPE_CODES[name]].itemsize for name in names if name in DTYPE_CODES}
    # A float2 is two floats before it is a complex number.
    reals = {name: size for name, size in sizes.items() if name in ("float32", "float64")}
    return reals | sizes or {"uint8": 1}


def make_result(cxx: CxxType, elements: Mapping[str, ElementType]) -> Param:
    if cxx.category == Category.OWNED_TENSOR:
        return _array_result(cxx.rank)
    kind = Kind.VOID if cxx.category == Category.VOID else _scalar_kind(cxx, elements)
    if kind is None or cxx.form != Form.VALUE:
        raise UnsupportedTypeError(
            f"{cxx}; return void, a number, a jc::OwnedTensor of <jitcu/alloc.h>, or a std::tuple or "
            "std::vector of nothing but those"
        )
    return Param(kind, 0, 0, cxx.size, cxx.align, 0, str(cxx))


def _array_result(count: int) -> Param:
    if count > 0:
        spelling = f"std::tuple<{', '.join(['OwnedTensor'] * count)}>"
        return Param(Kind.ARRAY_TUPLE, 0, count, 0, 1, ANY_DTYPE, spelling)
    if count < 0:
        return Param(Kind.ARRAY_LIST, 0, 0, 0, 1, ANY_DTYPE, "std::vector<OwnedTensor>")
    return Param(Kind.ARRAY, 0, 0, 0, 1, ANY_DTYPE, "OwnedTensor")


def _named(cxx: CxxType, elements: Mapping[str, ElementType]) -> ElementType | None:
    if cxx.pretty_function.startswith(DTYPE_MARK):
        dtype = cxx.pretty_function.removeprefix(DTYPE_MARK).partition(b";")[0]
        return ElementType((dtype.decode(),))
    # Libraries version their types with inline namespaces such as std::__1.
    name = re.sub(r"(?<=::)__\w+::", "", cxx.element)
    return elements.get(name) or _STANDARD_TYPES.get(name)


def _scalar_kind(cxx: CxxType, elements: Mapping[str, ElementType]) -> int | None:
    if cxx.category in _SCALARS:
        return _SCALARS[cxx.category] if cxx.size <= 8 else None
    named = _named(cxx, elements)
    return _HALVES.get(named.dtypes) if named and cxx.size == 2 else None


def _element_dtypes(cxx: CxxType, elements: Mapping[str, ElementType]) -> tuple[str, ...]:
    if cxx.category in _DTYPE_PREFIXES:
        return (f"{_DTYPE_PREFIXES[cxx.category]}{8 * cxx.size}",)
    if cxx.category == Category.BOOL:
        return ("bool",)
    if cxx.category == Category.CHAR:
        return ("int8", "uint8")
    if cxx.category == Category.POINTER:  # a table of addresses
        return ("int64", "uint64")
    if named := _named(cxx, elements):
        return named.dtypes
    if rows := re.fullmatch(r"(float|double) ?(\[\d+\])+", cxx.element):  # as in float x[][4]
        return ("float32" if rows[1] == "float" else "float64",)
    if cxx.category == Category.PLAIN:  # the user's own struct, as raw bytes
        return ("uint8",)
    raise UnsupportedTypeError(
        f"{cxx}, whose elements no array can hold; use numbers or plain structs"
    )
