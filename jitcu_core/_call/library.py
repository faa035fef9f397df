"""The objects that the loaders return, which hold a library's functions or kernels."""

import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from jitcu_core import _native
from jitcu_core._call.functions import MissingFunctionError, bind_function
from jitcu_core._call.kernels import bind_kernel, inherited_values
from jitcu_core._interface.backend import Backend, launcher_of
from jitcu_core._load.kinds import FUNCTIONS, KERNELS
from jitcu_core._load.loader import Loaded
from jitcu_core._load.short_traceback import ShortTraceback
from jitcu_core._system.frozen import NamedTuple
from jitcu_core.errors import UsageWarning, suggest

if TYPE_CHECKING:
    from jitcu_core._call.late_kernels import LateKernels


class Bound(NamedTuple):
    """The callables of a library, by name."""

    functions: dict[str, Any]
    skipped: dict[str, str]  # why a function that the scan saw is not among them
    listing: str  # their signatures, for help()
    strict: bool
    release_gil: bool


class _Listing:
    """A `__doc__` that gives an instance's signatures. A load must not wait for those of templates."""

    def __init__(self, of_class: str | None) -> None:
        self._of_class = of_class

    def __get__(self, library: "Library | None", owner: type) -> str | None:
        return self._of_class if library is None else library._listing()


class Library(_native.Namespace):
    """The functions of a built source, as `load_ops` returns them.

    Call one as `lib.add(...)` or `lib["add"](...)`. Iterating gives their names, and `help(lib)`
    their signatures. `lib.lib_path` is the built file. A pickle of it holds the built code.
    """

    __doc__ = _Listing(__doc__)

    def __init__(self, loaded: Loaded, backend: Backend, bound: Bound) -> None:
        super().__init__(bound.functions)
        self._entry, self._info, self._bound = loaded.entry, loaded.info, bound
        self._loaded, self._backend = loaded, backend
        self.lib_path = loaded.info.path

    def __getitem__(self, name: str) -> Any:
        if (found := self._bound.functions.get(name) or self._find(name)) is None:
            raise KeyError(self._why_missing(name))
        return found

    def __contains__(self, name: object) -> bool:
        return name in self._bound.functions or name in self._names()

    def __iter__(self) -> Iterator[str]:
        return iter(self._names())

    def __dir__(self) -> list[str]:
        return [*self._names(), "lib_path"]

    def __repr__(self) -> str:
        names = ", ".join(self._names()) or "no functions"
        return f"<jitcu library {self._info.name!r} for {self._info.backend}: {names}>"

    def __reduce__(self) -> tuple[object, ...]:
        from jitcu_core._load.bundle import pack_bundle

        bundle = pack_bundle(self._entry, self._attachments(with_sources=True))
        return unpickle, (bundle, self._bound.strict, self._bound.release_gil)

    def _names(self) -> list[str]:
        return list(self._bound.functions)

    def _listing(self) -> str:
        return self._bound.listing

    def _find(self, name: str) -> Any:
        """What the load did not bind, or None."""

    def _attachments(self, with_sources: bool) -> dict[str, bytes]:
        return {}

    def _missing(self, name: str) -> Any:
        """The dispatcher calls this for an attribute that it does not know, and keeps the result."""
        if (found := self._find(name) if name.isidentifier() else None) is None:
            raise AttributeError(self._why_missing(name))
        return found

    def _why_missing(self, name: str) -> str:
        if name in self._bound.skipped:
            return self._bound.skipped[name]
        return (
            f'"{self._info.name}" has no function {name!r}. '
            + (f"{suggest(str(name), self._bound.functions)} " if self._bound.functions else "")
            + 'Check that it is declared extern "C". One that a macro or a header defines must be '
            "named in func_names, and one in C or another language in func_specs."
        )


