"""PTX's types in exact arithmetic."""

import math
import re
from fractions import Fraction

# The bits of each float's exponent and fraction.
FORMATS = {
    "f16": (5, 10),
    "bf16": (8, 7),
    "tf32": (8, 10),
    "f32": (8, 23),
    "f64": (11, 52),
    "e4m3": (4, 3),
    "e5m2": (5, 2),
}


def width(kind):
    if kind.endswith("x2"):
        return 2 * width(kind[:-2])
    return 8 if kind[0] == "e" else int(re.search(r"\d+", kind)[0])


def decode(kind, bits):
    """Returns an int, a float, or a pair of floats."""
    size = width(kind)
    bits %= 1 << size
    if kind.endswith("x2"):
        return decode(kind[:-2], bits), decode(kind[:-2], bits >> size // 2)
    if kind not in FORMATS:
        return bits - (bits >> size - 1 << size) if kind[0] == "s" else bits
    e, m = FORMATS[kind]
    bits >>= size - 1 - e - m
    sign, field, fraction = (-1) ** (bits >> e + m), bits >> m & 2**e - 1, bits % 2**m
    if field == 2**e - 1 and (kind != "e4m3" or fraction == 7):
        return math.nan if fraction else sign * math.inf
    return sign * math.ldexp(fraction + 2**m * (field > 0), max(field, 1) - 2 ** (e - 1) + 1 - m)


def encode(kind, value, modifiers=()):
    """Rounds a number as the modifiers say, and returns its bits."""
    size = width(kind)
    if kind.endswith("x2"):
        low, high = (encode(kind[:-2], half, modifiers) for half in value)
        return low | high << size // 2
    if kind not in FORMATS:
        return int(value) % 2**size
    e, m = FORMATS[kind]
    beyond = 127 if kind == "e4m3" else 2**e - 1 << m
    if "sat" in modifiers:
        value = min(value, 1) if value > 0 else 0
    if "relu" in modifiers and value <= 0:
        value = 0
    if value != value:
        return 2 ** (e + m) - 1 << size - 1 - e - m
    is_negative = value < 0 or (value == 0 and math.copysign(1, value) < 0)
    outwards, inwards = ("rm", "rp") if is_negative else ("rp", "rm")
    truncates = "rz" in modifiers or inwards in modifiers
    magnitude = beyond
    if abs(value) != math.inf:
        exact, least = abs(Fraction(value)), 2 - 2 ** (e - 1)
        exponent = exact.numerator.bit_length() - exact.denominator.bit_length() if exact else least
        exponent = max(exponent - (exact < Fraction(2) ** exponent), least)
        units = exact / Fraction(2) ** (exponent - m)
        rounded = math.floor(units + Fraction(1, 2)) if "rna" in modifiers else round(units)
        if truncates or outwards in modifiers:
            rounded = math.floor(units) if truncates else math.ceil(units)
        magnitude = min((exponent - least << m) + rounded, beyond - truncates)
    if "satfinite" in modifiers:
        magnitude = min(magnitude, beyond - 1)
    if "ftz" in modifiers and magnitude < 2**m:
        magnitude = 0
    return (is_negative << e + m | magnitude) << size - 1 - e - m


def flush(kind, value):
    if kind.endswith("x2"):
        return tuple(flush(kind[:-2], half) for half in value)
    is_tiny = kind in FORMATS and abs(value) < 2.0 ** (2 - 2 ** (FORMATS[kind][0] - 1))
    return math.copysign(0, value) if is_tiny else value


def clamp(value, kind):
    least = -(2 ** (width(kind) - 1)) if kind[0] == "s" else 0
    return max(least, min(value, least + 2 ** width(kind) - 1))
