"""Puts the SMs' cycle counters on the GPU's one nanosecond timer.

Each warp reads both when it starts and when it ends. The timer is coarse, so the warps of a block
share one straight line through their readings, and stay exact to the cycle among themselves.
"""

from typing import NamedTuple

import numpy as np

from jitcu.profiler._events import Array

_GUESSED_NS_PER_CYCLE = 0.6  # for a trace in which the timer never moved


class ClockFit(NamedTuple):
    """For each slot, the time is base + (clock - origin) * rate + shift, rounded."""

    origin: Array
    base: Array
    rate: Array
    shift: Array
    uncertainty: float  # of the rate, as a fraction

    def nanoseconds(self, slot: Array, clock: Array) -> Array:
        since = (clock - self.origin[slot]) * self.rate[slot] + self.shift[slot]
        return self.base[slot] + np.rint(since).astype(np.int64)  # type: ignore[no-any-return]


def fit_clocks(slots: Array) -> ClockFit:
    """Fits a line from cycles to nanoseconds for each slot, whose fields are `_buffer.SLOT`'s."""
    tick = int(slots["tick"].max())
    if not tick:  # a CPU, whose clock is in nanoseconds
        first = slots["first_clock"]
        return ClockFit(first, first, np.ones(len(slots)), np.zeros(len(slots)), 0.0)

    # A block's number comes back at each launch, so a block ends where its warps stop overlapping.
    order = np.lexsort([slots[key] for key in ("first_ns", "owner", "sm")])
    slots, back = slots[order], np.argsort(order)
    is_first = np.ones(len(slots), bool)
    is_first[1:] = (np.diff(slots["sm"]) != 0) | (np.diff(slots["owner"]) != 0)
    ranks = np.unique([slots["first_ns"], slots["last_ns"]], return_inverse=True)[1].reshape(2, -1)
    begins, ends = ranks + np.cumsum(is_first) * ranks.size
    is_first[1:] |= begins[1:] > np.maximum.accumulate(ends)[:-1]
    starts, block = np.flatnonzero(is_first), np.cumsum(is_first) - 1

    origin = np.minimum.reduceat(slots["first_clock"], starts)
    base = slots["first_ns"][starts]
    cycles = np.maximum(np.maximum.reduceat(slots["last_clock"], starts) - origin, 1)
    elapsed = np.maximum.reduceat(slots["last_ns"], starts) - base
    # A short block says little about the frequency. So each block takes the rate of all blocks
    # together, clipped to the range that its own readings allow, which is narrow for a long block.
    total = int(elapsed.sum())
    pooled = total / cycles.sum() if total else _GUESSED_NS_PER_CYCLE
    rate = np.clip(pooled, (elapsed - tick) / cycles, (elapsed + tick) / cycles)

    origin, base, rate = origin[block], base[block], rate[block]
    residuals = sum(
        slots[f"{end}_ns"] - base - (slots[f"{end}_clock"] - origin) * rate
        for end in ("first", "last")
    )
    shift = np.bincount(block, residuals) / (2 * np.bincount(block))
    # Blocks that start in the same tick err alike, so they count as one sample.
    samples = len(np.unique(base))
    uncertainty = tick / max(float(elapsed.mean()) * samples**0.5, tick)
    return ClockFit(origin[back], base[back], rate[back], shift[block][back], uncertainty)
