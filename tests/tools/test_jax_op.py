"""jax_op: values under JAX's transformations, for each kind of function and argument, and its errors."""

import ctypes
import functools
import importlib
import re
import sys
import threading

import numpy as np
import pytest
from jax_ops import backend, functions, jax, kernels, like_first, on_cpu, op, same, shaped  # noqa: F401

import jitcu

X = np.arange(5, dtype="float32")


class Wide(ctypes.Structure):
    _fields_ = (("values", ctypes.c_int * 1024),)


def test_eager_and_compiled_calls(jax, backend):
    axpy = op(functions(backend).axpy)
    x = jax.numpy.asarray(X)
    same(axpy(x, x, 2), 3 * X)
    same(axpy(X, None, 0.5), X / 2)
    with jax.disable_jit():
        same(axpy(X.astype("float64"), None, 2), 2 * X)
    same(axpy(x[:0], None, 1), X[:0])
    for outputs in (lambda x, *rest: like_first(x)), (lambda first, second, third: shaped((5,))):
        same(op(functions(backend).axpy, outputs)(a=2, y=x, x=x), 3 * X)
    same(jax.jit(lambda x: axpy(axpy(x + 1, None, 2), x, 3) - 1)(x), 7 * X + 5)
    same(jax.jit(lambda x: jax.lax.fori_loop(0, 3, lambda _, y: axpy(y, x, 2), x))(x), 15 * X)
    assert {device.platform == "cpu" for device in axpy(x, x, 2).devices()} == {backend == "cpu"}


