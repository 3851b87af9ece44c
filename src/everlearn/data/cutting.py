"""Cutting each input of a source into its repetitions, which are then clips like any other."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from everlearn.data.checks import read_each, screened
from everlearn.data.options import ReadingOptions
from everlearn.data.sample import Problem, Request, Sample, Source
from everlearn.data.sets import WholeSet, read_set
from everlearn.data.sources import open_source
from everlearn.errors import EverlearnError
from everlearn.findings import note
from everlearn.motion.repetitions.matching import match
from everlearn.motion.repetitions.search import main_directions, search
from everlearn.motion.repetitions.signals import Numbers
from everlearn.runtime.progress import Progress, reported

Judge = Callable[[Sequence[Sequence[Sample]]], int]
"""Picks one of several ways to cut an input into clips. The first is the finder's own choice."""
_FEWEST_STEPS = 3


@dataclass(frozen=True)
class Repetition:
    """One repetition in a whole set.

    Attributes:
        path: Its file or, for an input that has none, the name that `Learner.predict` gives it.
        start, end, duration: In seconds for a video file or a recording with times, and otherwise
            in frames.
        ranges: In a skeleton, how many degrees each shoulder, elbow, hip and knee moves through.
        columns: The cells that were asked for, from its input's row of a table.

    Example:
        >>> for each in repetitions(["set.npy"]):
        ...     print(each.start, each.end, each.ranges["left knee"])
    """

    path: str
    start: float
    end: float
    ranges: dict[str, float] = field(default_factory=dict)
    columns: dict[str, str] = field(default_factory=dict)

    @property
    def duration(self) -> float:
        return round(self.end - self.start, 3)

    def range_columns(self) -> dict[str, float]:
        return {f"{name.replace(' ', '_')}_range": each for name, each in self.ranges.items()}


@dataclass(frozen=True)
class CutSet:
    sample: Sample
    repetitions: list[Repetition]
    clock: Numbers
    curve: Numbers
    """The movement along its main direction, at each time of the clock."""
    in_seconds: bool

    def clips(self) -> list[Sample]:
        return [_clip(self.sample, each.start, each.end) for each in self.repetitions]


@dataclass(frozen=True)
class Cutter:
    reading: ReadingOptions
    example: WholeSet | None = None
    judge: Judge | None = None

    def each_of(
        self, source: Source, skip_bad: bool, progress: Progress
    ) -> Iterator[CutSet | Problem]:
        outcomes = reported(read_each(source, self._noted), progress, "Cutting", source.count)
        for outcome in screened(source, outcomes, skip_bad):
            yield outcome if isinstance(outcome, Problem) else outcome[1]

    def cut(self, sample: Sample) -> CutSet:
        whole = read_set(sample, self.reading)
        spans, curve = self._matched(whole) or self._searched(sample, whole)
        path = str(sample.content) if isinstance(sample.content, Path) else sample.name
        repetitions = [
            Repetition(path, *whole.times(*steps), _rounded(whole.ranges(*steps)))
            for steps in _in_whole_steps(spans)
        ]
        return CutSet(sample, repetitions, whole.clock, curve, whole.in_seconds)

    def _noted(self, sample: Sample) -> CutSet:
        cut = self.cut(sample)
        if not cut.repetitions:
            note("no-repetitions", "no repetition was found in it, so it has no row")
        return cut

    def _matched(self, whole: WholeSet) -> tuple[Numbers, Numbers] | None:
        if not (example := self.example):
            return None
        values, wanted = np.split(whole.signal(example).values, [len(whole.clock)])
        is_timed_alike = whole.in_seconds == example.in_seconds
        pace = example.interval / whole.interval if is_timed_alike else 1
        if len(spans := match(values, wanted, pace * len(wanted))):
            return spans, values @ main_directions(values)[0]
        note("read-as", "nothing in it looks like the example, so it is cut without that")
        return None

    def _searched(self, sample: Sample, whole: WholeSet) -> tuple[Numbers, Numbers]:
        found = search(whole.signal())
        ways = [spans for spans in found.ways if _in_whole_steps(spans)]
        if self.judge and len(ways) > 1:
            clips = [
                [_clip(sample, *whole.times(*steps)) for steps in _in_whole_steps(spans)]
                for spans in ways
            ]
            return ways[self.judge(clips)], found.curve
        return ways[0] if ways else np.zeros((0, 2)), found.curve


def read_example(like: Any, encoding: str | None, reading: ReadingOptions) -> WholeSet:
    """From one input, or a table with one row."""
    given = [like] if isinstance(like, np.ndarray) else like
    source = open_source(given, None, Request(False, kind="sequence", encoding=encoding))
    if source.count != 1:
        raise EverlearnError(f"{source.origin} has several inputs, but the example must be one.")
    (outcome,) = screened(source, read_each(source, partial(read_set, reading=reading)), None)
    assert not isinstance(outcome, Problem)
    return outcome[1]


def _in_whole_steps(spans: Numbers) -> list[tuple[int, int]]:
    rounded = spans.round().astype(int).tolist()
    return [(first, stop) for first, stop in rounded if stop - first >= _FEWEST_STEPS]


def _clip(sample: Sample, start: float, end: float) -> Sample:
    place = f"{sample.place}, from {start:g} to {end:g}"
    return replace(sample, place=place, start=start, end=end, notes=())


def _rounded(ranges: dict[str, float]) -> dict[str, float]:
    return {name: round(degrees, 1) for name, degrees in ranges.items()}
