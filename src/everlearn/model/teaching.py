"""A lesson from its source to the method: reading it, checking it and leaving out known rows."""

import logging
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

from everlearn.data import limits
from everlearn.data.checks import Outcome, screened
from everlearn.data.sample import Problem, Source
from everlearn.encoders.readers import NumberReader
from everlearn.errors import EverlearnError, counted
from everlearn.lessons import review
from everlearn.lessons.encoding import CachedSamples, cached, decoded, encoded
from everlearn.lessons.shards import encoded_by
from everlearn.methods.base import Additive
from everlearn.model.model import Model
from everlearn.runtime.progress import Progress, reported
from everlearn.runtime.randomness import seeded
from everlearn.runtime.workers import Workers
from everlearn.tasks.base import Task

logger = logging.getLogger(__name__)

_MOST_SUSPECTS = 200


@dataclass(frozen=True)
class Instructions:
    name: str
    seed: int
    skip_bad: bool
    repeat: bool
    only_check: bool
    """Spares a gradient method its training, which no warning needs."""


def learn(
    model: Model, source: Source, told: Instructions, progress: Progress, workers: Workers | None
) -> None:
    """On failure the weights are in no useful state; the caller restores a snapshot."""
    started, encoder, before = time.perf_counter(), model.encoder, model.task
    outcomes = decoded(source, encoder.reader)
    if workers:
        outcomes = encoded_by(workers, source, model.record, model.device, encoder.batch_size)
    outcomes = _with_fit_targets(
        reported(outcomes, progress, "Reading", source.count), source, before
    )
    # A Dataset's own transforms may draw random numbers.
    with seeded(told.seed), ExitStack() as caches:
        read = caches.enter_context(
            cached(model.noting_gaps(screened(source, outcomes, told.skip_bad), source))
        )
        lesson = new = read if told.repeat else _new_rows(model, read, source)
        _review(model, new, source)
        model.adopt_columns(source)
        trains = isinstance(model.method, Additive) or not told.only_check
        # Only now, with every input known to be good, does the slow work start.
        if trains and encoder.caches_stem and not workers:
            stems = reported(encoded(new, encoder), progress, "Encoding", len(new.samples))
            lesson = replace(new, fetch=caches.enter_context(cached(stems)).fetch)
        unseen = model.teach(lesson, told.name, told.seed, progress, started, trains)
    if unseen is not None:
        review.warn_of_each(
            model.task.suspects(lesson.samples, unseen, before), "suspects", _MOST_SUSPECTS
        )


def _new_rows(model: Model, read: CachedSamples, source: Source) -> CachedSamples:
    taught, retargeted = model.recognise(read.samples, (features for _, features in read))
    digest, count = read.digest, len(read.samples)
    same = [f', as "{row.name}"' for row in model.record.lessons if row.digest == digest]
    if isinstance(model.method, Additive) and (same or len(taught) == count):
        raise EverlearnError(
            f"{source.origin} was already taught{''.join(same[:1])}, and would count twice. "
            "Pass --repeat if that is meant."
        )
    review.warn_of_each(
        (
            f"{read.samples[row].place}: the same input came before with another "
            f"{model.record.task}. The model learns both, so withdraw whichever is wrong"
            for row in retargeted
        ),
        "such inputs",
    )
    if len(taught) == count:
        logger.warning("%s was already taught, and is trained on once more", source.origin)
    elif taught:
        logger.warning(
            "%s: left out %s of %s as already taught. Pass --repeat to count them again",
            *(source.origin, f"{len(taught):,}", counted(count, "row")),
        )
        return replace(read.subset(sorted(set(range(count)).difference(taught))), known=len(taught))
    return read


def _review(model: Model, lesson: CachedSamples, source: Source) -> None:
    samples, task, reader = lesson.samples, model.task, model.encoder.reader
    targets: Sequence[Any] = [sample.target for sample in samples]
    places = [sample.place for sample in samples]
    review.warn_of_each(task.doubts(targets, places), "such targets")
    review.warn_of_each(task.mismatch(targets, len(targets), model.sample_count, source.origin), "")
    if isinstance(reader, NumberReader) and not reader.steps:
        blocks = review.blocks(lesson, reader.width)
        if reader.kind == "features":
            review.review_table(blocks, source, task.copies_of_the_target, model.method.far_cells)
        else:
            review.review_sequences(blocks, source)


def _with_fit_targets(
    outcomes: Iterable[Outcome[Any]], source: Source, task: Task
) -> Iterator[Outcome[Any]]:
    """A column of names, mistaken for labels, is refused before all of it is read."""
    labels: set[str] = set()
    for outcome in outcomes:
        if not isinstance(outcome, Problem):
            sample = outcome[0]
            if isinstance(sample.target, str):
                labels.add(sample.target)
                limits.CLASSES.check(len(labels), source.origin)
            if cause := task.objection(sample):
                outcome = Problem(sample.name, sample.place, cause)
        yield outcome
