"""Warnings about a lesson's inputs, which are readable but probably not what was meant."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from everlearn.checks import features as feature_checks
from everlearn.checks.features import Numbers
from everlearn.data.checks import Outcome
from everlearn.data.sample import Problem, Sample, Source
from everlearn.encoders.sequence import STATISTICS_PER_CHANNEL
from everlearn.errors import counted, listed
from everlearn.lessons.encoding import CachedSamples

logger = logging.getLogger(__name__)

_NUMBERS_AT_ONCE = 4_000_000
_WILD_SWING = 20
_CELL_ADVICE = "Correct it, or leave the cell empty"

Blocks = Iterator[tuple[Sequence[Sample], Numbers]]
CopyFinder = Callable[[Numbers, Sequence[Sample]], list[int]]
"""From some samples and their features, the columns that give their targets away."""


def warn_of_each(warnings: Iterable[str], what: str, most: int = 10) -> None:
    warnings = iter(warnings)
    for warning in islice(warnings, most):
        logger.warning("%s", warning)
    if more := sum(1 for _ in warnings):
        logger.warning("there are %s more %s", f"{more:,}", what)


def noting_gaps(outcomes: Iterable[Outcome[Tensor]], source: Source) -> Iterator[Outcome[Tensor]]:
    """Passes rows of features on, and at their end warns once of all their gaps."""
    first, rows, columns = "", 0, dict[int, None]()
    for outcome in outcomes:
        if not isinstance(outcome, Problem) and (gaps := np.isnan(outcome[1].numpy())).any():
            first, rows = first or outcome[0].place, rows + 1
            columns |= dict.fromkeys(np.flatnonzero(gaps).tolist())
        yield outcome
    if rows:
        others = f", as in {counted(rows - 1, 'more row')}" if rows > 1 else ""
        logger.warning(
            "%s: a value is missing%s. A gap counts as the mean of its column: %s",
            *(first, others, listed([_column(source, number) for number in columns])),
        )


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
    shares: Blocks, source: Source, copies: CopyFinder, far: Callable[[Numbers], np.ndarray]
) -> None:
    """`far` marks the cells that lie far from those of earlier lessons."""
    totals, cells = list[str](), list[tuple[int, str]]()
    for number, (samples, block) in enumerate(shares):
        table, wild = block.astype(float), feature_checks.wild_cells(block)
        scores = [[s.target] if isinstance(s.target, float) else [] for s in samples]
        odd = wild | far(table)
        for row in feature_checks.total_rows(np.column_stack([table, scores])):
            totals.append(f"{samples[row].place}: this row is the total of the others. Remove it")
            odd[row] = False
        seen = Counter[int]()
        for row, column in np.argwhere(odd).tolist():
            cell = f"{samples[row].place}: {table[row, column]:g} in {_column(source, column)}"
            others = "the column's other values" if wild[row, column] else "earlier lessons"
            seen[column] += 1
            cells.append((seen[column], f"{cell} lies far from {others}. {_CELL_ADVICE}"))
        if not number and (sound := np.flatnonzero(~wild.any(1)).tolist()):
            _warn_of_copies(copies(table[sound], [samples[row] for row in sound]), source)
    warn_of_each(totals, "totals")
    # Every column gets a line before any gets a second.
    warn_of_each((text for _, text in sorted(cells, key=lambda cell: cell[0])), "such cells")


def _warn_of_copies(columns: Sequence[int], source: Source) -> None:
    if columns:
        logger.warning(
            "%s: the target can nearly be read off %s. If new inputs will not come with that, "
            "leave it out with --ignore-column, or the model's figure will flatter it",
            *(source.origin, listed([_column(source, column) for column in columns])),
        )


def review_sequences(shares: Blocks, source: Source) -> None:
    """From each channel's statistics, as `movement_statistics` gives them."""
    swings: list[str] = []
    for number, (samples, block) in enumerate(shares):
        means, spreads, speeds, unevenness, trends = np.split(block, STATISTICS_PER_CHANNEL, axis=1)
        steady = (trends > 0) & (unevenness < 0.1 * speeds) & (spreads > 2 * speeds)
        if not number and len(clocks := np.flatnonzero(steady.mean(0) > 0.9)):
            logger.warning(
                "%s: channel %s (counting from 0) rises steadily, like a clock or a frame number. "
                "If it is one, remove it: it is used as a measurement",
                *(source.origin, listed([*map(str, clocks)])),
            )
        usual = np.quantile(np.abs(means) + spreads, 0.75, axis=0, method="lower")
        limits = _WILD_SWING * np.maximum(usual, np.median(usual))
        swings += [
            f"{samples[row].place}: channel {channel} (counting from 0) swings far more than in "
            "the other recordings. If a code such as -999 marks a gap there, write NaN instead"
            for row, channel in np.argwhere(
                (spreads > limits) & (limits > 0) & (unevenness > 0.5 * spreads)
            )
        ]
    warn_of_each(swings, "such channels")


def _column(source: Source, number: int) -> str:
    return f'"{source.columns[number]}"' if source.columns else f"x[:, {number}]"
