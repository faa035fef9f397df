"""Turns a function, a launch or a tuned function into a custom call of XLA."""

import contextlib
import functools
import inspect
import numbers
from collections.abc import Callable, Sequence
from typing import Any

try:
    import jax
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        'jax_op needs JAX. Install it with pip install "jitcu[jax]".', name=error.name
    ) from error

from jitcu._jax import platforms
from jitcu._jax.outputs import Outputs
from jitcu._jax.plan import write_plan
from jitcu._jax.recording import Recording
from jitcu._jax.static import Static, is_array
from jitcu_core import _native
from jitcu_core._call import compiled_code


def make_op(function: Callable[..., Any], outputs: Callable[..., Any]) -> Callable[..., Any]:
    if isinstance(function, _native.Kernel):
        name = function.__name__
        raise TypeError(f"{name} is a kernel. Give jax_op a launch, such as {name}[grid, block].")
    if inspect.isbuiltin(function) and hasattr(function.__self__, "overloads"):
        raise TypeError(
            f"{function.__name__}() belongs to a torch extension, and takes only torch's tensors. "
            "Load its kernel with load_kernels, or a function on jc::Tensor with load_ops."
        )
    for name, value in (("function", function), ("outputs", outputs)):
        if not callable(value):
            raise TypeError(f"jax_op: {name} must be callable, not {type(value).__name__}.")
    code = compiled_code(function) or function
    name = getattr(code, "__name__", type(code).__name__)
    platforms.register_handlers()
    if isinstance(code, _native.Function | _native.Kernel):
        platforms.platform_of(code._signature.backend)
        if not code._signature.is_template:
            platforms.offer(code)  # so that an exported program finds it without a trace
    describer = Outputs(name, code, outputs)

    def traced(rest: Static, *arrays: Any) -> Any:
        return _trace(name, function, describer, rest, list(map(jax.numpy.asarray, arrays)))

    traced.__name__ = name
    compiled = jax.jit(traced, static_argnums=0)

    def op(*args: Any, **kwargs: Any) -> Any:
        leaves, tree = jax.tree.flatten((args, kwargs))
        arrays = [leaf for leaf in leaves if is_array(leaf)]
        rest = Static(tree, leaves)
        # An eager call is compiled once. Inside a trace, `outputs` may use that trace's values.
        if rest.key is None or any(isinstance(array, jax.core.Tracer) for array in arrays):
            return traced(rest, *arrays)
        return compiled(rest, *arrays)

    op.__name__ = op.__qualname__ = name
    op.__doc__ = getattr(code, "__doc__", None)
    with contextlib.suppress(ValueError):
        op.__signature__ = inspect.signature(outputs)  # type: ignore[attr-defined]
    return op


def _trace(
    name: str,
    function: Callable[..., Any],
    outputs: Outputs,
    rest: Static,
    arrays: Sequence[Any],
) -> Any:
    args, kwargs = rest.fill(arrays)
    fills = outputs.are_filled
    results, tree = jax.tree.flatten(outputs.describe(args, kwargs))
    initial = {n: jax.numpy.asarray(x) for n, x in enumerate(results) if fills and is_array(x)}
    operands = [*arrays, *initial.values()]
    for each in (*operands, *results):
        if not all(isinstance(size, numbers.Integral) for size in each.shape):
            raise TypeError(f"{name}(): a JAX op needs fixed shapes, and got {each.shape}.")
    results = [jax.ShapeDtypeStruct(each.shape, each.dtype) for each in results]

    recording = Recording(operands, results, is_filled=fills)
    args, kwargs = rest.fill(recording.arrays)
    traced = recording.arrays[len(operands) :]
    leading = tree.unflatten(traced) if fills else ()
    leading = leading if isinstance(leading, tuple | list) else [leading]
    call = functools.partial(function, *leading, *args, **kwargs)
    try:
        returned = _native.call_recorded(recording, call)
    except TypeError as error:
        _add_advice(error, len(leading))
        raise
    if recording.backend is None:
        raise TypeError(
            f"{name}() passed the op's arrays to no function from load_ops or kernel from "
            "load_kernels, and a JAX op can run nothing else."
        )
    if not fills and jax.tree.leaves(returned) != traced:
        raise TypeError(
            f"{name}() must return the arrays of one loaded function as they are, since outputs takes "
            "all its parameters. If it writes its results, leave those out of the parameters of outputs."
        )
    for index, result in enumerate(results):
        if result.size and index not in initial and len(operands) + index not in recording.written:
            raise ValueError(
                f"{name}() never writes output {index + 1}. The outputs fill its first parameters, "
                "which must not be const."
            )

    platform = platforms.platform_of(recording.backend)
    platforms.load_on_devices(recording.steps, platform)
    call = jax.ffi.ffi_call(
        platforms.target_for(recording.steps, platform),
        results,
        vmap_method="sequential",
        input_output_aliases=dict(enumerate(initial, len(arrays))),
    )
    plan = write_plan(recording.steps, recording.buffers, on_host=platform == "cpu")
    return tree.unflatten(_vary_like(call(*operands, name=name, plan=plan), operands))


def _vary_like(results: Sequence[Any], operands: Sequence[Any]) -> Sequence[Any]:
    """Inside shard_map, a result differs between the devices wherever an operand does."""
    axes = _varying_axes(operands) - _varying_axes(results)
    if not axes:
        return results
    cast = (
        functools.partial(jax.lax.pcast, to="varying")
        if hasattr(jax.lax, "pcast")
        else jax.lax.pvary
    )
    return [cast(each, tuple(sorted(axes, key=str))) for each in results]


def _varying_axes(arrays: Sequence[Any]) -> set[Any]:
    types = map(jax.typeof, arrays)
    return set().union(
        *(t.manual_axis_type.varying if hasattr(t, "manual_axis_type") else t.vma for t in types)
    )


def _add_advice(error: TypeError, leading: int) -> None:
    """The dispatcher's messages are about a plain call, whose causes are others."""
    message = str(error)
    wanted, _, given = message.partition(", not ")
    if given.startswith(("TracedArray", "TracedTensor")):
        message += (
            " In a JAX op such a value is static: name it in static_argnums or nondiff_argnums, or "
            "have the function read it from an array, as through a const float*."
        )
    elif "must have dtype" in wanted and wanted.endswith(("64", "128")):
        message += (
            "" if jax.config.jax_enable_x64 else " JAX has that dtype only with jax_enable_x64."
        )
    elif " and got " in message:
        message += f" The op passes {leading} of them itself, from outputs."
    elif "TracedArray" in message or "TracedTensor" in message:
        # Python's own error, as from a grid function that computes with a traced number.
        message = message.rstrip(".") + (
            ". A JAX op knows only the shape and dtype of a traced value. If that is a number, name "
            "it in static_argnums or nondiff_argnums."
        )
    else:
        return
    error.args = (message,)
