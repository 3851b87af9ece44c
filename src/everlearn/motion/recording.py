"""A recording in any format, and bringing it to a model's channels, unit and rate."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from everlearn.data import limits
from everlearn.data.options import ReadingOptions
from everlearn.data.values import LARGEST_NUMBER
from everlearn.errors import BadSampleError, listed
from everlearn.findings import note
from everlearn.motion.channels import channel_name, coordinates_in
from everlearn.motion.sequences import bridge_gaps, with_zeros_as_meant

Numbers = NDArray[np.float64]
_METRES = {"mm": 1e-3, "cm": 1e-2, "m": 1.0, "in": 0.0254}
_SAME_RATE = 0.01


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
    unit: str | None = None

    def __post_init__(self) -> None:
        if not self.values.size:
            raise BadSampleError("it has no measurements")
        limits.FEATURES.check(len(self.names))
        if not (np.nan_to_num(np.abs(self.values)).max() <= LARGEST_NUMBER):
            raise BadSampleError(f"it holds a value beyond the limit of {LARGEST_NUMBER:g}")
        if not (np.abs(self.clock).max() < 1e20 and (np.diff(self.clock) > 1e-9).all()):
            raise BadSampleError("its times or frame numbers do not rise from row to row")

    @property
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
        names = (
            [*map(channel_name, reading.channels.split(","))] if reading.channels else self.names
        )
        places = {name: place for place, name in enumerate(self.names)}
        if missing := [name for name in names if name not in places]:
            raise BadSampleError(
                f"it lacks {len(missing)} of the model's {len(names)} channels: {listed(missing)}; "
                f"it has: {listed(self.names)}"
            )
        if extra := sorted({*places}.difference(names)):
            note("columns-left-out", f"not the model's channels, so ignored: {listed(extra)}")
        if not reading.channels:
            cause = "the model was taught arrays, so channels are read in the order of this file"
            note("by-position", cause)
        clock, size = self.clock - self.clock[0], coordinates_in(names)
        kept = (clock >= (start or 0) - 1e-9) & (clock < (np.inf if end is None else end - 1e-9))
        if not kept.any():
            length = f"{clock[-1]:g} {'s' if self.in_seconds else 'frames'}"
            raise BadSampleError(f"no step lies between start and end; it lasts {length}")
        clock, values = clock[kept], self.values[kept][:, [places[name] for name in names]]
        shape = (-1, len(names) // size, size) if size else (-1, len(names))
        values = with_zeros_as_meant(values.reshape(shape) * self._factor(reading.unit), reading)
        unseen = np.isnan(values).all(0)
        stands_in = bool(size) and not unseen.reshape(-1, size).all(0).any()
        bridged = np.where(unseen & stands_in, 0, values)
        bridge_gaps(bridged, clock, names)
        if unseen.any():
            joints = bridged.reshape(shape)
            centres = joints.sum(1, keepdims=True) / (~unseen).reshape(-1, size).sum(0)
            bridged = np.where(unseen.reshape(-1, size), centres, joints).reshape(len(clock), -1)
            note("gap", "some joints are never seen, so they are put at the centre of the others")
        return self._paced(bridged, clock, reading).reshape(shape), names

    def _factor(self, unit: str | None) -> float:
        if not (unit and self.unit) or unit == self.unit:
            return 1.0
        if unit in _METRES and self.unit in _METRES:
            return _METRES[self.unit] / _METRES[unit]
        raise BadSampleError(f"it is in {self.unit}, but the model takes {unit}")

    def _paced(self, values: Numbers, clock: Numbers, reading: ReadingOptions) -> Numbers:
        if not (own := self.interval):
            return values
        wanted = reading.rate and 1 / reading.rate if self.in_seconds else reading.frame_step
        if reading.channels and self.in_seconds != bool(reading.rate) and not wanted:
            cause = "only it or the first recordings have times, so its rate is taken to be theirs"
            note("read-as", cause)
        step = own if not wanted or abs(wanted / own - 1) < _SAME_RATE else wanted
        if step == own and (np.abs(np.diff(clock) - own) < own / 3).all():
            return values
        count = int((clock[-1] - clock[0]) / step + 1e-6) + 1
        limits.RECORDING_NUMBERS.check(count * values.shape[1])
        moments = clock[0] + step * np.arange(count)
        return np.column_stack([np.interp(moments, clock, channel) for channel in values.T])
