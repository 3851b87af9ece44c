"""Findings about a lesson's inputs, which are readable but probably not what was meant."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from everlearn.checks import cells
from everlearn.checks.cells import Mask, Numbers, Spread
from everlearn.checks.columns import holds_dates, holds_record_numbers
from everlearn.data.checks import Outcome
from everlearn.data.sample import Problem, Sample, Source
from everlearn.encoders.sequence import STATISTICS_PER_CHANNEL
from everlearn.errors import counted, listed
from everlearn.findings import Finding, report
from everlearn.lessons.encoding import CachedSamples
from everlearn.remedies import to

_NUMBERS_AT_ONCE = 4_000_000
_WILD_SWING = 20

Blocks = Iterator[tuple[Sequence[Sample], Numbers]]
CopyFinder = Callable[[Numbers, Sequence[Sample], Sequence[str]], list[int]]
"""From some samples' features and the columns' names, those that give their targets away."""


def noting_gaps(outcomes: Iterable[Outcome[Tensor]], source: Source) -> Iterator[Outcome[Tensor]]:
    """Passes rows of features on, and at their end reports all their gaps at once."""
    first, rows, columns = "", list[int | None](), dict[int, None]()
    for outcome in outcomes:
        if not isinstance(outcome, Problem) and (gaps := np.isnan(outcome[1].numpy())).any():
            first = first or outcome[0].place
            rows.append(outcome[0].row)
            columns |= dict.fromkeys(np.flatnonzero(gaps).tolist())
        yield outcome
    if rows:
        others = f", as in {counted(len(rows) - 1, 'more row')}" if rows[1:] else ""
        quoted = listed([_quoted(source, number) for number in columns])
        cause = f"a value is missing{others}. A gap counts as the mean of its column: {quoted}"
        numbered = [row for row in rows if row is not None]
        report("gap", first, cause, rows=numbered, columns=_names(source, columns))


def blocks(lesson: CachedSamples, width: int) -> Blocks:
    """Even shares of the samples with their first `width` numbers, so that memory is bounded."""
    rows = torch.arange(len(lesson.samples))
    count = 1 + len(rows) * lesson.fetch(rows[:1]).numel() // _NUMBERS_AT_ONCE
    for share in rows.tensor_split(min(count, len(rows))):
        yield (
            lesson.samples[int(share[0]) : int(share[-1]) + 1],
            lesson.fetch(share)[:, :width].numpy(),
        )


def review_table(
    shares: Blocks,
    source: Source,
    taught: Spread | None,
    is_familiar: Callable[[Sequence[Sample]], Mask],
    copies: CopyFinder | None,
) -> Iterator[Finding]:
    """`copies` is None once the columns themselves have passed in an earlier lesson."""
    units = dict[int, float]()
    for number, (samples, block) in enumerate(shares):
        table, familiar = block.astype(float), is_familiar(samples)
        scores = [[s.target] if isinstance(s.target, float) else [] for s in samples]
        for row in cells.total_rows(np.column_stack([table, scores])):
            yield samples[row].finding(
                "total-row", "this row is the total of the others. Remove it"
            )
            table[row] = np.nan
        coded = cells.missing_codes(table, taught)
        advice = "looks like a code for a missing value. Leave such a cell empty"
        yield from _by_row("missing-code", advice, coded, table, samples, source)
        table[coded] = np.nan
        if taught and not number:
            units = cells.in_other_units(table[familiar], taught)
            yield from (_other_unit(source, *pair) for pair in units.items())
        table[:, list(units)] = np.nan
        wild = cells.wild_values(table, taught, familiar)
        advice = "lies far from the column's other values. Correct it, or leave the cell empty"
        yield from _by_row("wild-value", advice, wild, table, samples, source)
        if copies and not number:
            sound = np.flatnonzero(~wild.any(1) & ~np.isnan(table).all(1)).tolist()
            yield from _review_columns(table[sound], [samples[i] for i in sound], source, copies)


def review_sequences(shares: Blocks, source: Source) -> Iterator[Finding]:
    """From each channel's statistics, as `movement_statistics` gives them."""
    for number, (samples, block) in enumerate(shares):
        means, spreads, speeds, unevenness, trends = np.split(block, STATISTICS_PER_CHANNEL, axis=1)
        steady = (trends > 0) & (unevenness < 0.1 * speeds) & (spreads > 2 * speeds)
        if not number and len(clocks := np.flatnonzero(steady.mean(0) > 0.9)):
            yield Finding(
                "doubtful-column",
                source.origin,
                f"channel {listed([*map(str, clocks)])} (counting from 0) rises steadily, like a "
                "clock or a frame number. If it is one, remove it: it is used as a measurement",
            )
        usual = np.quantile(np.abs(means) + spreads, 0.75, axis=0, method="lower")
        limits = _WILD_SWING * np.maximum(usual, np.median(usual))
        swings = (spreads > limits) & (limits > 0) & (unevenness > 0.5 * spreads)
        for row in np.flatnonzero(swings.any(1)).tolist():
            channels = [*map(str, np.flatnonzero(swings[row]))]
            yield samples[row].finding(
                "wild-channel",
                f"channel {listed(channels)} (counting from 0) swings far more than in the other "
                "recordings. If a code such as -999 marks a gap there, write NaN instead",
                columns=[f"channel {channel}" for channel in channels],
            )


