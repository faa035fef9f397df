"""Writes the host function that checks a call's arguments and hands them to CuTe DSL's export."""

import json
from collections.abc import Mapping, Sequence

from jitcu_cuda.elements import ELEMENT_TYPES
from jitcu_cuda.targets import capability_of, preference, runs_on
from jitcu_cuda.tiles.parameters import Extents, cxx_name
from jitcu_cuda.tiles.rules import Rules


def prefix(target: str) -> str:
    return f"jitcu_{target}"


def host_source(name: str, rules: Rules, passed: Sequence[str], entries: Mapping[str, str]) -> str:
    """`passed` names the export's parameters, and `entries` its function for each target."""
    parameters = rules.parameters
    elements = (ELEMENT_TYPES.get(parameter.dtype.cxx) for parameter in parameters)
    headers = sorted({element.header for element in elements if element and element.header})
    names = [cxx_name(parameter.name) for parameter in parameters]
    includes = "".join(f"#include <{header}>\n" for header in headers)
    undefs = "".join(f"#undef {own}\n" for own in [name, *names])
    # The most specific target that a GPU can run comes first.
    targets = sorted(entries, key=preference, reverse=True)
    table = "".join(f"    {_rule(rule.numbers)},\n" for rule in rules)
    messages = "".join(f"    {json.dumps(rule.message, ensure_ascii=False)},\n" for rule in rules)
    codes = "".join(f"    {_code(target)},\n" for target in targets)
    exports = "".join(_export(target, entries[target]) for target in targets)
    tensors = "".join(_tensor(arg, p.layout) for arg, p in enumerate(parameters) if p.layout)
    places = {p.name: f"&t{i}" if p.layout else f"args[{i}]" for i, p in enumerate(parameters)}
    packed = ", ".join(places.get(own, "&stream") for own in passed)
    declarations = ", ".join(["jc::Stream jitcu_stream", *(p.declaration for p in parameters)])
    # The user's names appear in one short function, which no macro and no C function can clash with.
    return f"""{includes}#include <cutedsl/host.h>

namespace jitcu_cute {{
{exports}
static const jitcu_rule jitcu_rules[] = {{
{table}    {{}}}};
static const char* const jitcu_messages[] = {{
{messages}    nullptr}};
static jitcu_code jitcu_codes[] = {{
{codes}}};

static void jitcu_run(cudaStream_t stream, void* const* args) {{
  jitcu_check(jitcu_rules, {len(rules)}, jitcu_messages, args);
  const int chosen = jitcu_choose(jitcu_codes, {len(targets)}, "{", ".join(targets)}");
  int32_t status = 0;
{tensors}  void* packed[] = {{{packed}, &status}};
  jitcu_codes[chosen].call(packed);
  jitcu_check_status(status);
}}

{undefs}namespace bound {{
void {name}({declarations}) {{
  void* const jitcu_args[] = {{{"".join(f"&{own}, " for own in names)}nullptr}};
  jitcu_run(jitcu_stream, jitcu_args);
}}
}}
}}
"""


def _rule(numbers: Sequence[int]) -> str:
    # C++ has no literal for the lowest number, which is the bits of -0.0.
    kind, value, *places = (str(n) if n > -(2**63) else f"{n + 1} - 1" for n in numbers)
    return f"{{{kind}, {value}, {{{', '.join(places[:4])}}}, {{{', '.join(places[4:])}}}}}"


def _code(target: str) -> str:
    lowest = capability_of(target)
    highest = max(number for number in range(lowest, lowest + 10) if runs_on(target, number))
    return f"{{{lowest}, {highest}, {target}_init, {target}_load_to_device, {target}_call}}"


def _export(target: str, entry: str) -> str:
    """Declares a target's exported functions. Each takes the addresses of its arguments and status."""
    own = {"init": "cuda_init", "load_to_device": "cuda_load_to_device"}
    lines = []
    for name, ending in {**own, "call": f"_mlir_ciface_{entry}"}.items():
        symbol = f"_mlir_{prefix(target)}_{ending}"
        label = json.dumps(symbol if symbol.isidentifier() else f'"{symbol}"', ensure_ascii=False)
        lines.append(f"void {target}_{name}(void**) __asm__({label});\n")
    return "".join(lines)


def _tensor(arg: int, layout: Extents) -> str:
    """Declares a tensor as the export takes it: its address, its dynamic sizes, its dynamic strides.

    The DSL's own C header is no guide: it gives 64 bits to strides that the function reads in 32.
    """
    members, values = "", [f"*static_cast<void**>(args[{arg}])"]
    for first, extents in zip((1, 1 + len(layout.sizes)), layout, strict=True):
        types = {w: f"int{e.bits}_t" for w, e in enumerate(extents, first) if e.constant is None}
        if types:
            members += f" struct {{ {''.join(f'{t} w{w}; ' for w, t in types.items())}}} s{first};"
            words = (f"jitcu_read<{kind}>(args[{arg}], {word})" for word, kind in types.items())
            values.append(f"{{{', '.join(words)}}}")
    return f"  struct {{ void* data;{members} }} t{arg} = {{{', '.join(values)}}};\n"
