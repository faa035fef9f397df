"""Scalar PTX instructions, each with a reference in exact arithmetic that follows the PTX manual."""

import itertools
import math
import operator
from fractions import Fraction
from typing import NamedTuple

from emulated.ptx_numbers import FORMATS, clamp, decode, encode, flush, width


class Case(NamedTuple):
    name: str
    result: str
    sources: list
    reference: object
    code: str  # its result is %0

    @property
    def is_approximate(self):
        return ".approx" in self.name or ".full" in self.name

    def expected(self, words):
        modifiers = self.name.split(".")
        values = [decode(kind, word) for kind, word in zip(self.sources, words, strict=False)]
        if self.name.startswith("cvt") and "f32" not in self.sources:
            modifiers = [word for word in modifiers if word != "ftz"]
        if "ftz" in modifiers:
            values = [flush(*pair) for pair in zip(self.sources, values, strict=True)]
        if self.name.startswith("cvt") and self.result != "f32":
            modifiers = [word for word in modifiers if word != "ftz"]
        if self.result.endswith("x2") and self.sources[0].endswith("x2"):
            return encode(self.result, map(self.reference, *values), modifiers)
        return encode(self.result, self.reference(*values), modifiers)


CASES = []


def cases(names, kinds, reference, code=None):
    """`names` has choices such as rn|rz. In `kinds`, T is the last modifier and D the one before."""
    for words in itertools.product(*(word.split("|") for word in names.split("."))):
        name = ".".join(filter(None, words))
        spelled = kinds.replace("T", words[-1]).replace("D", words[-2]).split()
        operands = ", ".join(f"%{i}" for i in range(len(spelled)))
        text = (code or "NAME OPERANDS;").replace("NAME", name).replace("OPERANDS", operands)
        function = reference(*words) if getattr(reference, "takes_name", False) else reference
        CASES.append(Case(name, spelled[0], spelled[1:], function, text))


def by_name(function):
    function.takes_name = True
    return function


def bit_list(value, count):
    return [value >> i & 1 for i in range(count)]


def from_bits(bits):
    return sum(bit << i for i, bit in enumerate(bits))


def parts(value, size, is_signed):
    return [decode(f"{'s' if is_signed else 'u'}{size}", value >> i) for i in range(0, 32, size)]


def quotient(a, b):
    return math.trunc(Fraction(a, b))


@by_name
def product(opcode, half, kind):
    size = 24 if "24" in opcode else width(kind)
    shift = 0 if half == "lo" else 16 if size == 24 else size
    factor = f"{kind[0]}{size}"
    return lambda a, b, c=0: (decode(factor, a) * decode(factor, b) >> shift) + c


@by_name
def find_bit(_, shift, kind):
    def find(a):
        position = max(a, ~a).bit_length() - 1
        return width(kind) - 1 - position if shift and position >= 0 else position

    return find


@by_name
def extract(_, kind):
    def field(a, first, length):
        first, length, top = first & 255, length & 255, width(kind) - 1
        sign = kind[0] == "s" and length > 0 and a >> min(first + length - 1, top) & 1
        return from_bits(
            a >> first + i & 1 if i < length and first + i <= top else sign for i in range(top + 1)
        )

    return field


def insert(a, b, first, length):
    bits = bit_list(b, 512)
    bits[first & 255 : (first & 255) + (length & 255)] = bit_list(a, length & 255)
    return from_bits(bits)


def limited(count, mode):
    return min(count, 32) if mode == "clamp" else count % 32


@by_name
def permute(_, __, mode):
    sources = {
        "f4e": lambda c, i: c + i,
        "b4e": lambda c, i: (c - i) % 8,
        "rc8": lambda c, i: c,
        "ecl": max,
        "ecr": min,
        "rc16": lambda c, i: c % 2 * 2 + i % 2,
    }

    def pick(a, b, c):
        picks = [sources[mode](c % 4, i) if mode else c >> 4 * i & 15 for i in range(4)]
        chosen = [(parts(a, 8, False) + parts(b, 8, False))[pick % 8] for pick in picks]
        signs = [255 * (x > 127) if pick > 7 else x for pick, x in zip(picks, chosen, strict=True)]
        return int.from_bytes(bytes(signs), "little")

    return pick


@by_name
def dot(opcode, half, first, second):
    def total(a, b, c):
        xs = parts(a, 8 if opcode == "dp4a" else 16, first == "s32")
        return c + sum(map(operator.mul, xs, parts(b, 8, second == "s32")[2 * (half == "hi") :]))

    return total


@by_name
def pack(*words):
    kind = words[3]
    size = width(kind)
    return lambda a, b, c=0: (
        (c << size | clamp(a, kind) % 2**size) << size | clamp(b, kind) % 2**size
    )


