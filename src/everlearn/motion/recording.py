"""A recording in any format, and bringing it to a model's channels, unit and rate."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from everlearn.data import limits
from everlearn.data.options import ReadingOptions
from everlearn.data.values import LARGEST_NUMBER
from everlearn.errors import BadSampleError, listed
from everlearn.findings import note
from everlearn.motion.angles import unwrap_angles
from everlearn.motion.cells import Numbers
from everlearn.motion.channels import channel_name, coordinates_in, is_current, worth_keeping
from everlearn.motion.gaps import blank_codes, without_gaps
from everlearn.motion.pacing import resampled, thinned, without_pauses
from everlearn.motion.sequences import with_zeros_as_meant
from everlearn.motion.units import converted, shared_units

_SAME_RATE = 0.01
_MOST_STRETCH, _FEW_STEPS = 100, 10_000
# A pause lasts a second, as 30 frames usually do, and ten steps. Earlier editions of the readers
# fill one in, up to ten minutes.
_PAUSE_FRAMES, _PAUSE_STEPS, _LONGEST_FILLED = 30, 10, 600


@dataclass(frozen=True)
class Recording:
    names: list[str]
    """As `channel_name` spells them."""
    values: Numbers
    """(steps, channels) with NaN in the gaps."""
    clock: Numbers
    """(steps,) rising."""
    in_seconds: bool = False
    """Otherwise the clock counts frames."""
    units: Sequence[str] = ()
    """Each channel's, as `unit_name` spells them, if any is stated."""
    began: float = 0.0
    """What the file's own clock showed where `clock` is zero."""

    def __post_init__(self) -> None:
        if np.isnan(self.values).all():
            raise BadSampleError("it has no measurements")
        limits.FEATURES.check(len(self.names))
        if not (np.nan_to_num(np.abs(self.values)).max() <= LARGEST_NUMBER):
            raise BadSampleError(f"it holds a value beyond the limit of {LARGEST_NUMBER:g}")
        if not (np.abs(self.clock).max() < 1e20 and (np.diff(self.clock) > 1e-9).all()):
            raise BadSampleError("its times or frame numbers do not rise from row to row")

    @property
    def unit(self) -> str | None:
        """The option `unit` that would leave it as it is."""
        return shared_units(self.units)

    @cached_property
    def interval(self) -> float | None:
        """Between two steps, leaving out any jumps. The mean evens out rounding and jitter."""
        gaps = np.diff(self.clock)
        return float(gaps[gaps < 1.6 * np.median(gaps)].mean()) if len(gaps) else None

    @property
    def pace(self) -> tuple[float | None, float | None]:
        """The options `rate` and `frame_step` that would leave it as it is."""
        if self.interval and self.in_seconds:
            return min(max(1 / self.interval, 1e-6), 1e6), None
        return None, self.interval and min(self.interval, 1e6)

    def steps(
        self, reading: ReadingOptions, start: float | None, end: float | None
    ) -> tuple[Numbers, list[str]]:
        """(steps, channels) or (steps, joints, coordinates) without gaps, and the channels."""
        return self.timed_steps(reading, start, end)[:2]

    def timed_steps(
        self, reading: ReadingOptions, start: float | None, end: float | None
    ) -> tuple[Numbers, list[str], Numbers]:
        """Also gives each step's time, as `start` counts it. It leaps where a pause is cut out."""
        places, rows = self._channels(reading), self._between(start, end)
        names = [self.names[place] for place in places]
        stated = [self.units[place] for place in places] if self.units else [""] * len(places)
        values, size = self.values[rows][:, places], coordinates_in(names)
        shape = (-1, len(names) // size, size) if size else (-1, len(names))
        if is_current(reading):
            blank_codes(values, size)
        units, factors = converted(stated, reading.unit)
        values = with_zeros_as_meant((values * factors).reshape(shape), reading)
        if is_current(reading):
            unwrap_angles(values, names, units, bool(size))
        values, times, clock = self._unpaused(values, self._elapsed[rows], reading)
        values, moments = self._paced(without_gaps(values, clock, names), clock, reading)
        return values.reshape(shape), names, np.interp(moments, clock, times)

    @cached_property
    def _elapsed(self) -> Numbers:
        return self.clock - self.clock[0]

    @cached_property
    def _filled(self) -> list[str]:
        return worth_keeping(self.names, [np.isnan(own).all() for own in self.values.T])

    def _channels(self, reading: ReadingOptions) -> list[int]:
        wanted = [*map(channel_name, reading.channels.split(","))] if reading.channels else []
        names, places = wanted or self._filled, {name: i for i, name in enumerate(self.names)}
        if missing := [name for name in names if name not in places]:
            raise BadSampleError(
                f"it lacks {len(missing)} of the model's {len(names)} channels: {listed(missing)}; "
                f"it has: {listed(self.names)}"
            )
        if extra := sorted({*self._filled}.difference(names)):
            note("columns-left-out", f"not the model's channels, so ignored: {listed(extra)}")
        if empty := sorted({*places}.difference(names, extra)):
            note("columns-left-out", f"empty, so not channels: {listed(empty)}")
        if not wanted:
            cause = "the model was taught arrays, so channels are read in the order of this file"
            note("by-position", cause)
        return [places[name] for name in names]

    def _between(self, start: float | None, end: float | None) -> slice:
        bounds = (start or 0) - 1e-9, np.inf if end is None else end - 1e-9
        first, stop = np.searchsorted(self._elapsed, bounds)
        if first >= stop:
            length = f"{self._elapsed[-1]:g} {'s' if self.in_seconds else 'frames'}"
            raise BadSampleError(f"no step lies between start and end; it lasts {length}")
        return slice(first, stop)

    def _unpaused(
        self, values: Numbers, times: Numbers, reading: ReadingOptions
    ) -> tuple[Numbers, Numbers, Numbers]:
        """The steps outside pauses, their times, and a clock that stops for each pause."""
        seen, step = np.isfinite(values).sum(1) > 0, self.interval
        if not (step and seen.any()):
            return values, times, times
        longest = max(1 if self.in_seconds else _PAUSE_FRAMES, _PAUSE_STEPS * step)
        if not is_current(reading):
            if (np.diff(times) > longest).any():
                cause = "its clock pauses, and a model as old as this takes that for standing still"
                note("doubtful-input", cause)
            seen, longest = np.ones_like(seen), _LONGEST_FILLED * longest
        kept, clock = without_pauses(times, seen, step, longest)
        if not kept.all() or clock[-1] < times[-1]:
            note(
                "input-mended", "it has a long pause in which nothing is recorded, which is cut out"
            )
        return values[kept], times[kept], clock

    def _paced(
        self, values: Numbers, clock: Numbers, reading: ReadingOptions
    ) -> tuple[Numbers, Numbers]:
        if not (own := self.interval):
            return values, clock
        wanted = reading.rate and 1 / reading.rate if self.in_seconds else reading.frame_step
        if reading.channels and self.in_seconds != bool(reading.rate) and not wanted:
            cause = "only it or the first recordings have times, so its rate is taken to be theirs"
            note("read-as", cause)
        step = own if not wanted or abs(wanted / own - 1) < _SAME_RATE else wanted
        if step == own and (np.abs(np.diff(clock) - own) < own / 3).all():
            return values, clock
        count = int((clock[-1] - clock[0]) / step + 1e-6) + 1
        if own > _MOST_STRETCH * step and count > _FEW_STEPS:
            raise BadSampleError(
                f"its steps are {own:g} {'s' if self.in_seconds else 'frames'} apart, and the "
                f"model's {step:g}. Is its clock in another unit?"
            )
        limits.RECORDING_NUMBERS.check(count * values.shape[1])
        moments = clock[0] + step * np.arange(count)
        if step > own and is_current(reading):
            return thinned(values, clock, own, moments, step), moments
        return resampled(values, clock, moments), moments
