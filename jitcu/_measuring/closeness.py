"""Compares a result with the reference's, at a tolerance that follows the reference's scale."""

from collections.abc import Iterator, Mapping
from typing import Any

import torch

from jitcu_core._interface import dtype_name

_SHARE = 0.01  # of the reference's largest magnitude, which the default atol never exceeds


def assert_close(name: str, got: Any, wanted: Any, rtol: float | None, atol: float | None) -> None:
    """Applies the given tolerances, or else torch's."""
    # torch takes no tolerance for 8-bit floats.
    dtypes = [dtype_name(x.dtype) if isinstance(x, torch.Tensor) else "" for x in (got, wanted)]
    if rtol is not None and all(dtype.startswith("float8") for dtype in dtypes):
        got, wanted = got.float(), wanted.float()
    try:
        torch.testing.assert_close(got, wanted, rtol=rtol, atol=atol, equal_nan=True)
    except (AssertionError, TypeError) as error:
        why = " ".join(str(error).split())
        raise AssertionError(f"{name} differs from the reference's. {why}") from None


def tensors_in(result: Any) -> Iterator[torch.Tensor]:
    """Yields the dense tensors and the floats of a result whose containers are all dicts."""
    if isinstance(result, Mapping):
        for key in sorted(result, key=repr):
            yield from tensors_in(result[key])
    elif isinstance(result, float | complex):
        yield torch.tensor(result, dtype=torch.complex128)
    elif isinstance(result, torch.Tensor) and result.layout is torch.strided:
        yield result


def difference_at_scale(got: torch.Tensor, wanted: torch.Tensor, is_default: bool) -> str:
    """Returns what `assert_close` overlooked because the true values are small, or else ""."""
    scale, error, found = _magnitudes(got, wanted)
    if not scale:
        return ""
    if not found:
        return f"It is all zeros, and the reference's values reach {scale:.3g}."
    if is_default and (wanted.is_floating_point() or wanted.is_complex()):
        limits = torch.finfo(wanted.dtype)
        # Among subnormal numbers, one rounding step may be a large share of the value.
        if error > max(_SHARE, 4 * limits.eps) * scale + limits.tiny * limits.eps:
            return f"It is off by {error:.3g}, and the reference's values reach only {scale:.3g}."
    return ""


def is_rounding_error(
    got: torch.Tensor, wanted: torch.Tensor, nudged: torch.Tensor, is_fine: bool
) -> bool:
    """Tells whether rounding explains a difference, given the result for inputs one bit away.

    `is_fine` says that only floats of 32 bits or more were changed.
    """
    if wanted.shape != nudged.shape:
        return False
    scale, error, found = _magnitudes(got, wanted)
    change = _magnitudes(nudged, wanted)[1]
    return change >= scale / 4 or bool(is_fine and found and error <= 16 * change)


def _magnitudes(got: torch.Tensor, wanted: torch.Tensor) -> list[float]:
    """The largest magnitudes of `wanted`, of the difference and of `got`, where they are finite."""
    if not wanted.numel():
        return [0.0, 0.0, 0.0]
    if not wanted.is_complex() and wanted.dtype != torch.float64:
        got, wanted = got.float(), wanted.float()
    return [float(x.abs().nan_to_num(0, 0).max()) for x in (wanted, got - wanted, got)]