INTEGERS = "u16|s16|u32|s32|u64|s64"
cases("add.u16|s32|u64", "T T T", operator.add)
cases("sub.s16|u32|s64", "T T T", operator.sub)
cases("add.sat.s32", "T T T", lambda a, b: clamp(a + b, "s32"))
cases("sub.sat.s32", "T T T", lambda a, b: clamp(a - b, "s32"))
cases(f"mul.lo|hi.{INTEGERS}", "T T T", product)
cases("mad|mad24.lo|hi.u32|s32", "T T T T", product)
cases("mul24.lo|hi.u32|s32", "T T T", product)
cases("mul.wide.s16", "s32 T T", operator.mul)
cases("mul.wide.u32|s32", "s64 T T", operator.mul)
cases("mad.wide.u32|s32", "s64 T T s64", lambda a, b, c: a * b + c)
cases("sad.u32|s32", "T T T T", lambda a, b, c: abs(a - b) + c)
ODD = "{ .reg .b32 odd; or.b32 odd, %2, 1; NAME %0, %1, odd; }"
cases("div.u32|s32", "T T T", lambda a, b: quotient(a, b | 1), ODD)
cases("rem.u32|s32", "T T T", lambda a, b: a - quotient(a, b | 1) * (b | 1), ODD)
cases("abs.s16|s32|s64", "T T", abs)
cases("neg.s32|s64", "T T", operator.neg)
cases("min.s16|u32|s64", "T T T", min)
cases("max.u16|s32|u64", "T T T", max)
cases("dp4a..u32|s32.u32|s32", "u32 u32 u32 u32", dot)
cases("dp2a.lo|hi.u32|s32.s32", "u32 u32 u32 u32", dot)
cases(
    "vabsdiff4.u32.u32.u32.add",
    "u32 u32 u32 u32",
    lambda a, b, c: c + sum(abs((a >> i & 255) - (b >> i & 255)) for i in (0, 8, 16, 24)),
)
CHAIN = """{{ .reg .b32 a<2>, b<2>, d<2>; mov.b64 {{a0, a1}}, %1; mov.b64 {{b0, b1}}, %2;
    {} mov.b64 %0, {{d0, d1}}; }}""".format
cases("add.cc.u32", "u64 u64 u64", operator.add, CHAIN("NAME d0, a0, b0; addc.u32 d1, a1, b1;"))
cases("sub.cc.s32", "u64 u64 u64", operator.sub, CHAIN("NAME d0, a0, b0; subc.u32 d1, a1, b1;"))
cases(
    "mad.lo.cc.u32",
    "u64 u64 u64",
    lambda a, b: a % 2**32 * (a >> 32) + b,
    CHAIN("NAME d0, a0, a1, b0; madc.hi.u32 d1, a0, a1, b1;"),
)

cases("and.b16|b64", "T T T", operator.and_)
cases("or.b32", "T T T", operator.or_)
cases("xor.b64", "T T T", operator.xor)
cases("not.b16|b32", "T T", operator.invert)
cases("cnot.b32", "T T", operator.not_)
cases(
    "lop3.b32", "T T T T", lambda a, b, c: (a & b | c) ^ a, "NAME OPERANDS, (0xf0&0xcc|0xaa)^0xf0;"
)
cases("shl.b16|b32|b64", "T T u32", lambda a, by: a << min(by, 64))
cases("shr.b16|s16|u32|s32|u64|s64", "T T u32", operator.rshift)
cases(
    "shf.l|r.clamp|wrap.b32",
    "T T T u32",
    by_name(
        lambda _, side, mode, __: (
            lambda a, b, by: (
                (b << 32 | a) >> (32 - limited(by, mode) if side == "l" else limited(by, mode))
            )
        )
    ),
)
cases("popc.b32|b64", "u32 T", int.bit_count)
cases("clz.b32|b64", "u32 T", by_name(lambda _, kind: lambda a: width(kind) - a.bit_length()))
cases("brev.b32|b64", "T T", by_name(lambda _, t: lambda a: from_bits(bit_list(a, width(t))[::-1])))
cases("bfind.|shiftamt.u32|s32|u64|s64", "u32 T", find_bit)
cases("bfe.u32|s32", "T T u32 u32", extract)
cases("bfi.b32", "T T T u32 u32", insert)
# The 64-bit forms are only defined for counts up to 255.
BYTES = "{{ .reg .b32 p, n; and.b32 p, %{}, 255; and.b32 n, %{}, 255; NAME {}, p, n; }}".format
cases("bfe.u64|s64", "T T u32 u32", extract, BYTES(2, 3, "%0, %1"))
cases("bfi.b64", "T T T u32 u32", insert, BYTES(3, 4, "%0, %1, %2"))
cases(
    "szext.clamp|wrap.u32|s32",
    "T T u32",
    by_name(lambda _, mode, kind: lambda a, n: extract(_, kind)(a, 0, limited(n, mode))),
)
cases(
    "bmsk.clamp|wrap.b32",
    "T u32 u32",
    by_name(lambda _, mode, __: lambda a, n: 2 ** limited(n, mode) - 1 << limited(a, mode)),
)
cases("prmt.b32.|f4e|b4e|rc8|ecl|ecr|rc16", "b32 b32 b32 b32", permute)
cases("cvt.pack.sat.u16|s16.s32", "u32 s32 s32", pack)
cases("cvt.pack.sat.u8|s8|u4|s4|s2.s32.b32", "u32 s32 s32 b32", pack)


