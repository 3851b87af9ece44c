"""Teaching a prepared lesson: by gradients, or by writing it into a ledger."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from everlearn.data.sample import Sample, Source
from everlearn.encoders.precision import choose_arithmetic, in_lesson
from everlearn.errors import listed
from everlearn.findings import report, tell_some
from everlearn.lessons.encoding import CachedSamples
from everlearn.lessons.fingerprints import prints_of
from everlearn.lessons.identifiers import hashed
from everlearn.lessons.roster import Rows
from everlearn.methods.base import Learnt
from everlearn.methods.keep.memory.entries import Brought, Features
from everlearn.methods.keep.memory.ledger import Addition, Ledger
from everlearn.methods.keep.memory.privacy import FEWEST_OF_A_KIND, shuffled_keys
from everlearn.methods.training import GradientMethod
from everlearn.model import extents, restating, rostering
from everlearn.model.model import Model
from everlearn.model.preparing import prepare
from everlearn.model.rereading import Known, Wishes
from everlearn.runtime.progress import Progress
from everlearn.runtime.randomness import seeded
from everlearn.runtime.workers import Workers, assigned
from everlearn.store.records import LessonRecord, now

_MOST_SUSPECTS = 200


@dataclass(frozen=True)
class Occasion:
    name: str
    seed: int
    progress: Progress
    started: float
    """When work on the lesson began, by `time.perf_counter`."""
    only_check: bool = False
    """Spares a gradient method its training, which no warning needs."""


def learn(
    model: Model, source: Source, wishes: Wishes, occasion: Occasion, workers: Workers | None
) -> None:
    """On failure the weights are in no useful state; the caller restores a snapshot."""
    before, encodes = model.task, model.has_ledger or not occasion.only_check
    # A Dataset's own transforms may draw random numbers.
    with (
        seeded(occasion.seed),
        prepare(model, source, wishes, occasion.progress, workers, encodes) as prepared,
    ):
        unseen = teach(model, prepared.samples, occasion, prepared.known)
    if unseen is not None:
        doubts = model.task.likely_label_errors(
            prepared.samples.samples[: len(unseen)], unseen, before
        )
        tell_some(doubts, "suspects", _MOST_SUSPECTS)


def teach(
    model: Model, lesson: CachedSamples, occasion: Occasion, known: Known | None = None
) -> Tensor | None:
    """From samples that are checked and encoded.

    Gives the new ones' outputs from models that have not seen them, where the method has such.
    """
    with seeded(occasion.seed, len(model.record.lessons) + 1), assigned(in_lesson, True):
        if not model.has_ledger:
            return _train(model, lesson, occasion)
        nothing = np.zeros(0, np.int64)
        known = known or Known(model.ledger, len(lesson.samples), nothing, nothing)
        return _write_down(model, lesson, occasion, known)


def _train(model: Model, lesson: CachedSamples, occasion: Occasion) -> Tensor | None:
    assert isinstance(model.method, GradientMethod)
    earlier, targets = model.record.lessons, _targets(lesson.samples)
    task = model.task.extended(targets)
    learnt = Learnt(task, [None] * (len(earlier) + 1))
    if not occasion.only_check:
        with torch.enable_grad():
            seen = task.lesson(lesson, not earlier, model.encoder, occasion.progress)
            learnt = model.method.learn(seen, task)
    entry = _timed(_record_of(model, lesson, lesson.samples, occasion), occasion)
    lessons = [*earlier, entry.model_copy(update={"fit_then": learnt.fits[-1]})]
    pairs = zip(lessons, learnt.fits, strict=True)
    model.prints = [*model.prints, prints_of(lesson.samples, model.record.score_columns)]
    subjects = hashed((sample.subject for sample in lesson.samples), model.record.salt)
    model.subjects = np.union1d(model.subjects, subjects[subjects != 0])
    model.update_record(learnt, [row.model_copy(update={"fit_now": fit}) for row, fit in pairs])
    model.log("learn", len(targets))
    return learnt.unseen


def _write_down(
    model: Model, lesson: CachedSamples, occasion: Occasion, known: Known
) -> Tensor | None:
    method, before, new = model.additive, model.ledger, lesson.samples[: known.new_count]
    fetch = model.features_of(lesson.fetch)
    rows = rostering.rows_of(lesson.samples, model.record, fetch, model.was_tuned_on)
    ledger, moment = known.ledger, time.time_ns()
    replaced = np.arange(len(new), len(rows) - len(known.audited_keys))
    if known.corrections:
        ledger = _corrected(ledger, known, rows[replaced], method.layout.leading_width, moment)
    corrected = len(known.corrected_samples)
    if not new:
        restating.refit(model, ledger)
        model.log("correct", corrected, before=before, moment=moment)
        return None
    entry = _record_of(model, lesson, new, occasion)
    keys = entry.number + np.arange(len(new))
    keys = shuffled_keys(entry.number, len(new)) if method.hides_rows else keys
    rows = rows[np.delete(np.arange(len(rows)), replaced)]
    owners = np.full(len(rows), entry.number)
    roster = replace(rows.roster, key=np.concatenate([keys, known.audited_keys]), lesson=owners)
    brought = Brought(known.keys, np.full(len(known.keys), entry.number))
    occasion.progress("Fitting", 0, None)
    is_unedited = ledger is before
    task = (model.task if is_unedited else restating.task_of(model, ledger)).extended(_targets(new))
    addition = Addition(
        rows=replace(rows, roster=roster),
        is_new=np.arange(len(rows)) < len(new),
        site=model.record.site,
        brought=brought,
        may_stand_apart=not known.repeats_part,
    )
    ledger, learnt = method.remember(ledger, addition, task)
    entry = _as_stored(model, _timed(entry, occasion), ledger)
    lessons = [*model.record.lessons, entry]
    if not is_unedited:
        lessons = restating.restated(model, ledger, lessons, "forgotten")
    model.ledger = ledger
    model.update_record(learnt, lessons)
    model.log("learn", len(new), corrected=corrected, before=before, moment=moment)
    return learnt.unseen


def _corrected(ledger: Ledger, known: Known, replaced: Rows, width: int, moment: int) -> Ledger:
    assert known.corrections
    corrections = known.corrections
    details = corrections.details | {"corrected": np.full(len(corrections.places), moment)}
    ledger = ledger.correct(corrections.places, corrections.roster, details)
    if not len(replaced):
        return ledger
    places = corrections.places[corrections.replaced]
    return ledger.correct(places, {}, {}, Features.of(replaced, width))


def _as_stored(model: Model, entry: LessonRecord, ledger: Ledger) -> LessonRecord:
    """The record of a table's lesson says no more of its rows than the sums do."""
    if not model.additive.hides_rows:
        return entry
    stored = next(each for each in reversed(ledger.entries) if entry.number in each.lessons)
    own = stored.roster[stored.roster.lesson == entry.number]
    update = {"digest": None, "fingerprints": int((own.input_bits > 0).sum())}
    if own.altered.any() and (hidden := np.flatnonzero(getattr(stored, "hidden", ()))).size:
        names = model.record.columns or [f"x[:, {j}]" for j in range(hidden.max() + 1)]
        columns = [names[j] for j in hidden if j < len(names)]
        quoted = listed([f'"{name}"' for name in columns])
        cause = (
            f"fewer than {FEWEST_OF_A_KIND} rows have a value of their own in {quoted}. The sums "
            "would give those rows away, so those values are left out. A model with "
            "separate=sample keeps them"
        )
        report("rare-values", "", cause, columns=columns)
    if len(stored.lessons) > 1 or stored in ledger.samples:
        update |= restating.NO_TARGETS
    return entry.model_copy(update=update)


