"""Finds the function definitions in a source: their names only, since types come from the compiler."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

_TOKEN = re.compile(
    r"""//[^\n]* | /\*.*?(?:\*/|\Z)
    | (?P<directive> \# (?: /\*.*?\*/ | //[^\n]* | "(?:\\.|[^"\\\n])*" | [^\n] )* )
    | (?P<code> (?:u8|[uUL])?R"(?P<tag>[^\s()\\]{0,16})\(.*?(?:\)(?P=tag)"|\Z)
        | "(?:\\.|[^"\\\n])*" | '(?:\\.|[^'\\\n])*' | \d[\w.']* | \w+ | :: | \S )""",
    re.VERBOSE | re.DOTALL,
)
_IDENTIFIER = re.compile(r"[^\W\d]\w*")
# Words that take parentheses without being a function's name.
_NOT_NAMES = frozenset(
    {"__attribute__", "__declspec", "alignas", "asm", "__asm__", "decltype", "noexcept", "throw"}
)
_QUALIFIERS = frozenset(
    {"const", "volatile", "struct", "class", "enum", "union", "__restrict", "__restrict__"}
)
_TYPE_WORDS = frozenset(
    {"bool", "char", "double", "float", "int", "long", "short", "signed", "unsigned", "void"}
)
_NO_FUNCTION = ("=", "typedef", "using", "operator")
_OPENING, _CLOSING = ("(", "[", "{"), (")", "]", "}")


class Declaration(NamedTuple):
    name: str
    namespaces: tuple[str, ...]
    specifiers: frozenset[str]  # the words before the name
    parameters: tuple[str, ...]  # their names; "" where one has none
    c_linkage: bool
    is_definition: bool
    tokens: tuple[str, ...] = ()  # of the parameter list
    conditions: tuple[tuple[str, ...], ...] = ()  # each open conditional's directives so far

    @property
    def is_template(self) -> bool:
        return "template" in self.specifiers

    @property
    def parameter_text(self) -> str:
        """The parameter list, as C++."""
        return "".join(
            f" {token}" if _need_a_space(before, token) else token
            for before, token in zip(("(", *self.tokens), self.tokens, strict=False)
        )

    @property
    def parameter_words(self) -> list[list[str]]:
        """Each parameter's type and name, without qualifiers and what is in brackets."""
        return _split_parameters(list(self.tokens))


class _Scope(NamedTuple):
    namespaces: tuple[str, ...] = ()
    c_linkage: bool = False


class _State(NamedTuple):
    scopes: tuple[_Scope, ...]
    statement: tuple[str, ...]
    parentheses: int
    body_depth: int


@dataclass
class _Conditional:
    start: _State
    directives: list[str]
    chosen: _State | None = None  # how the first branch that opened or closed a brace ended

    def end_branch(self, state: _State) -> None:
        disabled = re.fullmatch(r"#\s*(el)?if\s+0\b.*", self.directives[-1], re.DOTALL)
        if self.chosen is None and not disabled and state != self.start:
            self.chosen = state


def scan(data: bytes) -> Iterator[Declaration]:
    """Yields the functions declared at namespace scope, in every branch of a conditional."""
    text = data.decode("utf-8-sig", "replace").replace("\r\n", "\n").replace("\r", "\n")
    text = re.sub(r"\\[ \t]*\n", "", text)
    scopes, parentheses, body_depth = [_Scope()], 0, 0
    statement: list[str] = []
    previous = ""
    # Branches may each open a brace, so each starts from where its #if did.
    conditionals: list[_Conditional] = []

    for match in _TOKEN.finditer(text):
        if match["directive"]:
            keyword = (re.findall(r"\w+", match["directive"]) or [""])[0]
            state = _State(tuple(scopes), tuple(statement), parentheses, body_depth)
            restore = None
            if keyword.startswith("if"):
                conditionals.append(_Conditional(state, [match["directive"]]))
            elif conditionals and keyword.startswith("el"):
                conditionals[-1].end_branch(state)
                conditionals[-1].directives.append(match["directive"])
                restore = conditionals[-1].start
            elif conditionals and keyword == "endif":
                closed = conditionals.pop()
                closed.end_branch(state)
                restore = closed.chosen or closed.start
            if restore:
                scopes, statement = list(restore.scopes), list(restore.statement)
                parentheses, body_depth = restore.parentheses, restore.body_depth
            continue

        token = match["code"]
        if not token:
            continue
        if body_depth and token == '"C"' and previous == "extern":
            # No body holds this, so separate #ifs have each opened the same brace.
            body_depth, statement = 0, ["extern"]
        previous = token
        if body_depth:
            body_depth += (token == "{") - (token == "}")
        elif parentheses or token not in ("{", "}", ";"):
            parentheses = max(0, parentheses + (token == "(") - (token == ")"))
            statement.append(token)
        else:
            if token == "}":
                scopes = scopes[:-1] or scopes
            elif token == "{" and (inner := _opened_scope(statement, scopes[-1])):
                scopes.append(inner)
            else:
                body_depth = int(token == "{")
                if found := _declaration(statement, scopes[-1], token == "{"):
                    conditions = tuple(tuple(item.directives) for item in conditionals)
                    yield found._replace(conditions=conditions)
            statement = []


