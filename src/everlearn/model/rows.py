"""Predictions as rows of a table, beside what the inputs' own table says of each."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from everlearn.data.sample import Entry, Source
from everlearn.errors import EverlearnError
from everlearn.model.model import Model
from everlearn.predictions import columns_of
from everlearn.runtime.progress import Progress

_TIMES = ("start", "end")


def predicted(
    model: Model, source: Source, copied: Sequence[str], skip_bad: bool, progress: Progress
) -> list[dict[str, Any]]:
    """A copied column whose name an answer has, such as `score`, becomes `given_score`."""
    cells: list[tuple[str, ...]] = []

    def entries() -> Iterator[Entry]:
        for entry in source.entries:
            if len(entry.copied) != len(copied):
                raise EverlearnError(
                    f'{entry.place} is no row of a table, so it has no "{copied[0]}" to copy.'
                )
            cells.append(entry.copied)
            yield entry

    results = model.predict(replace(source, entries=entries()), skip_bad, progress)
    are_clips = any(sample and (sample.start, sample.end) != (None, None) for sample, _ in results)
    times = [name for name in _TIMES if are_clips and name not in copied]
    rows = []
    for (sample, prediction), own in zip(results, cells, strict=True):
        row = dict(columns_of(prediction))
        further = [
            *((name, getattr(sample, name, None)) for name in times),
            *zip(copied, own, strict=True),
        ]
        rows.append(
            row | {f"given_{name}" if name in row else name: cell for name, cell in further}
        )
    return rows
