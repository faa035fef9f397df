"""Scalar PTX gives on the CPU what the PTX manual says, and what a GPU gives."""

import functools
import math
import random

import pytest
import torch
from emulated import device_of, emulated, load_source
from emulated.ptx_cases import CASES, FIRST_OF_HOPPER
from emulated.ptx_numbers import FORMATS, decode, encode, width

import jitcu
from jitcu_cpu.emulator import ptx
from jitcu_cpu.emulator.ptx.translator import translate

SAMPLES = 96
SLOW = pytest.mark.slow
WAYS = ["cpu", pytest.param("clang", marks=SLOW), pytest.param("cuda", marks=pytest.mark.gpu)]


def operand(kind):
    """Returns the constraint and the C++ type."""
    if kind in ("f32", "f64"):
        return {"f32": ("f", "float"), "f64": ("d", "double")}[kind]
    return {8: ("h", "short"), 16: ("h", "short"), 32: ("r", "int")}.get(width(kind), ("l", "long"))


def source_of_cases():
    """Case i reads words[i][thread][1:], and writes words[i][thread][0]."""
    lines = [
        "__global__ void run(long long* words) {",
        f"long long* w = words + 5 * (blockIdx.x * {SAMPLES} + threadIdx.x);",
        "switch (blockIdx.x) {",
    ]
    for index, case in enumerate(CASES):
        to, *sources = (
            f'{constraint}"(*({kind}*)(w + {i}))'
            for i, (constraint, kind) in enumerate(map(operand, [case.result, *case.sources]))
        )
        if index == FIRST_OF_HOPPER:
            lines.append("#if __CUDA_ARCH__ >= 900")
        inputs = ", ".join(f'"{source}' for source in sources)
        lines.append(f'case {index}: asm(R"({case.code})" : "={to} : {inputs}); break;')
    return "\n".join([*lines, "#endif", "}}"])


def sample(kind, rng):
    """Favours the values at which instructions change their behaviour."""
    size = width(kind)
    if kind.endswith("x2"):
        return sample(kind[:-2], rng) | sample(kind[:-2], rng) << size // 2
    if kind not in FORMATS:
        near_power = rng.choice([-1, 1]) * 2 ** rng.randrange(size) + rng.randint(-1, 1)
        return rng.choice([rng.getrandbits(size), near_power, rng.randrange(70), 2 ** (size - 1)])
    specials = [0.0, -0.0, 1, -1, math.inf, -math.inf, math.nan, 65520, 464, 2**31, -(2**63)]
    tie = rng.getrandbits(rng.choice([4, 5, 9, 12, 25])) * 2.0 ** rng.randint(-28, 2)
    numbers = [rng.choice(specials), rng.gauss(0, 4), rng.randint(-9, 9) / 2, tie, -tie]
    subnormal = rng.getrandbits(FORMATS[kind][1]) | rng.getrandbits(1) << size - 1
    return rng.choice([rng.getrandbits(size), subnormal, *(encode(kind, x) for x in numbers)])


@functools.cache
def inputs():
    rng = random.Random(0)
    kinds = {kind for case in CASES for kind in case.sources}
    pools = {kind: [sample(kind, rng) for _ in range(400)] for kind in sorted(kinds)}
    words = [
        [
            [0, *(rng.choice(pools[kind]) for kind in case.sources), 0, 0, 0][:5]
            for _ in range(SAMPLES)
        ]
        for case in CASES
    ]
    return [[[decode("s64", word) for word in row] for row in rows] for rows in words]


@functools.cache
def results(way):
    words = torch.tensor(inputs(), device=device_of(way))
    options = (
        {} if way == "cuda" else {"options": "--opt-level=0"}
    )  # optimising takes ten times as long
    load_source(way, "ptx_cases", source_of_cases(), **options).run[len(CASES), SAMPLES](words)
    return words[:, :, 0].tolist()


