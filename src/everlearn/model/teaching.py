"""A lesson from its source to the method: reading it, checking it and leaving out known rows."""

import logging
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

from everlearn.data import limits
from everlearn.data.checks import Outcome, screened
from everlearn.data.sample import Problem, Sample, Source
from everlearn.encoders.readers import NumberReader
from everlearn.errors import EverlearnError, counted
from everlearn.lessons import review
from everlearn.lessons.encoding import CachedSamples, cached, decoded, encoded
from everlearn.lessons.fingerprints import Matches, inputs_of, prints_of
from everlearn.lessons.shards import encoded_by
from everlearn.methods.base import Additive
from everlearn.methods.statistics.cells import Tag
from everlearn.model.finding import Finder
from everlearn.model.holdings import held_by
from everlearn.model.model import Model
from everlearn.runtime.progress import Progress, reported
from everlearn.runtime.randomness import seeded
from everlearn.runtime.workers import Workers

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
    outcomes = decoded(source, encoder.reader, model.record.column_order)
    if workers:
        outcomes = encoded_by(workers, source, model.record, model.device, encoder.batch_size)
    outcomes = _with_fit_targets(
        reported(outcomes, progress, "Reading", source.count), source, model
    )
    # A Dataset's own transforms may draw random numbers.
    with seeded(told.seed), ExitStack() as caches:
        read = caches.enter_context(
            cached(model.noting_gaps(screened(source, outcomes, told.skip_bad), source))
        )
        lesson = new = read if told.repeat else _new_rows(model, read, source)
        _review(model, new, source)
        if model.record.grain != "lesson":
            _review_identifiers(model, new.samples, source)
        model.adopt_columns(source)
        trains = isinstance(model.method, Additive) or not told.only_check
        # Only now, with every input known to be good, does the slow work start.
        if trains and encoder.caches_stem and not workers:
            stems = reported(encoded(new, encoder), progress, "Encoding", len(new.samples))
            lesson = replace(new, fetch=caches.enter_context(cached(stems)).fetch)
        unseen = model.teach(lesson, told.name, told.seed, progress, started, trains)
    if unseen is not None:
        review.warn_of_each(
            model.task.likely_label_errors(lesson.samples, unseen, before),
            "suspects",
            _MOST_SUSPECTS,
        )


def _new_rows(model: Model, read: CachedSamples, source: Source) -> CachedSamples:
    taught, retargeted = model.recognise(read.samples, (features for _, features in read))
    if model.record.grain == "sample" and model.record.lessons:
        taught, retargeted = _matched_by_id(model, read.samples, Matches(taught, retargeted))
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


def _matched_by_id(model: Model, samples: Sequence[Sample], matches: Matches) -> Matches:
    """A sheet that is taught whole may still have a score that was since corrected."""
    finder, taught = Finder(held_by(model, ""), site=model.record.site), set(matches.taught)
    prints, doubts = prints_of(samples, model.record.score_columns), []
    for row, places in enumerate(finder.look_up(Tag.ID, [sample.id for sample in samples])):
        start = f'{samples[row].place}: the id "{samples[row].id}" was taught before'
        if inputs_of(prints[row]) in finder.inputs(places):
            taught.add(row)
            if all(finder.held[part].prints[0][cell] != prints[row] for part, cell in places):
                doubts.append(
                    f"{start} with another {model.record.task}, which stands. To change it, use "
                    "`everlearn correct`"
                )
        elif places and row not in taught:
            doubts.append(f"{start} with another input. To edit either, name its lesson as well")
    review.warn_of_each(doubts, "such ids", 3)
    return Matches(sorted(taught), [row for row in matches.retargeted if row not in taught])


def _review_identifiers(model: Model, samples: Sequence[Sample], source: Source) -> None:
    """Of a model that stores subjects or samples separately."""
    assert isinstance(model.method, Additive)
    by_subject, unnamed = model.record.grain == "subject", [s for s in samples if s.subject is None]
    if by_subject and unnamed:
        place = source.origin if len(unnamed) == len(samples) else unnamed[0].place
        raise EverlearnError(
            f"{place} names no subject, which separate=subject needs. Give each row one, in a "
            'column "subject" or the one named by --subject-column.'
        )
    if 0 < len(unnamed) < len(samples):
        logger.warning(
            "%s: the subject is empty, so withdrawing a subject will miss it", unnamed[0].place
        )
    ids = Counter(sample.id and sample.id.casefold() for sample in samples)
    if not by_subject and (count := ids.pop(None, 0)):
        logger.warning(
            '%s: %s without an id cannot be corrected or withdrawn singly. Add a column "id", or '
            "name one with --id-column",
            *(source.origin, counted(count, "sample")),
        )
    if not by_subject and (shared := [s for s in samples if s.id and ids[s.id.casefold()] > 1]):
        logger.warning(
            '%s: the id "%s" is also that of an earlier row, so neither can be corrected',
            *(shared[-1].place, shared[-1].id),
        )
    cells = Counter((s.subject, s.target if isinstance(s.target, str) else "") for s in samples)
    sizes = [*cells.values()] if by_subject else [1] * len(samples)
    limits.SEPARATE_BYTES.check(
        model.method.bytes_with(sizes, model.task), f"with {source.origin}, the model"
    )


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
    outcomes: Iterable[Outcome[Any]], source: Source, model: Model
) -> Iterator[Outcome[Any]]:
    """A column of names, mistaken for labels, is refused before all of it is read."""
    labels, task = set[str](), model.task
    for outcome in outcomes:
        if not isinstance(outcome, Problem):
            sample = outcome[0]
            if isinstance(sample.target, str):
                labels.add(sample.target)
                limits.CLASSES.check(len(labels), source.origin)
            if cause := task.validate_target(sample):
                outcome = Problem(sample.name, sample.place, cause)
        yield outcome
