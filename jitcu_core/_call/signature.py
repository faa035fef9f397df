"""A bound function's signature, which also writes the errors of its calls."""

import inspect
import operator
import sys
import warnings
from collections.abc import Iterable, Sequence

from jitcu_core import _native
from jitcu_core._call.argument_errors import WARNINGS, Refused, explain, fits_records
from jitcu_core._call.keywords import DOUBTS, NO_DEFAULT, Default, Defaults, python_names
from jitcu_core._call.params import Kind, Param
from jitcu_core._interface.backend import Backend, checked_handle
from jitcu_core.errors import KernelError, UsageWarning, suggest

_Parameter = inspect.Parameter


def compiled_code(value: object) -> _native.Function | _native.Kernel | None:
    """Returns a jitcu function or kernel itself, a launch's kernel, and None for anything else."""
    code = value._kernel if isinstance(value, _native.Launch) else value
    return code if isinstance(code, _native.Function | _native.Kernel) else None


class Signature:
    is_template = False
    library: object  # a Library that holds the function; bind sets it
    late_entry: object = None  # the cache entry of a kernel that was built after its library
    _why_unavailable = (
        "the library lacks a symbol that its default may need. Pass it, or define all that the "
        "source's default values name."
    )

    def __init__(
        self,
        name: str,
        backend: Backend,
        result: Param,
        params: Sequence[Param],
        names: Sequence[str],
        doubt: str = "unseen",
        defaults: Defaults | None = None,
    ) -> None:
        """`doubt` says why the names may be wrong, as a key of DOUBTS. It is "" if they are certain."""
        self.name, self.backend, self.result, self.params = name, backend, result, tuple(params)
        unnamed = ("",) * len(params)
        # A macro in the parameter list leaves the scan with the wrong count.
        self.names = tuple(names) if len(names) == len(params) else unnamed
        self._doubt = doubt or ("" if len(names) == len(params) else "list")
        self.keywords = unnamed if self._doubt else python_names(self.names)
        shown, self._unavailable = defaults or Defaults()
        self.defaults = shown or (NO_DEFAULT,) * len(params)
        self.takes_stream = "stream" not in names

    @property
    def declaration(self) -> str:
        params = (
            f"{param.spelling} {name}".strip()
            + ("" if default is NO_DEFAULT else f" = {default!r}")
            for param, name, default in zip(self.params, self.names, self.defaults, strict=True)
        )
        return f"{self.name}({', '.join(params)}) -> {self.result.spelling}"

    def __str__(self) -> str:
        return self.declaration

    @property
    def python_signature(self) -> inspect.Signature:
        names = [own or f"_{place}" for place, own in enumerate(python_names(self.names), 1)]
        # Python has no parameter without a keyword after one with, and none without a default either.
        by_position = _after_last(not keyword for keyword in self.keywords)
        required = _after_last(default is NO_DEFAULT for default in self.defaults)
        params = [
            _Parameter(
                name if names.count(name) == 1 or self.keywords[index] else f"{name}_unnamed",
                _Parameter.POSITIONAL_ONLY
                if index < by_position
                else _Parameter.POSITIONAL_OR_KEYWORD,
                default=self.defaults[index] if index >= required else NO_DEFAULT,
                annotation=self.params[index].spelling,
            )
            for index, name in enumerate(names)
        ]
        if self.takes_stream:
            params.append(_Parameter("stream", _Parameter.KEYWORD_ONLY, default=None))
        return inspect.Signature(params, return_annotation=self.result.spelling)

    def outline(self) -> "Signature":
        """The signature that tells each parameter's kind. For a template, that takes a build."""
        return self

    def _argument(self, index: int) -> str:
        declared = f"{self.params[index].spelling} {self.names[index]}".strip()
        return f"{self.name}(): argument {index + 1} ({declared})"

    # The dispatcher calls the rest, and raises the errors that they return.

    def reduce(self) -> tuple[object, ...]:
        return operator.getitem, (self.library, self.name)

    def fits_records(self, index: int, dtype: object) -> bool:
        return fits_records(self.params[index].given, dtype)

    def warn(self, reason: str, index: int) -> None:
        warnings.warn(f"{self._argument(index)} {WARNINGS[reason]}", UsageWarning, stacklevel=2)

    def keyword_table(self) -> tuple[tuple[str | None, ...], type, bool, tuple[object, ...]]:
        """The last item has what a launch passes for each argument that is left out."""
        names = tuple(sys.intern(name) if name else None for name in self.keywords)
        values = tuple(d.dtype_code if isinstance(d, Default) else d for d in self.defaults)
        return names, Default, self.takes_stream, values

    def read_stream(self, stream: object) -> tuple[int, str | None]:
        """The handle of a stream= argument, and the attribute that holds it, if one does."""
        names = (f"{self.backend.torch_device}_stream", "ptr")
        name = next((name for name in names if hasattr(stream, name)), None)
        held = getattr(stream, name) if name else stream
        launcher = self.backend.launcher
        try:
            handle = launcher.stream_handle(stream) if launcher else checked_handle(held)
        except TypeError as error:
            raise TypeError(f"{self.name}(): {error}") from None
        return handle, name if type(held) is int and held == handle else None

    def call_error(self, given: int, keywords: Sequence[str] | None, missing: int) -> TypeError:
        """For arguments that do not fit the parameters. `missing` is one that has no value, or -1."""
        if missing in self._unavailable:
            return TypeError(
                f"{self._argument(missing)} cannot be left out: {self._why_unavailable}"
            )
        if missing >= 0 and self.defaults[missing] is not NO_DEFAULT:
            return TypeError(
                f"{self._argument(missing)} cannot be left out while a later one is given. C++ "
                "supplies only the last defaults, and jitcu cannot be sure what this one's text "
                "means after its declaration. Pass it, or give it a plain constant as its default."
            )
        known = {*filter(None, self.keywords), *(["stream"] if self.takes_stream else [])}
        for name in keywords or ():
            if name in self.keywords[:given] and name:
                return TypeError(
                    f"{self.name}() got {name} by position and by keyword. Call {self}."
                )
            if name not in known and self._doubt and self.params:
                reason = DOUBTS.get(self._doubt, DOUBTS["unseen"])  # a later release may have more
                return TypeError(
                    f"{self.name}() takes arguments by position only, and got {name}=. The names of "
                    f"its parameters are not certain, because {reason}, or call {self}."
                )
            if name not in known:
                return TypeError(
                    f"{self.name}() has no parameter {name!r}. {suggest(str(name), known)} Call {self}."
                )
        if missing >= 0 and keywords:
            return TypeError(f"{self._argument(missing)} is missing. Call {self}.")
        most, least = len(self.params), _after_last(each is NO_DEFAULT for each in self.defaults)
        wanted = f"{least} to {most}" if least < most else f"{most}"
        return TypeError(
            f"{self.name}() takes {wanted} argument{'' if wanted == '1' else 's'} and got {given}. "
            f"Call {self}; the stream is passed for you."
        )

    def array_maker(self, kind: type | None, device: int, dtype: int) -> tuple[object, ...]:
        from jitcu_core._call.new_arrays import array_maker

        return array_maker(self.backend, kind, device, dtype)

    def new_array_error(self, made: object) -> TypeError:
        return TypeError(
            f"{self.name}() cannot use the {type(made).__name__} that the framework of its first "
            "array made for it: a new array must be writable, contiguous, of the dtype that was "
            "asked for and on the call's device. Pass a torch tensor first, or for JAX use jax_op."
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
        param, is_optional = self.params[index].given, self.params[index].kind == Kind.OPTIONAL
        if item >= 0 and param.item:
            param = param.item
        facts = (item, value, cause, dtype, ndim, device, other_device, is_optional)
        kind, text = explain(reason, Refused(self.backend, param, *facts))
        place = self._argument(index) + (f", item {item}," if item >= 0 else "")
        error = kind(f"{place} {text}")
        error.__cause__ = cause
        return error


def _after_last(flags: Iterable[bool]) -> int:
    """The index after the last true one."""
    return max((place for place, flag in enumerate(flags, 1) if flag), default=0)
