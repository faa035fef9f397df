"""Launches the exported bundles on the mock driver, in a process that has neither compiler."""

import itertools
import json
import random
import struct
import sys
import types
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from kernels import on_mock_driver as driver
from kernels.on_mock_driver import arguments_of, last, number, text

import jitcu

SCENARIOS = {"cutile": [], "cutedsl": []}
REFUSED = {"cutile": ValueError, "cutedsl": jitcu.KernelError}
A, B, C = (0x7000_0000_0000 + (i << 40) for i in range(3))
folder = language = None


class Array:
    """What the backend reads of a CuPy array. Strides are given in elements."""

    __module__ = "cupy"

    def __init__(self, address, shape, strides=None, dtype="float32", device=0):
        self.shape, self.dtype = tuple(shape), np.dtype(dtype)
        strides = strides or [int(np.prod(shape[dim + 1 :])) for dim in range(len(shape))]
        self.strides = tuple(stride * self.dtype.itemsize for stride in strides)
        self.data = types.SimpleNamespace(ptr=address, device_id=device)


def scenario(*languages):
    def register(function):
        for each in languages or SCENARIOS:
            SCENARIOS[each].append(function)
        return function

    return register


def bundle(name):
    lib = jitcu.load_bundle(folder / f"{language}_{name}.jitcu")
    (only,) = lib
    return lib[only]


def call(name, *args, grid=(2, 3)):
    return bundle(name)[grid, 1](*args) if language == "cutile" else bundle(name)(*args)


def add(c, a, b):
    call("add", c, a, b, *[256] * (language == "cutile"))


def vectors(size=1000, **kwargs):
    return [Array(address, (size,), **kwargs) for address in (C, A, B)]


def matrices(m=32, n=48, k=16):
    shapes = {C: (m, n), A: (m, k), B: (k, n)}
    return [Array(address, shape, dtype="float16") for address, shape in shapes.items()]


def mixed(**changes):
    args = {"out": Array(C, (5, 8)), "x": Array(A, (5, 8), (1, 7))}
    args |= {"bias": Array(B, (1,), dtype="int32")} if language == "cutedsl" else {}
    args |= {"n": -3, "big": 1 << 41, "scale": 1.5, "half": 2.5, "on": True, "none": None}
    call("mixed", *(args | {"shift": 0.5} | changes).values())


def check_bytes(name, launch, parameters):
    """Each of `parameters` is a struct format and its values. The cubin gives their true sizes."""
    sizes = json.loads((folder / f"{language}_{name}.json").read_text())
    assert [struct.calcsize(f"={form}") for form, *_ in parameters] == sizes, sizes
    seen = arguments_of(launch, sizes)
    form = "=" + "".join(form for form, *_ in parameters)
    assert struct.unpack(form, seen) == tuple(v for _, *values in parameters for v in values)


def refused(message, launch, kind=None):
    before = number("launches").value + number("failed_launches").value
    with pytest.raises(kind or REFUSED[language], match=message):
        launch()
    assert number("launches").value + number("failed_launches").value == before


@scenario()
def the_first_launch_may_be_captured():
    number("capturing").value = 1
    try:
        add(*vectors())
    finally:
        number("capturing").value = 0
    loads = number("loads").value
    add(*vectors())
    assert (number("launches").value, number("loads").value) == (2, loads)


@scenario("cutile")
def an_array_is_its_address_sizes_and_strides():
    each = [[("q", address), ("i", 1000), ("i", 1)] for address in (C, A, B)]
    check_bytes("add", lambda: add(*vectors()), [*itertools.chain(*each)])
    seen = last()
    assert (seen.grid, seen.block, seen.shared, seen.stream) == ((2, 3, 1), (1, 1, 1), 0, 500)
    assert (text("last_name"), text("last_image"), seen.cluster) == ("add", "cubin", (0, 0, 0))
    words = {C: (32, 48, 48, 1), A: (32, 16, 16, 1), B: (16, 48, 48, 1)}
    each = [[("q", address), *(("i", word) for word in row)] for address, row in words.items()]
    check_bytes("matmul", lambda: call("matmul", *matrices()), [*itertools.chain(*each)])


@scenario("cutile")
def wide_indices_and_scalars_arrive_and_constants_do_not():
    out = [("q", C), *(("i", word) for word in (5, 8, 8, 1))]
    x = [("q", word) for word in (A, 5, 8, 1, 1 << 33)]
    scalars = [("i", -3), ("q", 1 << 41), ("f", 1.5), ("e", 2.5), ("?", True)]
    check_bytes("mixed", lambda: mixed(x=Array(A, (5, 8), (1, 1 << 33))), out + x + scalars)