def exactly(function):
    """IEEE's infinities, NaNs and signed zeros come from Python's floats, and the rest is exact."""

    def make(*words):
        def compute(*values):
            if not all(map(math.isfinite, values)):
                return function(
                    *(x if not math.isfinite(x) else float((x > 0) - (x < 0)) for x in values)
                )
            if result := function(*map(Fraction, values)):
                return result
            if "rm" in words and words[0] != "mul":  # terms that cancel give -0
                flipped = [
                    x if words[0] in ("fma", "mad") and i == 1 else -x for i, x in enumerate(values)
                ]
                return -function(*flipped)
            return function(*values)

        return compute

    return by_name(make)


def divide(a, b):
    if b == 0:
        return a * math.copysign(math.inf, b)
    return Fraction(a) / Fraction(b) if a and math.isfinite(a) and math.isfinite(b) else a / b


def root(a):
    if not 0 < a < math.inf:
        return math.nan if a < 0 else a
    scaled = int(Fraction(a) * 4**1200)
    floor = math.isqrt(scaled)
    return Fraction(2 * floor + (floor * floor < scaled), 2**1201)


@by_name
def extreme(opcode, *modifiers):
    def choose(a, b):
        sign = math.copysign(1, a) * math.copysign(1, b)
        numbers = [abs(x) if "abs" in modifiers else x for x in (a, b) if x == x]
        if len(numbers) < 1 + ("NaN" in modifiers):
            return math.nan
        chosen = {"min": min, "max": max}[opcode](numbers, key=lambda x: (x, math.copysign(1, x)))
        return sign * chosen if "xorsign" in modifiers else chosen

    return choose


def safely(function, at_zero=None):
    def compute(a):
        try:
            return at_zero(a) if a == 0 and at_zero else function(a)
        except OverflowError:
            return math.inf
        except ValueError:
            return math.nan

    return compute


HALVES = "f16|f16x2|bf16|bf16x2"
FUSED = exactly(lambda a, b, c: a * b + c)
for opcode, function in {"add": operator.add, "sub": operator.sub, "mul": operator.mul}.items():
    cases(f"{opcode}.|rz|rm|rp.f32|f64", "T T T", exactly(function))
    cases(f"{opcode}.ftz|sat.f32|f16x2", "T T T", exactly(function))
    cases(f"{opcode}.rn.f16|f16x2", "T T T", exactly(function))
cases("fma.rn|rz|rm|rp.f32|f64", "T T T T", FUSED)
cases("mad.rn.f32", "T T T T", FUSED)
cases(f"fma.rn.|relu.{HALVES}", "T T T T", FUSED)
cases("div.rn|rz|rp.f32|f64", "T T T", divide)
cases("rcp.rn|rm.f32|f64", "T T", lambda a: divide(1.0, a))
cases("sqrt.rn|rp.f32|f64", "T T", root)
cases("abs.f32|f64|f16x2|bf16", "T T", abs)
cases("neg.f32|f64|f16|bf16x2", "T T", operator.neg)
cases("min|max.|NaN.f32|f16x2|bf16", "T T T", extreme)
cases("min|max.f64", "T T T", extreme)
cases("copysign.f32", "T T T", lambda a, b: math.copysign(b, a))
cases("div.full.f32", "T T T", divide)
cases("rcp.approx.ftz.f32", "T T", lambda a: divide(1.0, a))
cases("sqrt.approx.f32", "T T", root)
cases("rsqrt.approx.f32", "T T", safely(lambda a: 1 / math.sqrt(a), lambda a: divide(1.0, a)))
cases("lg2.approx.f32", "T T", safely(math.log2, lambda _: -math.inf))
cases("ex2.approx.f32|f16x2", "T T", safely(lambda a: 2.0**a))
cases("tanh.approx.f32|f16", "T T", math.tanh)
SMALL = "{ .reg .f32 x; cvt.sat.f32.f32 x, %1; NAME %0, x; }"
cases("sin.approx.f32", "T T", lambda a: math.sin(min(a, 1) if a > 0 else 0), SMALL)
cases("cos.approx.f32", "T T", lambda a: math.cos(min(a, 1) if a > 0 else 0), SMALL)


