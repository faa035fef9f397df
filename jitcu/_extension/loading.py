"""Loads a torch extension through the one pipeline: lean if it can be, and else with torch's headers."""

import dataclasses
import functools
import os
import re
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch

from jitcu._extension import installed_torch
from jitcu._extension.gaps import LEAN_DIR, GapError, find_gap
from jitcu._extension.units import write_units
from jitcu_core import CommonOptions, CompilationError
from jitcu_core._cache import Headers
from jitcu_core._load import EXTENSION, Loaded, is_cached, obtain, prepare
from jitcu_core._request import PathLike, Request
from jitcu_core._system import INCLUDE_DIR, CodeVersion, is_enabled, log, torch_and_python

_CODE = CodeVersion(os.path.dirname(__file__))
_ASKED_FOR = 'headers="torch" was asked for'
_TORCH_LIBRARY = re.compile(r"-l(c10|torch)(_\w+)?")
# Any other library, and any object file, may have been built on torch's own types.
_PLAIN_LIBRARY = re.compile(r"-l(cu\w+|nv\w+|nccl|m|dl|rt|pthread|g?omp|stdc\+\+|z)")


@dataclass(frozen=True)
class Program:
    """The arguments of torch's loaders that decide what is built."""

    name: str
    sources: Sequence[object]
    suffixes: Sequence[str]  # .cu or .cpp, for each source
    implicit_headers: bool
    with_cuda: bool
    backend: str
    cflags: Sequence[str]
    cuda_cflags: Sequence[str]
    ldflags: Sequence[str]
    include_paths: Sequence[str]
    options: CommonOptions | str | None


def load_program(
    program: Program, headers: str | None, verbose: bool, build_directory: PathLike | None
) -> Loaded:
    # torch shows a compiler's warnings only when asked to be verbose.
    load = functools.partial(obtain, verbose=verbose, build_directory=build_directory, warn=verbose)
    if headers == "torch":
        return load(_torch_request(program, _ASKED_FOR))
    lean = _lean_request(program)
    if headers == "lean":
        return load(lean)
    if reason := _foreign_code(lean):
        return _load_with_torch(program, reason, load)
    # An earlier fallback is remembered by its entry in the cache, which holds the reason.
    if not is_enabled("JITCU_FORCE_RECOMPILE") and is_cached(
        earlier := _torch_request(program, "")
    ):
        return load(earlier)
    try:
        return load(lean)
    except GapError as gap:
        reason = str(gap)
    except CompilationError as error:
        if not (reason := find_gap(lean, error)):
            raise
    log.info("%s: using torch's own headers, which are slow, because %s", program.name, reason)
    return _load_with_torch(program, reason, load)


def _load_with_torch(program: Program, reason: str, load: Callable[[Request], Loaded]) -> Loaded:
    """The two requests have one key, since a trimmed build that works is the same as a whole one."""
    trimmed = _torch_request(program, reason, may_trim=True)
    try:
        return load(trimmed)
    except CompilationError as error:
        if not find_gap(trimmed, error):
            raise
    return load(_torch_request(program, reason))


def _foreign_code(request: Request) -> str:
    """Why the lean headers cannot serve with what is linked in, or ""."""
    linked = [source.path for source in request.sources if source.is_object and source.path]
    for flag in request.flags:
        is_library = flag.startswith("-l") and flag in request.ldflags
        is_file = re.search(r"\.(o|a|so(\.\d+)*)$", flag)
        if is_file or (is_library and not _PLAIN_LIBRARY.fullmatch(flag)):
            linked.append(flag)
    return f"it links {linked[0]}, which may use torch's own types" if linked else ""


def _lean_request(program: Program) -> Request:
    own = [path for path in program.include_paths if not installed_torch.has_folder(path)]
    lean = dataclasses.replace(
        program,
        include_paths=[LEAN_DIR, *own],
        ldflags=[flag for flag in program.ldflags if not _TORCH_LIBRARY.fullmatch(flag)],
    )
    return _request(lean, Headers("lean"), {}, may_trim=False)


def _torch_request(program: Program, reason: str, may_trim: bool = False) -> Request:
    flags = installed_torch.compile_flags()
    full = dataclasses.replace(
        program,
        include_paths=[f"{INCLUDE_DIR}/jitcu/trimmed", *program.include_paths],
        cflags=[*flags, *program.cflags],
        cuda_cflags=[*flags, *program.cuda_cflags],
        ldflags=[*program.ldflags, *installed_torch.link_flags(program.with_cuda)],
    )
    headers = Headers("torch", reason, torch_and_python(torch))
    return _request(full, headers, installed_torch.pybind_defines(), may_trim)


def _request(
    program: Program, headers: Headers, defines: dict[str, str], may_trim: bool
) -> Request:
    write = functools.partial(
        write_units, implicit_headers=program.implicit_headers, may_trim=may_trim
    )
    request = prepare(
        program.name,
        program.sources,
        EXTENSION._replace(write_units=write),
        backend=program.backend,
        functions={},
        options=program.options,
        defines={"TORCH_EXTENSION_NAME": program.name, "TORCH_API_INCLUDE_EXTENSION_H": 1}
        | defines,
        extra_cflags=[installed_torch.STANDARD_FLAG, *program.cflags],
        extra_ldflags=program.ldflags,
        extra_include_paths=program.include_paths,
        backend_options={"extra_cuda_cflags": _nvcc_flags(program)} if program.with_cuda else {},
    )
    if ".cu" in program.suffixes and ".cu" not in request.toolchain.suffixes:
        raise ValueError(
            f'The {program.backend} backend does not compile CUDA sources. Pass backend="cuda".'
        )
    sources = tuple(
        source if source.is_object else source._replace(suffix=suffix)
        for source, suffix in zip(request.sources, program.suffixes, strict=True)
    )
    is_forced = headers.reason == _ASKED_FOR
    generator = f"{_CODE.digest} {torch.__version__} {program.implicit_headers} {is_forced}"
    return dataclasses.replace(request, sources=sources, headers=headers, generator=generator)


def _nvcc_flags(program: Program) -> list[str]:
    flags = [*installed_torch.NVCC_FLAGS, *program.cuda_cflags]
    if not any(flag.startswith(("-std", "--std")) for flag in flags):
        flags.append(installed_torch.STANDARD_FLAG)
    if compiler := shlex.split(os.environ.get("CC", "")):
        flags[:0] = ["-ccbin", compiler[-1]]
    return flags