def _record_of(
    model: Model, lesson: CachedSamples, samples: Sequence[Sample], occasion: Occasion
) -> LessonRecord:
    encoder = model.encoder
    trains = encoder.split < len(encoder.backbone)
    arithmetic = choose_arithmetic(encoder.device, encoder.precision, trains, trains)
    model.record = model.record.model_copy(update={"lesson_number": model.record.lesson_number + 1})
    return LessonRecord(
        name=occasion.name,
        site=model.record.site,
        salt=model.record.salt,
        n=len(samples),
        skipped=lesson.skipped,
        already_taught=lesson.known,
        with_subject=sum(sample.subject is not None for sample in samples),
        fingerprints=len(samples),
        seed=occasion.seed,
        date=now(),
        seconds=0,
        arithmetic=f"{arithmetic} on {encoder.device.type}",
        digest=replace(lesson, samples=samples).digest if model.has_ledger else None,
        **model.task.lesson_facts(_targets(samples)),
        **extents.lesson_facts(samples),
    )


def _timed(entry: LessonRecord, occasion: Occasion) -> LessonRecord:
    return entry.model_copy(update={"seconds": round(time.perf_counter() - occasion.started, 2)})


def _targets(samples: Sequence[Sample]) -> list[Any]:
    return [sample.target for sample in samples]
