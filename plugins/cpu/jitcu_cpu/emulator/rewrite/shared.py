"""Rewrites the declarations of __shared__ variables."""

from collections.abc import Iterator

from jitcu_cpu.emulator.rewrite.source import ATTRIBUTES, DETAIL, NAME, Source

_QUALIFIERS = ("const", "volatile", "__restrict__", "__restrict", "__shared__", "__device__")


def rewrite_shared(source: Source, first: int, at: int, outer_names: set[str] | None) -> None:
    """`__shared__ T a[4];` becomes a typedef, and a reference to the block's memory.

    The reference is static, so a lambda uses it without a capture, as it would the variable.
    `outer_names` has those of the namespace so far, and is None in a function.
    """
    end = source.find(at, (";",))
    is_dynamic = "extern" in source.words[first:end]
    if "template" in source.words[first:at]:
        raise source.error(at, "a __shared__ variable template cannot run on the CPU")
    names = list(_declared_names(source, first, end))
    if not names:
        raise source.error(at, "on the CPU, a __shared__ declaration must name a variable")
    source.replace(at, "typedef")
    for index in names:
        name, alias = source.words[index], f"jitcu_shared_{index}"
        source.replace(index, alias)
        if outer_names is not None:  # an extern one may be declared again
            if is_dynamic and name in outer_names:
                continue
            outer_names.add(name)
        source.append(end, _reference(name, alias, is_dynamic, outer_names is None))


def _declared_names(source: Source, at: int, end: int) -> Iterator[int]:
    """Yields the position of each declared name, and drops what a typedef cannot have."""
    name, angles = None, 0
    while at < end:
        word, pair = source.words[at], source.words[at] + source.words[at + 1]
        if word in ("static", "extern"):
            source.replace(at)
        elif word in ATTRIBUTES and source.words[at + 1] == "(":
            last = source.closer(at + 1)
            is_alignment = not {"alignas", "aligned"}.isdisjoint(source.words[at : at + 4])
            is_of_struct = "{" in source.words[last + 1 : last + 3]  # struct alignas(16) S {
            if is_alignment and not is_of_struct:
                source.drop(at, last)  # every variable is aligned to 1024
            at = last
        elif pair == "(*" and not angles:
            pass  # as in (*rows)[4]
        elif word in ("(", "["):
            at = source.closer(at)
        elif word == "{":  # the name so far was a struct's
            at, name = source.closer(at), None
        elif pair == "<<" or (pair == "<=" and angles > 0) or (pair == ">=" and angles > 1):
            at += 1  # an operator in a template's argument, and no angle bracket
        elif word in ("<", ">"):
            angles += 1 if word == "<" else -1
        elif word == "=" and not angles:
            raise source.error(at, "a __shared__ variable cannot have an initializer")
        elif word == "," and not angles and name is not None:
            yield name
            name = None
        elif NAME.fullmatch(word) and not angles and word not in _QUALIFIERS:
            name = at
        at += 1
    if name is not None:
        yield name


def _reference(name: str, alias: str, is_dynamic: bool, in_function: bool) -> str:
    """Writes the code that binds `name` to shared memory and tells the runtime of its use."""
    runtime = f"{DETAIL}runtime_->"
    address = f"(const void*)__builtin_addressof({name})"
    if is_dynamic:
        code, place, use = (
            "",
            f"{runtime}dynamic_shared_()",
            f'{runtime}use_named_shared_({address}, 0, "{name}");',
        )
    else:
        code = f"static thread_local void* {alias}_slot; "
        place = f"{runtime}place_shared_(&{alias}_slot, &{DETAIL}shared_used_, sizeof({alias}))"
        use = f'{runtime}use_named_shared_({address}, sizeof({alias}), "{name}");'
    code += f"static thread_local {alias}& {name} = *({alias}*){place}; "
    if in_function:
        return code + use
    return f"{code}static const {DETAIL}OuterShared_ {alias}_user([] {{ {use} }});"
