"""`prepare`: from a source to a lesson that is read, checked, rid of known rows and encoded."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any

from everlearn.data import limits
from everlearn.data.checks import Outcome, screened
from everlearn.data.sample import Problem, Source
from everlearn.errors import EverlearnError
from everlearn.findings import report, tell_some
from everlearn.lessons.encoding import CachedSamples, cached, decoded, encoded
from everlearn.lessons.fingerprints import look_up, prints_of
from everlearn.lessons.shards import encoded_by
from everlearn.model import rereading
from everlearn.model.model import Model
from everlearn.model.rereading import Known, Wishes
from everlearn.model.reviewing import findings_on
from everlearn.remedies import to
from everlearn.runtime.progress import Progress, reported
from everlearn.runtime.workers import Workers


@dataclass(frozen=True)
class Prepared:
    samples: CachedSamples
    """The new ones, and then any known ones that `known` has a use for."""
    known: Known | None
    """For a method with a ledger."""


@contextmanager
def prepare(
    model: Model,
    source: Source,
    wishes: Wishes,
    progress: Progress,
    workers: Workers | None,
    encodes: bool = True,
) -> Iterator[Prepared]:
    """The tensors are held on disk for the length of the block."""
    encoder = model.encoder
    with (
        read(model, source, wishes.skip_bad, progress, workers) as (present, absent),
        ExitStack() as caches,
    ):
        known = None
        if model.has_ledger:
            lesson, known = rereading.understand(model, source, present, absent, wishes)
        else:
            lesson = present if wishes.repeat else _without_known_rows(model, present, source)
        new = lesson.subset(range(known.new_count)) if known else lesson
        _require_subjects(model, new, source)
        wishes.gate.decide(
            [*findings_on(model, new, source, known)], f"nothing of {source.origin} was taught"
        )
        model.adopt_columns(source)
        # Only now, with every input known to be good, does the slow work start.
        if encodes and encoder.caches_stem and not workers:
            stems = reported(encoded(lesson, encoder), progress, "Encoding", len(lesson.samples))
            lesson = replace(lesson, fetch=caches.enter_context(cached(stems)).fetch)
        yield Prepared(lesson, known)


@contextmanager
def read(
    model: Model, source: Source, skip_bad: bool, progress: Progress, workers: Workers | None = None
) -> Iterator[tuple[CachedSamples, list[Problem]]]:
    """Gives the usable samples, and the rows whose files are gone but which the model may know."""
    encoder, absent = model.encoder, list[Problem]()
    outcomes = decoded(source, encoder.reader, model.record.column_order)
    if workers:
        outcomes = encoded_by(workers, source, model.record, model.device, encoder.batch_size)
    outcomes = _with_fit_targets(
        reported(outcomes, progress, "Reading", source.count), source, model
    )
    if model.has_ledger:
        outcomes = rereading.setting_aside(outcomes, model, absent)
    with cached(model.noting_gaps(screened(source, outcomes, skip_bad, absent), source)) as present:
        yield present, absent


def _without_known_rows(model: Model, present: CachedSamples, source: Source) -> CachedSamples:
    prints = prints_of(present.samples, model.record.score_columns)
    taught, retargeted = look_up(prints, model.prints, model.chance_of_a_twin(present))
    cause = f"the same input came before with another {model.record.task}. The model learns both"
    tell_some(
        (present.samples[row].finding("taught-again", cause) for row in retargeted), "such inputs"
    )
    count = len(present.samples)
    if len(taught) == count:
        report("taught-again", source.origin, "it was already taught, and is trained on once more")
    elif taught:
        rereading.warn_of_known_rows(source, len(taught), count)
        new = sorted(set(range(count)).difference(taught))
        return replace(present.subset(new), known=len(taught))
    return present


def _require_subjects(model: Model, new: CachedSamples, source: Source) -> None:
    if model.record.grain == "subject" and (unnamed := [s for s in new.samples if not s.subject]):
        place = source.origin if len(unnamed) == len(new.samples) else unnamed[0].place
        raise EverlearnError(
            f"{place} names no subject, which separate=subject needs. Give each row one, in a "
            'column "subject".',
            to("use another column", subject_column=...),
        )


def _with_fit_targets(
    outcomes: Iterable[Outcome[Any]], source: Source, model: Model
) -> Iterator[Outcome[Any]]:
    """A column of names, mistaken for labels, is refused before all of it is read."""
    labels, task, renamed = set[str](), model.task, model.renaming()
    for outcome in outcomes:
        sample = outcome.missing if isinstance(outcome, Problem) else outcome[0]
        if sample:
            sample = renamed(sample)
            if isinstance(sample.target, str):
                labels.add(sample.target)
                limits.CLASSES.check(len(labels), source.origin)
            if cause := task.validate_target(sample):
                outcome = Problem(sample.name, sample.place, cause, row=sample.row)
            elif isinstance(outcome, Problem):
                outcome = replace(outcome, missing=sample)
            else:
                outcome = sample, outcome[1]
        yield outcome
