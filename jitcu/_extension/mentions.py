"""Reads which names a source and its own headers mention, so that a lean unit holds only those.

If it misses a name in code, the compiler says so and torch's own headers are used. A name in an #if
would go unnoticed, so those are read from every header.
"""

import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from jitcu._extension.installed_torch import has_folder
from jitcu_core._system import INCLUDE_DIR

_MAX_HEADERS = 200
_COMMENT = re.compile(r"//[^\n]*|/\*.*?(?:\*/|\Z)", re.S)
_COMMENT_OR_LITERAL = re.compile(
    _COMMENT.pattern + r"""|R"(\w{0,16})\(.*?(?:\)\1"|\Z)|"(?:[^"\\\n]|\\.)*"?|'\\?"'""", re.S
)
_MACRO = re.compile(
    r"^[ \t]*#[ \t]*define[ \t]+(\w+)\(([\w, \t]*)\)((?:[^\n\\]|\\.)*)", re.M | re.S
)
_CALL = re.compile(r"(?<![\w.])(\w+)\s*\(")
_METHOD = re.compile(r"(?:\.|->)\s*(?:template\s+)?(\w+)\s*[(<]")
_FOLDER_FLAG = re.compile(r"\0(?:-I|-isystem|-iquote|-idirafter|--include-path)[=\0]?([^\0]+)")
_HEADER_FLAG = re.compile(r"\0(?:-include|--pre-include)[=\0]([^\0]+)")
_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*[<"]([^>"\n\0]+)', re.M)
_CONDITION = re.compile(r"^[ \t]*#[ \t]*(?:el)?if(?:[^\n\\]|\\.)*", re.M | re.S)
_USES_TORCH = re.compile(r"\b(?:torch|at|c10|ATen)\s*(?:::|/)|\b(?:TORCH|AT|C10)_[A-Z]")

# parts/standard.h has the headers of each group. These are the words that ask for it.
_GROUPS = {
    "STRINGS": r"w?string(_view)?|to_string|str|toString|msg|sto(i|l|ll|ul|f|d)"
    r"|(runtime|logic|length|domain|range|overflow|underflow)_error|invalid_argument|out_of_range",
    "STREAMS": r"cout|cerr|clog|endl|flush|[io]stream|[io]?stringstream"
    r"|set(w|precision|fill)|boolalpha",
    "ALGORITHMS": r"accumulate|iota|inner_product|partial_sum|gcd|lcm|multiplies|plus"
    r"|(all|any|none)_of|(min|max)_element|(lower|upper)_bound|fill_n|copy_n",
    "COMPLEX": r"\w*([cC]omplex|COMPLEX)\w*",
    "HALF": r"(?i:\w*(half|fp16|f16|float16)\w*)|__h[a-z]\w*|\w*REDUCED_FLOATING\w*",
    "BFLOAT16": r"(?i:\w*(bfloat|bf16)\w*)|\w*REDUCED_FLOATING\w*",
    "AUTOGRAD": r"autograd",
    "CUBLAS": r"(cublas|CUBLAS)\w*",
    "DRIVER": r"cu(?!da|blas)[A-Z]\w+|cuuint\w+|CU[a-z_]\w+|CUDA_(?!CHECK$|CALL$|KERNEL_LOOP$)\w+",
    "LIBRARY": r"PRI[diux]\d+|errno|u?sleep|getpid",
}
# Names in std:: that are too usual as words. Any that is in no group asks for the whole library.
_STANDARD_ALGORITHMS = re.compile(r"array|clamp|sort|stable_sort|reverse|find|count|transform")
_ALWAYS_THERE = re.compile(
    r"vector|tuple\w*|make_(tuple|pair|optional)|get|tie|ignore|pair|optional|nullopt(_t)?|min|max"
    r"|move|forward|swap|declval|exchange|begin|end|size|fill|copy|equal|numeric_limits|exception"
    r"|u?int\w*_t|size_t|ptrdiff_t|nullptr_t|initializer_list|\w+_sequence|mem(cpy|set|cmp|move)"
    r"|is_\w+|enable_if\w*|conditional\w*|remove_(c|r|p)\w+|decay\w*|\w+_constant|(true|false)_type"
    r"|(f?abs|sqrt|cbrt|pow|exp|exp2|expm1|log|log2|log10|log1p|a?(sin|cos|tan)h?|atan2|erfc?)f?"
    r"|(floor|ceil|l?l?round|trunc|l?rint|nearbyint|fmod|fmin|fmax|fma|hypot|copysign|[lt]gamma)f?"
    r"|is(nan|inf|finite)|signbit|s?n?f?printf|malloc|free|abort|exit|getenv|ato[if]|str(len|cmp)|s?rand"
)


