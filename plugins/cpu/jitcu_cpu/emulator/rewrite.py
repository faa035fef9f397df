"""Rewrites the parts of preprocessed CUDA that no macro can. Every token keeps its line number."""

import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from jitcu_cpu.emulator import missing, ptx

_MARKER = re.compile(r'^# (\d+) "((?:\\.|[^"\\\n])*)"([ \d]*)\n', re.M)
_TOKEN = re.compile(
    r"""^[ \t]*\#[^\n]* | (?:u8|[uUL])?R"([^\s()\\]{0,16})\(.*?(?:\)\1"|\Z)
    | "(?:\\.|[^"\\\n])*"? | '(?:\\.|[^'\\\n])*'? | \d[\w.']* | [\w$]+ | :: | <<< | \S""",
    re.VERBOSE | re.DOTALL | re.M,
)
_ENTRY_CODE = re.compile(r'^# 1 ".*/jitcu/detail/after_source\.h"', re.M)
_NAME = re.compile(r"[^\W\d][\w$]*")
_LOOP_HINT = re.compile(r"\s*#\s*pragma\s+(unroll|nounroll|nv_)")
_SYNCHRONISES = re.compile(r"__shared__|__sync\w+|__\w+_sync|sync")
_OPENING = ("(", "[", "{")
_ATTRIBUTES = ("alignas", "__attribute__", "decltype", "__typeof__")
_QUALIFIERS = ("const", "volatile", "__restrict__", "__restrict")
_DETAIL = "::jitcu_detail::"
_REFUSED = {
    "<<<": "a launch with <<<...>>> cannot run on the CPU. Launch the kernel from Python, and put "
    "host code under #ifndef JITCU_EMULATED",
    "__cluster_dims__": "thread block clusters cannot run on the CPU",
}


class Rewritten(NamedTuple):
    text: str
    # Whether warps must run in lockstep: the source has `volatile`, or asks which lanes are active.
    lockstep: bool


class _Token(NamedTuple):
    text: str
    start: int
    file: str
    section_start: int  # the offset of the text that follows the last line marker
    section_line: int  # the line number which that marker gave


def rewrite(text: str) -> Rewritten:
    """Raises ValueError, with a message in a compiler's form, for code that cannot run on the CPU."""
    return _Rewriter(text).run()


def _tokens(text: str) -> Iterator[_Token]:
    """Yields the tokens outside system headers. The emulator's own headers count as those."""
    system: set[str] = set()
    markers = list(_MARKER.finditer(text))
    for marker, end in zip(markers, [*(m.start() for m in markers[1:]), len(text)], strict=True):
        line, file, flags = marker.groups()
        # Flag 1 enters a file and 3 marks system code. A system header's macro has only the 3.
        if {"1", "3"} <= set(flags.split()):
            system.add(file)
        if file not in system:
            for token in _TOKEN.finditer(text, marker.end(), end):
                yield _Token(token[0], token.start(), file, marker.end(), int(line))


def _string_value(literal: str) -> str:
    prefix, _, body = literal[:-1].partition('"')
    if prefix.endswith("R"):
        return body[body.index("(") + 1 : body.rindex(")")]
    return body.encode(errors="replace").decode("unicode_escape")


def _closers(words: list[str]) -> dict[int, int]:
    """Maps the position of each opening bracket to that of the one which closes it."""
    closers, opened = {}, []
    for at, word in enumerate(words):
        if word in _OPENING:
            opened.append(at)
        elif word in (")", "]", "}") and opened:
            closers[opened.pop()] = at
    return closers


