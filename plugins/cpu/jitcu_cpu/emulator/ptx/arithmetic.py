"""The table's instructions that only compute in registers. `Form` explains the notation."""

import itertools
from collections.abc import Iterator

from jitcu_cpu.emulator.ptx.forms import Form

_INTEGER = [
    Form("add T=INTEGERS", "T = T T", "u64_({0}) + u64_({1})"),
    Form("sub T=INTEGERS", "T = T T", "u64_({0}) - u64_({1})"),
    Form("add sat s32", "s32 = s32 s32", "clamp_to_<s32_>(s64_({0}) + {1})"),
    Form("sub sat s32", "s32 = s32 s32", "clamp_to_<s32_>(s64_({0}) - {1})"),
    Form("mul lo|hi T=INTEGERS", "T = T T", "product_<{how}>({all})"),
    Form("mad lo|hi T=INTEGERS", "T = T T T", "product_<{how}>({0}, {1}) + u64_({2})"),
    Form("mul wide T=u16|u32|s16|s32", "wide = T T", "u64_({0}) * u64_({1})"),
    Form("mad wide T=u16|u32|s16|s32", "wide = T T wide", "u64_({0}) * u64_({1}) + u64_({2})"),
    Form("mul24 lo|hi T=u32|s32", "T = T T", "product24_<{how}>({all})"),
    Form("mad24 lo|hi T=u32|s32", "T = T T T", "product24_<{how}>({0}, {1}) + u64_({2})"),
    Form("sad T=INTEGERS", "T = T T T", "distance_({0}, {1}) + u64_({2})"),
    Form("div T=INTEGERS", "T = T T", "quotient_({all})"),
    Form("rem T=INTEGERS", "T = T T", "u64_({0}) - u64_(quotient_({all})) * u64_({1})"),
    Form("abs T=SIGNED", "T = T", "distance_({0}, {T}())"),
    Form("neg T=SIGNED", "T = T", "-u64_({0})"),
    Form("min T=INTEGERS", "T = T T", "{0} < {1} ? {0} : {1}"),
    Form("max T=INTEGERS", "T = T T", "{0} > {1} ? {0} : {1}"),
    Form("add cc T=WORDS", "T = T T", "add_carrying_<{how}>({all}, false)"),
    Form("addc cc? T=WORDS", "T = T T", "add_carrying_<{how}>({all}, carry_())"),
    Form("sub cc T=WORDS", "T = T T", "subtract_borrowing_<{how}>({all}, false)"),
    Form("subc cc? T=WORDS", "T = T T", "subtract_borrowing_<{how}>({all}, carry_(true))"),
    Form("mad lo|hi cc T=WORDS", "T = T T T", "multiply_carrying_<{how}>({all}, false)"),
    Form("madc lo|hi cc? T=WORDS", "T = T T T", "multiply_carrying_<{how}>({all}, carry_())"),
    Form("dp4a A=u32|s32 B=u32|s32", "u32 = A B u32", "dot_<8, {how}>({all})"),
    Form("dp2a lo|hi A=u32|s32 B=u32|s32", "u32 = A B u32", "dot_<16, {how}>({all})"),
    Form("vabsdiff4 u32|s32 A=u32|s32 B=u32|s32 add", "u32 = A B u32", "byte_distances_({all})"),
]

_BITS = [
    Form("and T=BITS|pred", "T = T T", "{0} & {1}"),
    Form("or T=BITS|pred", "T = T T", "{0} | {1}"),
    Form("xor T=BITS|pred", "T = T T", "{0} ^ {1}"),
    Form("not T=BITS", "T = T", "~{0}"),
    Form("not pred", "pred = pred", "!{0}"),
    Form("cnot T=BITS", "T = T", "!{0}"),
    Form("lop3 b32", "b32 = b32 b32 b32 b32", "look_up_({all})"),
    Form("shl T=BITS", "T = T u32", "shift_left_({all})"),
    Form("shr T=BITS|INTEGERS", "T = T u32", "shift_right_({all})"),
    Form("shf l clamp b32", "b32 = b32 b32 u32", "::__funnelshift_lc({all})"),
    Form("shf l wrap b32", "b32 = b32 b32 u32", "::__funnelshift_l({all})"),
    Form("shf r clamp b32", "b32 = b32 b32 u32", "::__funnelshift_rc({all})"),
    Form("shf r wrap b32", "b32 = b32 b32 u32", "::__funnelshift_r({all})"),
    Form("popc T=b32|b64", "u32 = T", "::__popcll({0})"),
    Form("clz b32", "u32 = b32", "::__clz({0})"),
    Form("clz b64", "u32 = b64", "::__clzll({0})"),
    Form("brev b32", "b32 = b32", "::__brev({0})"),
    Form("brev b64", "b64 = b64", "::__brevll({0})"),
    Form("fns b32", "b32 = b32 u32 s32", "::__fns({all})"),
    Form("bfind shiftamt? T=WORDS", "u32 = T", "find_bit_<{how}>({0})"),
    Form("bfe T=WORDS", "T = T u32 u32", "extract_({0}, {1} & 255, {2} & 255)"),
    Form("bfi T=b32|b64", "T = T T u32 u32", "insert_({0}, {1}, {2} & 255, {3} & 255)"),
    Form("szext clamp|wrap T=u32|s32", "T = T u32", "extract_({0}, 0, limit_<{how}>({1}))"),
    Form(
        "bmsk clamp|wrap b32",
        "b32 = u32 u32",
        "insert_(~0u, 0u, limit_<{how}>({0}), limit_<{how}>({1}))",
    ),
    Form("prmt b32", "b32 = b32 b32 b32", "permute_({all})"),
    Form(
        "prmt b32 mode=f4e|b4e|rc8|ecl|ecr|rc16",
        "b32 = b32 b32 b32",
        "permute_({0}, {1}, {mode}[{2} & 3])",
    ),
]


