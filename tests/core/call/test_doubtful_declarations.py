"""A name or a default that the source's text may not show truly is right, or else is refused."""

import functools
import inspect
import random

import pytest
from support import ROOT, cpu

import jitcu
from jitcu_core._codegen.parameters import split_parameters
from jitcu_core._codegen.tokens import split_tokens

BODY = "{ return a * 10 + b; }"
NAMES = f"""
#define ON 1
#if ON
extern "C" int first(void*, int a, int b) {BODY}
#else
extern "C" int first(void*, int b, int a) {BODY}
#endif
#if !ON
extern "C" int second(void*, int b, int a = 9) {BODY}
#elif FROM_DEFINES == 2
extern "C" int second(void*, int a, int b = 2) {BODY}
#endif
#ifndef FLIPPED
extern "C" int flipped(void*, int a, int b) {BODY}
#else
extern "C" int flipped(void*, int b, int a) {BODY}
#endif
#define FLIPPED
#define INDIRECT LATE
#if INDIRECT
extern "C" int indirect(void*, int b, int a) {BODY}
#else
extern "C" int indirect(void*, int a, int b) {BODY}
#endif
#define LATE 1
#ifdef __UINT8_TYPE__
#ifdef FLT_MAX
extern "C" int included(void*, int b, int a) {BODY}
#else
extern "C" int included(void*, int a, int b) {BODY}
#endif
#endif
#include <float.h>
#if 0
extern "C" int split(void*, int a, int b)
#elif !ON
extern "C" int split(void*, int b, int a)
#else
extern "C" int split(void*, int a, int b)
#endif
{BODY}
extern "C" int inside(void*,
#if !ON
  int b, int a
#else
  int a, int b
#endif
) {BODY}
#define BOTH int a, int b
extern "C" int listed(void*, BOTH) {BODY}
#define DEFINE(name) extern "C" int name(void*, int a, int b) {BODY}
#if !ON
extern "C" int generated(void*, int b, int a) {BODY}
#else
DEFINE(generated)
#endif
int overloaded(void*, float b, float a) {{ return 0; }}
extern "C" int overloaded(void*, int a, int b) {BODY}
extern "C" int declared(void*, int x, int y);
int declared(void*, float b, float a) {{ return 0; }}
int declared(void*, int a, int b) {BODY}
#ifdef __GLIBCXX__  // the stub's own includes define it
extern "C" int library(void*, int b, int a) {BODY}
#else
extern "C" int library(void*, int a, int b) {BODY}
#endif
#define renamed old_renamed
extern "C" int renamed(void*, int b, int a) {BODY}
#undef renamed
DEFINE(renamed)
#define RESTRICT __restrict__
#define UNUSED(x) x
#ifdef __cplusplus
extern "C"
#endif
int decorated(void* RESTRICT UNUSED(stream), [[maybe_unused]] const int a, int b __attribute__((unused))) {BODY}
"""


@functools.cache
def names():
    return cpu(NAMES, defines={"FROM_DEFINES": 2})


@pytest.mark.parametrize(
    "name", ["first", "second", "overloaded", "declared", "decorated", "library"]
)
def test_the_names_are_those_of_the_compiled_definition(name):
    assert names()[name](b=2, a=1) == 12


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("flipped", "under an #if that may read differently"),
        ("indirect", "under an #if that may read differently"),
        ("included", "under an #if that may read differently"),
        ("split", "an #if is in its parameter list"),
        ("inside", "an #if is in its parameter list"),
        ("listed", "a macro, a pack or an #if is in its parameter list"),
        ("generated", "comes from a macro"),
        ("renamed", "a macro renames"),
    ],
)
def test_names_that_are_not_certain_are_no_keywords(name, reason):
    function = names()[name]
    assert function(1, 2, stream=0) == 12
    with pytest.raises(TypeError, match=f"by position only, and got b=.*{reason}"):
        function(1, b=2)
    kinds = [parameter.kind for parameter in inspect.signature(function).parameters.values()]
    assert kinds[:2] == [inspect.Parameter.POSITIONAL_ONLY] * 2


def test_a_default_comes_from_the_compiled_branch():
    assert (names().second(1), names().second.__doc__) == (
        12,
        "second(int32_t a, int32_t b = 2) -> int32_t",
    )


def test_the_names_of_one_unit_do_not_serve_a_definition_in_another():
    declares = (
        f'extern "C" int f(void*, int, int);\n#if 0\nint f(void*, int b, int a) {BODY}\n#endif\n'
    )
    assert cpu([f'extern "C" int f(void*, int a, int b) {BODY}', declares]).f(b=2, a=1) == 12


def test_a_c_function_has_keywords(tmp_path):
    (tmp_path / "f.c").write_text(
        "void f(void* s, const char* a, int b) { if (*a != b) __builtin_trap(); }"
    )
    f = cpu(tmp_path / "f.c", func_specs={"f": "s_i32"}).f
    f(b=97, a="a")
    assert list(inspect.signature(f).parameters) == ["a", "b", "stream"]


