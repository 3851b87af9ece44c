"""A recording's column of times or frame numbers: its gaps, wraps, ties and unit."""

import numpy as np
from numpy.typing import NDArray

from everlearn.errors import BadSampleError
from everlearn.findings import note
from everlearn.motion.cells import Numbers

SECONDS = {
    **dict.fromkeys(("s", "sec", "secs", "seconds"), 1.0),
    **dict.fromkeys(("ms", "msec", "millis", "milliseconds"), 1e-3),
    **dict.fromkeys(("us", "μs"), 1e-6),
    "ns": 1e-9,
}
_SECONDS_BY_STEP = ((2e5, 1e-9), (900, 1e-6), (0.9, 1e-3), (0, 1.0))
# Counters of so many bits, and clocks that show only seconds, minutes or the time of day.
_PERIODS = np.array([2**8, 2**16, 2**24, 2**31, 2**32, 60, 3600, 86400], float)
_LONGEST_STEP = 100
"""As a multiple of the usual one."""


def rising(clock: Numbers, rows: NDArray[np.int64], title: str) -> Numbers:
    """Without gaps or wraps. Rows may still share a time."""
    clock = filled(unwrapped(clock), title)
    if (falls := np.diff(clock) < 0).any():
        raise BadSampleError(
            f'its times or frame numbers do not rise: "{title}" goes back in row '
            f"{rows[falls.argmax() + 1]}. If several recordings follow each other, give each its "
            "own file"
        )
    return clock


def unwrapped(clock: Numbers) -> Numbers:
    """A fall is a wrap if adding a counter's period makes an ordinary step of it."""
    known = ~np.isnan(clock)
    steps = np.diff(clock[known])
    if not ((steps < 0).any() and (steps > 0).any()):
        return clock
    longest = np.minimum(_LONGEST_STEP * np.median(steps[steps > 0]), _PERIODS / 50)
    added = np.zeros(len(steps))
    starts_afresh = clock[known][1:] == clock[known][0]  # as a second trial of 60 frames does
    for period, most in zip(_PERIODS, longest, strict=True):
        fits = (steps + period > 0) & (steps + period <= most)
        added[fits & ~starts_afresh if period < 2**16 else fits] = period
    clock = clock.copy()
    clock[known] += np.r_[0, added.cumsum()]
    return clock


def filled(clock: Numbers, title: str) -> Numbers:
    known, rows = np.flatnonzero(~np.isnan(clock)), np.arange(len(clock))
    if len(known) == len(clock):
        return clock
    if len(known) < 2:
        raise BadSampleError(f'its column "{title}" is empty in nearly every row')
    note("input-mended", f'"{title}" has empty cells, which are filled in from the rows around')
    step = np.median(np.diff(clock[known]) / np.diff(known))
    return np.interp(rows, known, clock[known]) + step * (rows - rows.clip(known[0], known[-1]))


def seconds_by_step(step: float) -> float:
    """Where nothing names the unit, the rate is taken to be 1 to 1,000 steps a second."""
    return next(scale for least, scale in _SECONDS_BY_STEP if step >= least)


def usual_step(clock: Numbers) -> float:
    """The mean from row to row, leaving out pauses."""
    steps = np.abs(np.diff(clock))
    if not steps.any():
        return 0.0
    return float(steps[steps <= _LONGEST_STEP * np.median(steps[steps > 0])].mean())


def spread_out(clock: Numbers) -> Numbers:
    """A sensor's clock may be coarser than its rate. Rows that share a time share its tick."""
    ticks, starts, counts = np.unique(clock, return_index=True, return_counts=True)
    if len(ticks) in (1, len(clock)):
        return clock
    lengths = np.minimum(np.diff(ticks), 2 * np.median(np.diff(ticks)))
    steps = np.r_[lengths / counts[:-1], lengths.sum() / starts[-1]]
    return clock + np.repeat(steps, counts) * (np.arange(len(clock)) - np.repeat(starts, counts))
