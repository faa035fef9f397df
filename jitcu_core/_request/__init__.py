"""Checks a load's arguments and resolves them into a request, which has a cache key."""

from jitcu_core._request.request import (
    ExternalLibs,
    LoadKind,
    PathLike,
    Request,
    Unit,
    find_libraries,
    make_request,
    with_sources,
)
from jitcu_core._request.sources import C_SUFFIX, SourceText, checked_path, read_sources, reread
from jitcu_core._request.specs import SPEC_TYPES, Spec, read_functions, read_kernel_names
