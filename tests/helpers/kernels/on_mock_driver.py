"""Launches on driver.cpp, in a process of its own. Prints each scenario's traceback, or ""."""

import ctypes
import functools
import json
import struct
import sys
import tempfile
import threading
import traceback
import types

import numpy as np
import pytest

import jitcu
from jitcu_cuda import tensor_map

SOURCE = r"""
#include <cuda_fp16.h>
#include <jitcu/ops.h>
struct Pair { int a; double b; };
struct alignas(64) Map { char bytes[128]; };
extern "C" __global__ void one(float* x) {}
__global__ void none() {}
__global__ void mixed(jc::View<const float, 2> v, char c, half h, Pair p, int64_t n, bool b, const float* q) {}
__global__ void mapped(const __grid_constant__ Map map) {}
"""
SCENARIOS = []
mock = None


class Array:
    """What the backend reads of a CuPy array."""

    __module__ = "cupy"

    def __init__(self, shape=(4,), dtype="float32", device=0, address=0x7000_0000_1000):
        like = np.empty(shape, dtype)
        self.shape, self.strides, self.dtype = shape, like.strides, like.dtype
        self.itemsize = like.itemsize
        self.data = types.SimpleNamespace(ptr=address, device_id=device)


def load(name="mock", arches="90 compute_80", **kwargs):
    return jitcu.load_kernels(name, SOURCE, backend="cuda", arches=arches, **kwargs)


def number(name):
    return ctypes.c_int.in_dll(mock, name)


def text(name):
    return ctypes.string_at(ctypes.addressof(number(name))).decode()


def last():
    seen = tuple((ctypes.c_longlong * 14).in_dll(mock, "last"))
    names = ("shared", "stream", "device")
    return types.SimpleNamespace(
        grid=seen[:3],
        block=seen[3:6],
        cluster=seen[9:12],
        flags=seen[12:],
        **dict(zip(names, seen[6:9], strict=True)),
    )


def arguments_of(launch, sizes):
    table = (ctypes.c_int * 64).in_dll(mock, "argument_sizes")
    table[: len(sizes)] = sizes
    try:
        launch()
    finally:
        table[:] = [0] * 64
    return ctypes.string_at(ctypes.addressof(number("last_arguments")), sum(sizes))


def scenario(function):
    SCENARIOS.append(function)
    return function


@scenario
def a_first_launch_without_arrays_or_a_context():
    load().none[1, 1]()
    assert (last().device, text("last_name"), mock.context_depth()) == (0, "_Z4nonev", 0)


@scenario
def the_shape_and_the_current_stream_arrive():
    load().one[(2, 3), [4, 5, np.int64(6)], 64](Array())
    seen = last()
    assert (seen.grid, seen.block, seen.shared, seen.stream) == ((2, 3, 1), (4, 5, 6), 64, 500)
    assert (seen.cluster, seen.flags, text("last_name")) == ((0, 0, 0), (0, 0), "one")


@scenario
def the_arguments_have_their_cxx_layout():
    pair = struct.pack("i4xd", 7, 2.5)
    launch = load().mixed[1, 1]
    seen = arguments_of(
        lambda: launch(Array((2, 3)), -3, 1.5, pair, 1 << 40, True, None), [40, 1, 2, 16, 8, 1, 8]
    )
    view = struct.pack("5q", 0x7000_0000_1000, 2, 3, 3, 1)
    assert seen == view + struct.pack("=be", -3, 1.5) + pair + struct.pack("=q?q", 1 << 40, True, 0)


class Described:
    """An array that has only __cuda_array_interface__."""

    def __init__(self, address=0x7000_0000_1000, **changes):
        known = {"shape": (2, 3), "typestr": "<f4", "data": (address, False), "version": 3}
        self.__cuda_array_interface__ = known | changes


@scenario
def an_array_interface_gives_its_layout_device_and_stream():
    mod, rest = load(), (0, 0, bytes(16), 0, False)
    for strides, expected in ((None, (3, 1)), ((4, 8), (1, 2))):
        launch = functools.partial(mod.mixed[1, 1], Described(strides=strides), *rest, None)
        assert arguments_of(launch, [40]) == struct.pack("5q", 0x7000_0000_1000, 2, 3, *expected)
    for stream, handle in ((None, 0), (1, 0), (2, 2), (1 << 40, 1 << 40)):
        mod.one[1, 1](Described(0x7100_0000_0000, stream=stream))
        assert (last().device, last().stream) == (1, handle)
    mod.mixed[1, 1](Described(), *rest, Described(stream=77))
    assert last().stream == 77
    with pytest.warns(jitcu.UsageWarning, match=r"mixed\(\): argument 7 .* another stream"):
        mod.mixed[1, 1](Array((2, 3)), *rest, Described(stream=77))
    assert last().stream == 500
    mod.one[1, 1](Described(0, shape=(0,)))