def test_it_runs_in_order_with_xlas_own_work(jax, backend):
    axpy = op(functions(backend).axpy)
    scale = op(kernels(backend).scale[lambda out, x, a: -(-x.size // 256), 256])
    size = 128 if backend == "cpu" else 2048

    @jax.jit
    def chain(m):
        for _ in range(4):
            m = scale(axpy((m @ m).ravel(), None, 1 / size), 0.5).reshape(m.shape) * 2
        return m

    for sign in (1, 0, -1, 0, 1):
        same(chain(jax.numpy.full((size, size), sign, "float32")), abs(sign))


def test_vmap(jax, backend):
    axpy = op(functions(backend).axpy)
    batch = np.arange(30, dtype="float32").reshape(2, 5, 3)
    inner = jax.vmap(lambda x: axpy(x, X, 2), in_axes=1, out_axes=1)
    same(jax.jit(jax.vmap(inner))(batch), 2 * batch + X[:, None])
    assert inner(batch[0, :, :0]).shape == (5, 0)


def test_custom_vjp_under_jit_and_vmap(jax, backend):
    axpy = op(functions(backend).axpy)
    f = jax.custom_vjp(axpy, nondiff_argnums=(2,))
    f.defvjp(lambda x, y, a: (axpy(x, y, a), None), lambda a, _, g: (axpy(g, None, a), g))
    gradient = jax.grad(lambda x: (f(x, x, 2.0) ** 2).sum())
    same(gradient(X), 18 * X)
    same(jax.jit(jax.vmap(gradient))(np.stack([X, -X])), [18 * X, -18 * X])
    with pytest.raises(ValueError, match="cannot be differentiated"):
        jax.grad(lambda x: axpy(x, None, 1).sum())(X)


def test_several_results_and_any_layout(jax, backend):
    edges = op(
        functions(backend).first_row_and_column,
        lambda x: (shaped(x.shape[1:]), shaped(x.shape[:1])),
    )
    matrix = np.arange(6, dtype="float32").reshape(2, 3)
    row, column = jax.jit(lambda m: edges(m.T))(matrix)
    same(row, matrix[:, 0])
    same(column, matrix[0])
    if jax.__version_info__ >= (0, 7):
        layouts = importlib.import_module("jax.experimental.layout")
        sharding = jax.numpy.asarray(matrix).sharding
        by_column = jax.device_put(matrix, layouts.Format(layouts.Layout((1, 0)), sharding))
        same(edges(by_column)[0], matrix[0])


def test_lists_of_arrays(jax, backend):
    negate = op(functions(backend).negate_each, lambda xs: ([like_first(x) for x in xs],))
    xs = [X[: n % 5 + 1].reshape(1, -1) + n for n in range(40)]
    (results,) = negate(xs)
    for result, x in zip(results, xs, strict=True):
        same(result, -x)


def test_an_array_in_outputs_gives_the_initial_contents(jax, backend):
    accumulate = functions(backend).accumulate
    same(op(accumulate, lambda x: jax.numpy.ones_like(x))(X), X + 1)
    add_to = op(lambda out, total, x: accumulate(out, x), lambda total, x: total)
    total = jax.numpy.asarray(X)
    same(add_to(total, total), 2 * X)
    same(jax.jit(lambda t: add_to(t, t) + t)(total), 3 * X)
    same(total, X)


def test_static_arguments_of_each_kind(jax, backend):
    report = op(functions(backend).report, lambda *args: shaped((10,), "int32"))
    wide, bfloat = Wide(), jax.numpy.ones((1, 1, 2), "bfloat16")
    wide.values[1023] = 7
    given = report(-3, 2**63, 0.0, True, "four", wide, bfloat, jax.numpy.int32(11))
    same(given, [-3, 2**23, 0, 1, 4, 7, 0, 9, 3, 11])
    # Each of these equals the first call's argument, or is the same object.
    wide.values[1023] = 8
    same(report(-3, 2**63, 0.0, True, "four", wide, bfloat, jax.numpy.int32(11))[5], 8)
    same(report(-3, 2**63, -0.0, True, "four", wide, bfloat, jax.numpy.int32(11))[2], 1)
    with pytest.raises(TypeError, match="must be a bool, not int"):
        report(-3, 2**63, -0.0, 1, "four", wide, bfloat, jax.numpy.int32(11))
    same(report(np.int8(1), 0, 1, False, b"", wide, None, None), [1, 0, 0, 0, 0, 8, 0, -1, -1, -1])


def test_launches(jax, backend):
    module = kernels(backend)
    scale = op(module.scale[lambda out, x, a: -(-x.size // 2), 2])
    same(scale(X, 3), 3 * X)
    same(scale(X[:0], 3), X[:0])
    same(jax.jit(jax.vmap(lambda x: scale(x, 2)))(np.stack([X, -X])), [2 * X, -2 * X])
    same(op(module.reverse[1, 5, 100_000])(X), X[::-1])
    with pytest.raises(Exception, match=r"scale\(\): the block is 2000 in x.* limit is 1024"):
        op(module.scale[1, 2000])(X, 1).block_until_ready()
    with pytest.raises(Exception, match=r"reverse\(\): shared_bytes is 900000 and the limit"):
        op(module.reverse[1, 5, 900_000])(X).block_until_ready()
    same(scale(X, 4), 4 * X)


def test_a_templates_instance_is_chosen_when_it_is_traced(jax, backend):
    add = op(kernels(backend).add[1, 5])
    same(add(X, 0.5), X + 0.5)
    same(op(kernels(backend).add[1, 5], lambda x, *rest: x)(X, value=2), X + 2)
    same(jax.jit(lambda x: add(x, 2**30 + 1))(X.astype("int32")), X.astype("int32") + 2**30 + 1)


def test_a_long_program_follows_its_arrays_and_runs_host_code_each_time(jax, backend):
    """On a GPU, XLA makes a command buffer of so many launches."""
    scale, add_count = op(kernels(backend).scale[1, 5]), op(functions(backend).add_count)

    @jax.jit
    def chain(x):
        for _ in range(10):
            x = scale(x + 1, -1)
        x = add_count(x)
        for _ in range(10):
            x = scale(x, 2)
        return x

    results = [chain(n * X) for n in range(6)]  # each is kept, so that the next has other buffers
    same(results, [1024 * (n * X + n + 1) for n in range(6)])


@pytest.mark.slow
def test_emulated_host_code_and_its_faults(on_cpu):
    source = """
    __global__ void gather(float* out, const float* x, long at) { out[threadIdx.x] = x[at]; }
    extern "C" void run(cudaStream_t s, float* out, const float* x, long at) {
      gather<<<1, 5, 0, s>>>(out, x, at);
      cudaStreamSynchronize(s);
    }"""
    run = op(jitcu.load_ops("gather", source, backend="cpu", toolchain="emulator").run)
    same(run(X, 3), 3)
    with pytest.raises(Exception, match=r"KernelError: run\(\): gather\(\): an illegal"):
        run(X, 2**44).block_until_ready()
    same(run(X, 2), 2)


def test_a_python_function_is_recorded_once(jax, backend):
    lib, module, traces = functions(backend), kernels(backend), []

    def both(out, scratch, x, *, a):
        traces.append(a)
        module.scale[lib.blocks_for(x.size), 32](scratch, x, a)
        lib.axpy(out, scratch, x, a)

    fused = op(both, lambda x, *, a: (like_first(x), like_first(x)))
    for _ in range(2):
        same(fused(X, a=3)[0], 10 * X)
    assert traces == [3]


def test_a_tuned_function_is_tuned_while_tracing(jax, backend, tmp_path):
    module, built = kernels(backend), []

    @jitcu.autotune(
        jitcu.Config.grid(THREADS=[1, 32]),
        reference=lambda out, x, a: out.copy_(a * x),
        cache_path=tmp_path / "tuned.json",
        budget_s=0.1,
    )
    def tuned(out, x, a=2.0, *, THREADS):
        built.append(THREADS)
        # With one thread it leaves most of the result unwritten.
        return lambda out, x, a: module.scale[x.dim(), min(x.size(0), THREADS)](out, x, a)

    scale = op(tuned)
    same(jax.jit(scale)(X), 2 * X)
    assert sorted(built) == [1, 32]
    same(scale(X, a=3.0), 3 * X)
    same(op(lambda out, x: tuned(out, x, 4.0))(X), 4 * X)
    assert len(built) == 2


def test_a_dynamic_candidate_serves_every_traced_length(jax, backend, tmp_path):
    built = []

    @jitcu.autotune([jitcu.Config({})], key=[], dynamic=True, cache_path=tmp_path / "tuned.json")
    def tuned(out, x, a=2.0):
        built.append(len(x))
        return module.scale[lambda out, x, a: -(-x.shape[0] // 32), 32]

    module = kernels(backend)
    for n in (37, 75):
        same(op(tuned)(x := np.arange(n, dtype="float32")), 2 * x)
    assert built == [37]


def test_no_python_runs_in_a_call(jax, on_cpu):
    """The caller keeps the GIL while XLA's threads run the program, so Python in it would never end."""
    axpy, scale = op(functions("cpu").axpy), op(kernels("cpu").scale[1, 5])
    scale(X, 1).block_until_ready()  # the emulator asks once how Ctrl-C is handled

    @jax.jit
    def slow(m, x):
        m = jax.lax.fori_loop(0, 20, lambda _, m: jax.numpy.sin(m @ m), m)
        return scale(axpy(x + m[0, 0], None, 2), 3)

    result = slow(np.zeros((256, 256), "float32"), X)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        for _ in range(2000):
            ctypes.PyDLL(None).usleep(5000)
            if is_done := result.is_ready():
                break
    finally:
        sys.setswitchinterval(interval)
    assert is_done
    same(result, 6 * X)


@pytest.mark.skipif(not hasattr(sys, "monitoring"), reason="needs Python 3.12")
def test_no_thread_enters_python_in_a_call(jax, backend):
    """For a GPU, whose programs run in the caller's thread, where the test above sees nothing."""
    axpy, scale = op(functions(backend).axpy), op(kernels(backend).scale[1, 5])
    program, entered = jax.jit(lambda x: scale(axpy(x, None, 2), 3)), []
    program(x := jax.numpy.asarray(X)).block_until_ready()
    monitoring, tool = sys.monitoring, sys.monitoring.OPTIMIZER_ID
    monitoring.use_tool_id(tool, "test")
    monitoring.register_callback(tool, monitoring.events.PY_START, lambda c, _: entered.append(c))
    monitoring.set_events(tool, monitoring.events.PY_START)
    try:
        result = program(x).block_until_ready()
    finally:
        monitoring.set_events(tool, 0)
        monitoring.free_tool_id(tool)
    assert not [code for code in entered if "/jax/" not in code.co_filename]
    same(result, 6 * X)


def test_a_kernels_first_launch_needs_no_python(jax, backend, monkeypatch):
    source = "__global__ void seven(float* out) { *out = 7; }"
    seven = jitcu.load_kernels("seven", source, backend=backend).seven
    monkeypatch.setattr(seven._signature, "recover", None)
    same(op(seven[1, 1, 100_000], lambda: shaped(()))(), 7)


def test_a_failed_check_is_an_error_and_the_op_lives(jax, backend):
    lib = functions(backend)
    with pytest.raises(Exception, match=r"KernelError: axpy\(\): a != 13 CHECK FAILED.*unlucky 13"):
        op(lib.axpy)(X, None, 13).block_until_ready()
    with pytest.raises(Exception, match="dimension 1 is out of range"):
        jax.block_until_ready(op(lib.first_row_and_column, lambda x: (x, x))(X))
    same(op(lib.axpy)(X, None, 12), 12 * X)


def test_64_bits(jax, backend):
    halve = functions(backend).halve
    with pytest.raises(TypeError, match=r"float64, not float32.* only with jax_enable_x64"):
        op(halve)(X.astype("float64"))
    with pytest.raises(TypeError, match="output 1 has dtype float64, which JAX would turn into"):
        op(halve, lambda x: shaped(x.shape, "float64"))(X)
    jax.config.update("jax_enable_x64", True)
    try:
        same(op(halve)(np.array([1 + 2.0**-40])), [0.5 + 2.0**-41])
    finally:
        jax.config.update("jax_enable_x64", False)


def test_subnormals_are_kept_as_in_a_plain_call(on_cpu):
    tiny = np.full(3, 2.0**-126, "float32")
    same(op(functions("cpu").axpy)(tiny, None, 0.5), tiny / 2)


def test_several_devices(jax, on_cpu):
    axpy = op(functions("cpu").axpy)
    devices = jax.devices("cpu")[:2]
    mesh, split = jax.sharding.Mesh(devices, ["d"]), jax.sharding.PartitionSpec("d")
    x = jax.device_put(X[:4], jax.NamedSharding(mesh, split))
    same(jax.jit(lambda x: axpy(x, x, 2))(x), 3 * X[:4])
    on_shards = functools.partial(
        jax.shard_map, lambda x: axpy(x, X[:2], 2), mesh=mesh, in_specs=split
    )
    same(jax.jit(on_shards(out_specs=split))(x), [0, 3, 4, 7])
    with pytest.raises(ValueError, match="replicat"):
        on_shards(out_specs=jax.sharding.PartitionSpec())(x)
    assert axpy(jax.device_put(X, devices[1]), None, 1).devices() == {devices[1]}


def test_threads_trace_and_run_side_by_side(jax, on_cpu):
    axpy, results = functions("cpu").axpy, {}

    def work(a):
        def with_a_plain_call_between(out, x):
            other = threading.Thread(target=axpy, args=(plain := X.copy(), X, None, a))
            other.start()
            other.join()
            results[-a] = plain
            axpy(out, x, None, a)

        x = jax.device_put(X, jax.devices("cpu")[0])
        results[a] = op(with_a_plain_call_between)(x)

    threads = [threading.Thread(target=work, args=(a,)) for a in (1, 2, 3)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    assert {a: r.tolist() for a, r in results.items()} == {
        sign * a: (a * X).tolist() for a in (1, 2, 3) for sign in (1, -1)
    }


@pytest.mark.gpu
@pytest.mark.parametrize("backend", ["cuda"], indirect=True)
def test_an_op_on_the_wrong_platform(jax, backend):
    with pytest.raises(Exception, match="loaded for the CPU, but JAX runs it on an accelerator"):
        op(functions("cpu").axpy)(X, None, 1).block_until_ready()
    on_host = jax.device_put(X, jax.devices("cpu")[0])
    with pytest.raises(Exception, match="loaded for an accelerator, but JAX runs it on the CPU"):
        op(functions("cuda").axpy)(on_host, None, 1).block_until_ready()


def test_without_strict_an_input_may_be_passed_as_writable(on_cpu):
    same(op(functions("cpu", strict=False).copy)(X), X)


def test_refusals(jax, on_cpu):
    lib, module, kept = functions("cpu"), kernels("cpu"), []
    axpy = op(lib.axpy)
    symbolic = shaped(jax.export.symbolic_shape("n"))
    cases = [
        (lambda: op(module.scale), "Give jax_op a launch, such as scale[grid, block]"),
        (lambda: op(lib), "function must be callable, not Library"),
        (lambda: op(lib.axpy, shaped((1,))), "outputs must be callable, not ShapeDtypeStruct"),
        (
            lambda: op(lib.axpy, lambda *a: (5,))(X, X, 1),
            "outputs must return a jax.ShapeDtypeStruct",
        ),
        (lambda: op(lib.axpy, lambda *a: None)(X, X, 1), "or a tuple of them, not None"),
        (lambda: axpy(X, X), "The op passes 1 of them itself"),
        (
            lambda: axpy(X, X.astype("int32"), 1),
            "(const float* y) must have dtype float32, not int32",
        ),
        (lambda: axpy(X, X.astype(jax.numpy.int4), 1), "has dtype int4, which jitcu does not know"),
        (lambda: axpy(X, jax.random.key(0), 1), "has dtype key<fry>, which jitcu does not know"),
        (lambda: axpy(X[None], X, 1), "must have rank 1, not 2"),
        (lambda: axpy(X, X, 1e300), "(float a) is out of range"),
        (lambda: jax.jit(axpy)(X, X, 1.0), "name it in static_argnums"),
        (
            lambda: jax.jit(op(module.scale[lambda out, x, a: a + 1, 5]))(X, 1),
            "and 'int'. A JAX op knows only the shape and dtype of a traced value",
        ),
        (lambda: jax.eval_shape(lambda x: axpy(x, x, 1), symbolic), "needs fixed shapes"),
        (lambda: op(lib.copy)(X), "argument 2 (Tensor& x) counts as written, and is an input"),
        (lambda: op(lib.writes_nothing)(X), "never writes output 1"),
        (lambda: op(lib.returns_a_status)(X), "the number that it returns would be lost"),
        (
            lambda: op(lib.takes_an_address)(X, 4096),
            "(const void* address) is an address or an array",
        ),
        (lambda: op(lambda out, x: lib.axpy(out, x, X, 1))(X), "array that XLA does not know of"),
        (lambda: op(module.scale.configure(1, 5, stream=0))(X, 1), "Remove stream="),
        (
            lambda: jax.jit(lambda x: lib.axpy(X.copy(), x, None, 1))(X),
            "Call the function through jitcu.jax_op",
        ),
        (lambda: op(lambda out, x: kept.append(x))(X), "passed the op's arrays to no function"),
        (lambda: lib.axpy(X.copy(), kept[0], None, 1), "an op that this thread is not tracing"),
    ]
    for call, message in cases:
        with pytest.raises((TypeError, ValueError, OverflowError), match=re.escape(message)):
            call()
    same(axpy(X, X, 1), 2 * X)
