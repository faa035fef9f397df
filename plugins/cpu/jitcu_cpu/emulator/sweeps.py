"""Finds the elementwise kernels, whose threads can run as one loop over their index.

Such a kernel computes its global index, and then only does something under `i < n` or in a
grid-stride loop. `sweep_` of prelude.h runs that part without setting threadIdx, and a grid-stride
loop round by round, so whatever could tell the difference rules a kernel out.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

# All that leads to threadIdx or to the runtime, in the emulator's headers too.
_KNOWS_ITS_THREAD = re.compile(
    r"threadIdx|blockIdx|__shared__|__sync\w+|__\w+_sync|__activemask|atomic[A-Z]\w*|__nanosleep"
    r"|__threadfence\w*|__ldc[gv]|__trap|__brkpt|__assert_fail|throw_?|__func__|__\w*FUNCTION__"
    r"|this_(thread|thread_block|grid)|thread_(block\w*|group)|grid_group|coalesced_\w+"
)
# The patterns below are for words with one space after each.
_INTEGER = r"(?:(?:std :: )?(?:unsigned|long|u?int(?:32_t|64_t)?|size_t|ptrdiff_t) )+"
_DECLARATION = re.compile(
    rf"(?:const )?(?:{_INTEGER}|auto )(?:const )?(?P<name>\w+) = (?P<value>[^;]+ ); "
)
_GUARD = re.compile(r"if \( (?P<index>\w+) (?P<sign><|> =) ")
_RETURN = re.compile(r"return ; |\{ return ; \} ")
_LOOP = re.compile(
    rf"for \( (?:{_DECLARATION.pattern}|; )(?P<index>\w+) < (?P<limit>[^;]+ ); (?P=index) \+ = "
)
_ASSIGNS = re.compile(r"([-+*/%|^]|< <|> >)? ?= (?!=)|\+ \+|- -")
_TAKE_VALUES = {"fmaf", "fminf", "fmaxf", "powf", "min", "max", "if"}
_DEPTHS = {"(": 1, "[": 1, "{": 1, ")": -1, "]": -1, "}": -1}


class Sweep(NamedTuple):
    """The index's name, and positions of words."""

    name: str
    keyword: int  # `if` or `for`
    test: int  # the first of `i < n`, or with `returns` of `i >= n`
    test_end: int  # the `)` or `;` after that
    returns: bool
    head_end: int  # the `)`, or the last of the early return
    end: int  # the kernel's `}`


def find_sweeps(words: Sequence[str]) -> list[Sweep]:
    if "blockIdx" not in words:
        return []
    words = [word if " " not in word else '""' for word in words]
    declarations = list(_declarations(words))
    kernels = [d for d in declarations if "__global__" in words[d[0] : d[1]] and d[1] < d[2]]
    unsafe = set(filter(_KNOWS_ITS_THREAD.fullmatch, set(words)))
    names = {_function_name(words[first:brace]) or "" for first, brace, _ in kernels}
    bodies = [d for d in declarations if _function_name(words[d[0] : d[1]])]
    called = {word for _, brace, end in bodies for word in words[brace:end]}
    unsafe |= names & called  # the CPU lets a kernel be called like any function
    others = [d for d in declarations if "__global__" not in words[d[0] : d[1]]]
    while found := [d for d in others if not unsafe.isdisjoint(words[d[0] : d[2]])]:
        for declaration in found:
            others.remove(declaration)
            # A function is only reached by its name. A class or an operator may be by its type.
            if not (name := _function_name(words[declaration[0] : declaration[1]])):
                return []
            unsafe.add(name)
    sweeps = (
        _match(words, first, brace, end, unsafe)
        for first, brace, end in kernels
        if _function_name(words[first:brace])
    )
    return [sweep for sweep in sweeps if sweep]


def _closer(words: Sequence[str], at: int) -> int:
    depth = 0
    for index in range(at, len(words)):
        if (depth := depth + _DEPTHS.get(words[index], 0)) <= 0:
            return index
    return len(words)


def _declarations(words: Sequence[str]) -> Iterator[tuple[int, int, int]]:
    """Of each one at namespace scope: its first word, its `{` or `;`, and its last."""
    first = at = 0
    while at < len(words):
        word, head = words[at], words[first:at]
        if word == "}" or (word == "{" and ("namespace" in head or head[-2:-1] == ["extern"])):
            first = at = at + 1
            continue
        last = _closer(words, at)
        if word in ("{", ";") and last < len(words):
            yield first, at, last
            first = last + 1
        at = last + 1


def _function_name(head: Sequence[str]) -> str | None:
    if head[-1:] != [")"] or "operator" in head:
        return None
    at = _opener(head, len(head) - 1)
    is_plain = at > 1 and head[at - 1].isidentifier() and head[at - 2] not in ("::", ":", ",", "=")
    return head[at - 1] if is_plain and not head[at - 1].startswith("__attr") else None