def passes(test, a, b):
    test = {"lo": "lt", "ls": "le", "hi": "gt", "hs": "ge"}.get(test, test)
    if a != a or b != b:
        return test == "nan" or test.endswith("u")
    return test == "num" or (test != "nan" and getattr(operator, test[:2])(a, b))


@by_name
def classify(_, test, kind):
    return lambda a: {
        "finite": math.isfinite(a),
        "infinite": math.isinf(a),
        "notanumber": math.isnan(a),
        "subnormal": flush(kind, a) == 0 != a,
    }[test]


COMPARE = by_name(
    lambda _, test, *__: lambda a, b: passes(test, a, b) + 2 * (not passes(test, a, b))
)
SELECT = "{{ .reg .pred p, q; {} selp.u32 %0, 1, 0, p; @q add.u32 %0, %0, 2; }}".format
PAIR = SELECT("NAME p|q, %1, %2;")
cases("setp.eq|ne|lt|le|gt|ge.s32|f32", "u32 T T", COMPARE, PAIR)
cases("setp.lo|ls|hi|hs.u64", "u32 T T", COMPARE, PAIR)
cases("setp.equ|neu|ltu|leu|gtu|geu|num|nan.f64", "u32 T T", COMPARE, PAIR)
cases("setp.lt.f16x2", "u32 T T", lambda a, b: (a[0] < b[0]) + 2 * (a[1] < b[1]), PAIR)
cases(
    "setp.lt.and|or|xor.s32",
    "u32 T T T",
    by_name(
        lambda _, __, word, ___: (
            lambda a, b, c: from_bits(
                getattr(operator, f"__{word}__")(x, c >= 0) for x in (a < b, a >= b)
            )
        )
    ),
    SELECT("setp.lt.s32 q, %3, 0; NAME p|q, %1, %2, !q;"),
)
cases(
    "testp.finite|infinite|notanumber|subnormal.f32",
    "u32 T",
    classify,
    SELECT("NAME p, %1; mov.pred q, 0;"),
)
cases("set.gt.u32.s16|f32", "D T T", lambda a, b: -(a > b))
cases("set.gt.f32.u32", "D T T", operator.gt)
cases("set.gt.f16x2.f16x2", "D T T", operator.gt)
cases("slct.u64.s32|f32", "D D D T", lambda a, b, c: a if c >= 0 else b)


@by_name
def to_whole(_, rounding, *words):
    to, source = words[-2:]
    function = {"rni": round, "rzi": math.trunc, "rmi": math.floor, "rpi": math.ceil}[rounding]

    def convert(a):
        if to in FORMATS:
            return math.copysign(function(a), a) if math.isfinite(a) else a
        if a != a:
            return 2 ** (width(to) - 1) if 64 in (width(to), width(source)) else 0
        return clamp(function(a) if math.isfinite(a) else a, to)

    return convert


def same(a):
    return a


cases("cvt.u16|s32|u64.s16|u32", "D T", same)
cases("cvt.s32.s8|u8", "D T", same)
cases("cvt.sat.u16|s16|u32.s32|u64", "D T", by_name(lambda *w: lambda a: clamp(a, w[2])))
cases("cvt.rni|rzi|rmi|rpi.s32|f32.f32", "D T", to_whole)
cases("cvt.rni.u8|s16|u32|s64|u64.f16|f32|f64", "D T", to_whole)
cases("cvt.rpi.ftz.s32.f32", "D T", to_whole)
cases("cvt.rn|rz|rm|rp.f16|f32|f64.s64|u64", "D T", same)
cases("cvt.rn|rz|rm|rp.f16|f32.f64", "D T", same)
cases("cvt.rn|rz.|relu|satfinite.f16|bf16.f32", "D T", same)
cases("cvt.f32|f64.f16", "D T", same)
cases("cvt.f32.bf16", "D T", same)
cases("cvt.sat|ftz.f32.f32", "D T", same)
cases("cvt.rna.tf32.f32", "D T", same)
cases("cvt.rn|rz.|relu.f16x2|bf16x2.f32", "D T T", lambda a, b: (b, a))

# These need a GPU of version 9.0.
FIRST_OF_HOPPER = len(CASES)
cases("add|sub|mul.bf16x2", "T T T", by_name(lambda op, _: exactly(getattr(operator, op))(op)))
cases("min|max.xorsign.abs.f32", "T T T", extreme)
cases("cvt.rn.tf32.f32", "D T", same)
cases("cvt.rn.satfinite.|relu.e4m3x2|e5m2x2.f32", "D T T", lambda a, b: (b, a))
cases("cvt.rn.satfinite.e4m3x2.f16x2", "D T", same)
cases("cvt.rn.f16x2.e4m3x2|e5m2x2", "D T", same)