# In each function, a is 1 by default. What follows it would make the same text mean something else.
DEFAULTS = f"""
constexpr int FLT_RADIX = 1, xy = 1;
extern "C" int included(void*, int a = FLT_RADIX, int b = 2) {BODY}
#include <float.h>
#define PASTE(a, b) constexpr int a##b = 5;
namespace pasting {{
extern "C" int pasted(void*, int a = xy, int b = 2) {BODY}
PASTE(x, y)
}}
#define VALUE 1
extern "C" int redefined(void*, int a = VALUE, int b = 2) {BODY}
#define OUTER VALUE
extern "C" int nested(void*, int a = OUTER, int b = 2) {BODY}
#undef VALUE
#define VALUE 5
#define GONE 1
extern "C" int undefined(void*, int a = GONE, int b = 2) {BODY}
#undef GONE
constexpr int one = 1, unit = 1, single = 1, word = 1;
extern "C" int replaced(void*, int a = word, int b = 2) {BODY}
#define word 5
int pick(double) {{ return 1; }}
extern "C" int overloaded(void*, int a = pick(0), int b = 2) {BODY}
int pick(int) {{ return 5; }}
namespace better {{ int choose(int) {{ return 5; }} }}
int choose(double) {{ return 1; }}
extern "C" int imported(void*, int a = choose(0), int b = 2) {BODY}
using better::choose;
#define CONSTANT(name) constexpr int name = 5;
namespace inner {{
extern "C" int hidden(void*, int a = one, int b = 2) {BODY}
extern "C" int enumerated(void*, int a = unit, int b = 2) {BODY}
extern "C" int generated(void*, int a = single, int b = 2) {BODY}
constexpr int one = 5;
enum {{ unit = 5 }};
CONSTANT(single)
}}
int first = 1, second = 1;
struct Two {{ int x, y; }};
namespace brackets {{
extern "C" int bound(void*, int a = first, int b = 2) {BODY}
auto [first, other] = Two{{5, 5}};
extern "C" int enclosed(void*, int a = second, int b = 2) {BODY}
const int (second) = 5;
}}
#define renamed old_renamed
extern "C" int renamed(void*, int a = 5, int b = 6) {BODY}
#undef renamed
extern "C" int renamed(void*, int a = 1, int b = 2) {BODY}
#line 1
extern "C" int placed(void*, int a = __LINE__, int b = 2) {BODY}
extern "C" int measured(void* s, int a = sizeof(s) / 8, int b = 2) {BODY}
#define DEFAULT(x) = x
extern "C" int by_macro(void*, int a DEFAULT(1), int b DEFAULT(2)) {BODY}

int later();
extern int variable;
extern "C" int defined_later(void*, int a = later() * variable, int b = 2) {BODY}
int later() {{ return 1; }}
int variable = 1;
"""


@functools.cache
def defaults():
    return cpu(DEFAULTS)


@pytest.mark.parametrize(
    "name",
    "redefined nested undefined replaced overloaded imported hidden enumerated generated placed "  # noqa: SIM905
    "measured by_macro included pasted bound enclosed".split(),
)
def test_a_default_whose_text_may_change_its_meaning_applies_only_last(name):
    function = defaults()[name]
    assert (function(), function(3), function(a=3, b=4)) == (12, 32, 34)
    with pytest.raises(TypeError, match=r"argument 1 .* cannot be left out while a later one"):
        function(b=3)


def test_a_function_that_a_macro_renames_lends_no_defaults():
    assert (defaults().renamed(), defaults().renamed(3)) == (12, 32)


def test_a_default_may_name_what_is_defined_later():
    assert defaults().defined_later(b=3) == 13


def test_defaults_in_a_header_apply_and_follow_its_edits(tmp_path):
    (tmp_path / "include").mkdir()
    (tmp_path / "include/constants.h").write_text(
        "#pragma once\n#define FIRST 1\nconstexpr int k = 2;\n"
    )
    api = """#ifndef API_H
        #define API_H
        #include <constants.h>
        #ifdef __cplusplus
        extern "C" {
        #endif
        int f(void*, int x = FIRST, int y = k, int z = 3);
        inline int whole(void*, int a = 4, int b = 5) { return a * 10 + b; }
        #ifdef __cplusplus
        }
        #endif
        #endif\n"""
    (tmp_path / "f.cpp").write_text("""#include "api.h"
        #include "api.h"
        #include <jitcu/ops.h>
        using namespace jc;
        #define BLOCK 128
        int f(Stream, int a, int b, int c) { return (a * 10 + b) * 10 + c; }""")
    for last, text in ((3, api), (7, api.replace("z = 3", "z = 7").replace("= k", "= k + 0"))):
        (tmp_path / "api.h").write_text(text)
        lib = cpu(tmp_path / "f.cpp", ["f", "whole"], extra_include_paths=[tmp_path / "include"])
        assert (lib.f(), lib.f(c=9), lib.f(b=9), lib.whole(b=1)) == (
            120 + last,
            129,
            190 + last,
            41,
        )


