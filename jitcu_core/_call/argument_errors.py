"""The message for each way in which the dispatcher refuses an argument: the cause, then the fix."""

from typing import Any

from jitcu_core._call.params import Kind, Param
from jitcu_core._interface.backend import Backend, runs_on_host
from jitcu_core._interface.dtypes import ANY_DTYPE, DTYPES, mask_names
from jitcu_core._native import (
    LENIENT,
    MAX_RANK,
    NULLABLE,
    TAKES_ADDRESS,
    TAKES_DTYPE,
    TAKES_RECORDS,
)
from jitcu_core._system.frozen import NamedTuple


class UnusableArrayError(ValueError):
    """Raised by a check in Python. Its text completes the sentence "argument 1 ..."."""


class Refused(NamedTuple):
    backend: Backend
    param: Param
    item: int
    value: object
    cause: Exception | None
    dtype: int
    ndim: int
    device: tuple[int, int]
    other_device: tuple[int, int]
    is_optional: bool = False


_VALUE_ERRORS = {
    "byte_swapped": "is byte-swapped. Pass array.astype(array.dtype.newbyteorder('=')).",
    "no_data": "has elements but no memory. Pass a tensor whose storage is allocated.",
    "not_contiguous": (
        "is not contiguous. Pass a contiguous copy, or take a View or a Tensor, which have strides."
    ),
    "nul": "contains a NUL character, which would cut the C string short. Remove it.",
    "read_only": (
        "is read-only, and the parameter counts as written. Pass a writable copy, or take a "
        "const Tensor&, a View<const T, N> or a const T*."
    ),
    "requires_grad": (
        "requires grad, and autograd cannot follow a write by this function. If it is only read, "
        "take a const Tensor&, a View<const T, N> or a const T*; otherwise call under "
        "torch.no_grad() or pass tensor.detach()."
    ),
    "too_many_dims": f"has more dimensions than the limit of {MAX_RANK}. Merge some of them.",
}
_IMMUTABLE = (
    "is immutable, and the parameter counts as written. Pass an array that may be changed, or if it "
    "is only read, take a const Tensor&, a View<const T, N> or a const T*."
)
_HAS_TANGENT = (
    "has a forward-mode tangent, which a write by this function would leave stale. Call it in a "
    "torch.autograd.Function that defines jvp; torch_op alone gives no derivative."
)
WARNINGS = {
    "items": (
        "got the bytes of an array whose items have another size. Pass array.tolist(), or "
        "array.tobytes() if you mean those bytes."
    ),
    "lanes": (
        "got the bytes of an array whose dtype is not that of its parts. Convert the array with "
        "astype(), or pass array.tobytes() if you mean those bytes."
    ),
    "number": (
        "is a struct, and got the bytes of a number that may not be what its fields mean. Pass a "
        "ctypes.Structure or a NumPy record, or value.tobytes() if you mean those bytes."
    ),
    "overlap": (
        "counts as written, and some of its elements share memory, as after expand(). Pass "
        "tensor.contiguous(), or if it is only read, make the parameter const."
    ),
    "other_stream": (
        "names another stream than the call runs on, which is that of its first array. Make that "
        "stream wait for the other before the call, and the other for it afterwards."
    ),
}
_EXPECTED = {
    Kind.LIST: "a list or tuple of arrays",
    Kind.INTS: "a list or tuple of ints",
    Kind.SIGNED: "an int",
    Kind.UNSIGNED: "an int",
    Kind.FLOAT: "a float",
    Kind.HALF: "a float",
    Kind.BFLOAT: "a float",
    Kind.COMPLEX: "a number",
    Kind.BOOL: "a bool",
    Kind.STRING: "a str or bytes",
}


def explain(reason: str, refused: Refused) -> tuple[type[Exception], str]:
    param, value = refused.param, refused.value
    if reason == "read_only" and is_immutable(type(value)):
        return ValueError, _IMMUTABLE
    if reason == "requires_grad" and not getattr(value, "requires_grad", True):
        return ValueError, _HAS_TANGENT
    if reason == "items":
        return TypeError, "holds integers, and got an array of something else. Pass a list of ints."
    if reason == "number":
        return TypeError, (
            f"is a struct of two floats, and a {type(value).__name__} is one number. Pass a "
            "ctypes.Structure or a NumPy record, or value.tobytes() if you mean its bytes."
        )
    if reason in _VALUE_ERRORS:
        return ValueError, _VALUE_ERRORS[reason]
    if reason == "type" or (reason == "dtype" and not param.dtypes):
        given = "None" if value is None else type(value).__name__
        or_none = " or None" if refused.is_optional and refused.item < 0 else ""
        return TypeError, f"must be {_expected(refused)}{or_none}, not {given}."
    if reason == "no_such_dtype":
        return TypeError, (
            f"is {value!r}, for which jc::DataType has no value. Pass a dtype such as "
            "torch.float32 or numpy.float32."
        )
    if reason == "range":
        return OverflowError, f"is out of range: {_range(param, value)}. Use a wider type."
    if reason == "dtype":
        wanted = " or ".join(mask_names(param.dtypes))
        return TypeError, (
            f"must have dtype {wanted}, not {DTYPES[refused.dtype].name}. Convert the array, or "
            "change the parameter's type."
        )
    if reason == "unknown_dtype":
        return TypeError, _unknown_dtype(value)
    if reason == "unreadable":
        if isinstance(refused.cause, UnusableArrayError):
            return ValueError, str(refused.cause)
        if "not supported" in str(refused.cause) and " types " in str(refused.cause):
            return TypeError, _unknown_dtype(value)
        cause = str(refused.cause).partition("\n")[0].rstrip(".")
        has_own_fix = ". " in cause
        fix = "" if has_own_fix else " Pass a plain value or a dense array."
        return ValueError, f"cannot be read: {cause}.{fix}"
    return ValueError, _mismatch(reason, refused)


