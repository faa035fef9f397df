"""Writes the one translation unit of `load_kernels`: the sources, then an entry for each kernel."""

from collections import Counter
from collections.abc import Sequence

from jitcu_core._cache.record import Export
from jitcu_core._codegen.function_stub import stand_in
from jitcu_core._codegen.scan import scan
from jitcu_core._interface.backend import launcher_of
from jitcu_core._request.request import Request, Unit


def write_kernel_units(request: Request, paths: Sequence[str]) -> tuple[list[Unit], list[Export]]:
    launcher = launcher_of(request.backend)
    if linked := [source.path for source in request.sources if source.is_object]:
        raise ValueError(f"Kernels are not linked, so {linked[0]} cannot be used. Use load_ops.")
    defined = [
        ("::".join([*item.namespaces, item.name]), item)
        for source in request.sources
        for item in scan(source.data)
        if item.is_definition and launcher.is_kernel(item.specifiers)
    ]
    exports, entries = [], []
    if request.functions is None:
        seen = {qualified: item for qualified, item in defined if not item.is_template}
        uses = Counter(item.name for item in seen.values())
        for index, (qualified, item) in enumerate(seen.items()):
            name = item.name if uses[item.name] == 1 else qualified
            exports.append(Export(name, item.parameters, (), None, None, False))
            # No kernel returns int, so one in an unnamed namespace still is the only match.
            entries.append(stand_in(item.name, item.namespaces, index, "int"))
            entries.append(f"JITCU_KERNEL_IF_ANY_({index}, ::{qualified})")
    else:
        for index, name in enumerate(request.functions):
            known = {item.parameters for own, item in defined if own == name.partition("<")[0]}
            parameters = known.pop() if len(known) == 1 else ()
            exports.append(Export(name, parameters, (), None, None, True))
            entries.append(f"JITCU_KERNEL_({index}, {name})")
    head = f"#define JITCU_STREAM_TYPE {request.backend.stream_type}\n{request.defines}"
    prologue = head + "".join(f'#include "{path}"\n' for path in paths)
    stub = "\n".join([launcher.entry_code, *entries, ""])
    return [Unit(request.toolchain.suffixes[0], prologue, stub)], exports
