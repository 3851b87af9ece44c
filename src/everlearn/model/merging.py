"""One model from several, which may share lessons that each has since edited.

A lesson has the same key in every copy, and a cell the same serial number. Cells are only ever
removed, so two copies agree on those that both still have. That needs no trace of the others.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from everlearn.data.tables.sheets import column_name
from everlearn.errors import EverlearnError, counted
from everlearn.lessons.review import warn_of_each
from everlearn.methods.base import Additive
from everlearn.methods.statistics.cells import Cells, Tag
from everlearn.model.holdings import Held, held_by, rebuild
from everlearn.model.model import Model
from everlearn.store.records import LessonRecord, ModelRecord, Removal, random_key
from everlearn.tasks.base import Task
from everlearn.tasks.registry import untaught_task

# What two models must share, as users know it.
_SHARED = {
    "task": "task",
    "kind": "kind of input",
    "input_width": "number of features",
    "fingerprint": "encoder's weights",
    "preprocessing": "preprocessing",
}
_FREE_OPTIONS = ("forget_room", "bfloat16", "revision")


@dataclass(frozen=True)
class Plan:
    """What a merge would leave in the first model. Making it fits and changes nothing."""

    records: Sequence[ModelRecord]
    held: Sequence[Held]
    order: Sequence[str]
    left_out: dict[str, Removal]
    changes_anything: bool
    warnings: Sequence[str]

    def describe(self) -> dict[str, Any]:
        before = {row.key: row for row in self.records[0].lessons}
        after = {row.key: row for row in _lessons(self.held) if row.n}
        added = [(row, row.n) for key, row in after.items() if key not in before]
        removed = [
            (row, row.n - (after[key].n if key in after else 0)) for key, row in before.items()
        ]
        return {
            "changes": self.changes_anything,
            "adds": [{"name": row.name, "site": row.site, "n": n} for row, n in added],
            "removes": [{"name": row.name, "site": row.site, "n": n} for row, n in removed if n],
            "warnings": list(self.warnings),
        }


def plan(model: Model, others: Sequence[Model], repeat: bool) -> Plan:
    """With `repeat`, every lesson of every model counts, as if none were shared."""
    records = [model.record, *(other.record for other in others)]
    held = original = held_by(model, "be merged")
    left_out = dict(model.record.removed) if repeat else _left_out(records)
    order: list[str] = []
    warnings: list[str] = []
    for number, other in enumerate(others, 2):
        keys = {row.key: random_key() if repeat else row.key for row in other.record.lessons}
        theirs = [
            replace(
                part,
                lessons=[row.model_copy(update={"key": keys[row.key]}) for row in part.lessons],
            )
            for part in _in_the_order_of(model, other, number)
        ]
        order += keys.values()
        warnings += _review(model.record, held, theirs, set(left_out), number, repeat)
        held = [
            part
            for pair in _overlaps(held, theirs)
            for part in _agreed(*pair, set(left_out), number)
        ]
    if not repeat:
        warnings += _disagreements(records, held)
    changes_anything = set(map(id, held)) != set(map(id, original))
    return Plan(records, held, order, left_out, changes_anything, warnings)


def merge(model: Model, planned: Plan) -> None:
    summary = planned.describe()
    warn_of_each(planned.warnings, "such doubts")
    warn_of_each(
        (
            f'the merge takes {counted(row["n"], "sample")} out of "{row["name"]}", as another '
            "model has withdrawn them. It cannot be undone"
            for row in summary["removes"]
        ),
        "such lessons",
    )
    if not planned.changes_anything:
        return
    own = {row.key for row in model.record.lessons if not row.merged}
    rebuild(model, planned.held, planned.order)
    lessons = [
        row.model_copy(update={"merged": row.key not in own}) for row in model.record.lessons
    ]
    emptied = {row.key: "emptied" for row in _lessons(planned.held) if not row.n}
    undone = {key for record in planned.records for key in record.undone}
    log = {entry.key: entry for record in planned.records for entry in record.log}
    update = {
        "lessons": tuple(lessons),
        "log": tuple(sorted(log.values(), key=lambda entry: entry.date)),
        "removed": planned.left_out | emptied,
        "undone": tuple(sorted(undone)),
    }
    model.record = model.record.model_copy(update=update)
    added, removed = (sum(row["n"] for row in summary[key]) for key in ("adds", "removes"))
    model.log("merge", added, removed)


def _left_out(records: Sequence[ModelRecord]) -> dict[str, Removal]:
    """Only a lesson's own site can take it from others, and nobody can take it from that site."""
    first, *others = records
    own = {row.key for row in first.lessons if first.owns(row)}
    left_out = dict(first.removed)
    for other in others:
        for key, how in other.removed.items():
            if how == "emptied" or (how == "forgotten" and key not in own):
                left_out[key] = how
    return left_out


