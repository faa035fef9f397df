"""CuTe DSL functions that use jitcu_cuda.cutedsl. test_cutedsl_tools.py checks what they do."""

import itertools
import warnings

import cutlass
import torch
from cuda.bindings.driver import CUstream
from cutedsl_softmax import load_softmax  # noqa: F401
from cutlass import cute

from jitcu_cuda import cutedsl
from jitcu_cuda.cutedsl import Tracer, print_from
from tile_languages import load, meta
from tile_languages.tool_cases import HOST_CASES, MATH_CASES, ODD_NAME

ON = {"JC_ENABLE_PROFILER": 1}


class Pipeline:
    """The DSL does not know that a loop which calls `wait` uses the tracer."""

    def __init__(self, tracer):
        self.tracer = tracer


def wait(pipeline):
    with pipeline.tracer.scope("wait"):
        cute.arch.nanosleep(sleep_time=100)


@cute.kernel
def scopes_kernel(out: cute.Pointer, trace: cute.Pointer, steps, lanes):
    tracer = Tracer(trace)
    pipeline, thread = Pipeline(tracer), cute.arch.linear_thread_idx()
    with tracer.scope("all"):
        for step in range(steps):
            tracer.enter("step")
            if (step + thread // 32) % 2 == 1:
                tracer.instant(ODD_NAME)
            else:
                wait(pipeline)
            tracer.exit("step")
        left = steps
        while left > 0:
            wait(pipeline)
            left -= 2
        if thread % 32 == 1:
            tracer.instant("not the first lane")
    cute.make_tensor(out, 1024)[thread] = thread + steps
    if thread % 32 < lanes:
        tracer.flush()


@cute.kernel
def flushes_kernel(out: cute.Pointer, trace: cute.Pointer, steps, lanes):
    """It flushes in a loop, from rings that lie between two other allocations."""
    smem, thread = cutlass.memory.SmemAllocator(), cute.arch.linear_thread_idx()
    before = smem.allocate_tensor(cutlass.Int32, 1025)
    tracer = Tracer(trace, smem, records=64)
    after = smem.allocate_tensor(cutlass.Int32, 1024)
    before[thread + 1], after[thread] = thread, steps
    for _ in range(steps):
        if thread % 32 < lanes:
            tracer.flush()
        with tracer.scope("named after the flush"):
            tracer.instant("")
    cute.arch.sync_threads()
    cute.make_tensor(out, 1024)[thread] = before[thread + 1] + after[thread]


@cute.jit
def traced(
    out: cute.Pointer, trace: cute.Pointer, steps, lanes, flushes, blocks, x, y, stream: CUstream
):
    shape = {"grid": (blocks, 2, 1), "block": (x, y, 1), "stream": stream}
    if flushes:
        flushes_kernel(out, trace, steps, lanes).launch(**shape)
    else:
        scopes_kernel(out, trace, steps, lanes).launch(**shape)


@cute.kernel
def records_kernel(cycles, rounds, trace):
    """16 records a round, with nothing between them to hide their cost."""
    tracer = Tracer(trace)
    started = cute.arch.clock64()
    for _round in cutlass.range(rounds, unroll=1):
        for _ in cutlass.range_constexpr(4):
            with tracer.scope("outer"), tracer.scope("inner"):
                pass
    elapsed = cute.arch.clock64() - started
    if cute.arch.thread_idx()[0] == 0:
        cycles[0] = elapsed
    tracer.flush()


@cute.jit
def records(cycles, rounds, trace, threads, stream: CUstream):
    launch = records_kernel(cycles, rounds, trace).launch
    launch(grid=(1, 1, 1), block=(threads, 1, 1), stream=stream)


def evaluate(out, x, i, cases):
    """Row i of `out` gets each case of x[i]: as a scalar, and as both elements of a TensorSSA."""
    row = cute.make_tensor(out + 3 * len(cases) * i, 3 * len(cases))
    slots = itertools.count()
    for name, dtype, fast in cases:
        function, kind = getattr(cutedsl, name), getattr(cutlass, dtype)
        value = cute.make_tensor(x + i, 1)[0].to(kind)
        scalar = function(value, fast=fast)
        pair = function(cute.full((1, 2), value, kind), fast=fast)
        assert (scalar.dtype, pair.dtype, pair.shape) == (kind, kind, (1, 2))
        for result in (scalar, kind(pair[0]), kind(pair[1])):
            row[next(slots)] = result.to(cutlass.Float64)


@cute.kernel
def math_kernel(out: cute.Pointer, x: cute.Pointer):
    evaluate(out, x, cute.arch.block_idx()[0], MATH_CASES)


@cute.jit
def math(out: cute.Pointer, x: cute.Pointer, count, stream: CUstream):
    math_kernel(out, x).launch(grid=(count, 1, 1), block=(1, 1, 1), stream=stream)


@cute.jit
def math_on_host(out: cute.Pointer, x: cute.Pointer, count):
    for i in range(count):
        evaluate(out, x, i, HOST_CASES)


@cute.jit
def show(x, thread, tid, bid):
    """tool_cases.PRINTED is what this prints for the thread whose number is 7."""
    corner = cute.make_tensor(x.iterator, cute.make_layout((2, 3), stride=(1, 2)))
    halves = cute.make_rmem_tensor(((2, 1), 3), cutlass.Float16)
    halves.store(corner.load().reshape(halves.shape).to(cutlass.Float16))
    print_from("100% {sure}", tid, bid)
    print_from(-thread, tid, bid)
    print_from(cutlass.Uint64(0) - 1, tid, bid)
    print_from(x[1, 0] / 7, tid, bid)
    print_from(cutlass.Float64(thread) / 3, tid, bid)
    print_from(thread == 7, tid, bid)
    print_from(("x", (thread, x[0, 1] / 2)), tid, bid)
    print_from(corner.layout, tid, bid)
    print_from(("both", corner, halves.load()), tid, bid)
    print_from(corner[None, 1].load() > 2, tid, bid)
    print_from(cutedsl.exp2(corner[1, None].load().to_vector()), tid, bid)
    print_from(cute.make_tensor(x.iterator, cute.make_layout((2, 1, 2))), tid, bid)
    print_from(cute.make_identity_tensor((1, 2)), tid, bid)
    print_from(x, tid, bid)


@cute.kernel
def print_kernel(x, tid, bid):
    show(x, cute.arch.linear_thread_idx(), tid, bid)


@cute.jit
def printing(x, tid, bid, stream: CUstream):
    print_kernel(x, tid, bid).launch(grid=(2, 2, 2), block=(2, 3, 4), stream=stream)


def _load_with_any_block(function, *examples, **options):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Dynamic variable in block size")
        return load("cutedsl", function, *examples, name=function.__name__, defines=ON, **options)


def load_traced(**options):
    arrays = meta(dtype=torch.int32), meta(dtype=torch.uint8)
    return _load_with_any_block(traced, *arrays, 1, 1, True, 1, 1, 1, **options)


def load_records(**options):
    examples = meta(dtype=torch.int64), 1, meta(dtype=torch.uint8), 1
    return _load_with_any_block(records, *examples, **options)


def load_math(**options):
    return load("cutedsl", math, meta(dtype=torch.float64), meta(), 1, name="math", **options)


def load_printing(**options):
    return load("cutedsl", printing, meta(41, 41), 1, 1, name="printing", **options)
