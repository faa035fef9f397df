"""Offers `Tensor.Dtype`, as the original jitcu does."""

import enum

from jitcu_core._interface import DTYPES, dtype_code

__all__ = ["Tensor"]


class _Dtype(enum.Enum):
    @classmethod
    def from_torch_dtype(cls, dtype: object) -> "_Dtype":
        """Returns the member for a torch dtype, or raises `KeyError`."""
        if (code := dtype_code(dtype)) < 0:
            raise KeyError(f"jc::DataType has no member for {dtype}.")
        return cls(code)


class Tensor:
    """Holds the enum `Dtype`, as in the original jitcu."""

    Dtype = _Dtype(  # type: ignore[call-arg]
        "Dtype",
        {dtype.name.upper(): code for code, dtype in enumerate(DTYPES)},
        module=__name__,
        qualname="Tensor.Dtype",
    )
    """The members of `jc::DataType` in upper case. `from_torch_dtype` looks one up."""