def _disagreements(records: Sequence[ModelRecord], held: Sequence[Held]) -> Iterator[str]:
    sizes = {row.key: row.n for row in _lessons(held)}
    for number, record in enumerate(records[1:], 2):
        if gone := sum(row.n - sizes.get(row.key, 0) for row in record.lessons):
            yield (
                f"model {number} holds {counted(gone, 'sample')} that another of these models has "
                "withdrawn, which the merged model leaves out"
            )
        for row in _lessons(held):
            if row.n and row.key in record.removed:
                yield (
                    f'model {number} has undone or forgotten "{row.name}", which the merged model '
                    "keeps. If it should go, forget it there too"
                )


def _in_the_order_of(model: Model, other: Model, number: int) -> list[Held]:
    """The other's lessons, with their features and scores matched by name."""
    assert isinstance(model.method, Additive)
    held, ours, theirs = held_by(other, "be merged"), model.record, other.record
    differences = [
        what for key, what in _SHARED.items() if getattr(ours, key) != getattr(theirs, key)
    ]
    places = []
    for what, key in (("feature columns", "columns"), ("scores", "score_columns")):
        wanted, given = ([*map(column_name, getattr(record, key))] for record in (ours, theirs))
        if odd := sorted({*wanted} ^ {*given}):
            differences.append(f'{what} (only one has "{odd[0]}")')
        else:
            places.append([*map(given.index, wanted)])
    options = [
        f"option {key} ({value} and {theirs.options.get(key)})"
        for key, value in ours.options.items()
        if key not in _FREE_OPTIONS and value != theirs.options.get(key)
    ]
    differences += [", ".join(options)] if options else []
    if not differences:
        if all(each == sorted(each) for each in places):
            return held
        if order := model.method.reordering(places[0], places[1] or [0] * model.task.score_count):
            return [
                replace(
                    part,
                    sums=part.sums.reordered(order),
                    lessons=[_with_scores(row, ours) for row in part.lessons],
                    task=model.task if ours.score_columns else part.task,
                )
                for part in held
            ]
        differences.append("order of columns, on which their encoder depends")
    raise EverlearnError(
        f"models 1 and {number} cannot be merged: they differ in their {differences[0]}."
    )


def _with_scores(lesson: LessonRecord, ours: ModelRecord) -> LessonRecord:
    given = {column_name(name): ends for name, ends in (lesson.score_ranges or {}).items()}
    ranges = {name: given[column_name(name)] for name in ours.score_columns}
    return lesson.model_copy(update={"score_ranges": ranges or None})


def _overlaps(ours: Sequence[Held], theirs: Sequence[Held]) -> list[tuple[list[Held], list[Held]]]:
    """The smallest sets of both sides' parts that share no lesson with another set."""
    sets = [(part.keys, [part], list[Held]()) for part in ours]
    for part in theirs:
        keys, own, others = part.keys, list[Held](), [part]
        for each in [each for each in sets if each[0] & keys]:
            keys, own, others = keys | each[0], own + each[1], others + each[2]
        sets = [*(each for each in sets if not each[0] & keys), (keys, own, others)]
    return [(own, others) for _, own, others in sets]


def _agreed(ours: list[Held], theirs: list[Held], withdrawn: set[str], number: int) -> list[Held]:
    """From two copies of the same lessons, those with every edit that either has had."""
    wanted = {key for part in (*ours, *theirs) for key in part.keys} - withdrawn
    sides = [[part for part in side if part.keys & wanted] for side in (ours, theirs)]
    if all(sides) and isinstance(ours[0].sums, Cells):
        return [_agreed_cells(ours[0], theirs[0])]
    latest = {
        row.key: row for row in sorted(_lessons([*theirs, *ours]), key=lambda row: row.renamed)
    }
    for side in sorted(sides, key=len, reverse=True):
        if {row.key: row.classes for row in _lessons(side)} == {
            key: latest[key].classes for key in wanted
        }:
            return side
    raise EverlearnError(
        f"model {number} shares lessons with the models before it, but some were added together "
        "to save room, and the two copies have changed since. Merge each site's latest model "
        "instead."
    )