def _opened_scope(statement: list[str], outer: _Scope) -> _Scope | None:
    if statement[-2:] in (["extern", '"C"'], ["extern", '"C++"']):
        return outer._replace(c_linkage=statement[-1] == '"C"')
    if "namespace" in statement:
        names = []
        for token in statement[statement.index("namespace") + 1 :]:
            if token in _NOT_NAMES or not (token == "::" or _IDENTIFIER.fullmatch(token)):
                break
            names += [token] if token not in ("::", "inline") else []
        return outer._replace(namespaces=(*outer.namespaces, *names))
    return None


def _declaration(statement: list[str], scope: _Scope, has_body: bool) -> Declaration | None:
    c_linkage, start, depth = scope.c_linkage, 0, 0
    opened = 0
    chosen: tuple[int, int] | None = None
    for index, token in enumerate(statement):
        if token in _OPENING:
            opened = opened if depth else index
            depth += 1
        elif token in _CLOSING:
            depth -= 1
            # The last group wins: macro calls without a semicolon may come before the function.
            if not depth and token == ")" and opened and statement[opened - 1] not in _NOT_NAMES:
                chosen = (opened, index)
        elif not depth and token in _NO_FUNCTION and "template" not in statement[:index]:
            return None
        elif not depth and token in ('"C"', '"C++"'):
            c_linkage, start = token == '"C"', index
    if chosen is None or chosen[0] - 1 <= start:
        return None
    name, before = statement[chosen[0] - 1], statement[start : chosen[0] - 1]
    if not _IDENTIFIER.fullmatch(name) or before[-1] == "::":
        return None
    tokens = statement[chosen[0] + 1 : chosen[1]]
    names = tuple(map(_parameter_name, _split_parameters(tokens)))
    c_linkage &= "template" not in before
    return Declaration(
        name, scope.namespaces, frozenset(before), names, c_linkage, has_body, tuple(tokens)
    )


def _need_a_space(before: str, token: str) -> bool:
    both_words = bool(re.match(r"\w\w", before[-1] + token[0]))
    return both_words or (token == "=" and before in ("*", "&", ">"))


def _split_parameters(tokens: list[str]) -> list[list[str]]:
    parameters: list[list[str]] = [[]]
    depth = 0
    for token in tokens:
        depth += token in (*_OPENING, "<")
        if not depth and token == ",":
            parameters.append([])
        elif not depth and token not in _QUALIFIERS:
            parameters[-1].append(token)
        depth = max(0, depth - (token in (*_CLOSING, ">")))
    return parameters


def _parameter_name(words: list[str]) -> str:
    words = words[: words.index("=")] if "=" in words else words
    if len(words) < 2 or words[-2] == "::" or words[-1] in _TYPE_WORDS:
        return ""
    return words[-1] if _IDENTIFIER.fullmatch(words[-1]) else ""


def is_plainly_no_tensor(words: list[str]) -> bool:
    """Whether a parameter with these words is a View, or a pointer to numbers."""
    return "View" in words or any(
        (word in _TYPE_WORDS and word != "void") or re.fullmatch(r"u?int\d+_t", word)
        for word in words
    )


def line_file_names(data: bytes) -> list[str]:
    """The file names in the source's #line directives."""
    names = re.findall(rb'^[ \t]*#[ \t]*(?:line[ \t]+)?\d+[ \t]+"([^"\n]*)"', data, re.MULTILINE)
    return [name.decode(errors="surrogateescape") for name in names]
