"""What additive statistics allow: withdrawing a lesson, and merging several models."""

import logging
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from itertools import count, islice
from typing import NamedTuple

import numpy as np

from everlearn.errors import EverlearnError, counted
from everlearn.lessons.fingerprints import Prints
from everlearn.lessons.review import warn_of_each
from everlearn.methods.base import Additive
from everlearn.methods.statistics.pools import Pool
from everlearn.model.model import Model
from everlearn.store.records import LessonRecord, ModelRecord
from everlearn.tasks.base import Task
from everlearn.tasks.registry import untaught_task

logger = logging.getLogger(__name__)

# What two models must share, as users know it.
_SHARED = {
    "task": "task",
    "kind": "kind of input",
    "input_width": "number of features",
    "columns": "feature columns or their order",
    "score_columns": "scores or their order",
    "fingerprint": "encoder's weights",
    "preprocessing": "preprocessing",
}
_FREE_OPTIONS = ("forget_room", "bfloat16")


class Held(NamedTuple):
    """Some lessons whose statistics are stored together."""

    lessons: Sequence[LessonRecord]
    prints: Sequence[Prints]
    pool: Pool
    task: Task
    """It numbers the pool's classes."""


def forget(model: Model, name: str) -> None:
    held, names = _held(model, "forget a lesson"), [row.name for row in model.record.lessons]
    if name not in names:
        nearest = get_close_matches(name, names, n=1, cutoff=0)[0]
        raise EverlearnError(f'the model has no lesson named "{name}". The nearest is "{nearest}".')
    if len(names) == 1:
        raise EverlearnError(f'"{name}" is the only lesson. Delete the model instead.')
    kept = [part for part in held if [lesson.name for lesson in part.lessons] != [name]]
    if len(kept) == len(held):
        megabytes = 8 * held[0].pool.size / 1e6
        raise EverlearnError(
            f'"{name}" was added to other lessons to save room, so it can no longer be '
            f"withdrawn. A lesson kept apart takes up to {megabytes:.3g} MB; create a model with "
            "--set forget_room=MEGABYTES to keep more of them."
        )
    _rebuild(model, kept)


def merge(model: Model, others: Sequence[Model], repeat: bool) -> None:
    held = _held(model, "be merged")
    for number, other in enumerate(others, 2):
        held += _held(other, "be merged")
        _require_alike(model.record, other.record, number)
    if not repeat:
        seen: set[str | None] = set()
        for number, record in enumerate((model.record, *(other.record for other in others)), 1):
            if twice := [lesson.name for lesson in record.lessons if lesson.digest in seen]:
                raise EverlearnError(
                    f'lesson "{twice[0]}" of model {number} has the same data as a lesson of an '
                    "earlier model, and would count twice. Forget it, or pass --repeat."
                )
            seen.update(lesson.digest for lesson in record.lessons)
    _warn_of_differences([model, *others], repeat)
    _rebuild(model, held)


def _held(model: Model, purpose: str) -> list[Held]:
    if not isinstance(model.method, Additive):
        raise EverlearnError(
            f"a model taught with {model.record.method} cannot {purpose}, as its lessons are "
            "mixed into its weights. One created with --method keep can."
        )
    lessons, prints, task = iter(model.record.lessons), iter(model.prints), model.task
    return [
        Held([*islice(lessons, pool.lessons)], [*islice(prints, pool.lessons)], pool, task)
        for pool in model.method.pools()
    ]


def _require_alike(first: ModelRecord, other: ModelRecord, number: int) -> None:
    differences = [
        what for key, what in _SHARED.items() if getattr(first, key) != getattr(other, key)
    ]
    options = [
        f"option {key} ({value} and {other.options.get(key)})"
        for key, value in first.options.items()
        if key not in _FREE_OPTIONS and value != other.options.get(key)
    ]
    differences += [", ".join(options)] if options else []
    if differences:
        raise EverlearnError(
            f"models 1 and {number} cannot be merged: they differ in their {differences[0]}."
        )


def _warn_of_differences(models: Sequence[Model], repeat: bool) -> None:
    task, count, prints = models[0].task, models[0].sample_count, np.concatenate(models[0].prints)
    for number, other in enumerate(models[1:], 2):
        place, own = f"model {number}", np.concatenate(other.prints)
        targets = [each for row in other.record.lessons for each in row.telling_targets]
        warn_of_each(task.doubts(targets, [place] * len(targets)), "such targets")
        warn_of_each(task.mismatch(targets, other.sample_count, count, place), "")
        # Where a model has many twins of its own, those in another are chance too.
        shared, twins = np.isin(own, prints).sum(), len(own) - len(np.unique(own))
        if shared > 3 * twins and not repeat:
            logger.warning(
                "%s shares %s with the models before it, which count twice",
                place,
                counted(shared, "sample"),
            )
        task, count, prints = (
            task.extended(targets),
            count + other.sample_count,
            np.concatenate([prints, own]),
        )


def _rebuild(model: Model, held: Sequence[Held]) -> None:
    assert isinstance(model.method, Additive)
    task, lessons = _replayed(
        untaught_task(model.record), (row for part in held for row in part.lessons)
    )
    pools = [part.pool.renumbered(task.class_numbers(part.task)) for part in held]
    prints = [each for part in held for each in part.prints]
    model.update_record(model.method.refit(pools, task), lessons, prints)


def _replayed(task: Task, lessons: Iterable[LessonRecord]) -> tuple[Task, list[LessonRecord]]:
    """The classes or score range, and the records, that these lessons alone would have left."""
    records: dict[str, LessonRecord] = {}
    for lesson in lessons:
        targets = lesson.telling_targets
        names = (lesson.name if n == 1 else f"{lesson.name} ({n})" for n in count(1))
        name = next(name for name in names if name not in records)
        fields = lesson.model_dump() | task.lesson_facts(targets) | {"name": name}
        records[name] = LessonRecord.model_validate(fields)
        task = task.extended(targets)
    return task, list(records.values())
