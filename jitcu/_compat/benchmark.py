"""The original jitcu's `benchmark`, which `jitcu.benchmark` offers."""

from collections.abc import Callable
from typing import Any

import torch

from jitcu._measuring.arguments import copy_result
from jitcu._measuring.checks import check_amount, check_callable
from jitcu._measuring.closeness import difference_at_scale, tensors_in
from jitcu._measuring.contest import Contest
from jitcu._measuring.devices import find_place
from jitcu._measuring.measurement import Measurement
from jitcu_core._system import is_enabled


def benchmark(
    tag: str,
    fn: Callable[[], Any],
    fn_ref: Callable[[], Any] | None,
    verify_fn: Callable[[Any, Any], object] | None = None,
    flops: float | None = None,
    byte: float | None = None,
    return_type: str = "compute",
) -> float | None:
    """Times `fn()` and prints a line that starts with `tag`, as the original jitcu did.

    It returns the milliseconds if `return_type` is `"time"`, the TFLOPS/s from `flops` if it is
    `"compute"`, and the GB/s from `byte` if it is `"memory"`. A rate is `None` without its count.

    With `verify=1` in the environment, it first compares `fn()` with `fn_ref()`, through
    `verify_fn(output, expected)` if that is given, and otherwise raises `AssertionError` if they
    differ. With `once=1`, it calls `fn` only once, for use under a profiler.
    """
    members = {"time": "ms", "compute": "tflops", "memory": "gbps"}
    if return_type not in members:
        raise ValueError(f"return_type must be one of {', '.join(members)}, not {return_type!r}.")
    verify, once = is_enabled("verify"), is_enabled("once")
    check_callable("fn", fn)
    check_callable("fn_ref", fn_ref, optional=not verify)
    check_amount("flops", flops)
    check_amount("byte", byte)

    backend, outputs = find_place(None).backend, []
    backend.synchronize()
    samples: tuple[float, ...] = (1e3 * backend.time_call(lambda: outputs.append(fn())),)
    if verify and fn_ref and verify_fn:
        verify_fn(outputs[0], fn_ref())
    elif verify and fn_ref:
        # The copy comes first, since fn_ref may write to the same buffer.
        _assert_finite_and_close(copy_result(outputs[0]), copy_result(fn_ref()))
    outputs.clear()
    if not once:
        contest = Contest({"": fn}, backend.name, cold=False, graph=True, seconds=0.1)
        samples = contest.run(())[""].samples_ms
    measured = Measurement(samples, backend.name, "", False, flops, byte)
    parts = [f"{measured.ms} ms"]
    if flops is not None:
        parts.append(f"{measured.tflops} TFLOPS/s")
    if byte is not None:
        parts.append(f"{measured.gbps} GB/s")
    if flops is not None and byte:
        parts.append(f"AI {flops / byte}")
    print(f"{tag}: {', '.join(parts)} (verify={verify}, once={once})", flush=True)
    result: float | None = getattr(measured, members[return_type])
    return result


def _assert_finite_and_close(output: Any, expected: Any) -> None:
    if output is None or expected is None:
        raise AssertionError("With verify=1, fn and fn_ref must return their results.")
    torch.testing.assert_close(output, expected)
    if isinstance(output, torch.Tensor) and not output.isfinite().all():
        raise AssertionError("The result and its reference hold infinities.")
    for got, wanted in zip(tensors_in(output), tensors_in(expected), strict=False):
        if why := difference_at_scale(got, wanted, is_default=True):
            raise AssertionError(f"The result differs from the reference's. {why}")
