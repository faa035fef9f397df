"""A bound function's signature, which also writes the errors of its calls."""

import inspect
import keyword
import operator
import warnings
from collections.abc import Sequence

from jitcu_core._call.argument_errors import WARNINGS, Refused, explain, fits_records
from jitcu_core._call.params import Param
from jitcu_core._interface.backend import Backend
from jitcu_core.errors import KernelError, UsageWarning


class Signature:
    library: object  # a Library that holds the function; bind sets it

    def __init__(
        self,
        name: str,
        backend: Backend,
        result: Param,
        params: Sequence[Param],
        names: Sequence[str],
    ) -> None:
        self.name, self.backend, self.result, self.params = name, backend, result, tuple(params)
        # A macro in the parameter list leaves the scan with the wrong count.
        self.names = tuple(names) if len(names) == len(params) else ("",) * len(params)

    @property
    def declaration(self) -> str:
        params = (f"{p.spelling} {n}".strip() for p, n in zip(self.params, self.names, strict=True))
        return f"{self.name}({', '.join(params)}) -> {self.result.spelling}"

    def __str__(self) -> str:
        return self.declaration

    @property
    def python_signature(self) -> inspect.Signature:
        params = [
            inspect.Parameter(
                _python_name(name, index),
                inspect.Parameter.POSITIONAL_ONLY,
                annotation=param.spelling,
            )
            for index, (param, name) in enumerate(zip(self.params, self.names, strict=True))
        ]
        return inspect.Signature(params, return_annotation=self.result.spelling)

    def _argument(self, index: int) -> str:
        declared = f"{self.params[index].spelling} {self.names[index]}".strip()
        return f"{self.name}(): argument {index + 1} ({declared})"

    # The dispatcher calls the rest, and raises the errors that they return.

    def reduce(self) -> tuple[object, ...]:
        return operator.getitem, (self.library, self.name)

    def fits_records(self, index: int, dtype: object) -> bool:
        return fits_records(self.params[index], dtype)

    def warn(self, reason: str, index: int) -> None:
        warnings.warn(f"{self._argument(index)} {WARNINGS[reason]}", UsageWarning, stacklevel=2)

    def arity_error(self, given: int, keywords: tuple[str, ...] | None) -> TypeError:
        if keywords:
            return TypeError(
                f"{self.name}() takes arguments by position only, and got {keywords[0]}=. Call {self}."
            )
        return TypeError(
            f"{self.name}() takes {len(self.params)} argument{'' if len(self.params) == 1 else 's'} "
            f"and got {given}. Call {self}; the stream is passed for you."
        )

    def kernel_error(self, message: bytes) -> KernelError:
        text = message.decode(errors="replace")
        for index, (param, name) in enumerate(zip(self.params, self.names, strict=True)):
            if text.startswith(mark := f"<argument {index + 1}>"):  # written by blame.h
                declared = f"{param.spelling} {name}".strip()
                text = f"argument {index + 1} ({declared}){text.removeprefix(mark)}"
        return KernelError(f"{self.name}(): {text}")

    def refusal(
        self,
        reason: str,
        index: int,
        item: int,
        value: object,
        cause: Exception | None,
        dtype: int,
        ndim: int,
        device: tuple[int, int],
        other_device: tuple[int, int],
    ) -> Exception:
        param = self.params[index]
        kind, text = explain(
            reason,
            Refused(self.backend, param, item, value, cause, dtype, ndim, device, other_device),
        )
        place = self._argument(index) + (f", item {item}," if item >= 0 else "")
        error = kind(f"{place} {text}")
        error.__cause__ = cause
        return error


def _python_name(name: str, index: int) -> str:
    if not name.isidentifier():
        return f"_{index + 1}"
    return f"{name}_" if keyword.iskeyword(name) else name
