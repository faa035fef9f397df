"""The scan binds what the compiler sees, and neither it nor the emulator's rewrite trips on any text."""

import contextlib
import random
import subprocess

import pytest
from optional import need
from support import cpu

import jitcu
from jitcu_core._codegen.scan import scan
from jitcu_cpu.emulator.rewrite import rewrite

HEAD = """
template <bool, class U = int> struct If { using type = U; template <class V> using as = V; };
struct One { constexpr operator bool() const { return true; } };
constexpr int twice(int x) { return 2 * x; }
constexpr int N = 3;
using Int = int;
#define API extern "C"
#define SAFE(x) noexcept(x)
"""
TYPES = """int; Int; If<sizeof(int) == 4>::type; If<(N > 2)>::type; If<N < 4>::type; If<N <= 4>::type
    ; If<One{}>::type; If<twice(1) != 0, ::Int>::type; decltype(twice(1)); If<true>::template as<int>"""
NAMES = ["f{}", "f{}", "größe{}", "f${}", "\\u00e9t\\U000000e9{}"]
DECLARATORS = [
    "{type} {name}({list}) {end}",
    "{type} ({name})({list}) {end}",
    "{type} (({name}))({list}) {end}",
    "int ({name}({list}) {end})",
    "{type} {name} [[gnu::cold]] ({list}) {end}",
    "[[nodiscard]] {type} __attribute__((noinline)) {name}({list}) {end}",
    "auto {name}({list}) {end} -> {type}",
]
LISTS = ["void*, int x", "void* s, If<(1 > 0)>::type x", "void*, [[maybe_unused]] int (x)"]
ENDS = ["", "", "noexcept", "noexcept(twice(1) > 1)", "throw()"]
BODIES = [
    "{{ return x + {}; }}",
    "<% int a<:1:> = <%{}%>; return x + a<:0:>; %>",
    "try {{ return x + {}; }} catch (int (*)(int)) {{ return 0; }} catch (...) {{ return 0; }}",
    "{{ return x + {} + 0 * R\"a(}})\" {{)a\"[0] * '}}' * 1'0; }}",
]
PLACES = [
    'extern "C" {head} {body}',
    "API {head} {body}",
    'extern "C" {{ {head} {body} }}',
    'namespace [[gnu::visibility("default")]] a {{ extern "C" {{ {head} {body} }} }}',
    'namespace b::c {{ inline namespace d {{ extern "C" {head} {body} }} }}',
    'extern "C" namespace e {{ {head} {body} }}',
    'extern "C" {head};\n{head} {body}',
    '%:if 1\nextern "C" {head} {body}\n%:endif',
    'extern "C" {{ extern "C++" {head} {body} }}',
    "{head} {body}",
]


def test_the_scan_binds_the_c_symbols_of_generated_declarations():
    pick, lines = random.Random(0).choice, [HEAD]
    for index in range(300):
        name, kind = pick(NAMES).format(index), pick(TYPES.split(";"))
        head = pick(DECLARATORS).format(type=kind, name=name, list=pick(LISTS), end=pick(ENDS))
        lines.append(pick(PLACES).format(head=head, body=pick(BODIES).format(index)))
    lines += [
        'extern "C" int g300(void*, int), g301(void*, int);',
        "int g300(void*, int x) { return x + 300; } int g301(void*, int x) { return x + 301; }",
        'namespace a { extern "C" int g302(void*, int); } int a::g302(void*, int x) { return x + 302; }',
        'extern "C" int g303(void*, int x) SAFE(true) { return x + 303; }',
    ]
    lib = cpu("\n".join(lines), options="--opt-level 0")
    command = [need("nm"), "-D", "--defined-only", lib.lib_path]
    listed = subprocess.check_output(command, encoding="utf-8").split()[2::3]
    symbols = {name for name in listed if not name.startswith(("_", "jitcu"))}
    assert len(symbols) > 200
    assert set(lib) == symbols
    assert all(name.endswith(str(lib[name](1) - 1)) for name in lib)


def test_every_spelling_of_a_kernel_is_bound():
    source = """
    #define KERNEL extern "C" __global__
    __global__ If<sizeof(int) == 4, void>::type a(int*) {}
    __global__ void __launch_bounds__(32) (b)(int*) {}
    __global__ auto c [[maybe_unused]] (int*) -> decltype(void()) {}
    namespace n { __global__ void d(int*); }
    __global__ void n::d(int*) {}
    KERNEL void e(int*) {}"""
    assert list(jitcu.load_kernels("k", HEAD + source, backend="cpu")) == list("abcde")


@pytest.mark.parametrize(
    "piece",
    [
        '"\\',
        "'\\",
        "#/*\n",
        'R"(',
        "(",
        "namespace a {",
        "#if A\nx(y)\n",
        "#if A\nvoid f();\n",
        "\n",
    ],
)
def test_a_long_run_of_one_piece_is_read(piece):
    text = 'extern "C" void first(void*) {};\n' + piece * 5000
    assert scan(text.encode())[0].name == "first"
    unit = f'# 1 "k.cu"\n{text}{{ ;\n# 1 "/jitcu/detail/after_source.h"\n'
    assert "first(void*)" in rewrite(unit).text


def test_no_text_crashes_the_scan_or_the_rewrite():
    words = """( ) [ ] { } ; , < > = :: -> : * " ' \\ \\ud800 f F MACRO int auto extern "C" namespace
        template __global__ __shared__ __launch_bounds__ asm alignas decltype <% %>""".split()  # noqa: SIM905
    words += ["\n#if A\n", "\n#else\n", "\n#endif\n", "\n#define ", "\n"]
    generator = random.Random(0)
    for _ in range(3000):
        text = " ".join(generator.choices(words, k=generator.randrange(16)))
        assert all(item.name for item in scan(text.encode()))
        with contextlib.suppress(ValueError):  # its way to refuse a source
            assert rewrite(f'# 1 "k.cu"\n{text}\n').text.count("\n") == text.count("\n") + 2