def test_defaults_in_a_header_that_is_not_read_apply_last(tmp_path):
    (tmp_path / "api.h").write_text(
        'extern "C" int f(void*, int = 1, int = 2);\n#define EARLY BASE\n'
    )
    source = f"""#define HEADER <api.h>
        #include HEADER
        extern "C" int f(void*, int a, int b) {BODY}
        #define BASE 1
        extern "C" int g(void*, int a = EARLY, int b = 2) {BODY}
        #undef BASE
        #define BASE 5"""
    lib = cpu(source, extra_include_paths=[tmp_path])
    assert (lib.f(), lib.f(a=3), lib.g()) == (12, 32, 12)
    assert "f(int32_t a = ..., int32_t b = ...)" in lib.f.__doc__
    for function in (lib.f, lib.g):
        with pytest.raises(TypeError, match="cannot be left out while a later one"):
            function(b=3)


def test_a_source_builds_even_if_a_default_cannot_be_repeated():
    lib = cpu(f"""constexpr int k = 1;
        namespace other {{ constexpr int k = 5; }}
        extern "C" int f(void*, int a = k, int b = 2) {BODY}
        using namespace other;""")
    assert (lib.f(), lib.f(b=4, a=3)) == (12, 34)
    with pytest.raises(TypeError, match="cannot be left out while a later one"):
        lib.f(b=3)


def test_a_source_builds_even_if_a_default_cannot_be_evaluated():
    lib = cpu(f"""__attribute__((error("do not call"))) int refused();
        extern "C" int f(void*, int a, int b = refused()) {BODY}""")
    assert lib.f(b=4, a=3) == 34
    with pytest.raises(TypeError, match="takes 2 arguments and got 1"):
        lib.f(3)


@pytest.mark.parametrize("ldflags", [[], ["-Wl,-z,defs"]], ids=["at load", "at link"])
def test_only_a_call_that_needs_an_undefined_default_fails(ldflags):
    source = f"""namespace never {{ int defined(int); }}
        extern int missing;
        int one() {{ return 1; }}
        extern "C" int f(void*, int a = never::defined(1), int b = one() + 1) {BODY}
        extern "C" int g(void*, int a = one(), int b = missing) {BODY}"""
    lib = cpu(source, extra_ldflags=ldflags)
    assert (lib.f(3, 4), lib.f(3), lib.g(b=2)) == (34, 32, 12)
    for function, place in (lib.f, 1), (lib.g, 2):
        with pytest.raises(TypeError, match=f"argument {place} .* the library lacks a symbol"):
            function()


def test_a_default_may_reach_an_undefined_symbol_through_other_code():
    source = f"""int missing();
        inline int indirect() {{ return missing(); }}
        extern "C" int f(void*, int a = indirect(), int b = sizeof(short)) {BODY}"""
    assert cpu(source).f(1) == 12
    with pytest.raises(TypeError, match=r"argument 1 .* the library lacks a symbol"):
        cpu(source).f()


def test_a_bundle_of_an_earlier_release_takes_no_keywords():
    lib = jitcu.load_bundle(ROOT / "tests/data/bundle_v1.jitcu")
    function = next(lib[name] for name in lib if lib[name]._signature.params)
    with pytest.raises(TypeError, match="an earlier release of jitcu built it"):
        function(x=1)


def test_a_parameter_list_is_split_where_the_compiler_splits_it():
    types = [
        "int",
        "A<int, B<1, 2>>",
        "const ns::T&",
        "A<(1 > 2), 3>*",
        "template <class, class = int> class",
        "decltype(f(1, 2))",
        "unsigned long",
    ]
    values = [
        "1 < 2",
        "x > y",
        "f(1, 2)",
        "A<1, 2>::v",
        "{1, 2}",
        "a << 1 >> 2",
        '"a, b"',
        "[](int, int) {}",
    ]
    generator = random.Random(0)
    for _ in range(500):
        count, required = generator.randint(1, 6), generator.randrange(6)
        defaults = [generator.choice(values) if i >= required else "" for i in range(count)]
        text = ", ".join(
            f"{generator.choice(types)} p{index}" + (f" = {value}" if value else "")
            for index, value in enumerate(defaults)
        )
        found = [(each.name, list(each.default)) for each in split_parameters(split_tokens(text))]
        assert found == [(f"p{i}", split_tokens(value)) for i, value in enumerate(defaults)], text
    found = split_parameters(split_tokens("A<int, sizeof(T) < 4> a, B<C, M(x)<1>, 2> b, int c"))
    assert [each.tokens[-1] for each in found] == ["a", "b", "c"]
