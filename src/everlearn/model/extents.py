"""Holding a recording or a video against the length and the movement of those that were taught."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import median
from typing import Any

import torch
from torch import Tensor

from everlearn.data.checks import Outcome
from everlearn.data.options import ReadingOptions
from everlearn.data.sample import Entry, Extent, Problem, Sample, Source
from everlearn.data.shelf import shelf_in_use
from everlearn.encoders.readers import Reader
from everlearn.errors import BadSampleError
from everlearn.findings import Finding, listening
from everlearn.lessons.encoding import decoded
from everlearn.remedies import to
from everlearn.runtime.workers import assigned
from everlearn.store.records import LessonRecord, ModelRecord
from everlearn.tasks.base import Task

_STILLEST_SHARE = 0.05
_MOTIONLESS_SHARE = 0.25
"""Of the movement of the stillest inputs that were taught."""
_MOTIONLESS_STRANGENESS = 10.0
_LONG, _SHORT = 1.7, 0.4
"""Beyond these multiples of the taught length, an input is more than one clip, or part of one."""

Lessons = Sequence[LessonRecord]


def lesson_facts(samples: Sequence[Sample]) -> dict[str, Any]:
    extents = [sample.extent for sample in samples if sample.extent]
    if not extents:
        return {}
    movements = sorted(extent.movement for extent in extents)
    # One recording that failed does not teach stillness.
    stillest = movements[: max(round(_STILLEST_SHARE * len(movements)), 2)]
    return {
        "usual_length": float(f"{median(extent.length for extent in extents):.3g}"),
        "least_movement": float(f"{stillest[-1]:.3g}"),
    }


def facts_of_all(lessons: Lessons) -> dict[str, Any]:
    """For one lesson that stands for these."""
    if not (lengths := _taught_lengths(lessons)):
        return {}
    return {"usual_length": max(lengths), "least_movement": _least_movement(lessons)}


def motionless_below(lessons: Lessons) -> float:
    """It is zero if stillness was taught, or if movement was never measured."""
    return _MOTIONLESS_SHARE * _least_movement(lessons)


def is_motionless(sample: Sample, lessons: Lessons) -> bool:
    """Whether it hardly moves, although all that was taught did."""
    return sample.extent is not None and sample.extent.movement < motionless_below(lessons)


def as_motionless(
    task: Task, outputs: Tensor, novelty: Tensor, difficulty: Tensor | float
) -> tuple[Tensor, Tensor]:
    """A descriptor of stillness lies beyond all that was fitted, where any answer may come out."""
    return task.for_stillness(outputs, difficulty), torch.clamp(novelty, _MOTIONLESS_STRANGENESS)


def decoded_with_remarks(
    source: Source, reader: Reader, record: ModelRecord
) -> Iterator[Outcome[Tensor]]:
    waiting = deque[Entry]()

    def entries() -> Iterator[Entry]:
        for entry in source.entries:
            waiting.append(entry)
            yield entry

    for outcome in decoded(replace(source, entries=entries()), reader, record.column_order):
        given = waiting.popleft()
        if isinstance(given, Sample) and not isinstance(outcome, Problem) and outcome[0].extent:
            read, tensor = outcome
            # Its reader has made its remarks already.
            with listening(lambda _: None), assigned(shelf_in_use, source.shelf):
                remarks = _remarks_on(read, given, record.lessons, reader.reading)
            outcome = replace(read, notes=(*read.notes, *remarks)), tensor
        yield outcome


def _remarks_on(
    read: Sample, given: Sample, lessons: Lessons, reading: ReadingOptions
) -> list[Finding]:
    """`read` has its extent, and `given` is the same sample with its content."""
    if is_motionless(read, lessons):
        cause = "it shows no movement, unlike all that was taught, so its answer means nothing"
        return [Finding("no-movement", "", cause)]
    if _holds_several(read, given, lessons, reading):
        cause = "it is a whole set, but the model was taught single repetitions"
        return [Finding("whole-set", "", cause, (to("answer for each", repetitions=True),))]
    return []


def are_parts_of_what_was_taught(extents: Sequence[Extent | None], lessons: Lessons) -> bool:
    lengths = [extent.length for extent in extents if extent]
    taught = _taught_lengths(lessons)
    return bool(lengths and taught) and median(lengths) < _SHORT * min(taught)


def are_longer_than_taught(extents: Sequence[Extent | None], lessons: Lessons) -> bool:
    lengths = [extent.length for extent in extents if extent]
    taught = _taught_lengths(lessons)
    return bool(lengths and taught) and median(lengths) > _LONG * max(taught)


def _holds_several(read: Sample, given: Sample, lessons: Lessons, reading: ReadingOptions) -> bool:
    if not (read.extent and are_longer_than_taught([read.extent], lessons)):
        return False
    from everlearn.data.cutting import Cutter  # only now, as SciPy's signal tools load slowly

    try:
        cut = Cutter(reading).cut(given)
    except BadSampleError:  # past the finder's limits, which must not cost it its answer
        return False
    if len(cut.repetitions) < 2:
        return False
    share = median(each.duration for each in cut.repetitions) / (cut.clock[-1] - cut.clock[0])
    return bool(share * read.extent.length > _SHORT * min(_taught_lengths(lessons)))


def _least_movement(lessons: Lessons) -> float:
    return min((lesson.least_movement or 0 for lesson in lessons), default=0)


def _taught_lengths(lessons: Lessons) -> list[float]:
    return [lesson.usual_length for lesson in lessons if lesson.usual_length]