@scenario
def a_bad_array_interface_is_refused():
    one = load().one[1, 1]
    for array, words in (
        (Described(data=(0x7000_0000_1000, True)), "read-only"),
        (Described(mask=Described()), "has a mask"),
        (Described(0x1000), "does not know its address"),
        (Described(typestr=">f4"), "does not know"),
        (Described(strides=(4,)), "cannot be read"),
        (object(), "must be an array"),
    ):
        with pytest.raises((TypeError, ValueError), match=words):
            one(array)


@scenario
def host_memory_is_taken_only_if_all_of_it_is_pinned():
    one, host = load().one[1, 1], np.zeros(8, "f4")
    (ctypes.c_uint64 * 2).in_dll(mock, "pinned")[:] = host.ctypes.data, host.ctypes.data + 16
    assert arguments_of(lambda: one(host[:4]), [8]) == struct.pack("q", host.ctypes.data)
    for outside in (host[:5], host[4:]):
        with pytest.raises(ValueError, match="but the function runs on cuda"):
            one(outside)


@scenario
def each_attribute_arrives():
    one = load().one
    one.configure((4, 2), 32, 16, cluster=(2, 2), cooperative=True, pdl=True, stream=1 << 40)(
        Array()
    )
    seen = last()
    assert (seen.cluster, seen.flags, seen.stream, seen.shared) == ((2, 2, 1), (1, 1), 1 << 40, 16)
    one.configure(1, 1, pdl=True, stream=0)(Array())
    assert (last().cluster, last().flags, last().stream) == ((0, 0, 0), (0, 1), 0)
    for stream in ({"cuda_stream": 9}, {"ptr": 9}, {"__cuda_stream__": lambda: (0, 9)}):
        one.configure(1, 1, cooperative=True, stream=types.SimpleNamespace(**stream))(Array())
        assert (last().flags, last().stream) == ((1, 0), 9)


@scenario
def each_device_loads_its_own_code_once():
    mod, before = load("devices"), number("loads").value
    mock.cuCtxPushCurrent_v2(ctypes.c_void_p(101))
    for device, image in [(0, "cubin"), (1, "ptx")] * 2:
        mod.one[1, 1](Array(device=device))
        assert (last().device, last().stream, text("last_image")) == (device, 500 + device, image)
    load("devices").none[1, 1]()
    assert (last().device, number("loads").value - before, mock.context_depth()) == (1, 2, 1)
    mock.cuCtxPopCurrent_v2(ctypes.byref(ctypes.c_void_p()))
    with pytest.raises(
        jitcu.KernelError, match=r'one\(\): .*sm_90 and this GPU is sm_80.*\["80"\]'
    ):
        load(arches="90").one[1, 1](Array(device=1))


@scenario
def a_launch_stays_in_a_context_of_the_arrays_device():
    one, used = load("contexts").one, ctypes.c_longlong.in_dll(mock, "last_context")
    for current, device, expected in [(200, 0, 200), (100, 0, 100), (200, 1, 101), (201, 1, 201)]:
        mock.cuCtxPushCurrent_v2(ctypes.c_void_p(current))
        one[1, 1, 96 << 10](Array(device=device))
        after = ctypes.c_void_p()
        mock.cuCtxPopCurrent_v2(ctypes.byref(after))
        assert (used.value, after.value, last().shared) == (expected, current, 96 << 10)


@scenario
def threads_race_to_the_first_launch():
    mod, before, depths = load("threads", "90"), number("loads").value, []

    def work():
        mod.one[1, 1](Array())
        depths.append(mock.context_depth())

    threads = [threading.Thread(target=work) for _ in range(8)]
    for step in ("start", "join"):
        for thread in threads:
            getattr(thread, step)()
    assert (depths, number("loads").value - before) == ([0] * 8, 1)


@scenario
def a_first_launch_during_capture_never_fails_in_the_driver():
    mod, failed = load("capture", "90"), number("failed_launches").value
    number("capturing").value = 1
    try:
        mod.one[3, 1, 96 << 10](Array())
    finally:
        number("capturing").value = 0
    assert (last().grid[0], number("failed_launches").value) == (3, failed)


