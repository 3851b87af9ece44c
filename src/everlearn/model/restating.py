"""Bringing a model into line with an edited ledger: its task, its lessons' records and its fit."""

from collections.abc import Iterable, Sequence
from itertools import count
from typing import Any

import numpy as np

from everlearn.errors import EverlearnError
from everlearn.methods.keep.memory.entries import LedgerEntry
from everlearn.methods.keep.memory.ledger import Ledger
from everlearn.model.model import Model
from everlearn.store.records import LessonRecord, ModelRecord, Removal
from everlearn.tasks.base import Task
from everlearn.tasks.label import LabelTask
from everlearn.tasks.registry import untaught_task

NO_TARGETS = dict.fromkeys(
    ("score_range", "score_ranges", "classes", "new_classes", "likely_scale")
)


def refit(
    model: Model, ledger: Ledger, lessons: Sequence[LessonRecord] = (), how: Removal = "forgotten"
) -> None:
    """Makes it the model of just this ledger. `how` says why any of its lessons is gone."""
    if not len(ledger):
        raise EverlearnError("that would leave the model with nothing. Delete it instead.")
    ledger, learnt = model.additive.refit(ledger, task_of(model, ledger))
    records = restated(model, ledger, lessons or model.record.lessons, how)
    model.ledger = ledger
    model.update_record(learnt, records)


def task_of(model: Model, ledger: Ledger) -> Task:
    """With just the ledger's classes, or its range of scores. Known classes keep their order."""
    task = untaught_task(model.record)
    if isinstance(known := model.task, LabelTask):
        task = LabelTask(classes=tuple(name for name in known.classes if name in ledger.classes))
    return task.extended(telling_targets(ledger.entries, model.record)) if len(ledger) else task


def telling_targets(entries: Iterable[LedgerEntry], record: ModelRecord) -> list[Any]:
    """A few that have all their classes, or span all their scores."""
    if record.task == "label":
        return [name for entry in entries for name in entry.classes]
    ends = [tuple(end) for entry in entries for end in entry.score_ranges.tolist()]
    return ends if record.score_columns else [score for (score,) in ends]


def restated(
    model: Model, ledger: Ledger, lessons: Sequence[LessonRecord], how: Removal
) -> list[LessonRecord]:
    """The records of the lessons that the ledger has. The model notes the others as removed."""
    record, unchanged = model.record, set(model.ledger.entries)
    entries: dict[int, list[LedgerEntry]] = {}
    for entry in ledger.entries:
        for number in entry.lessons:
            entries.setdefault(number, []).append(entry)
    task, records, removed = untaught_task(record), dict[str, LessonRecord](), dict(record.removed)
    for lesson in lessons:
        if not (own := entries.get(lesson.number)):
            is_declined = how == "forgotten" and not record.owns(lesson)
            removed.setdefault(lesson.key, "declined" if is_declined else how)
            continue
        targets = telling_targets(own, record)
        facts = task.lesson_facts(targets) | {"likely_scale": lesson.likely_scale}
        if not unchanged.issuperset(own):
            facts |= _counts(lesson, own)
            if facts["n"] != lesson.n or any(
                facts.get(k) != getattr(lesson, k) for k in ("classes", "score_range")
            ):
                facts |= {"digest": None, "likely_scale": None}
        if len(own[0].lessons) > 1:
            facts |= NO_TARGETS
        if model.additive.hides_rows:
            facts["digest"] = None
        names = (lesson.name if n == 1 else f"{lesson.name} ({n})" for n in count(1))
        name = next(name for name in names if name not in records)
        facts |= {"name": name, "fit_then": None, "fit_now": None}
        records[name] = LessonRecord.model_validate(lesson.model_dump() | facts)
        task = task.extended(targets)
    model.record = record.model_copy(update={"removed": removed})
    return list(records.values())


def _counts(lesson: LessonRecord, entries: Sequence[LedgerEntry]) -> dict[str, Any]:
    rosters = [entry.roster[entry.roster.lesson == lesson.number] for entry in entries]
    return {
        "n": sum(map(len, rosters)),
        "with_subject": sum(int(roster.has_subject.sum()) for roster in rosters),
        "fingerprints": sum(int(np.count_nonzero(roster.input_bits)) for roster in rosters),
    }
