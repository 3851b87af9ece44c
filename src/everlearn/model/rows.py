"""Predictions as rows of a table, beside what the inputs' own table says of each."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import Any

from everlearn.data.sample import Entry, Problem, Source
from everlearn.errors import EverlearnError
from everlearn.findings import report
from everlearn.model import extents
from everlearn.model.model import Model
from everlearn.predictions import columns_of
from everlearn.runtime.progress import Progress

_TIMES = ("start", "end")


def predicted(
    model: Model,
    source: Source,
    copied: Sequence[str],
    skip_bad: bool,
    for_review: bool,
    progress: Progress,
    of_repetitions: Sequence[dict[str, Any]] = (),
) -> list[dict[str, Any]]:
    """Where the inputs are repetitions, `of_repetitions` has each one's own columns."""
    cells: list[tuple[str, ...]] = []

    def entries() -> Iterator[Entry]:
        for entry in source.entries:
            if len(entry.copied) != len(copied):
                raise EverlearnError(
                    f'{entry.place} is no row of a table, so it has no "{copied[0]}" to copy.'
                )
            cells.append(entry.copied)
            yield entry

    task, results, doubts = model.task, [], {}
    for place, outcome in enumerate(
        model.outputs(replace(source, entries=entries()), skip_bad, progress)
    ):
        results.append(model.prediction(outcome, task))
        if for_review and not isinstance(outcome, Problem):
            doubts[place] = task.doubt(*outcome[1]), outcome[1][1]
    are_clips = any(sample and (sample.start, sample.end) != (None, None) for sample, _ in results)
    times = [name for name in _TIMES if are_clips and name not in copied]
    rows, measures = [], [sample.extent for sample, _ in results if sample]
    if of_repetitions and extents.are_parts_of_what_was_taught(measures, model.record.lessons):
        cause = (
            "the model was taught whole sets, so its answers for single repetitions are doubtful"
        )
        report("whole-set", source.origin, cause)
    for place, ((sample, prediction), own) in enumerate(zip(results, cells, strict=True)):
        further = {name: getattr(sample, name, None) for name in times}
        further = of_repetitions[place] if of_repetitions else further
        given = {
            f"given_{name}" if name in further else name: cell
            for name, cell in zip(copied, own, strict=True)
        }
        rows.append(columns_of(prediction, further | given))
    return [rows[place] for place in _review_order(doubts, len(rows))] if for_review else rows


def _review_order(doubts: dict[int, tuple[float, float]], count: int) -> list[int]:
    """From the doubt and the novelty of each usable row.

    The most doubtful take turns with the most unfamiliar, since a model can be sure about an input
    of a class that it has never seen.
    """
    doubtful, novel = (sorted(doubts, key=lambda row: -doubts[row][i]) for i in (0, 1))
    turns = zip_longest(doubtful, [row for row in novel if doubts[row][1] > 1])
    return [
        *dict.fromkeys([*(row for turn in turns for row in turn if row is not None), *range(count)])
    ]
