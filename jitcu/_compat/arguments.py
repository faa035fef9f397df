"""What the original jitcu's loaders have in common."""

import os
from collections.abc import Mapping
from typing import Any

from jitcu_core._request import PathLike, SourceText, Spec, read_functions


def take_functions(
    loader: str, args: list[Any], kwargs: dict[str, Any]
) -> Mapping[str, Spec | None] | None:
    """Takes func_specs, or func_names and func_params, out of a call's arguments."""
    specs = args.pop(0) if args and isinstance(args[0], Mapping) else kwargs.pop("func_specs", None)
    names = params = None
    if specs is None:
        names = args.pop(0) if args else kwargs.pop("func_names", None)
        params = args.pop(0) if args else kwargs.pop("func_params", None)
        if names is None or params is None:
            raise TypeError(f"{loader}() needs func_specs, or func_names and func_params.")
    return read_functions(names, params, specs)


def lone_text(text: str, build_directory: PathLike | None) -> tuple[list[object], list[str]]:
    """The sources that a lone string stands for, and the include paths that it needs."""
    if "\n" not in text and os.path.isfile(text):
        raise ValueError(f"A lone string is source text. To build the file, pass [{text!r}].")
    # The original compiles text in the build directory, next to any headers that lie there.
    return [SourceText(text)], [] if build_directory is None else [os.fspath(build_directory)]
