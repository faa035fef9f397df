"""A faulty kernel on the CPU ends in an error that says where, and the process goes on."""

import math
import os
import re
import signal
import struct

import numpy as np
import pytest
import torch
from emulated import HERE, load
from support import run_python, start_python

import jitcu
from jitcu import KernelError

LINES = (HERE / "bugs.cu").read_text().splitlines()


def line(label):
    """How an error quotes the line with that comment."""
    ((number, text),) = [
        (n, text) for n, text in enumerate(LINES, 1) if text.endswith(f"// {label}")
    ]
    return re.escape(f"bugs.cu:{number}\n{number:5} | {text}")


def ints(count=256):
    return torch.zeros(count, dtype=torch.int32)


@pytest.fixture(params=["cpu", "shuffled"])
def mod(request):
    return load(request.param, "bugs.cu")


@pytest.fixture(params=["cpu", "clang"])
def debug(request):
    return load(request.param, "bugs.cu", options="--debug")


@pytest.mark.parametrize("absent", [0, 37, 63])
def test_a_barrier_that_a_thread_skips(mod, absent):
    where = rf"skips\(\): block \(1, 2, 0\), thread \({absent % 8}, {absent // 8}, 0\): it ended"
    with pytest.raises(
        KernelError, match=rf"(?s){where}.* 63 of the block's 64.*{line('skipped')}"
    ):
        mod.skips[(3, 40), (8, 8)](x := ints(), absent)
    assert x._version == 1
    mod.skips[(3, 40), (8, 8)](x := ints(), -1)
    assert x[0] == 120 * 64


def test_two_barriers_for_one_block(mod):
    with pytest.raises(
        KernelError, match=rf"(?s)thread \(40, 0, 0\): it never reaches.*{line('left')}"
    ):
        mod.forks[1, 64](ints())


def test_both_pass_under_a_gpus_own_rule():
    mod, x, y = load("cpu", "bugs.cu", strict_barriers=False), ints(), ints()
    mod.skips[(3, 3), (8, 8)](x, 5)
    mod.forks[1, 64](y)
    assert x[0] == 9 * 64 - 1 and y[:64].tolist() == [2] * 40 + [1] * 24


@pytest.mark.parametrize(
    "case, message",
    [
        (0, rf"thread \(16, 0, 0\): it never reaches the warp.*at the barrier.*{line('half')}"),
        (1, rf"thread \(16, 0, 0\): it never .* with the mask 0xffff0001.*{line('half')}"),
        (2, rf"leaves out the thread's own lane.*{line('own lane')}"),
        (3, rf"width of a shuffle.*{line('width')}"),
    ],
)
def test_a_misused_warp_operation(mod, case, message):
    with pytest.raises(KernelError, match=f"(?s){message}"):
        mod.warps[1, 32](ints(), case)


def test_a_misused_grid_barrier(mod):
    with pytest.raises(KernelError, match="cooperative=True"):
        mod.grid[2, 4](-1)
    with pytest.raises(KernelError, match="grid barrier that another block never reaches"):
        mod.grid.configure(6, 4, cooperative=True)(3)
    with pytest.raises(KernelError, match=r"at most 264 .* smaller grid"):
        mod.grid.configure(265, 1024, cooperative=True)(-1)


def test_a_wait_that_cannot_end():
    message = rf"(?s)thread \(3, 0, 0\): it waits for a write that never.*{line('too late')}"
    with pytest.raises(KernelError, match=message):
        load("cpu", "bugs.cu").waits[4, 8](ints())


def test_a_long_wait_that_changes_only_memory_ends():
    load("cpu", "bugs.cu").patient[1, 1](x := torch.zeros(2, dtype=torch.int64), 3 * 10**9)
    assert x[1] > 1000


def test_shared_memory_starts_poisoned_in_every_block(mod):
    x = torch.zeros(5, 4)
    mod.unwritten[5, 1, 4](x)
    assert x[:, :2].isnan().all() and x[:, 2:].tolist() == [[-1, 1]] * 5


def test_a_seed_shows_a_missing_barrier_and_repeats():
    def run(way, **more):
        load(way, "bugs.cu", **more).racy[3, 64](x := ints(192))
        return x.tolist()

    right = [0, *range(63)] * 3
    assert run("cpu") == right  # in order, each thread's neighbour has already run
    assert right != run("shuffled") == run("shuffled") != run("cpu", shuffle_seed=0)
    assert all(value in (-1, wanted) for value, wanted in zip(run("shuffled"), right, strict=True))
    assert run("shuffled")[:64] != run("shuffled")[64:128]


def test_assert_trap_and_check(mod):
    where = r"block \(7, 0, 0\), thread \(3, 0, 0\): "
    for case, message in enumerate(
        [
            rf"assertion `i % 1000 != 227` failed.*{line('assert')}",
            rf"it called __trap\(\).*{line('trap')}",
            "i != 227 CHECK FAILED",
        ]
    ):
        with pytest.raises(KernelError, match=f"(?s){where}{message}"):
            mod.stops[500, 32](case)


