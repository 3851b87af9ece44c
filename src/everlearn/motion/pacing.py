"""From a recording's own clock to even steps, without its pauses."""

import math

import numpy as np
from numpy.typing import NDArray

from everlearn.motion.cells import Numbers

# A sinc under a Kaiser window, in units of the new rate. It passes all below a third of that rate,
# and stops all above a half, which would otherwise come back as a slow movement.
_CUTOFF, _REACH, _BETA = 0.42, 16, 8.0


def without_pauses(
    clock: Numbers, seen: NDArray[np.bool_], step: float, longest: float
) -> tuple[NDArray[np.bool_], Numbers]:
    """The rows that lie in no pause, and a clock for them on which a pause takes one step."""
    is_pause = np.diff(np.r_[clock[0], clock[seen], clock[-1]]) > longest
    kept = seen | ~is_pause[seen.cumsum()]
    gaps = np.diff(clock[kept])
    return kept, clock[kept] - np.r_[0, np.where(gaps > longest, gaps - step, 0).cumsum()]


def resampled(values: Numbers, clock: Numbers, moments: Numbers) -> Numbers:
    return np.column_stack([np.interp(moments, clock, channel) for channel in values.T])


def thinned(values: Numbers, clock: Numbers, own: float, moments: Numbers, step: float) -> Numbers:
    """Resampled from one step in `own` to one in `step`, behind a low-pass filter."""
    from scipy.signal import oaconvolve

    count = min(round((clock[-1] - clock[0]) / own), 4 * len(clock)) + 1
    if count < 3:
        return resampled(values, clock, moments)
    even, spacing = np.linspace(clock[0], clock[-1], count, retstep=True)
    ratio = min(step / spacing, count)
    reach = math.ceil(_REACH * ratio)
    taps = np.sinc(2 * _CUTOFF * np.arange(-reach, reach + 1) / ratio)
    taps *= np.kaiser(len(taps), _BETA)
    result = np.empty((len(moments), values.shape[1]))
    for place, channel in enumerate(values.T):
        level = channel[0]  # without it, a channel that stands still stays exactly still
        signal = _extended(np.interp(even, clock, channel - level), reach, math.ceil(4 * ratio))
        smooth = oaconvolve(signal, taps / taps.sum(), "valid")
        result[:, place] = level + np.interp(moments, even, smooth)
    return result


def _extended(signal: Numbers, reach: int, span: int) -> Numbers:
    """Beyond each end its trend goes on, with any vibration mirrored about that trend."""

    def before(own: Numbers) -> Numbers:
        near = own[: span + 1]
        weights = np.hanning(len(near) + 2)[1:-1] ** 0.5
        slope = np.polyfit(np.arange(len(near)), near, 2, w=weights)[1]
        mirrored = np.pad(own[: reach + 1], (reach, 0), "reflect")[:reach]
        return mirrored - 2 * slope * np.arange(reach, 0, -1)

    return np.r_[before(signal), signal, before(signal[::-1])[::-1]]
