"""Reads which names a source and its own headers mention, so that a lean unit holds only those.

This only saves time. If it misses a name, the compiler says so and torch's own headers are used.
"""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

_MAX_HEADERS = 200
_COMMENT_OR_LITERAL = re.compile(r"""//[^\n]*|/\*.*?(?:\*/|\Z)|"(?:[^"\\\n]|\\.)*"?|'\\?"'""", re.S)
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


def find_mentions(path: str, folders: Sequence[str], flags: Iterable[str]) -> Mentions:
    """`folders` are the user's include paths, and `flags` may define macros."""
    (source, *headers), words = _texts(path, folders), " ".join(flags)
    # A library's headers that do not use torch include what they need, and have thousands of words.
    texts = [source, words, *filter(_USES_TORCH.search, headers)]
    code = _COMMENT_OR_LITERAL.sub(" ", "\n".join(texts))
    return Mentions(
        _groups(_INCLUDE.sub("", code), "\n".join(headers)),
        set(re.findall(r"(?<![\w.])(\w+)\s*\(", code) + re.findall(r"::\s*(\w+)", code)),
        set(re.findall(r"(?:\.|->)\s*(?:template\s+)?(\w+)\s*[(<]", code)),
        "\n".join(_CONDITION.findall(code)),
        bool(re.search(r"\b(?:nn|optim|data|jit|python|serialize)::|torch::(?:save|load)\b", code)),
    )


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


def _texts(path: str, folders: Sequence[str]) -> Iterator[str]:
    """The source's text, and that of the headers which it finds beside itself or in `folders`."""
    paths = [path]
    for each in paths:
        with open(each, encoding="latin-1") as file:
            yield (text := file.read().removeprefix("\xef\xbb\xbf"))
        for name in _INCLUDE.findall(text):
            name = os.fsdecode(name.encode("latin-1"))
            places = (os.path.join(folder, name) for folder in (os.path.dirname(each), *folders))
            found = next(filter(os.path.isfile, places), None)
            if found and len(paths) < _MAX_HEADERS and os.path.realpath(found) not in paths:
                paths.append(os.path.realpath(found))