def _by_row(
    code: str, advice: str, found: Mask, table: Numbers, samples: Sequence[Sample], source: Source
) -> Iterator[Finding]:
    for row in np.flatnonzero(found.any(1)).tolist():
        columns = np.flatnonzero(found[row]).tolist()
        values = ", ".join(f"{table[row, j]:g} in {_quoted(source, j)}" for j in columns)
        cause = f"{'each of ' * (len(columns) > 1)}{values} {advice}"
        yield samples[row].finding(code, cause, columns=_names(source, columns))


def _other_unit(source: Source, column: int, factor: float) -> Finding:
    cause = (
        f"{_quoted(source, column)} is about {factor:.2g} times what it was in earlier lessons. If "
        "it is in another unit, convert it"
    )
    return Finding("other-unit", source.origin, cause, columns=_names(source, [column]))


def _review_columns(
    table: Numbers, samples: Sequence[Sample], source: Source, copies: CopyFinder
) -> Iterator[Finding]:
    names = _names(source, range(table.shape[1]))
    found = dict.fromkeys(copies(table, samples, names), "target-column")
    for column, name in enumerate(source.columns):
        if holds_dates(name, table[:, column]):
            found.setdefault(column, "date-column")
        elif holds_record_numbers(name, table[:, column]):
            found.setdefault(column, "record-number")
    causes = {
        "target-column": "the target can nearly be read off {}, which new inputs may not come with",
        "date-column": "{} looks like a date or a time, which would mislead the model",
        "record-number": "{} looks like a record number, which would mislead the model",
    }
    # A program chose an array's columns, and a table must have one left.
    can_go = bool(source.columns) and len(found) < len(names)
    for code in dict.fromkeys(found.values()):
        columns = [column for column in found if found[column] == code]
        quoted, own = listed([_quoted(source, j) for j in columns]), _names(source, columns)
        remedies = (to(f"leave out {quoted}", ignore_columns=own),) * can_go
        kind = code if can_go else "doubtful-column"
        yield Finding(kind, source.origin, causes[code].format(quoted), remedies, columns=own)


def _names(source: Source, numbers: Iterable[int]) -> tuple[str, ...]:
    return tuple(source.columns[j] if source.columns else f"x[:, {j}]" for j in numbers)


def _quoted(source: Source, number: int) -> str:
    return f'"{source.columns[number]}"' if source.columns else f"x[:, {number}]"