@scenario("cutedsl")
def a_tensor_is_its_address_and_its_dynamic_sizes_and_strides():
    check_bytes("add", lambda: add(*vectors()), [("qi4x", address, 1000) for address in (C, A, B)])
    seen = last()
    assert (seen.grid, seen.block, seen.stream) == ((4, 1, 1), (256, 1, 1), 500)
    tensors = [("qiiq", C, 32, 48, 48), ("qiiq", A, 32, 16, 16), ("qiiq", B, 16, 48, 48)]
    check_bytes("matmul", lambda: call("matmul", *matrices()), tensors)
    assert (last().grid, last().block, last().shared) == ((3, 2, 1), (16, 16, 1), 1024)


def narrow(rows=5, stride=8):
    x = Array(A, (rows, 8, 2), (100, 3, 1 << 33))
    call("narrow", Array(C, (rows, 8), (stride, 1)), x, Array(B, (8,), (7,)))


@scenario("cutedsl")
def each_stride_has_the_width_that_was_traced():
    tensors = [("qiii4x", C, 5, 8, 8), ("qiii4xiiq", A, 5, 8, 2, 100, 3, 1 << 33), ("qii", B, 8, 7)]
    check_bytes("narrow", narrow, tensors)
    refused("stride 9 in dimension 0, which must equal the size of out", lambda: narrow(stride=9))
    narrow(rows=1, stride=9)


@scenario("cutedsl")
def a_failed_assertion_on_the_host_is_an_error():
    refused(r"narrow\(\): an assertion failed: too many rows", lambda: narrow(rows=33))
    narrow()


@scenario("cutedsl")
def pointers_and_scalars_arrive_around_the_stream():
    arrays = [("qi4x", C, 5), ("qiiq", A, 5, 8, 7), ("q", B)]
    scalars = [("i", -3), ("q", 1 << 41), ("f", 1.5), ("e", 2.5), ("?", True)]
    check_bytes("mixed", mixed, arrays + scalars)
    assert (last().grid, last().block, last().stream) == ((5, 1, 1), (8, 1, 1), 500)


@scenario()
def each_device_gets_its_own_code_or_an_error():
    add(*vectors(device=1))
    assert (last().device, last().stream) == (1, 501)
    add(*vectors())
    assert (last().device, driver.mock.context_depth()) == (0, 0)
    there = [Array(address, (16, 16), dtype="float16", device=1) for address in (C, A, B)]
    refused(
        "built for sm_90a and this GPU is sm_80", lambda: call("matmul", *there), jitcu.KernelError
    )


@scenario()
def a_failed_launch_is_an_error_and_the_next_one_works():
    number("next_status").value = 700
    with pytest.raises(jitcu.KernelError, match=r"add\(\): (MOCK_700|cudaErrorIllegalAddress)"):
        add(*vectors())
    number("next_status").value = 0
    add(*vectors())


@scenario()
def a_wrong_type_is_refused():
    c, a, b = vectors()
    refused("float32, not float64", lambda: add(c, Array(A, (9,), dtype="f8"), b), TypeError)
    refused("must have rank 1, not 2", lambda: add(c, a, Array(B, (3, 3))), ValueError)
    refused("out of range", lambda: mixed(n=1 << 31), OverflowError)


@scenario()
def a_broken_assumption_is_refused():
    c, a, b = vectors()
    refused(
        r"add\(\): argument 2 \(a\) has stride 2 in dimension 0, and was compiled for 1\. Load it",
        lambda: add(c, Array(A, (9,), (2,)), b),
    )
    refused(r"3 \(b\) must be aligned to 16 bytes", lambda: add(c, a, Array(B + 4, (9,))))
    refused(
        "size 2147483648 in dimension 0, outside 0 to 2147483647", lambda: add(*vectors(1 << 31))
    )
    add(*vectors((1 << 31) - 1024))
    refused(
        "size 40 in dimension 1, and was compiled for multiples of 16",
        lambda: call("matmul", *matrices(n=40)),
    )
    refused("stride -7 in dimension 1, outside", lambda: mixed(x=Array(A, (5, 8), (1, -7))))
    refused(r"\(SHIFT\) must be 0.5, the constant", lambda: mixed(shift=0.25))
    refused(r"\(none\) must be None", lambda: mixed(none=a))
    static = "x" if language == "cutile" else "out"
    narrow = Array(A, (5, 4), (1, 7)) if static == "x" else Array(C, (5, 4), (8, 1))
    refused("size 4 in dimension 1, and was compiled for 8", lambda: mixed(**{static: narrow}))