def agrees(case, kind, found, expected, is_rough):
    if kind.endswith("x2"):
        shifts = (0, width(kind) // 2)
        return all(agrees(case, kind[:-2], found >> by, expected >> by, is_rough) for by in shifts)
    a, b = decode(kind, found), decode(kind, expected)
    if kind in FORMATS and a != a:  # which NaN is not defined
        return b != b
    if case.is_approximate:
        tolerance = 2.0 ** (-9 if "tanh" in case.name or kind == "f16" else -20)
        least = tolerance if is_rough else 2.0 ** (-24 if kind == "f16" else -149)
        return math.isclose(a, b, rel_tol=tolerance, abs_tol=least)
    return (found - expected) % 2 ** width(kind) == 0


@pytest.mark.parametrize("way", WAYS)
def test_instructions_follow_the_manual(way):
    is_old = way == "cuda" and torch.cuda.get_device_capability() < (9, 0)
    wrong = {}
    for index, case in enumerate(CASES[:FIRST_OF_HOPPER] if is_old else CASES):
        rows = inputs()[index]
        # The manual judges the emulator, which is then compared with the others.
        references = (
            [case.expected(row[1:]) for row in rows] if way == "cpu" else results("cpu")[index]
        )
        for row, found, expected in zip(rows, results(way)[index], references, strict=True):
            if not agrees(case, case.result, found, expected, way == "cuda"):
                values = [decode(*pair) for pair in zip(case.sources, row[1:], strict=False)]
                wrong[case.name] = values, decode(case.result, found), decode(case.result, expected)
    assert not wrong, "\n".join(f"{name}: {values}" for name, values in wrong.items())


REFUSED = {
    "wgmma.fence.sync.aligned;": "instruction wgmma.fence.sync.aligned cannot",
    "cp.async.bulk.commit_group;": "instruction cp.async.bulk.commit_group cannot",
    "ld.shared::cluster.u32 %0, [%1];": "instruction ld.shared::cluster.u32 cannot",
    "add.u32.u32 %0, %1, %1;": "instruction add.u32.u32 cannot",
    "add.u32 %0, %1;": "add.u32 cannot run on the CPU: .* 2 operands",
    "add.u32 %0, %1, %3;": "has no operand %3",
    "add.u64 %0, %1, %1;": "%1 has 32 bits, and must have 64",
    "ld.global.u32 %0, [%1];": "%1 has 32 bits, and must have 64",
    "ld.shared.v2.u32 {%0}, [%1];": "has 1 elements, and must have 2",
    "ld.shared.u32 %0, %1;": "square brackets",
    "mov.u32 %2, %1;": "must go to a register",
    "mov.u32 %0, %%clusterid.x;": "%clusterid.x is neither declared",
    "{ .reg .b32 t; } mov.u32 %0, t;": "t is neither declared",
    "{ .reg .b32 t<2>; mov.u32 %0, t2; }": "t2 is neither declared",
    "{ .reg .pred p;": "braces",
    "bra elsewhere;": "label must be in the same asm statement",
    ".shared .b32 x;": "directive .shared",
    "mov.u32 %0, 1": "mov.u32 .* expected ';', and found its end",
    "mov.u32 %0, 1.5;": "floating-point constant",
    "mov.u32 %0, " + "(" * 2000: "nested too deeply",
}
OPERANDS = [ptx.Operand("=r", "a"), ptx.Operand("r", "b"), ptx.Operand("n", "4")]


def test_what_cannot_run_is_named():
    for code, message in REFUSED.items():
        with pytest.raises(ptx.UnsupportedError, match=message):
            translate(code, OPERANDS)
    with pytest.raises(ptx.UnsupportedError, match='constraint "=q"'):
        translate("mov.u32 %0, 1;", [ptx.Operand("=q", "a")])


def test_damaged_ptx_is_translated_or_refused():
    rng = random.Random(0)
    pieces = [*"{}[](),;@!|<>-+*.:%_\n", "%0", "%9", "0f3f800000", "09", "1e", ".reg", "/*", "é"]
    texts = [case.code for case in CASES] + list(REFUSED)[:-1]
    translated = 0
    for _ in range(3000):
        text = rng.choice(texts)
        at = rng.randrange(len(text))
        text = text[:at] + rng.choice(pieces) + text[at + rng.randrange(4) :]
        try:
            code = translate(text, [OPERANDS[0], *[OPERANDS[1]] * 4])
        except ptx.UnsupportedError:
            continue
        translated += 1
        assert "\n" not in code and code.count("{") == code.count("}"), text
    assert translated > 20


def test_an_unknown_instruction_fails_the_build_at_its_line():
    source = '__global__ void k() {\n  asm volatile("wgmma.fence.sync.aligned;");\n}'
    with pytest.raises(
        jitcu.CompilationError, match=r":2: error: the PTX instruction wgmma\.fence"
    ):
        emulated(source)


def test_an_operand_must_have_the_type_of_its_constraint():
    source = '__global__ void k(float* x) { asm("mov.f32 %0, %1;" : "=f"(*x) : "f"(1)); }'
    with pytest.raises(jitcu.CompilationError, match="does not match its constraint"):
        emulated(source)
