"""The ledger of a model from formats 1 to 3, which packed all its lessons into a few tensors.

A *pool* held the sums of one or more lessons, in folds. A *cell* held one subject or one sample.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from everlearn.lessons.roster import INPUT_BITS, Details, Roster
from everlearn.methods.keep.layout import Layout
from everlearn.methods.keep.memory.entries import (
    Audit,
    Features,
    LedgerEntry,
    LessonSamples,
    LessonSums,
    missing_bits,
    ranges_of,
)
from everlearn.methods.keep.memory.ledger import Ledger
from everlearn.stats.moments import Moments, joined
from everlearn.stats.sufficient import symmetric
from everlearn.store.records import LessonRecord, ModelRecord

_SERIAL, _SUBJECT, _ID, _CLASS, _FOLD, _BUCKET, _COUNT, _ROWS, _CORRECTED = _TAGS = range(9)
_TUNED_FOLD = 5


def ledger_in(tensors: Mapping[str, Tensor], record: ModelRecord, layout: Layout) -> Ledger:
    ends = np.cumsum([lesson.fingerprints for lesson in record.lessons])
    hashes = np.split(tensors["fingerprints"].numpy(), ends[:-1])
    rosters = [_roster(*pair) for pair in zip(record.lessons, hashes, strict=True)]
    read = _pools if len(tensors["pools.shapes"]) else _cells
    return Ledger(tuple(read(tensors, record, layout, rosters)))


def _roster(lesson: LessonRecord, hashes: np.ndarray) -> Roster:
    zeros, no = np.zeros(lesson.n, np.int64), np.zeros(lesson.n, bool)
    return Roster(
        key=lesson.number + np.arange(lesson.n),
        lesson=zeros + lesson.number,
        subject=zeros,
        id=zeros,
        row_hash=hashes if len(hashes) else zeros,
        input_bits=np.full(lesson.n, INPUT_BITS if len(hashes) else 0, np.int8),
        bucket=zeros.astype(np.int16),
        has_subject=no,
        tuned=no,
        altered=no,
    )


def _pools(
    tensors: Mapping[str, Tensor], record: ModelRecord, layout: Layout, rosters: Sequence[Roster]
) -> Iterator[LedgerEntry]:
    groups: dict[int, list[tuple[int, Moments]]] = {}
    rest = tensors["pools.numbers"]
    scores = 0 if record.task == "label" else len(record.score_columns) or 1
    for pool, _, missing, present, columns, rank in tensors["pools.shapes"].tolist():
        size = columns * (columns + 1) // 2 if rank < 0 else rank * columns
        lengths = [present, present, present * columns, size]
        own, rest = rest.tensor_split([sum(lengths)])
        classes, counts, means, values = own.double().split(lengths)
        scatter = symmetric(values, columns) if rank < 0 else values.view(rank, columns)
        moments = Moments(classes.long(), counts, means.view(present, -1), scatter, rank < 0)
        moments = _about_the_mean(moments, tensors["pools.origins"][pool], tensors, layout, scores)
        groups.setdefault(pool, []).append((missing, moments))
    for pool, parts in groups.items():
        places = (tensors["pools.lessons"] == pool).nonzero()[:, 0].tolist()
        lessons = [record.lessons[place] for place in places]
        roster = Roster.joined([rosters[place] for place in places])
        buckets = tensors["pools.slots"][pool].nonzero()[:, 0].numpy()
        if len(buckets) and 2 * sum(lesson.with_subject for lesson in lessons) > len(roster):
            roster = roster.updated(..., bucket=np.resize(buckets, len(roster)), has_subject=True)
        ends = np.array([target for row in lessons for target in row.telling_targets])
        ranges = ranges_of(ends.reshape(len(ends), -1)) if record.task == "score" else None
        yield _sums(record, lessons[0], roster, tensors["predictor.origin"], parts, ranges)


def _cells(
    tensors: Mapping[str, Tensor], record: ModelRecord, layout: Layout, rosters: Sequence[Roster]
) -> Iterator[LedgerEntry]:
    rests = {name: tensors[f"cells.{name}"] for name in ("integers", "targets", "numbers")}

    def taken(name: str, *shape: int) -> np.ndarray:
        piece, rests[name] = rests[name].tensor_split([math.prod(shape)])
        return piece.view(shape).numpy()

    names = np.array(record.targets.get("classes", [""]), object)
    shapes = tensors["cells.shapes"].tolist()
    for lesson, roster, shape in zip(record.lessons, rosters, shapes, strict=True):
        _, cells, samples, scores, width, *moment_shape = shape
        tags, owners = taken("integers", cells, len(_TAGS)), taken("integers", samples)
        ranges, difficulty = taken("targets", cells, 2, scores), taken("targets", cells)
        origins, moments = taken("numbers", cells, width), taken("numbers", *moment_shape)
        places = np.searchsorted(tags[:, _SERIAL], owners)
        order = owners.argsort(kind="stable")
        roster, places, owners = roster[order], places[order], owners[order]
        within_cell = np.arange(samples) - np.searchsorted(owners, owners)
        roster = replace(
            roster,
            key=lesson.number + (owners << 24) + within_cell,  # as in any other copy of the model
            subject=tags[places, _SUBJECT],
            id=tags[places, _ID],
            bucket=tags[places, _BUCKET].astype(np.int16),
            has_subject=tags[places, _SUBJECT] != 0,
            tuned=tags[places, _FOLD] == _TUNED_FOLD,
        )
        if (is_lone := tags[:, _COUNT] == 1).any():
            zeros = np.zeros(cells)
            details = Details(
                label=names[tags[:, _CLASS]],
                scores=ranges[:, 0],
                difficulty=difficulty,
                corrected=tags[:, _CORRECTED],
                file=zeros.astype(np.int64),
                start=zeros,
                end=zeros + np.inf,
                domain=np.full(cells, "", object),
            )
            yield LessonSamples(
                site=lesson.site,
                roster=roster[is_lone[places]],
                renamed=lesson.renamed,
                details=details[is_lone],
                features=Features(np.float32(origins), np.zeros((cells, 0), np.float16))[is_lone],  # type: ignore[arg-type]
            )
        stops = tags[:, _ROWS].cumsum()
        for cell in np.flatnonzero(~is_lone):
            rows = torch.from_numpy(moments[stops[cell] - tags[cell, _ROWS] : stops[cell]]).double()
            number, count = torch.from_numpy(tags[cell, [_CLASS, _COUNT]]).split(1)
            origin = torch.from_numpy(origins[cell]).double()
            group = Moments(number, count.double(), rows[:1], rows[1:])
            group = _about_the_mean(group, origin, tensors, layout, scores)
            parts = [(int(missing_bits(ranges[cell])[0]), group)]
            own, mean = roster[places == cell], tensors["predictor.origin"]
            yield _sums(record, lesson, own, mean, parts, ranges[cell])


def _sums(
    record: ModelRecord,
    lesson: LessonRecord,
    roster: Roster,
    origin: Tensor,
    parts: Sequence[tuple[int, Moments]],
    ranges: np.ndarray | None,
) -> LessonSums:
    ranges = np.zeros((2, 0)) if ranges is None else ranges
    present = torch.cat([group.classes for _, group in parts]).unique()
    groups: dict[int, list[Moments]] = {}
    for missing, group in parts:
        numbered = replace(group, classes=torch.searchsorted(present, group.classes))
        groups.setdefault(missing, []).append(numbered)
    names = record.targets.get("classes", [""])
    return LessonSums(
        site=lesson.site,
        roster=roster[roster.key.argsort()],
        renamed=lesson.renamed,
        classes=tuple(names[number] for number in present.tolist()),
        origin=origin,
        groups={key: joined(own).compacted() for key, own in groups.items()},
        score_ranges=ranges,
        hidden=np.zeros(len(origin), bool),
        audit=_audit(record) * (len(roster) / sum(row.n for row in record.lessons)),
    )


def _about_the_mean(
    group: Moments, origin: Tensor, tensors: Mapping[str, Tensor], layout: Layout, scores: int
) -> Moments:
    """Moved to the model's mean, which fills the gaps, as the products' means do theirs.

    A row with a gap had zeros as its terms. Further columns held its values, whether each was
    observed, and a one.
    """
    mean, width, columns = tensors["predictor.origin"], layout.width, layout.terms + scores
    moved = layout.expansion.moved(group, origin, mean)
    if group.columns == columns:
        return moved
    shift = layout.expansion(origin[None], mean)[0]
    fill = functional.pad(tensors["pools.centre"][width:], (width, 0)) - shift

    def linear(rows: Tensor) -> Tensor:
        values, observed, incomplete = rows[:, columns:].split([width, width, 1], dim=1)
        own = functional.pad(values + observed * shift[:width], (0, layout.terms - width))
        return rows[:, :columns] + functional.pad(own + incomplete * fill, (0, scores))

    return moved.mapped(linear)


def _audit(record: ModelRecord) -> Audit:
    """From the model's last verdict. What the sums had foreseen is not known."""
    whole = record.held_out or {}
    several = whole.get("per_target", dict.fromkeys(record.score_columns))
    audit = Audit.empty(max(len(several), 1))
    for target, figures in enumerate(several.values() or [whole]):
        if figures:
            audit.tested[target] = count = figures["n"]
            is_score = record.task == "score"
            audit.error[target] = count * (figures["mae"] if is_score else 1 - figures["accuracy"])
            audit.guess_error[target] = count * figures.get("guess_mae", 0)
    return audit
