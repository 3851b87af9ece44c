"""Each person's scores over time."""

import math
from collections.abc import Iterator, Sequence
from datetime import date
from itertools import islice
from typing import Any

from everlearn.data.tables.dates import parse_dates
from everlearn.errors import EverlearnError, counted
from everlearn.findings import note
from everlearn.predictions import ScoresPrediction
from everlearn.report import plots
from everlearn.report.page import Plot, Section

_TITLE, _MOST_PLOTS = "Each person over time", 200

Visit = tuple[date, Any, Any]
"""With its sample and its prediction."""


def sections(results: Sequence[tuple[Any, Any]]) -> list[Section]:
    """Of samples whose copied cell is their date, and their predictions."""
    dated = [(sample, each) for sample, each in results if sample.subject and sample.copied[0]]
    try:
        dates = parse_dates([s.copied[0] for s, _ in dated], [s.place for s, _ in dated])
    except EverlearnError as error:  # the rest of the report needs no dates
        note("doubtful-column", f"{error} Until then, nobody's scores are drawn over time")
        return [Section(_TITLE, f"The dates could not be read. {error}")]
    people: dict[str, list[Visit]] = {}
    for day, (sample, prediction) in zip(dates, dated, strict=True):
        people.setdefault(sample.subject.casefold(), []).append((day, sample, prediction))
    every = (
        plot
        for visits in people.values()
        for plot in _plots(sorted(visits, key=lambda visit: visit[0]))
    )
    drawn = [*islice(every, _MOST_PLOTS)]
    text = (
        "The bars are 90% intervals, and crosses are the scores in the table. A change that is "
        "small beside the bars may be the model's own error."
    )
    if left_out := len(results) - len(dated):
        text += f" Left out for want of a subject or a date: {counted(left_out, 'row')}."
    if next(every, None):
        text += (
            f" Only the first {_MOST_PLOTS} plots are drawn; report on the others' rows separately."
        )
    return [Section(_TITLE, text, plots=drawn)]


def _plots(visits: Sequence[Visit]) -> Iterator[Plot]:
    days, samples, predictions = zip(*visits, strict=True)
    is_several = isinstance(predictions[0], ScoresPrediction)
    for column, name in enumerate(predictions[0].scores if is_several else ["score"]):
        own = [each.scores[name] if is_several else each for each in predictions]
        given = [
            math.nan if s.target is None else s.target[column] if is_several else s.target
            for s in samples
        ]
        caption = f"{counted(len(days), 'recording')}, from {days[0]} to {days[-1]}."
        if odd := sum(each.unfamiliar for each in own):
            caption += f" Unlike anything taught: {odd:,}."
        picture = plots.timeline(days, [(p.low, p.score, p.high) for p in own], given, name)
        yield Plot(samples[0].subject + f": {name}" * is_several, caption, picture)
