"""Gives each unit its own device functions, as nvcc does.

Two files may define an inline function or a template of one name differently, and the linker would
keep only the first.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from jitcu_cpu.emulator.rewrite.outline import (
    DEVICE_WORDS,
    Declaration,
    declarations,
    parameter_list,
)
from jitcu_cpu.emulator.rewrite.source import Source


class _Function(NamedTuple):
    name: str
    mark: int  # the place of its __device__ or __global__
    is_free_template: bool  # g++ ignores the ABI tag of such a one in the global namespace


def kept_apart(texts: Sequence[str]) -> list[str]:
    if len(texts) < 2:
        return list(texts)
    sources = [Source(text) for text in texts]
    outlines = [list(declarations(source)) for source in sources]
    # A function that is declared without its body may be one that another unit defines.
    declared = {
        source.words[opening - 1]
        for source, outline in zip(sources, outlines, strict=True)
        for item in outline
        if item.body is None and (opening := parameter_list(source, item.first, item.last))
        if source.words[item.last - 2] != "="  # default or delete
    }
    earlier: set[str] = set()
    for number, (source, outline) in enumerate(zip(sources, outlines, strict=True)):
        functions = list(_device_functions(source, outline))
        tag = f'__attribute__((abi_tag("unit{number}")))'  # it only changes the symbol's name
        for function in functions:
            if function.name in earlier and function.name not in declared:
                source.append(function.mark, "static" if function.is_free_template else tag)
        earlier.update(function.name for function in functions)
    return [source.edited() for source in sources]


def _device_functions(source: Source, outline: Sequence[Declaration]) -> Iterator[_Function]:
    """Yields each definition that can be made the unit's own."""
    scopes: list[list[str]] = []  # the head of each open one
    for item in outline:
        if item.parameters is None:
            if source.words[item.last] == "{":
                scopes.append(source.words[item.first : item.last])
            elif source.words[item.last] == "}":
                del scopes[-1:]
            continue
        head = item.head(source)
        marks = [at for at, word in enumerate(head, item.first) if word in DEVICE_WORDS]
        is_c = any('"C"' in each for each in (*scopes, head))
        # The host's static variables are shared by all units. A specialization follows its template.
        has_state = "__host__" in head and "static" in source.words[item.body : item.last]
        if marks and not (is_c or has_state or head[:3] == ["template", "<", ">"]):
            is_free = all("namespace" in each or "extern" in each for each in scopes)
            has_linkage = not {"static", "extern"}.isdisjoint(head)
            is_free_template = is_free and head[0] == "template" and not has_linkage
            yield _Function(source.words[item.parameters - 1], marks[0], is_free_template)