class _Rewriter:
    def __init__(self, text: str) -> None:
        self.text = text
        self.edits: dict[_Token, str] = {}
        self.tokens = []
        for token in _tokens(text):
            if _LOOP_HINT.match(token.text):  # its count may be a macro that nothing expanded
                self.edits[token] = ""
            elif not token.text.lstrip().startswith("#"):
                self.tokens.append(token)
        self.words = [token.text for token in self.tokens]
        self.additions: dict[_Token, list[str]] = {}  # code that goes after a token
        self.closers = _closers(self.words)
        self.found: dict[tuple[int, tuple[str, ...]], int] = {}  # what _find has answered
        self.statement_start = 0
        self.seen: set[str] = set()  # the words of this statement so far
        # For each open brace, a number for the namespace that it is in, or None in a function or class.
        self.scopes: list[int | None] = []
        self.namespaces: dict[tuple[int, str], int] = {}
        self.outer_names: set[tuple[int, str]] = set()
        # For each position, how many words before it make threads wait for each other.
        waits = (bool(_SYNCHRONISES.fullmatch(word)) for word in self.words)
        self.waits_before = [0, *itertools.accumulate(waits)]
        inlines = (int(word in ("inline", "__inline__", "__inline")) for word in self.words)
        self.inlines_before = [0, *itertools.accumulate(inlines)]
        self.lockstep = self.has_plain_kernel = False
        self.missing: set[str] = set()

    def run(self) -> Rewritten:
        for at, word in enumerate(self.words):
            before = self.words[at - 1] if at else ";"
            if word == "{":
                self.scopes.append(self._namespace(at))
            elif word == "}":
                del self.scopes[-1:]
            elif word in ("__global__", "__shared__") and word in self.seen:
                self._replace(at)
            elif word == "__global__":
                self._kernel(at)
            elif word == "__launch_bounds__":
                self._launch_bounds(at)
            elif word == "__shared__":
                self._shared(at)
            elif word in ("asm", "__asm__", "__asm"):
                self._asm(at, before)
            elif word == "__noinline__" and before not in ("(", ",", "::"):
                self._replace(at, "__attribute__((noinline))")
            elif word in ("__restrict__", "__restrict"):  # clang would keep values across barriers
                self._replace(at)
            elif word in _REFUSED and before != "operator":
                raise self._error(at, _REFUSED[word])
            elif word in ("__activemask", "coalesced_threads"):
                self.lockstep = True
            elif word == "volatile" and self.tokens[at] not in self.edits:  # not `asm volatile`
                self.lockstep |= "/jitcu/detail/" not in self.tokens[at].file
            self.seen.add(word)
            if word in (";", "{", "}", ":"):
                self.statement_start, self.seen = at + 1, set()
        return Rewritten(self._assemble(), self.lockstep)

    def _assemble(self) -> str:
        first = self.text.index("\n") + 1  # the first marker names the unit
        facts = (
            f"constexpr bool jitcu_lockstep_ = {int(self.lockstep)}, "
            f"jitcu_has_plain_kernel_ = {int(self.has_plain_kernel)};\n"
        ) + "".join(f'extern "C" void {name}();\n' for name in sorted(self.missing))
        end = len(self.text)
        # After an unclosed brace, errors in jitcu's entry code would bury the real one.
        if self.scopes and (entry_code := _ENTRY_CODE.search(self.text)):
            end = entry_code.start()
        pieces, done = [self.text[:first], facts], first
        for token in sorted(self.edits, key=lambda token: token.start):
            if token.start < end:
                pieces += [self.text[done : token.start], self.edits[token]]
                pieces += self.additions.get(token, [])
                done = token.start + len(token.text)
        text = "".join([*pieces, self.text[done:end]])
        if end < len(self.text):  # so that the compiler puts the error on the user's last line
            lines = text.split("\n")
            while lines and (not lines[-1].strip() or re.match(r"# \d+ ", lines[-1])):
                lines.pop()
            text = "\n".join([*lines, ""])
        return text

    def _replace(self, at: int, text: str = "") -> None:
        self.edits[self.tokens[at]] = text.ljust(len(self.words[at]))  # keeps the columns

    def _drop(self, first: int, last: int) -> None:
        for at in range(first, last + 1):
            self._replace(at)

    def _append(self, at: int, text: str) -> None:
        self.edits.setdefault(self.tokens[at], self.words[at])
        self.additions.setdefault(self.tokens[at], []).append(f" {text}")

    def _error(self, at: int, message: str) -> ValueError:
        return ValueError(f"{self.tokens[at].file}:{self._line(at)}: error: {message}\n")

    def _line(self, at: int) -> int:
        token = self.tokens[at]
        return token.section_line + self.text.count("\n", token.section_start, token.start)

    def _closer(self, at: int) -> int:
        """Finds the bracket that closes the one at `at`. Any other word closes itself."""
        if at == len(self.words):
            raise self._error(at - 1, "this declaration has no end")
        if self.words[at] not in _OPENING:
            return at
        if at not in self.closers:
            raise self._error(at, f"this '{self.words[at]}' is never closed")
        return self.closers[at]

    def _find(self, at: int, wanted: tuple[str, ...]) -> int:
        """Finds the first of the wanted words from `at` on, outside brackets."""
        index, passed = at, []
        while index < len(self.words) and self.words[index] not in wanted:
            passed.append((index, wanted))
            index = self.found.get((index, wanted)) or self._closer(index) + 1
        if index >= len(self.words):
            raise self._error(min(at, len(self.words) - 1), "this declaration has no end")
        self.found.update(dict.fromkeys(passed, index))
        return index

    @property
    def _scope(self) -> int | None:
        return self.scopes[-1] if self.scopes else 0

    def _namespace(self, brace: int) -> int | None:
        head, outer = self.words[self.statement_start : brace], self._scope
        if outer is None or head in (["extern", '"C"'], ["extern", '"C++"']):
            return outer
        if "namespace" not in head:
            return None
        for name in filter(_NAME.fullmatch, head[head.index("namespace") + 1 :]):
            outer = self.namespaces.setdefault((outer, name), len(self.namespaces) + 1)
        return outer

    def _kernel(self, at: int) -> None:
        """Makes a kernel inline, so that only those that are bound get compiled."""
        end = self._find(at, ("{", ";"))
        is_inline = self.inlines_before[end] > self.inlines_before[self.statement_start]
        has_body = self.words[end] == "{"
        self._replace(at, "inline" if has_body and not is_inline else "")
        if has_body and end in self.closers:  # the compiler explains an unclosed brace better
            # This only chooses whether an AVX2 loop is compiled too; the results are the same.
            self.has_plain_kernel |= self.waits_before[end] == self.waits_before[self.closers[end]]

    def _launch_bounds(self, at: int) -> None:
        """Moves the bounds into the kernel's body, since they may use its template parameters."""
        if self.words[at + 1 : at + 2] != ["("]:
            raise self._error(at, "__launch_bounds__ needs its arguments")
        last = self._closer(at + 1)
        self._drop(at, last)
        end = self._find(last + 1, ("{", ";"))
        if self.words[end] == "{":
            self._append(end, f"{_DETAIL}launch_bounds_{self._join(at + 1, last)};")

    def _join(self, first: int, last: int) -> str:
        """Joins tokens. Those that touched still do, since an operator such as << is two."""
        text = self.words[first]
        for before, token in itertools.pairwise(self.tokens[first : last + 1]):
            touches = before.start + len(before.text) == token.start
            text += token.text if touches else f" {token.text}"
        return text

    def _asm(self, at: int, before: str) -> None:
        """Replaces inline PTX by a call that fails the build if it is ever compiled."""
        in_function = self._scope is None
        is_label = _NAME.fullmatch(before) and before not in ("else", "do")
        if is_label or before == "]" or (before == ")" and not in_function):
            return  # it gives a declaration its assembler name
        opening = self._find(at, ("(", ";"))
        last = self._closer(opening)
        if not in_function:
            raise self._error(at, "inline PTX outside a function cannot run on the CPU")
        end = min(self._find(opening + 1, (":", "::", ")")), last)
        code = "".join(map(_string_value, self.words[opening + 1 : end]))
        operands = [
            ptx.Operand(_string_value(self.words[i]), self._join(i + 2, self.closers[i + 1] - 1))
            for i in self._outside_brackets(end, last)
            if self.words[i].startswith('"') and self.words[i + 1] == "("
        ]
        self._drop(at, last)
        if not code.strip():  # only a barrier to the compiler
            self._replace(at, '__asm__ __volatile__("":::"memory")')
            return
        try:
            self._replace(at, ptx.translate(code, operands if end < last else None))
        except ptx.UnsupportedError as error:
            name = missing.function_for(str(self._error(at, str(error))))
            self.missing.add(name)
            self._replace(at, f"::{name}()")

    def _outside_brackets(self, at: int, end: int) -> Iterator[int]:
        while at < end:
            yield at
            at = self._closer(at) + 1

    def _shared(self, at: int) -> None:
        """`__shared__ T a[4];` becomes a typedef, and a reference to the block's memory.

        The reference is static, so a lambda uses it without a capture, as it would the variable.
        """
        first, end = self.statement_start, self._find(at, (";",))
        is_dynamic = "extern" in self.words[first:end]
        if "template" in self.words[first:at]:
            raise self._error(at, "a __shared__ variable template cannot run on the CPU")
        names = list(self._declared_names(first, end))
        if not names:
            raise self._error(at, "on the CPU, a __shared__ declaration must name a variable")
        self._replace(at, "typedef")
        for index in names:
            name, alias = self.words[index], f"jitcu_shared_{index}"
            self._replace(index, alias)
            if self._scope is not None:  # an extern one may be declared again
                key = (self._scope, name)
                if is_dynamic and key in self.outer_names:
                    continue
                self.outer_names.add(key)
            self._append(end, self._reference(name, alias, is_dynamic))

    def _declared_names(self, at: int, end: int) -> Iterator[int]:
        """Yields the position of each declared name, and drops what a typedef cannot have."""
        name, angles = None, 0
        while at < end:
            word, pair = self.words[at], self.words[at] + self.words[at + 1]
            if word in ("static", "extern"):
                self._replace(at)
            elif word in _ATTRIBUTES and self.words[at + 1] == "(":
                last = self._closer(at + 1)
                is_alignment = not {"alignas", "aligned"}.isdisjoint(self.words[at : at + 4])
                is_of_struct = "{" in self.words[last + 1 : last + 3]  # struct alignas(16) S {
                if is_alignment and not is_of_struct:
                    self._drop(at, last)  # every variable is aligned to 1024
                at = last
            elif pair == "(*" and not angles:
                pass  # as in (*rows)[4]
            elif word in ("(", "["):
                at = self._closer(at)
            elif word == "{":  # the name so far was a struct's
                at, name = self._closer(at), None
            elif pair == "<<" or (pair == "<=" and angles > 0) or (pair == ">=" and angles > 1):
                at += 1  # an operator in a template's argument, and no angle bracket
            elif word in ("<", ">"):
                angles += 1 if word == "<" else -1
            elif word == "=" and not angles:
                raise self._error(at, "a __shared__ variable cannot have an initializer")
            elif word == "," and not angles and name is not None:
                yield name
                name = None
            elif _NAME.fullmatch(word) and not angles and word not in (*_QUALIFIERS, "__shared__"):
                name = at
            at += 1
        if name is not None:
            yield name

    def _reference(self, name: str, alias: str, is_dynamic: bool) -> str:
        """Writes the code that binds `name` to shared memory and tells the runtime of its use."""
        runtime = f"{_DETAIL}runtime_->"
        address = f"(const void*)__builtin_addressof({name})"
        if is_dynamic:
            code, place, use = (
                "",
                f"{runtime}dynamic_shared_()",
                f'{runtime}use_named_shared_({address}, 0, "{name}");',
            )
        else:
            code = f"static thread_local void* {alias}_slot; "
            place = (
                f"{runtime}place_shared_(&{alias}_slot, &{_DETAIL}shared_used_, sizeof({alias}))"
            )
            use = f'{runtime}use_named_shared_({address}, sizeof({alias}), "{name}");'
        code += f"static thread_local {alias}& {name} = *({alias}*){place}; "
        if self._scope is None:
            return code + use
        return f"{code}static const {_DETAIL}OuterShared_ {alias}_user([] {{ {use} }});"
