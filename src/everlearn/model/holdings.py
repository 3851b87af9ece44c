"""A model's statistics beside the records and fingerprints of their lessons, as edits take them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

from torch import Tensor

from everlearn.errors import EverlearnError
from everlearn.lessons.fingerprints import RowHashes
from everlearn.methods.base import Additive, Sums
from everlearn.methods.statistics.cells import Cells, Tag
from everlearn.model.model import Model
from everlearn.store.records import LessonRecord
from everlearn.tasks.base import Task
from everlearn.tasks.registry import untaught_task


@dataclass(frozen=True)
class Held:
    """One lesson, or several whose statistics were added together."""

    lessons: Sequence[LessonRecord]
    prints: Sequence[RowHashes]
    sums: Sums
    task: Task
    """It numbers the classes of the sums."""

    @property
    def keys(self) -> set[str]:
        return {lesson.key for lesson in self.lessons}

    @property
    def cells(self) -> Cells:
        assert isinstance(self.sums, Cells)
        return self.sums

    def only(self, chosen: Tensor) -> "Held":
        """With these of its cells."""
        if chosen.all():
            return self
        prints = self.prints[0][self.cells.samples_in(chosen).numpy()]
        return self.changed(self.cells.only(chosen), prints)

    def changed(self, cells: Cells, prints: RowHashes) -> "Held":
        """Its record then says nothing that rests on the cells that it had."""
        facts: dict[str, Any] = {
            "n": len(prints),
            "fingerprints": len(prints),
            "with_subject": int(cells[Tag.COUNT][cells[Tag.SUBJECT] != 0].sum()),
            "digest": None,
            "likely_scale": None,
        }
        if len(prints):
            classes, scores = cells[Tag.CLASS].repeat_interleave(2), cells.ranges.flatten(0, 1)
            facts = self.task.lesson_facts(self.task.decode(classes, scores)) | facts
        return Held([self.lessons[0].model_copy(update=facts)], [prints], cells, self.task)


def held_by(model: Model, purpose: str, settings: str = "") -> list[Held]:
    if not isinstance(model.method, Additive):
        raise EverlearnError(
            f"a model taught with {model.record.method} cannot {purpose}, as its lessons are "
            f"mixed into its weights. One created with --method keep{settings} can."
        )
    lessons, task = model.record.lessons, model.task
    return [
        Held(
            [lessons[i] for i in sums.lessons], [model.prints[i] for i in sums.lessons], sums, task
        )
        for sums in model.method.sums()
    ]


def rebuild(model: Model, held: Iterable[Held], order: Iterable[str] = ()) -> None:
    """Makes it the model of just these. `order` has the keys of lessons that follow its own."""
    assert isinstance(model.method, Additive)
    if not (held := [part for part in held if part.lessons[0].n]):
        raise EverlearnError("that would leave the model with nothing. Delete it instead.")
    kept = {
        row.key: (row, own)
        for part in held
        for row, own in zip(part.lessons, part.prints, strict=True)
    }
    keys = dict.fromkeys([*(lesson.key for lesson in model.record.lessons), *order])
    places = {key: place for place, key in enumerate(filter(kept.__contains__, keys))}
    task, lessons = _replayed(untaught_task(model.record), (kept[key][0] for key in places))
    if model.record.grain != "lesson":  # such a figure came from samples that may now be gone
        lessons = [lesson.model_copy(update={"fit_then": None}) for lesson in lessons]
    sites = [*dict.fromkeys(lesson.site for lesson in lessons)]
    sums = [
        replace(
            part.sums.renumbered(task.class_numbers(part.task)),
            lessons=tuple(sorted(places[key] for key in part.keys)),
            site=sites.index(part.lessons[0].site),
        )
        for part in held
    ]
    learnt = model.method.refit(sorted(sums, key=lambda each: each.lessons), task)
    model.update_record(learnt, lessons, [kept[key][1] for key in places])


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