def _rounded(syntax: str, operands: str, single: str, double: str) -> Iterator[Form]:
    """Yields the forms of an IEEE operation, given the stems of CUDA's intrinsics for it."""
    for rounding, suffix in {"rn": "rn", "rz": "rz", "rm": "rd", "rp": "ru"}.items():
        word = (
            "rn?" if rounding == "rn" and syntax.split()[0] in ("add", "sub", "mul") else rounding
        )
        inputs = ", ".join(f"flush_<{{how}}>({{{i}}})" for i in range(operands.count("T") - 1))
        code = f"finish_<{{how}}>(::{single}_{suffix}({inputs}))"
        yield Form(f"{syntax} {word} ftz? T=f32", operands, code)
        yield Form(f"{syntax.split()[0]} {word} T=f64", operands, f"::{double}_{suffix}({{all}})")


def _each(syntax: str, operands: str, function: str) -> Form:
    """A form that applies a function of doubles to each float in its operands."""
    return Form(syntax, operands, f"each_<{{how}}, {function}>({{all}})")


_FLOAT = [
    *_rounded("add sat?", "T = T T", "__fadd", "__dadd"),
    *_rounded("sub sat?", "T = T T", "__fsub", "__dsub"),
    *_rounded("mul sat?", "T = T T", "__fmul", "__dmul"),
    *_rounded("fma sat?", "T = T T T", "__fmaf", "__fma"),
    *_rounded("mad sat?", "T = T T T", "__fmaf", "__fma"),
    *_rounded("div", "T = T T", "__fdiv", "__ddiv"),
    *_rounded("rcp", "T = T", "__frcp", "__drcp"),
    *_rounded("sqrt", "T = T", "__fsqrt", "__dsqrt"),
    _each("add rn? ftz? sat? T=HALVES", "T = T T", "plus_"),
    _each("sub rn? ftz? sat? T=HALVES", "T = T T", "minus_"),
    _each("mul rn? ftz? sat? T=HALVES", "T = T T", "times_"),
    _each("fma rn ftz? sat|relu? T=HALVES", "T = T T T", "fused_"),
    _each("abs ftz? T=FLOATS|HALVES", "T = T", "magnitude_"),
    _each("neg ftz? T=FLOATS|HALVES", "T = T", "negative_"),
    _each("min ftz? NaN? T=FLOATS|HALVES", "T = T T", "least_<{how}>"),
    _each("max ftz? NaN? T=FLOATS|HALVES", "T = T T", "most_<{how}>"),
    _each("min ftz? NaN? xorsign abs T=f32|HALVES", "T = T T", "least_<{how}>"),
    _each("max ftz? NaN? xorsign abs T=f32|HALVES", "T = T T", "most_<{how}>"),
    _each("div approx ftz? T=f32", "T = T T", "rough_ratio_"),
    _each("div full ftz? T=f32", "T = T T", "ratio_"),
    _each("rcp approx ftz? T=FLOATS", "T = T", "reciprocal_"),
    _each("sqrt approx ftz? T=f32", "T = T", "root_"),
    _each("rsqrt approx ftz? T=FLOATS", "T = T", "reciprocal_root_"),
    _each("sin approx ftz? T=f32", "T = T", "sine_"),
    _each("cos approx ftz? T=f32", "T = T", "cosine_"),
    _each("lg2 approx ftz? T=f32", "T = T", "logarithm_"),
    _each("ex2 approx ftz? T=f32|HALVES", "T = T", "power_of_two_"),
    _each("tanh approx T=f32|HALVES", "T = T", "hyperbolic_tangent_"),
    Form("copysign T=FLOATS", "T = T T", "::copysign({1}, {0})"),
    Form(
        "testp test=finite|infinite|number|notanumber|normal|subnormal T=FLOATS",
        "pred = T",
        "class_of_({0}) & {test}",
    ),
]