@scenario()
def a_stride_that_no_element_uses_is_replaced():
    one = [Array(address, (1,), (-5,)) for address in (C, A, B)]
    if language == "cutedsl":
        return add(*one)
    each = [[("q", address), ("i", 1), ("i", 1)] for address in (C, A, B)]
    check_bytes("add", lambda: add(*one), [*itertools.chain(*each)])
    mixed(out=Array(C, (1, 8), (3, 1)))
    refused("stride 9 in dimension 0.*multiples of 4", lambda: mixed(out=Array(C, (2, 8), (9, 1))))


@scenario("cutedsl")
def shared_sizes_and_narrow_offsets_are_checked():
    c, a, _ = matrices()
    refused(
        r"3 \(b\) has size 32 in dimension 0, which must equal the size of a in dimension 1",
        lambda: call("matmul", c, a, matrices(k=32)[2]),
    )
    refused("spans 2147483648 elements", lambda: mixed(out=Array(C, (1 << 28, 8))))
    refused(r"\(bias\) must be aligned", lambda: mixed(bias=Array(B + 4, (1,), dtype="int32")))


@scenario("cutile")
def only_the_grid_and_pdl_can_be_set():
    kernel, args = bundle("add"), (*vectors(), 256)
    for launch in (
        kernel[4, 128],
        kernel[4, 1, 64],
        kernel.configure(4, 1, cluster=2),
        kernel.configure(4, 1, cooperative=True),
    ):
        refused(r"Write kernel\[grid, 1\]", lambda launch=launch: launch(*args))
    kernel.configure(lambda c, a, b, tile: -(-c.shape[0] // tile), 1, pdl=True, stream=9)(*args)
    assert (last().grid, last().flags, last().stream) == ((4, 1, 1), (0, 1), 9)
    with pytest.raises(ValueError, match="grid is 70000 in y"):
        kernel[(1, 70000), 1](*args)
    kernel[2**24 - 1, 1](*args)
    refused("limit is 16777215", lambda: kernel[2**24, 1](*args))
    refused(r"\(TILE\) must be 256", lambda: kernel[1, 1](*vectors(), 128))


@scenario("cutile")
def arrays_may_overlap_only_as_the_examples_did():
    c, a, b = vectors()
    add(c, a, a)  # neither is written
    add(c, Array(C + 4000, (1000,)), b)
    refused(r"2 \(a\) overlaps c", lambda: add(c, Array(C + 3984, (1000,)), b))
    refused(r"3 \(b\) overlaps c", lambda: add(c, a, Array(C - 3984, (1000,))))
    call("in_place", c, c, b, 256)
    call("in_place", c, a, b, 256)
    refused(r"3 \(b\) overlaps c", lambda: call("in_place", c, a, c, 256))


@scenario("cutile")
def what_is_accepted_has_no_written_element_twice():
    launch, chance, outcomes = bundle("any_layout")[1, 1], random.Random(0), set()

    def drawn():
        shape, strides = ([chance.randrange(n) for _ in range(2)] for n in (4, 9))
        start = chance.randrange(30)
        places = [start + np.dot(at, strides) for at in itertools.product(*map(range, shape))]
        return Array(A + 2 * start, shape, strides, "int16"), places

    for _ in range(2000):
        (out, written), (x, read) = drawn(), drawn()
        interleaved = (
            bool(written and read) and min(written) <= max(read) and min(read) <= max(written)
        )
        try:
            launch(out, x)
            outcomes.add("accepted")
            assert len(set(written)) == len(written) and not interleaved
        except ValueError as error:
            outcomes.add(kind := "overlaps" if "overlaps" in str(error) else "shares")
            # Rows that interleave without meeting are refused too, as cuTile's own check has it.
            assert interleaved if kind == "overlaps" else sorted(set(written)) != written
    assert len(outcomes) == 3


@scenario()
def each_thread_gets_its_own_refusal():
    c, _, b = vectors()
    function = bundle("add")
    launch, rest = (function[1, 1], [256]) if language == "cutile" else (function, [])

    def attempt(stride):
        with pytest.raises(REFUSED[language], match=f"has stride {stride} in"):
            launch(c, Array(A, (9,), (stride,)), b, *rest)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(attempt, range(2, 400)))


def main():
    global folder, language
    folder, language = Path(sys.argv[3]), sys.argv[4]
    sys.modules.update(dict.fromkeys(["cuda.tile", "cutlass"]))  # importing either now fails
    driver.main(SCENARIOS[language])