class Kernels(Library):
    """The kernels of a built source, as `load_kernels` returns them.

    Launch one as `mod.add[grid, block](...)` or `mod["add"][grid, block](...)`. A template takes its
    types from the arguments, and `mod["scale<float, 128>"]` is one instance. Both are built at their
    first use.
    """

    __doc__ = _Listing(__doc__)
    _late_kernels: "LateKernels | None" = None

    def __reduce__(self) -> tuple[object, ...]:
        if written := self._late().family.variables.written_names():
            warnings.warn(
                f'A pickle of "{self._info.name}" does not hold what you wrote to {", ".join(written)}. '
                "Write the values again after loading it.",
                UsageWarning,
                stacklevel=2,
            )
        return super().__reduce__()

    def _late(self) -> "LateKernels":
        if self._late_kernels is None:
            from jitcu_core._call.late_kernels import late_kernels_of

            bound = self._bound
            self._late_kernels = late_kernels_of(
                self._loaded, self._backend, self, bound.functions, bound.strict, bound.release_gil
            )
        return self._late_kernels

    def _names(self) -> list[str]:
        return [*self._bound.functions, *self._late().names()]

    def _listing(self) -> str:
        return "\n".join(filter(None, [self._bound.listing, *self._late().declarations()]))

    def _find(self, name: str) -> Any:
        with ShortTraceback():
            return self._late().find(name) if isinstance(name, str) else None

    def _attachments(self, with_sources: bool) -> dict[str, bytes]:
        return self._late().family.additions.attachments(with_sources)

    def _why_missing(self, name: str) -> str:
        if not isinstance(name, str):
            return (
                f'A kernel\'s name is a string, as in mod["scale<float, 128>"], and not {name!r}.'
            )
        if not launcher_of(self._backend).entry_code:  # the advice below is for C++
            return self._bound.skipped.get(name) or (
                f'"{self._info.name}" has no kernel {name!r}. {suggest(name, self._names())}'
            )
        return (
            self._late().why_not_inferred(name)
            or self._bound.skipped.get(name)
            or (
                f'"{self._info.name}" has no kernel {name!r}. '
                f"{suggest(str(name), self._names())} Without kernel_names, only the kernels "
                "written out in the sources are bound; name one that a macro or a header defines, as "
                'in kernel_names=["add", "scale<float, 128>"]. A header\'s template is found by '
                "its name with all its namespaces, if the header has not changed since the load. "
                "For a device variable, use jitcu.variable."
            )
        )


_BINDERS = {FUNCTIONS: (Library, bind_function), KERNELS: (Kernels, bind_kernel)}


def bind(loaded: Loaded, backend: Backend, strict: bool, release_gil: bool) -> Library:
    """Returns a `Library` or a `Kernels`, as the load was of functions or of kernels."""
    library, key = loaded.library, (bool(strict), bool(release_gil))
    assert library
    holder, bind_one = _BINDERS[library.kind]
    if key not in library.bound:
        callables, signatures, skipped = {}, {}, {}
        for index, export in enumerate(library.entry.record.exports):
            try:
                callables[export.name], signatures[export.name] = bind_one(
                    library, index, backend, *key
                )
            except (TypeError, MissingFunctionError) as error:
                if export.required:
                    raise
                skipped[export.name] = str(error)
        bound = Bound(callables, skipped, "\n".join(map(str, signatures.values())), *key)
        owner = holder(loaded, backend, bound)
        for signature in signatures.values():
            signature.library = owner
        library.bound.setdefault(key, bound)  # another thread may have been first
    result = holder(loaded, backend, library.bound[key])
    if inherited_values and isinstance(result, Kernels):
        result._late()  # this writes them
    return result


def unpickle(bundle: bytes, strict: bool, release_gil: bool) -> Library:
    """Stored pickles name this function, so it must stay here with these parameters."""
    from jitcu_core._load.bundle import load_bundled

    loaded, backend = load_bundled("in the pickle", bundle)
    return bind(loaded, backend, strict, release_gil)
