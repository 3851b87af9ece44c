"""A model and whole sets: cutting them as its clips were cut, and noticing one that is not cut."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from statistics import median
from typing import Any

import torch

from everlearn.data.content import KIND_NAMES
from everlearn.data.cutting import Cutter, Repetition, read_example
from everlearn.data.sample import Entry, Problem, Request, Sample, Source
from everlearn.data.videos import spread_positions
from everlearn.encoders.readers import NumberReader
from everlearn.errors import EverlearnError
from everlearn.model.model import Model
from everlearn.runtime.progress import Progress

_CLIPS_TRIED = 7
_CLEARLY_LESS = 0.65
"""Strangeness varies with the cuts by chance too, so the finder's own choice gets the doubt."""


def cutter_of(model: Model) -> Cutter:
    reader = model.encoder.reader
    if reader.kind not in ("sequence", "video"):
        raise EverlearnError(f"the model takes {KIND_NAMES[reader.kind]}, which has no repetitions.")
    movement = reader.movement if isinstance(reader, NumberReader) else None
    knows_its_ends = movement is not None and movement.with_ends
    return Cutter(reader.reading, judge=partial(_most_familiar, model) if knows_its_ends else None)


def as_repetitions(
    model: Model, source: Source, like: Any, request: Request, skip_bad: bool, progress: Progress
) -> tuple[Source, list[dict[str, Any]]]:
    """A source with a clip for each repetition, and the further columns of each one's row."""
    cutter = cutter_of(model)
    if like is not None:
        cutter = replace(cutter, example=read_example(like, request, cutter.reading))
    entries, columns = list[Entry](), list[dict[str, Any]]()
    for cut in cutter.each_of(source, skip_bad, progress):
        if not isinstance(cut, Problem):
            entries += cut.clips()
            columns += _columns(cut.repetitions)
    return replace(source, entries=entries, count=len(entries)), columns


def _columns(repetitions: Sequence[Repetition]) -> Iterator[dict[str, Any]]:
    for number, each in enumerate(repetitions, 1):
        yield {"repetition": number, "duration": each.duration} | each.range_columns()


def _most_familiar(model: Model, ways: Sequence[Sequence[Sample]]) -> int:
    def strangeness(clips: Sequence[Sample]) -> float:
        tried = spread_positions(len(clips), min(len(clips), _CLIPS_TRIED))
        read = torch.stack([model.encoder.reader.read(clips[place]) for place in tried])
        return median(novelty for _, novelty in model.answers(model.encoder.stem(read)))

    first, *others = map(strangeness, ways)
    costs = [_CLEARLY_LESS * first, *others]
    return costs.index(min(costs))