@pytest.mark.parametrize(
    "case, message",
    [(0, "illegal or misaligned"), (1, "stack of 8 MiB overflowed"), (2, "divided by zero")],
)
def test_a_fault_ends_only_the_launch(mod, case, message):
    if case == 2 and os.uname().machine != "x86_64":
        pytest.skip("only x86 traps")
    for blocks in (1, 64):
        with pytest.raises(KernelError, match=message):
            mod.faults[blocks, 2](ints(), None, case)
    mod.racy[1, 1](x := ints() + 1)
    assert x[0] == 0


def test_only_a_fault_outside_a_kernel_ends_the_process_as_faulthandler_comes_and_goes():
    code = """
        import ctypes, faulthandler, sys, numpy, jitcu
        mod = jitcu.load_kernels("bugs", sys.argv[1], backend="cpu")
        for change in (faulthandler.enable, faulthandler.disable, faulthandler.enable):
            change()
            try:
                mod.faults[1, 1](numpy.zeros(1, "i"), None, 0)
            except jitcu.KernelError:
                print("lives", flush=True)
        ctypes.string_at(8)
    """
    with start_python(code, HERE / "bugs.cu") as child:
        printed, errors = child.communicate(timeout=200)
    assert printed.split() == ["lives"] * 3 and errors.count("Segmentation fault") == 1
    assert child.returncode == -signal.SIGSEGV


@pytest.mark.parametrize(
    "case, index, message",
    [
        (0, 8, "write of 4 bytes at offset 32 is outside argument 1, which has 32 bytes"),
        (1, -1, "read of 4 bytes at offset -4 is outside argument 1"),
        (1, 1 << 30, "read of 4 bytes at 0x[0-9a-f]+ is outside every argument"),
        (2, 8, "write of 4 bytes at offset 32 is outside argument 1"),
        (3, 3, "read of 4 bytes at offset -20 is outside argument 2, which has 52 bytes"),
        (
            4,
            4,
            "write of 4 bytes at offset 16 is outside the shared variable `\\w+`, which has 16 bytes",
        ),
        (5, 2, "write of 4 bytes at offset 8 is outside the dynamic shared memory"),
        (6, 9, "write of 36 bytes at offset 0 is outside argument 1"),
        (7, 2, "read of 16 bytes at offset 32 is outside argument 1"),
        (8, 1, "a misaligned access"),
        (9, 32, "a shift by"),
        (10, 8, "out of range is cast"),
        (11, 2, "outside"),
    ],
)
@pytest.mark.filterwarnings("ignore:A read of offset 0 of the shared variable `second`")
def test_debug_reports_an_access_with_its_line(debug, case, index, message):
    room = ints(64)
    view = np.zeros((4, 5), np.int32)[:3, :3][::-1]
    with pytest.raises(KernelError, match=rf"(?s)thread \(1, 0, 0\): .*{message}.*{line(case)}"):
        debug.reaches[1, 2, 8](room[16:24], view, case, index)
    assert not room.any()
    debug.reaches[1, 2, 8](room[16:24], view, case, 0)


def test_debug_knows_none_and_allows_bare_addresses(debug):
    with pytest.raises(KernelError, match=r"outside argument 2, which is null"):
        debug.faults[1, 1](ints(), None, 0)
    a, b, c, out = ints() + 1, ints() + 2, ints() + 4, ints(1)
    table = torch.tensor([b.data_ptr()])
    debug.indirect[1, 1](out, a.data_ptr(), table, struct.pack("P", c.data_ptr()), 0)
    assert out.item() == 7
    with pytest.raises(KernelError, match="outside argument 1"):
        debug.indirect[1, 1](out, a.data_ptr(), table, struct.pack("P", c.data_ptr()), 1)


def test_debug_has_the_line_in_a_bundle_whose_cache_is_gone(tmp_path):
    bundle = jitcu.export(load("cpu", "bugs.cu", options="--debug"), tmp_path / "bugs.jitcu")
    code = """
        import os, shutil, sys, numpy, jitcu
        mod = jitcu.load_bundle(sys.argv[1])
        shutil.rmtree(os.environ["JITCU_CACHE_DIR"])
        try:
            mod.reaches[1, 2](numpy.zeros(8, "i"), numpy.zeros((1, 1), "i"), 0, 8)
        except jitcu.KernelError as error:
            print(error)
    """
    env = {"JITCU_CACHE_DIR": tmp_path / "cache", "CXX": "/no/compiler"}
    assert re.search(line(0), run_python(code, bundle, env=env))


def test_too_much_shared_memory_in_all(mod):
    with pytest.raises(KernelError, match=r"come to 232\d+ bytes, and a block's limit is 232448"):
        mod.unwritten[1, 1, 227 << 10](x := torch.zeros(4))
    mod.unwritten[1, 1, 226 << 10](x)
    assert math.isnan(x[0])