class Mentions(NamedTuple):
    groups: list[str]
    calls: set[str]  # the words that may name a function
    methods: set[str]
    conditions: str  # the lines of #if and its kin
    needs_frontend: bool  # torch's modules, optimizers and the like


def find_mentions(path: str, folders: Sequence[str], flags: Sequence[str]) -> Mentions:
    """`folders` are the include paths, and `flags` may add to them or define macros."""
    source, *headers = own_texts(_read(path), os.path.dirname(path), folders, flags)
    conditions = "\n".join(
        _COMMENT.sub(" ", line) for text in (source, *headers) for line in _CONDITION.findall(text)
    )
    # A library's headers that do not use torch include what they need, and have thousands of words.
    texts = [source, " ".join(flags), conditions, *filter(_USES_TORCH.search, headers)]
    code = "\n".join(_COMMENT_OR_LITERAL.sub(" ", text) for text in texts)
    passed = _called_by_macros(code)
    return Mentions(
        _groups(_INCLUDE.sub("", code), "\n".join(headers)),
        passed.union(_CALL.findall(code), re.findall(r"::\s*(\w+)", code)),
        passed.union(_METHOD.findall(code)),
        conditions,
        bool(re.search(r"\b(?:nn|optim|data|jit|python|serialize)::|torch::(?:save|load)\b", code)),
    )


def _called_by_macros(code: str) -> set[str]:
    """The words that go to a macro which calls its argument, as `relu` in `UNARY(relu)`."""
    callers = {
        name
        for name, parameters, body in _MACRO.findall(code)
        if set(re.findall(r"\w+", parameters)) & {*_CALL.findall(body), *_METHOD.findall(body)}
    }
    uses = re.findall(r"\b(\w+)\s*\((?=([^()]*))", code) if callers else []
    return {word for name, given in uses if name in callers for word in re.findall(r"\w+", given)}


def _groups(code: str, headers: str) -> list[str]:
    words = set(re.findall(r"\w+", code))
    groups = {name for name, each in _GROUPS.items() if any(map(re.compile(each).fullmatch, words))}
    for name in set(re.findall(r"\bstd\s*::\s*(\w+)", code)):
        if _STANDARD_ALGORITHMS.fullmatch(name):
            groups.add("ALGORITHMS")
        elif not _ALWAYS_THERE.fullmatch(name) and not re.fullmatch(
            "|".join(_GROUPS.values()), name
        ):
            groups.add("LIBRARY")
    if re.search(r"\b(?:min|max)\s*(?:<[^>\n]{0,40}>\s*)?\(\s*\{", code):
        groups.add("ALGORITHMS")
    if re.search(r"\.\s*name\s*\(", code):
        groups.add("STRINGS")
    if re.search(r"using\s+namespace\s+std\b", code):
        groups |= {"STREAMS", "ALGORITHMS"}
    groups |= {name for name in ("HALF", "BFLOAT16") if name.lower() in headers}
    return sorted(groups)


def own_texts(
    source: str, beside: str, folders: Sequence[str], flags: Sequence[str]
) -> Iterator[str]:
    """The source, and the headers that it finds in the folder `beside` or in the user's folders."""
    words = "\0".join(["", *flags])
    folders = [
        folder
        for folder in (*folders, *_FOLDER_FLAG.findall(words))
        if not folder.startswith(INCLUDE_DIR) and not has_folder(folder)
    ]
    yield source
    wanted = [(name, ".") for name in _HEADER_FLAG.findall(words)] + _includes(source, beside)
    seen: set[str] = set()
    for name, first in wanted:
        places = (os.path.join(folder, name) for folder in (first, *folders))
        found = next(map(os.path.realpath, filter(os.path.isfile, places)), None)
        if found and found not in seen and len(seen) < _MAX_HEADERS:
            seen.add(found)
            yield (text := _read(found))
            wanted += _includes(text, os.path.dirname(found))


def _includes(text: str, folder: str) -> list[tuple[str, str]]:
    return [(os.fsdecode(name.encode("latin-1")), folder) for name in _INCLUDE.findall(text)]


def _read(path: str) -> str:
    with open(path, encoding="latin-1") as file:
        return file.read().removeprefix("\xef\xbb\xbf")