@scenario
def shared_memory_counts_the_static_part():
    one = load().one
    for size in (48 << 10, 96 << 10, 232448 - 1024):
        one[1, 1, size](Array())
        assert last().shared == size
    for size in (232448 - 1023, 1 << 32):
        with pytest.raises(ValueError, match=rf"one\(\): shared_bytes is {size} .* 231424"):
            one[1, 1, size](Array())
    one[1, 1, 8](Array())
    assert last().shared == 8


@scenario
def limits_are_named():
    one, before = load().one, number("launches").value
    for grid, block, cluster, device, message in [
        ((1 << 32) + 1, 1, None, 0, "grid is 4294967297 in x.* 2147483647"),
        ((1, 65536), 1, None, 0, "grid is 65536 in y.* 65535"),
        (1, (1, 1, 65), None, 0, "block is 65 in z.* 64"),
        (1, (32, 32), None, 0, "1024 threads.*registers.* 512"),
        (3, 1, 2, 0, "multiple of the cluster"),
        (2, 1, 2, 1, "need sm_90.*sm_80"),
    ]:
        with pytest.raises(ValueError, match=message):
            one.configure(grid, block, cluster=cluster)(Array(device=device))
    assert (number("launches").value, mock.context_depth()) == (before, 0)


@scenario
def a_driver_error_is_a_kernel_error():
    number("next_status").value = 720
    try:
        with pytest.raises(jitcu.KernelError, match=r"one\(\): MOCK_720: .*smaller grid"):
            load().one[1, 1](Array())
    finally:
        number("next_status").value = 0


@scenario
def a_refused_or_empty_launch_reaches_no_driver():
    mod, before = load(), number("launches").value
    mod.one[(5, 0), 1](Array())
    mod.one[lambda x: 0, 1](Array())
    with pytest.raises(TypeError, match="must have dtype float32"):
        mod.one[1, 1](Array(dtype="int32"))
    with pytest.raises(ValueError, match="earlier argument is on device 0"):
        mod.mixed[1, 1](Array((1, 1)), 0, 0.0, bytes(16), 0, True, Array(device=1))
    assert number("launches").value == before


@scenario
def the_grid_may_follow_the_arguments():
    launch = load().one[lambda x: (x.shape[0], 2), 1]
    for size in (3, 5):
        launch(Array((size,)))
        assert last().grid == (size, 2, 1)


@scenario
def a_bundle_launches():
    with tempfile.TemporaryDirectory() as folder:
        mod = jitcu.load_bundle(jitcu.export(load(), f"{folder}/mock.jitcu"))
    mod.one[77, 1](Array())
    assert (last().grid[0], text("last_name")) == (77, "one")


@scenario
def a_tensor_map_counts_from_the_innermost_dimension():
    array = Array((3, 40, 64), "float16")
    described = tensor_map(array, (1, 8, 32), swizzle=64)
    seen = list((ctypes.c_longlong * 15).in_dll(mock, "last_map"))
    assert seen == [1, 1, array.data.ptr, 64, 0, 32, 1, 40, 128, 8, 1, 3, 5120, 1, 1]
    assert arguments_of(lambda: load().mapped[1, 1](described), [128]) == b"\7" * 128
    for bad, box, swizzle, message in [
        (array, (8, 32), 0, "box of that rank"),
        (array, (1, 8, 4), 0, "rows are a multiple of 16"),
        (array, (1, 257, 8), 0, "1 to 256"),
        (array, (1, 8, 64), 64, "no longer than the swizzle"),
        (Array((4, 5)), (1, 4), 0, "strides that are multiples of 16"),
        (Array(address=8), (4,), 0, "address"),
    ]:
        with pytest.raises(ValueError, match=message):
            tensor_map(bad, box, swizzle=swizzle)
    with pytest.raises(TypeError, match="on a GPU, not ndarray"):
        tensor_map(np.zeros(4), (4,))


def main(scenarios=SCENARIOS):
    global mock
    mock = ctypes.CDLL("libcuda.so.1")
    cuda = types.SimpleNamespace(get_current_stream=lambda d=0: types.SimpleNamespace(ptr=500 + d))
    sys.modules["cupy"] = types.SimpleNamespace(cuda=cuda)
    results = {}
    for function in scenarios:
        try:
            function()
            results[function.__name__] = ""
        except BaseException:
            results[function.__name__] = traceback.format_exc()
    print(json.dumps(results))