_TEST = "test=eq|ne|lt|le|gt|ge|lo|ls|hs|hi|equ|neu|ltu|leu|gtu|geu|num|nan ftz?"
_COMPARE = "compare_<{how}>(Test_::{test}, {0}, {1})"
_COMPARISON = [
    Form(f"setp {_TEST} T=SCALARS|f16|bf16", "pred|pred = T T", f"both_({_COMPARE})"),
    Form(f"setp {_TEST} T=f16x2|bf16x2", "pred|pred = T T", _COMPARE),
    Form(
        f"set {_TEST} D=u32|s32|f32|f16|bf16 T=SCALARS|f16|bf16",
        "D = T T",
        f"truth_<{{D}}>({_COMPARE})",
    ),
    Form(
        f"set {_TEST} D=u32|s32|f16x2|bf16x2 T=f16x2|bf16x2",
        "D = T T",
        f"truth_<{{D}}>({_COMPARE})",
    ),
    *(
        Form(
            f"setp {_TEST} {word} T=SCALARS|f16|bf16",
            "pred|pred = T T pred",
            f"{{{{bool({_COMPARE} {sign} {{2}}), bool((!{_COMPARE}) {sign} {{2}})}}}}",
        )
        for word, sign in {"and": "&", "or": "|", "xor": "^"}.items()
    ),
    Form("selp T=SCALARS", "T = T T pred", "{2} ? {0} : {1}"),
    Form("slct T=SCALARS s32", "T = T T s32", "{2} >= 0 ? {0} : {1}"),
    Form("slct ftz? T=SCALARS f32", "T = T T f32", "flush_<{how}>({2}) >= 0 ? {0} : {1}"),
]

_WHOLE = "INTEGERS|u8|s8"
_REAL = "FLOATS|f16|bf16"
_CONVERT = "convert_<{D}, {how}>({all})"
_CONVERSION = [
    Form("mov T=SCALARS|pred", "T = T", "{0}"),
    Form("mov T=BITS", "T = narrow*2", "cast_<{T}>({0})"),
    Form("mov T=BITS", "narrow*2 = T", "cast_<Vector_<{narrow}, 2>>({0})"),
    Form("mov b32", "b32 = b8*4", "cast_<b32_>({0})"),
    Form("mov b32", "b8*4 = b32", "cast_<Vector_<b8_, 4>>({0})"),
    Form("mov b64", "b64 = b16*4", "cast_<b64_>({0})"),
    Form("mov b64", "b16*4 = b64", "cast_<Vector_<b16_, 4>>({0})"),
    Form("cvt sat? D=INTEGERS|u8|s8 A=INTEGERS|u8|s8", "D+ = A+", _CONVERT),
    Form(f"cvt rni|rzi|rmi|rpi ftz? sat? D={_WHOLE}|{_REAL} A={_REAL}", "D+ = A+", _CONVERT),
    Form(f"cvt ROUNDINGS? ftz? sat? D={_REAL} A={_WHOLE}|{_REAL}", "D+ = A+", _CONVERT),
    Form("cvt rn|rz|rna relu? satfinite? D=f16|bf16|tf32 f32", "D+ = f32", _CONVERT),
    Form("cvt rn|rz relu? satfinite? D=f16x2|bf16x2 f32", "D = f32 f32", _CONVERT),
    Form("cvt rn relu? satfinite D=e4m3x2|e5m2x2 f32", "D = f32 f32", _CONVERT),
    Form("cvt rn relu? satfinite D=e4m3x2|e5m2x2 f16x2", "D = f16x2", _CONVERT),
    Form("cvt rn relu? D=f16x2 A=e4m3x2|e5m2x2", "D = A", _CONVERT),
    *(
        Form(
            f"cvt pack sat {kind}{bits} s32{' b32' if bits < 16 else ''}",
            f"u32 = s32 s32{' b32' if bits < 16 else ''}",
            f"pack_<{kind}32_, {bits}>({{all}})",
        )
        for kind, bits in itertools.product("us", (2, 4, 8, 16))
    ),
]

ARITHMETIC = [*_INTEGER, *_BITS, *_FLOAT, *_COMPARISON, *_CONVERSION]