def _meaning(value: str, known: dict[str, str]) -> str:
    """Whether it is the "index" or the "stride". Casts change neither while they fit an int."""
    value = re.sub(rf"static_cast < {_INTEGER}> |\( {_INTEGER}\) |\b{_INTEGER}(?=\()", "", value)
    value = re.sub(r"\b1[uUlL]* \* ", "", value)
    while value != (bare := re.sub(r"\( ([^()+]+ )\) |^\( ([^()]+ )\) $", r"\1\2", value)):
        value = bare
    terms = sorted(sorted(term.split("*")) for term in value.replace(" ", "").split("+"))
    if terms == [["blockDim.x", "blockIdx.x"], ["threadIdx.x"]]:
        return "index"
    return "stride" if terms == [["blockDim.x", "gridDim.x"]] else known.get(value.strip(), "")


def _match(
    words: Sequence[str], first: int, brace: int, end: int, unsafe: set[str]
) -> Sweep | None:
    def text(start: int, stop: int = end) -> str:
        return "".join(word + " " for word in words[start:stop])

    at, known = brace + 1, dict[str, str]()
    while declared := _DECLARATION.match(text(at)):
        known[declared["name"]] = _meaning(declared["value"], known)
        at += declared[0].count(" ")
    close = _closer(words, at + 1)
    if head := _GUARD.match(text(at)):
        test, test_end, returns = at + 2, close, head["sign"] != "<"
        limit = text(at + head[0].count(" "), close)
        if returns:
            if not (early := _RETURN.match(text(close + 1))):
                return None
            close += early[0].count(" ")
    elif head := _LOOP.match(text(at)):
        if _meaning(text(at + head[0].count(" "), close), known) != "stride":
            return None
        if head["name"]:
            known[head["name"]] = _meaning(head["value"], known)
        test = at + head[0].count(" ", 0, head.start("index"))
        test_end, limit, returns = test + 2 + head["limit"].count(" "), head["limit"], False
    else:
        return None

    index, signature, body = head["index"], words[first:brace], words[close + 1 : end]
    if known.pop(index, "") != "index" or not all(known.values()):
        return None
    is_alone = returns or (
        _closer(body, 0) == len(body) - 1
        if body[:1] == ["{"]
        else body.count(";") == 1 and "{" not in body
    )
    if (
        body[-1:] in ([";"], ["}"])
        and is_alone
        and body[0] != "else"
        and (unsafe | set(known)).isdisjoint([*signature, *limit.split(), *body])
        and _is_fixed(limit, set(signature) - {index})
        and (words[at] == "if" or _keeps_no_state(body, signature, index))
    ):
        return Sweep(index, at, test, test_end, returns, close, end)
    return None


def _is_fixed(limit: str, parameters: set[str]) -> bool:
    """Whether it is arithmetic on numbers, parameters and their sizes."""
    limit = re.sub(r"\. (size \( \d \)|numel \( \)) ", "", limit)
    if re.search(r"(^|[-+*/(] )\*|\w \(|\+ \+|- -", limit):
        return False
    return all(
        re.fullmatch(r"[-+*/()]|\d\w*", word) or (word.isidentifier() and word in parameters)
        for word in limit.split()
    )


def _keeps_no_state(body: Sequence[str], signature: Sequence[str], index: str) -> bool:
    """Whether each round runs to its end, and leaves the index and the parameters as they were."""
    if not {"return", "break", "continue", "goto", "&"}.isdisjoint(body):
        return False
    spelt = " ".join(signature[_opener(signature, len(signature) - 1) :])
    names = {index, *re.findall(r"(\w+) [,)=]", spelt)}
    views = set(re.findall(r"\bView < [^<>]* > (?:const )?(\w+)", spelt))
    pointers = set(re.findall(r"\* (?:const |__restrict_* )*(\w+)", spelt))
    words = [";", ";", *body, ";"]
    for at, word in enumerate(words):
        if word not in names:
            continue
        before, after = words[at - 1], words[at + 1]
        if (after == "[" and word in pointers) or (after == "(" and word in views):
            continue
        if after in ("[", "(", ".") or _ASSIGNS.match(" ".join(words[at + 1 : at + 5])):
            return False
        if (
            before == "="
            and after in (";", ",")
            and all(map(str.isidentifier, words[at - 3 : at - 1]))
        ):
            return False  # it may declare a reference
        if before in ("+", "-") and words[at - 2] == before:
            return False
        if before in ("(", ",", "{", "?", ":") and after in (")", ",", "}", ":"):
            opener = _opener(words, at)  # a function may take it by reference
            is_argument = words[opener] == "(" or (opener > 2 and words[opener] == "{")
            if is_argument and words[opener - 1] not in views | _TAKE_VALUES:
                return False
    return True


def _opener(words: Sequence[str], at: int) -> int:
    """The bracket that is open there."""
    depth = 0
    while at and depth <= 0:
        at -= 1
        depth += _DEPTHS.get(words[at], 0)
    return at
