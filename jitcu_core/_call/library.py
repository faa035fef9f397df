"""The objects that the loaders return, which hold a library's functions or kernels."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from jitcu_core import _native
from jitcu_core._cache.entry import Entry
from jitcu_core._call.functions import MissingFunctionError, bind_function
from jitcu_core._call.kernels import bind_kernel
from jitcu_core._interface.backend import Backend
from jitcu_core._load.build_info import BuildInfo
from jitcu_core._load.bundle import load_bundled, pack_bundle
from jitcu_core._load.kinds import FUNCTIONS, KERNELS
from jitcu_core._load.pipeline import Loaded
from jitcu_core.errors import suggest


class Bound(NamedTuple):
    """The callables of a library, by name."""

    functions: dict[str, Any]
    skipped: dict[str, str]  # why a function that the scan saw is not among them
    listing: str  # their signatures, for help()
    strict: bool
    release_gil: bool


class Library(_native.Namespace):
    """The functions of a built source, as `load_ops` returns them.

    Call one as `lib.add(...)` or `lib["add"](...)`. Iterating gives their names, and `help(lib)`
    their signatures. `lib.lib_path` is the built file. A pickle of it holds the built code.
    """

    def __init__(self, entry: Entry, info: BuildInfo, bound: Bound) -> None:
        super().__init__(bound.functions)
        self._entry, self._info, self._bound = entry, info, bound
        self.lib_path = info.path
        self.__doc__ = bound.listing

    def __getitem__(self, name: str) -> Any:
        if name not in self._bound.functions:
            raise KeyError(self._why_missing(name))
        return self._bound.functions[name]

    def __contains__(self, name: object) -> bool:
        return name in self._bound.functions

    def __iter__(self) -> Iterator[str]:
        return iter(self._bound.functions)

    def __dir__(self) -> list[str]:
        return [*self._bound.functions, "lib_path"]

    def __repr__(self) -> str:
        names = ", ".join(self._bound.functions) or "no functions"
        return f"<jitcu library {self._info.name!r} for {self._info.backend}: {names}>"

    def __reduce__(self) -> tuple[object, ...]:
        return unpickle, (pack_bundle(self._entry), self._bound.strict, self._bound.release_gil)

    def _why_missing(self, name: str) -> str:
        if name in self._bound.skipped:
            return self._bound.skipped[name]
        return (
            f'"{self._info.name}" has no function {name!r}. '
            + (f"{suggest(str(name), self._bound.functions)} " if self._bound.functions else "")
            + 'Check that it is declared extern "C". One that a macro or a header defines must be '
            "named in func_names, and one in a C file in func_specs."
        )


class Kernels(Library):
    """The kernels of a built source, as `load_kernels` returns them.

    Launch one as `mod.add[grid, block](...)` or `mod["add"][grid, block](...)`.
    """

    def _why_missing(self, name: str) -> str:
        return self._bound.skipped.get(name) or (
            f'"{self._info.name}" has no kernel {name!r}. '
            f"{suggest(str(name), self._bound.functions)} Without kernel_names, only the kernels "
            "written out in the sources are bound; name a template's instance, or one that a macro "
            'or a header defines, as in kernel_names=["scale<float, 128>"].'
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
        owner = holder(loaded.entry, loaded.info, bound)
        for signature in signatures.values():
            signature.library = owner
        library.bound.setdefault(key, bound)  # another thread may have been first
    return holder(loaded.entry, loaded.info, library.bound[key])


def unpickle(bundle: bytes, strict: bool, release_gil: bool) -> Library:
    """Stored pickles name this function, so it must stay here with these parameters."""
    loaded, backend = load_bundled("in the pickle", bundle)
    return bind(loaded, backend, strict, release_gil)
