"""Writes the translation units of `load_ops`: each includes a source, and exports its functions."""

from collections.abc import Sequence

from jitcu_core._cache.record import Export, TableIndex
from jitcu_core._codegen.scan import Declaration, is_plainly_no_tensor, scan
from jitcu_core._request.request import Request, Unit
from jitcu_core._request.sources import C_SUFFIX
from jitcu_core._request.specs import SPEC_TYPES, Spec


def write_function_units(request: Request, paths: Sequence[str]) -> tuple[list[Unit], list[Export]]:
    sources = [source for source in request.sources if not source.is_object]
    head = f"#define JITCU_STREAM_TYPE {request.backend.stream_type}\n"
    units = [
        Unit(source.suffix, f'{head}{request.defines}#include "{path}"\n', "")
        for source, path in zip(sources, paths, strict=True)
    ]
    scanned = {unit: list(scan(source.data)) for unit, source in enumerate(sources)}
    declared = {unit: found for unit, found in scanned.items() if units[unit].suffix != C_SUFFIX}
    wanted = request.functions
    if wanted is None:
        wanted = dict.fromkeys(_exported_names(request, declared))
    if wanted and not declared:  # C sources: the entries need a C++ unit of their own
        declared[len(units)] = []
        units.append(Unit(".cpp", head, ""))

    tables: dict[int, list[tuple[str, str]]] = {unit: [] for unit in declared}

    def add(unit: int, code: str, entry: str) -> TableIndex:
        tables[unit].append((code, entry))
        return unit, len(tables[unit]) - 1

    by_name: dict[str, list[tuple[int, Declaration]]] = {}
    for unit, found in scanned.items():
        for item in found:
            by_name.setdefault(item.name, []).append((unit, item))

    exports = []
    for name, spec in wanted.items():
        same_name = by_name.get(name, [])
        seen = [
            (unit, item)
            for unit, item in same_name
            if item.is_definition
            and not item.is_template
            and request.backend.is_host_function(item.specifiers)
        ]
        linked = [pair for pair in seen if pair[1].c_linkage]
        seen = linked or sorted(seen, key=lambda pair: len(pair[1].namespaces))
        # Also the global namespace: a macro or an #if may hide the real one from the scan.
        in_cxx = [(unit, item) for unit, item in seen if unit in declared]
        places = [(unit, item.namespaces) for unit, item in in_cxx]
        places += [(unit, ()) for unit in (dict(in_cxx) if linked and in_cxx else declared)]
        probes = [
            add(unit, *_probe(name, namespaces, len(tables[unit])))
            for unit, namespaces in dict.fromkeys(places)
        ]
        if len({item.tokens for _, item in same_name}) > 1 and not request.trust_specs:
            probes += [
                add(unit, *_probe_overload(item, len(tables[unit])))
                for unit, item in linked
                if unit in declared
            ]
        by_spec = None if spec is None else add(places[0][0], "", _by_spec(spec))
        names, words = (seen[0][1].parameters, seen[0][1].parameter_words) if seen else ((), [])
        misfits = [
            place
            for place, (code, parameter) in enumerate(zip(spec or (), words[1:], strict=False), 1)
            if code == "t" and is_plainly_no_tensor(parameter)
        ]
        required = request.functions is not None
        no_tensor = min(misfits, default=0)
        untyped = names[0] if words and words[0][:-1] == ["void", "*"] else ""
        exports.append(Export(name, names[1:], probes, spec, by_spec, required, no_tensor, untyped))

    for unit, table in tables.items():
        if table:
            units[unit] = units[unit]._replace(stub=_stub(request, unit, table))
    return units, exports


def _exported_names(request: Request, declared: dict[int, list[Declaration]]) -> list[str]:
    every = [item for found in declared.values() for item in found]
    # A definition keeps the linkage of an earlier declaration.
    linked = {(item.namespaces, item.name) for item in every if item.c_linkage}
    return [
        item.name
        for item in every
        if item.is_definition
        and (item.namespaces, item.name) in linked
        and item.specifiers.isdisjoint({"static", "template"})
        and request.backend.is_host_function(item.specifiers)
    ]


def stand_in(name: str, namespaces: tuple[str, ...], index: int, result: str = "void") -> str:
    """Declares a fallback for a name, which lookup finds only if an #if leaves the real one out."""
    code = (
        f"namespace jitcu_absent_{index} {{ {result} ({name})(::jitcu_detail::Absent_); }} "
        f"using namespace jitcu_absent_{index};"
    )
    return _within(namespaces, code)


def _probe(name: str, namespaces: tuple[str, ...], index: int) -> tuple[str, str]:
    probe = f"JITCU_PROBE_({'::'.join(['', *namespaces, name])})"
    return f"{stand_in(name, namespaces, index)}\n{_in_entry(index, probe)}\n", _probed(index)


def _probe_overload(item: Declaration, index: int) -> tuple[str, str]:
    """Picks one of several functions of the same name, by repeating its parameter list.

    Their types may exist only under the definition's own #ifs, so those are repeated too.
    """
    like = f"jitcu_like_{index}"
    declaration = _within(item.namespaces, f"void {like}({item.parameter_text});")
    like, name = ("::".join(["", *item.namespaces, last]) for last in (like, item.name))
    lines = [
        _in_entry(index, "JITCU_NO_PROBE_"),
        *(directive for directives in item.conditions for directive in directives),
        declaration,
        _in_entry(index, f"JITCU_PROBE_LIKE_({name}, {like})"),
        *["#endif"] * len(item.conditions),
    ]
    return "\n".join([*lines, ""]), _probed(index)


def _in_entry(index: int, code: str) -> str:
    return _within((f"jitcu_entry_{index}",), code)


def _probed(index: int) -> str:
    return f"jitcu_entry_{index}::jitcu_probe_(jitcu_detail::Picker_{{}}, 0)"


def _within(namespaces: tuple[str, ...], code: str) -> str:
    return "".join(f"namespace {name} {{ " for name in namespaces) + code + " }" * len(namespaces)


def _by_spec(spec: Spec) -> str:
    types = ", ".join(["void*", *(SPEC_TYPES[code] for code in spec)])
    return f"jitcu_detail::describe_(static_cast<void (*)({types})>(nullptr))"


def _stub(request: Request, unit: int, table: list[tuple[str, str]]) -> str:
    guard = request.backend.guard_code or "using jitcu_guard = jitcu_detail::NoGuard_;"
    probes = "".join(code for code, _ in table)
    entries = "".join(f"    {entry},\n" for _, entry in table)
    return f"""#if {request.backend.host_condition}
#include <jitcu/detail/entry.h>
{guard}
{probes}static const jitcu_function jitcu_functions[] = {{
{entries}}};
extern "C" __attribute__((visibility("default"))) const jitcu_table jitcu_table_{unit} = {{
    JITCU_ABI_VERSION, {len(table)}, jitcu_functions, jitcu_detail::run_<jitcu_guard>}};
#endif
"""