def _agreed_cells(ours: Held, theirs: Held) -> Held:
    """The later correction of a sample holds, or else the later name of its class."""
    task, mine, other = (
        ours.task.extended(theirs.lessons[0].telling_targets),
        ours.cells,
        theirs.cells,
    )
    ours = ours.only(torch.isin(mine[Tag.SERIAL], other[Tag.SERIAL]))
    theirs = theirs.only(torch.isin(other[Tag.SERIAL], mine[Tag.SERIAL]))
    mine, other = ours.cells, theirs.cells.renumbered(task.class_numbers(theirs.task))
    renamed = [part.lessons[0].renamed for part in (ours, theirs)]
    later = other[Tag.CORRECTED] + (renamed[1] > renamed[0]) > mine[Tag.CORRECTED]
    if not later.any():
        return ours
    prints = np.where(mine.samples_in(later).numpy(), theirs.prints[0], ours.prints[0])
    lesson = ours.lessons[0].model_copy(update={"renamed": max(renamed)})
    return replace(ours, lessons=[lesson], task=task).changed(
        mine.with_targets_of(other, later), prints
    )


def _review(
    record: ModelRecord,
    ours: Sequence[Held],
    theirs: Sequence[Held],
    withdrawn: set[str],
    number: int,
    repeat: bool,
) -> Iterator[str]:
    """Checks the lessons that are new against those that the other model has never had."""
    place, keys = (
        f"model {number}",
        [{row.key for row in _lessons(side)} for side in (ours, theirs)],
    )
    old, new = (
        [
            (row, own)
            for part in side
            for row, own in zip(part.lessons, part.prints, strict=True)
            if row.key not in known | withdrawn
        ]
        for side, known in ((ours, keys[1]), (theirs, keys[0]))
    )
    if not new:
        return
    digests = {row.digest for row, _ in old} - {None}
    if not repeat and (twice := [row.name for row, _ in new if row.digest in digests]):
        raise EverlearnError(
            f'lesson "{twice[0]}" of {place} has the same data as a lesson of an earlier model, '
            "and would count twice. Forget it, or pass --repeat."
        )
    task: Task = untaught_task(record).extended(
        [t for row in _lessons(ours) for t in row.telling_targets]
    )
    targets, taught = (
        [t for row, _ in new for t in row.telling_targets],
        sum(row.n for row in _lessons(ours)),
    )
    yield from task.doubts(targets, [place] * len(targets))
    yield from task.mismatch(targets, sum(row.n for row, _ in new), taught, place)
    added = np.concatenate([own for _, own in new])
    # Where a model has many twins of its own, those in another are chance too.
    shared = np.isin(added, np.concatenate([added[:0], *(own for _, own in old)])).sum()
    if shared > 3 * (len(added) - len(np.unique(added))) and not repeat:
        twins = counted(shared, "sample")
        yield f"{place} shares {twins} with the models before it, which count twice"
    if record.grain != "lesson":
        yield from _warn_of_subjects(
            ours, theirs, place, {row.site for row, _ in old} & {row.site for row, _ in new}
        )


def _warn_of_subjects(
    ours: Sequence[Held], theirs: Sequence[Held], place: str, sites: set[str]
) -> Iterator[str]:
    """`sites` are those under whose name both sides have taught lessons of their own."""
    if sites:
        yield (
            f'{place} and an earlier model have each taught lessons as "{min(sites)}", so subjects '
            "with one name there count as one. Give each copy of a model its own --site when you "
            "teach it"
        )
    known = {row.key for row in _lessons(ours)}
    kept, shared, new = (
        {each for part in parts for each in part.cells[Tag.SUBJECT].tolist()}
        for parts in (
            ours,
            [p for p in theirs if p.keys & known],
            [p for p in theirs if not p.keys & known],
        )
    )
    if back := (shared - kept - {0}) & new:
        yield (
            f"{place} has new samples of {counted(len(back), 'subject')} that an earlier model has "
            "withdrawn. If they must stay out, withdraw them at their site too, and merge again"
        )


def _lessons(held: Sequence[Held]) -> list[LessonRecord]:
    return [lesson for part in held for lesson in part.lessons]
