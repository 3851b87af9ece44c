"""What additive statistics allow: withdrawing a lesson, and merging several models."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from itertools import count, islice

from everlearn.errors import EverlearnError
from everlearn.methods.base import Additive
from everlearn.methods.statistics.groups import Pool
from everlearn.model.model import Model
from everlearn.store.records import LessonRecord, ModelRecord
from everlearn.tasks.base import Task

# What two models must share, as users know it.
_SHARED = {
    "task": "task",
    "kind": "kind of input",
    "input_width": "number of features",
    "columns": "feature columns or their order",
    "fingerprint": "encoder's weights",
    "preprocessing": "preprocessing",
}
_FREE_OPTIONS = ("forget_room", "bfloat16")

Held = tuple[Sequence[LessonRecord], Pool, Task]
"""Some lessons, their statistics, and the task that numbers those statistics' classes."""


def forget(model: Model, name: str) -> None:
    held, names = _held(model, "forget a lesson"), [row.name for row in model.record.lessons]
    if name not in names:
        nearest = get_close_matches(name, names, n=1, cutoff=0)[0]
        raise EverlearnError(f'the model has no lesson named "{name}". The nearest is "{nearest}".')
    if len(names) == 1:
        raise EverlearnError(f'"{name}" is the only lesson. Delete the model instead.')
    kept = [part for part in held if [lesson.name for lesson in part[0]] != [name]]
    if len(kept) == len(held):
        megabytes = held[0][1].bytes / 1e6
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
    _rebuild(model, held)


def _held(model: Model, purpose: str) -> list[Held]:
    if not isinstance(model.method, Additive):
        raise EverlearnError(
            f"a model taught with {model.record.method} cannot {purpose}, as its lessons are "
            "mixed into its weights. One created with --method keep can."
        )
    lessons, task = iter(model.record.lessons), model.task
    return [([*islice(lessons, pool.lessons)], pool, task) for pool in model.method.pools()]


def _require_alike(first: ModelRecord, other: ModelRecord, number: int) -> None:
    differences = [
        what for key, what in _SHARED.items() if getattr(first, key) != getattr(other, key)
    ]
    differences += [
        f"option {key} ({value} and {other.options.get(key)})"
        for key, value in first.options.items()
        if key not in _FREE_OPTIONS and value != other.options.get(key)
    ]
    if differences:
        raise EverlearnError(
            f"models 1 and {number} cannot be merged: they differ in their {differences[0]}."
        )


def _rebuild(model: Model, held: Sequence[Held]) -> None:
    assert isinstance(model.method, Additive)
    task, lessons = _replayed(type(model.task)(), (row for rows, _, _ in held for row in rows))
    pools = [pool.renumbered(task.class_numbers(own)) for _, pool, own in held]
    model.update_record(model.method.refit(pools, task), lessons)


def _replayed(task: Task, lessons: Iterable[LessonRecord]) -> tuple[Task, list[LessonRecord]]:
    """The classes or score range, and the records, that these lessons alone would have left."""
    records: dict[str, LessonRecord] = {}
    for lesson in lessons:
        targets = lesson.classes or lesson.score_range or ()
        names = (lesson.name if n == 1 else f"{lesson.name} ({n})" for n in count(1))
        name = next(name for name in names if name not in records)
        fields = lesson.model_dump() | task.lesson_facts(targets) | {"name": name}
        records[name] = LessonRecord.model_validate(fields)
        task = task.extended(targets)
    return task, list(records.values())
