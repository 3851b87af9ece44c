"""Changing what a model was taught once the data is gone: withdrawing, correcting and renaming."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from everlearn.data.sample import Sample
from everlearn.errors import EverlearnError
from everlearn.lessons.fingerprints import relabelled, with_targets
from everlearn.lessons.review import warn_of_each
from everlearn.methods.base import Additive
from everlearn.methods.statistics.cells import Cells, Tag
from everlearn.model.finding import Finder, Place, require_among
from everlearn.model.holdings import Held, held_by, rebuild
from everlearn.model.model import Model
from everlearn.store.records import Action, LessonRecord
from everlearn.tasks.label import LabelTask

_GRAINS = ("lesson", "subject", "sample")
_NEXT_TIME = "Next time, create the model with --set separate={}."


def forget(
    model: Model,
    lesson: str | None,
    site: str | None,
    subjects: Sequence[str] | None,
    ids: Sequence[str] | None,
    label: str | None,
) -> None:
    """The subjects, ids or class within the lesson and site, or else the whole lesson."""
    given = [choice for choice in (subjects, ids, label) if choice is not None]
    if len(given) > 1 or (not given and lesson is None):
        raise EverlearnError(
            "name what to forget: a lesson, or one of --subject, --id and --class."
        )
    if [] in given:
        return
    action: Action = "drop" if label is not None else "withdraw" if given else "forget"
    before, earlier = model.sample_count, model.record
    if subjects or ids:
        tag, grain = (Tag.SUBJECT, "subject") if subjects else (Tag.ID, "sample")
        finder = _finder(model, f"withdraw a {grain}", grain, lesson, site)
        kept = _without(finder.held, [p for places in finder.find(tag, given[0]) for p in places])
    elif label is not None:
        kept = _without_class(model, _finder(model, "drop a class", "lesson", lesson, site), label)
    else:
        finder = _finder(model, "forget a lesson", "lesson", lesson, site)
        if len(model.record.lessons) == 1:
            raise EverlearnError(f'"{lesson}" is the only lesson. Delete the model instead.')
        kept = _without_lessons(
            finder.held, [row for row in model.record.lessons if row.name == lesson]
        )
    rebuild(model, kept)
    removed, left = dict(earlier.removed), {row.key for row in model.record.lessons}
    for row in earlier.lessons:
        if row.key not in left and action == "withdraw":
            removed[row.key] = "emptied"
        elif row.key not in left:
            removed[row.key] = "forgotten" if earlier.owns(row) else "declined"
    model.record = model.record.model_copy(update={"removed": removed})
    model.log(action, before - model.sample_count)


def correct(
    model: Model, read: Callable[[], Sequence[Sample]], lesson: str | None, site: str | None
) -> None:
    """The corrections are read only once the model is known to take them."""
    finder, rows = _finder(model, "correct a sample", "sample", lesson, site), read()
    if not rows:
        return
    for row in rows:
        if cause := model.task.validate_target(row):
            raise EverlearnError(f"{row.place}: {cause}.")
    changes: list[dict[int, Sample]] = [{} for _ in finder.held]
    for row, places in zip(rows, finder.find(Tag.ID, [row.id or "" for row in rows]), strict=True):
        if len(finder.inputs(places)) > 1:
            raise EverlearnError(
                f'{row.place}: different samples of one lesson have the id "{row.id}", so it does '
                "not say which to correct."
            )
        for part, cell in places:
            if str((first := changes[part].setdefault(cell, row)).target) != str(row.target):
                raise EverlearnError(
                    f'{row.place}: {first.place} gives "{row.id}" another {model.record.task}.'
                )
    targets: list[Any] = [row.target for row in rows]
    warn_of_each(model.task.doubts(targets, [row.place for row in rows]), "such targets")
    warn_of_each(model.task.mismatch(targets, len(rows), model.sample_count, "the corrections"), "")
    pairs = zip(finder.held, changes, strict=True)
    held, counts = zip(
        *(_corrected(part, own, model.record.score_columns) for part, own in pairs), strict=True
    )
    if any(counts):
        rebuild(model, held)
        model.log("correct", sum(counts))


def rename(model: Model, old: str, new: str) -> None:
    classes, now = _classes(model, old), time.time_ns()
    if new in ("", old):
        raise EverlearnError(f'"{old}" needs another name than "{new}".')

    def names(before: Sequence[str] | None) -> list[str]:
        return [new if name == old else name for name in before or ()]

    def record(lesson: LessonRecord) -> LessonRecord:
        if old not in (lesson.classes or ()):
            return lesson
        lists = {key: sorted({*names(getattr(lesson, key))}) for key in ("classes", "new_classes")}
        return lesson.model_copy(
            update=lists | {"digest": None, "renamed": max(now, lesson.renamed + 1)}
        )

    held = (
        held_by(model, f'join "{old}" to "{new}"')
        if new in classes or isinstance(model.method, Additive)
        else []
    )
    task, lessons = LabelTask(classes=tuple(names(classes))), [*map(record, model.record.lessons)]
    prints = [relabelled(own, old, new) for own in model.prints]
    if held:  # the order of the names settles the order of its sums, so it is fitted again
        places = [part.sums.lessons for part in held]
        rebuild(
            model,
            (
                Held([lessons[i] for i in own], [prints[i] for i in own], part.sums, task)
                for part, own in zip(held, places, strict=True)
            ),
        )
    else:
        update = {"lessons": tuple(lessons), "targets": task.model_dump(mode="json")}
        model.record, model.prints = model.record.model_copy(update=update), prints
    model.log("join" if new in classes else "rename", 0)


def _finder(model: Model, purpose: str, grain: str, lesson: str | None, site: str | None) -> Finder:
    """Refuses a model that is stored more coarsely than this grain."""
    needs = "" if grain == "lesson" else f" --set separate={grain}"
    held, record = held_by(model, purpose, needs), model.record
    if _GRAINS.index(record.grain) < _GRAINS.index(grain):
        raise EverlearnError(
            f"this model cannot {purpose}, as it has added up the samples of each {record.grain}. "
            f"It can forget a whole {record.grain}. {_NEXT_TIME.format(grain)}"
        )
    if site is not None:
        require_among(site, {row.site for row in record.lessons}, "site")
    if lesson is not None:
        require_among(
            lesson, [row.name for row in record.lessons if site in (None, row.site)], "lesson"
        )
    return Finder(held, lesson, site)


def _classes(model: Model, named: str) -> tuple[str, ...]:
    if not isinstance(task := model.task, LabelTask):
        raise EverlearnError("this model gives scores, so it has no classes.")
    require_among(named, task.classes, "class")
    return task.classes


def _without(held: Sequence[Held], places: Sequence[Place]) -> list[Held]:
    kept = [torch.ones(len(part.cells.tags), dtype=torch.bool) for part in held]
    for part, cell in places:
        kept[part][cell] = False
    return [part.only(own) for part, own in zip(held, kept, strict=True)]


def _without_lessons(held: Sequence[Held], lessons: Sequence[LessonRecord]) -> list[Held]:
    keys = {lesson.key for lesson in lessons}
    for part in held:
        if not isinstance(part.sums, Cells) and part.keys & keys and part.keys - keys:
            name = next(lesson.name for lesson in lessons if lesson.key in part.keys)
            raise EverlearnError(
                f'"{name}" was added to other lessons to save room, so it can no longer be '
                f"withdrawn. A lesson kept apart takes up to {8 * part.sums.size / 1e6:.3g} MB; "
                "create a model with --set forget_room=MEGABYTES to keep more of them."
            )
    return [part for part in held if not part.keys & keys]


def _without_class(model: Model, finder: Finder, label: str) -> list[Held]:
    number = _classes(model, label).index(label)
    lessons = [
        row for row in model.record.lessons if finder.covers(row) and label in (row.classes or ())
    ]
    if not lessons:
        raise EverlearnError(f'"{label}" was not taught there.')
    if model.record.grain != "lesson":
        return [
            part.only(part.cells[Tag.CLASS] != number) if finder.covers(part.lessons[0]) else part
            for part in finder.held
        ]
    if mixed := [lesson.name for lesson in lessons if lesson.classes != [label]]:
        raise EverlearnError(
            f'this model cannot drop "{label}", as "{mixed[0]}" added its spread to that of other '
            "classes. It can forget that lesson, or join the class to another with `everlearn "
            f"rename`. {_NEXT_TIME.format('sample')}"
        )
    return _without_lessons(finder.held, lessons)


def _corrected(part: Held, rows: dict[int, Sample], score_names: Sequence[str]) -> tuple[Held, int]:
    """`rows` are by cell. Also gives how many of them changed anything."""
    if not rows:
        return part, 0
    targets: list[Any] = [row.target for row in rows.values()]
    old, chosen, task = part.cells, [*rows], part.task.extended(targets)
    _, classes, scores = task.encode(targets)
    tags, ranges, difficulty = old.tags.clone(), old.ranges.clone(), old.difficulty.clone()
    given = scores.new_tensor([row.difficulty or math.nan for row in rows.values()])
    tags[chosen, Tag.CLASS] = classes
    ranges[chosen] = _or(scores[:, None], ranges[chosen])
    difficulty[chosen] = _or(given, difficulty[chosen])
    differs = (tags != old.tags).any(1) | (difficulty != old.difficulty)
    differs |= ~ranges.isclose(old.ranges, rtol=0, atol=0, equal_nan=True).flatten(1).all(1)
    if not differs.any():
        return part, 0
    tags[differs, Tag.CORRECTED] = (old[Tag.CORRECTED][differs] + 1).clamp(min=time.time_ns())
    prints, now = part.prints[0].copy(), task.decode(classes, ranges[chosen, 0])
    prints[chosen] = with_targets(prints[chosen], now, score_names)
    cells = replace(old, tags=tags, ranges=ranges, difficulty=difficulty)
    return replace(part, task=task).changed(cells, prints), int(differs.sum())


def _or(new: Tensor, old: Tensor) -> Tensor:
    return torch.where(new.isnan(), old, new)