def is_immutable(kind: type) -> bool:
    """Whether these arrays must never change, which their DLPack capsules may not say."""
    packages = {base.__module__.partition(".")[0] for base in kind.__mro__}
    return not packages.isdisjoint({"jax", "jaxlib", "tensorflow"})


def fits_records(param: Param, dtype: object) -> bool:
    """Whether a NumPy dtype is a record of the parameter's struct. Raises if it is another record."""
    if getattr(dtype, "kind", "") != "V" or not param.traits & TAKES_RECORDS:
        return False
    record: Any = dtype
    if record.itemsize != param.size:
        raise UnusableArrayError(
            f"has records of {record.itemsize} bytes, and the struct has {param.size}. Match its "
            "fields, and make the dtype with align=True so that it is padded as in C++."
        )
    if record.hasobject or not record.isnative:
        raise UnusableArrayError(
            "has fields that are Python objects or byte-swapped. Convert them."
        )
    return True


def _unknown_dtype(value: object) -> str:
    dtype = getattr(value, "dtype", "unknown")
    if getattr(dtype, "names", None):
        return "is an array of records. Take a pointer to their struct or a View of it, or pass one field."
    return f"has dtype {dtype}, which jitcu does not know. View it as an integer dtype of the same size."


def _expected(refused: Refused) -> str:
    param = refused.param
    if param.kind == Kind.STRUCT:
        return f"a buffer of {param.size} bytes, such as a ctypes.Structure or a NumPy record"
    if param.traits & TAKES_DTYPE:
        return "a dtype (torch or NumPy) or an int"
    if param.kind in _EXPECTED and (refused.item < 0 or param.kind != Kind.LIST):
        return _EXPECTED[param.kind]
    choices = ["an array (torch, NumPy or any with __dlpack__)"] if param.dtypes else []
    choices += ["an int address"] if param.traits & TAKES_ADDRESS else []
    is_pointer = param.kind in (Kind.TENSOR_POINTER, Kind.VIEW_POINTER)
    if param.kind == Kind.POINTER or (is_pointer and param.traits & NULLABLE):
        choices.append("None")
    return " or ".join(choices)


def _range(param: Param, value: object) -> str:
    # Python refuses to print an int of thousands of digits.
    shown = "the value" if isinstance(value, int) and value.bit_length() > 200 else str(value)
    if param.kind in (Kind.FLOAT, Kind.HALF, Kind.BFLOAT, Kind.COMPLEX):
        return f"{shown} would become infinite"
    bits = 8 * param.size or 64
    signed, lenient = param.kind == Kind.SIGNED, param.traits & LENIENT
    lowest = -(1 << bits - 1) if signed or lenient else 0
    highest = (1 << bits - 1) - 1 if signed and not lenient else (1 << bits) - 1
    return f"{shown} is not between {lowest} and {highest}"


def _mismatch(reason: str, refused: Refused) -> str:
    param, value = refused.param, refused.value
    where = getattr(value, "device", None) or f"DLPack device {refused.device}"
    if reason == "device":
        backend = refused.backend
        other_way = (
            "or load it with that device's backend"
            if runs_on_host(backend.device_types)
            else "or in a host function that reads it on the host, take a HostTensor"
        )
        return (
            f"is on {where}, but the function runs on {backend.name}. Move it there, {other_way}."
        )
    if reason == "not_on_host":
        return f"is on {where}, but a HostTensor must be in CPU memory. Move it there."
    if reason == "two_devices":
        same_kind = refused.device[0] == refused.other_device[0]
        other = f"device {refused.other_device[1]}" if same_kind else "another kind of device"
        return f"is on {where}, but an earlier argument is on {other}. Move them to one device."
    if reason == "rank":
        return f"must have rank {param.rank}, not {refused.ndim}. Reshape it, or take a Tensor."
    if reason == "length":
        count = len(value)  # type: ignore[arg-type]
        return f"must have {param.rank} items, not {count}. For any length, take a std::vector."
    if reason == "struct_size":
        size = memoryview(value).nbytes  # type: ignore[arg-type]
        return f"must be {param.size} bytes, not {size}. Match the C++ struct's fields and padding."
    if reason == "lanes":
        lanes = param.size // DTYPES[refused.dtype].itemsize
        return (
            f"does not divide into vectors of {lanes} elements. Pad it, and keep its last "
            "dimension contiguous."
        )
    alignment = f"{param.align} bytes" if param.dtypes != ANY_DTYPE else "its dtype"
    return f"is misaligned: its address and strides must be aligned to {alignment}. Pass a copy."
