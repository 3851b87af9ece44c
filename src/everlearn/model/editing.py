"""Changing what a model was taught once the data is gone: corrections, names and options."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from everlearn.checks.gate import Gate
from everlearn.data.sample import Sample
from everlearn.errors import EverlearnError
from everlearn.lessons.fingerprints import relabelled
from everlearn.methods.validation import refuse_contradictions
from everlearn.model import restating, rostering
from everlearn.model.finding import Finder, require_among
from everlearn.model.model import Model
from everlearn.remedies import to
from everlearn.store.records import LessonRecord
from everlearn.tasks.label import LabelTask

SINGLE_SAMPLES = to("create a model that can", options={"separate": "sample"})
_SUMMED = to("teach the corrected sheet in its place", "learn", replace=...), SINGLE_SAMPLES


def correct(
    model: Model,
    read: Callable[[], Sequence[Sample]],
    lesson: str | None,
    site: str | None,
    gate: Gate,
) -> None:
    """The corrections are read only once the model is known to take them."""
    ledger = model.require_ledger("correct a sample")
    if not ledger.samples:
        raise EverlearnError("this model cannot correct a sample, as it holds sums.", *_SUMMED)
    finder, rows = (
        Finder(ledger, model.record.lessons, lesson, site),
        list(map(model.renaming(), read())),
    )
    by_place = _located(model, finder, rows)
    if not by_place:
        return
    findings = model.task.review(rows, "the corrections", model.sample_count)
    gate.decide([*findings], "nothing was corrected")
    places, samples = np.array(list(by_place)), list(by_place.values())
    stored = ledger.details_at(places)
    given = rostering.details_of(samples, model.record)
    has_difficulty = [sample.difficulty is not None for sample in samples]
    scores = np.where(np.isnan(given.scores), stored.scores, given.scores)
    difficulty = np.where(has_difficulty, given.difficulty, stored.difficulty)
    differs = (given.label != stored.label) | (difficulty != stored.difficulty)
    differs |= ((scores != stored.scores) & ~np.isnan(scores)).any(1)
    if not differs.any():
        return
    moment = max(time.time_ns(), int(stored.corrected.max()) + 1)
    details = {
        "label": given.label[differs],
        "scores": scores[differs],
        "difficulty": difficulty[differs],
        "corrected": np.full(differs.sum(), moment),
    }
    restating.refit(model, ledger.correct(places[differs], {}, details))
    model.log("correct", int(differs.sum()), moment=moment)


def rename(model: Model, old: str, new: str) -> None:
    """The model remembers the old name, and gives the new one to later rows that have it."""
    classes, moment = require_class(model, old), time.time_ns()
    if new in ("", old):
        raise EverlearnError(f'"{old}" needs another name than "{new}".')

    def renamed(names: Sequence[str]) -> list[str]:
        return [new if name == old else name for name in names]

    def record_of(lesson: LessonRecord) -> LessonRecord:
        if old not in (lesson.classes or ()):
            return lesson
        lists = {
            key: sorted({*renamed(getattr(lesson, key))}) for key in ("classes", "new_classes")
        }
        return lesson.model_copy(update=lists | {"digest": None})

    if model.record.options.get("passing") == old:
        model.adjust({"passing": new})
    if new in classes:
        ledger = model.require_ledger(f'join "{old}" to "{new}"')
        restating.refit(model, ledger.relabel({old: new}, moment))
    else:
        if model.has_ledger:
            model.ledger = model.ledger.relabel({old: new}, moment)
        model.prints = [relabelled(own, old, new) for own in model.prints]
        update = {
            "lessons": tuple(map(record_of, model.record.lessons)),
            "targets": model.record.targets | {"classes": renamed(classes)},
            "held_out": _with_class_renamed(model.record.held_out, old, new),
        }
        model.record = model.record.model_copy(update=update)
    former = model.record.renamed | {old: new}
    aliases = dict(zip(former, renamed(list(former.values())), strict=True))
    aliases = {name: present for name, present in aliases.items() if name != present}
    model.record = model.record.model_copy(update={"renamed": aliases})
    model.log("join" if new in classes else "rename", 0, moment=moment)


def set_options(model: Model, options: Mapping[str, Any]) -> None:
    before = model.record
    model.adjust(refuse_contradictions(before, None, None, options))
    if model.record is before:
        return
    if "passing" in options and (passing := model.record.options["passing"]):
        require_class(model, passing)
    if model.has_ledger:
        restating.refit(model, model.ledger)
    model.log("set", 0)


def require_class(model: Model, name: str) -> tuple[str, ...]:
    """Gives all the classes."""
    if not isinstance(task := model.task, LabelTask):
        raise EverlearnError("this model gives scores, so it has no classes.")
    require_among(name, task.classes, "class")
    return task.classes


def _with_class_renamed(
    figures: dict[str, Any] | None, old: str, new: str
) -> dict[str, Any] | None:
    if not figures or "per_class" not in figures:
        return figures
    classes = {new if name == old else name: own for name, own in figures["per_class"].items()}
    commonest = figures["commonest"]
    if commonest and commonest["label"] == old:
        commonest = commonest | {"label": new}
    return figures | {"per_class": dict(sorted(classes.items())), "commonest": commonest}


def _located(model: Model, finder: Finder, rows: Sequence[Sample]) -> dict[int, Sample]:
    """The correction for each place in the ledger."""
    task, by_place = model.task, dict[int, Sample]()
    for row in rows:
        if cause := task.validate_target(row):
            raise EverlearnError(f"{row.place}: {cause}.")
    for row, places in zip(rows, finder.find("id", [row.id or "" for row in rows]), strict=True):
        if model.ledger.is_summed[places].any():
            raise EverlearnError(
                f'{row.place}: "{row.id}" is in a lesson that is stored as sums.', *_SUMMED
            )
        if finder.have_several_inputs(places):
            raise EverlearnError(
                f'{row.place}: different samples of one lesson have the id "{row.id}", so it does '
                "not say which to correct."
            )
        for place in places:
            first = by_place.setdefault(place, row)
            if str(first.target) != str(row.target):
                raise EverlearnError(
                    f'{row.place}: {first.place} gives "{row.id}" another {model.record.task}.'
                )
    return by_place
