"""A model and whole sets: cutting them as its clips were cut, and noticing one that is not cut."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from statistics import median
from typing import Any

import torch

from everlearn.data.content import KIND_NAMES
from everlearn.data.cutting import Cutter, Repetition, read_example
from everlearn.data.sample import Entry, Problem, Sample, Source
from everlearn.data.videos import spread_positions
from everlearn.encoders.readers import NumberReader
from everlearn.errors import EverlearnError
from everlearn.model import extents
from everlearn.model.model import Model
from everlearn.runtime.progress import Progress

_CLIPS_TRIED = 7
_CLEARLY_LESS = 0.65
"""Strangeness varies with the cuts by chance too, so the finder's own choice gets the doubt."""


def cutter_of(model: Model) -> Cutter:
    reader = model.encoder.reader
    if reader.kind not in ("sequence", "video"):
        raise EverlearnError(
            f"the model takes {KIND_NAMES[reader.kind]}, which has no repetitions."
        )
    movement = reader.movement if isinstance(reader, NumberReader) else None
    knows_its_ends = movement is not None and movement.with_ends
    return Cutter(reader.reading, judge=partial(_most_familiar, model) if knows_its_ends else None)


def as_repetitions(
    model: Model,
    source: Source,
    like: Any,
    encoding: str | None,
    skip_bad: bool,
    progress: Progress,
) -> tuple[Source, list[dict[str, Any]]]:
    """A source with a clip for each repetition, and the further columns of each one's row."""
    cutter = cutter_of(model)
    if like is not None:
        cutter = replace(cutter, example=read_example(like, encoding, cutter.reading))
    entries, columns = list[Entry](), list[dict[str, Any]]()
    for cut in cutter.each_of(source, skip_bad, progress):
        if not isinstance(cut, Problem):
            entries += cut.clips()
            columns += _columns(cut.repetitions)
    return replace(source, entries=entries, count=len(entries)), columns


def _columns(repetitions: Sequence[Repetition]) -> Iterator[dict[str, Any]]:
    for number, each in enumerate(repetitions, 1):
        times = {"start": each.start, "end": each.end}
        yield times | {"repetition": number, "duration": each.duration} | each.range_columns()


def _most_familiar(model: Model, ways: Sequence[Sequence[Sample]]) -> int:
    reader, strangeness = model.encoder.reader, list[float]()
    for clips in ways:
        tried = [clips[i] for i in spread_positions(len(clips), min(len(clips), _CLIPS_TRIED))]
        read, measures = zip(*map(reader.measured, tried), strict=True)
        if not strangeness and extents.are_parts_of_what_was_taught(measures, model.record.lessons):
            return 0  # a model of whole sets knows nothing of repetitions
        is_too_long = strangeness and extents.are_longer_than_taught(measures, model.record.lessons)
        answers = model.answers(model.encoder.stem(torch.stack(read)))
        strangeness.append(math.inf if is_too_long else median(novelty for _, novelty in answers))
    first, *others = strangeness
    costs = [_CLEARLY_LESS * first, *others]
    return costs.index(min(costs))
