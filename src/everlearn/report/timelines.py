"""Each person's scores over time, exercise by exercise, and whether they have changed."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import groupby, pairwise
from statistics import fmean
from typing import Any

from everlearn.data.tables.dates import parse_dates
from everlearn.errors import EverlearnError, counted
from everlearn.findings import note
from everlearn.predictions import ScorePrediction, ScoresPrediction
from everlearn.report import plots
from everlearn.report.page import Plot, Section
from everlearn.stats.change import change_between

_TITLE, _MOST_PLOTS = "Each person over time", 200
_VERDICTS = {True: "more than noise", False: "within the noise", None: "cannot be told"}

Results = Sequence[tuple[Any, Any]]
"""Samples whose copied cell is their date, each with its prediction."""


@dataclass(frozen=True)
class _Answer:
    day: date
    prediction: ScorePrediction
    given: float


@dataclass(frozen=True)
class _Timeline:
    """One score of one person in one exercise."""

    subject: str
    domain: str | None
    name: str | None
    """Of the score, in a model of several."""
    answers: list[_Answer]

    @property
    def title(self) -> str:
        return ": ".join(filter(None, (self.subject, self.domain, self.name)))

    def visits(self) -> dict[date, list[Any]]:
        ordered = sorted(self.answers, key=lambda answer: answer.day)
        days = groupby(ordered, lambda answer: answer.day)
        return {day: [answer.prediction for answer in own] for day, own in days}

    def changes(self) -> Iterator[dict[str, Any]]:
        """From each visit to the next, and then from the first to the last."""
        scores = {day: [each.score for each in own] for day, own in self.visits().items()}
        days = list(scores)
        for before, after in [*pairwise(days), *([(days[0], days[-1])] if days[2:] else [])]:
            change = change_between(scores[before], scores[after], list(scores.values()))
            yield {
                "subject": self.subject,
                "domain": self.domain,
                "target": self.name or "score",
                "from": before.isoformat(),
                "to": after.isoformat(),
                "change": change.difference,
                "smallest_change": change.smallest,
                "is_real": change.is_real,
            }


def changes(results: Results) -> list[dict[str, Any]]:
    return [change for timeline in _timelines(results) for change in timeline.changes()]


def sections(results: Results) -> list[Section]:
    try:
        timelines = _timelines(results)
    except EverlearnError as error:  # the rest of the report needs no dates
        note("doubtful-column", f"{error.message} Until then, nobody's scores are drawn over time")
        return [Section(_TITLE, f"The dates could not be read. {error.message}")]
    text = (
        "A line joins the means of a person's visits, and grey dots are single answers. The bars "
        "are 90% intervals for one answer, and any crosses are scores that a person gave."
    )
    if left_out := len(results) - len(_dated(results)):
        text += f" Left out for want of a subject or a date: {counted(left_out, 'row')}."
    if len(timelines) > _MOST_PLOTS:
        text += (
            f" Only the first {_MOST_PLOTS} plots are drawn; report on the others' rows separately."
        )
    shown = timelines[:_MOST_PLOTS]
    return [*_changes_section(shown), Section(_TITLE, text, plots=[*map(_plot, shown)])]


def _dated(results: Results) -> Results:
    return [(sample, each) for sample, each in results if sample.subject and sample.copied[0]]


def _timelines(results: Results) -> list[_Timeline]:
    dated, timelines = _dated(results), dict[Any, _Timeline]()
    days = parse_dates([s.copied[0] for s, _ in dated], [s.place for s, _ in dated])
    for day, (sample, prediction) in zip(days, dated, strict=True):
        is_several = isinstance(prediction, ScoresPrediction)
        scores = prediction.scores if is_several else {None: prediction}
        for column, (name, own) in enumerate(scores.items()):
            given = sample.target[column] if is_several and sample.target else sample.target
            key = sample.subject.casefold(), (sample.domain or "").casefold(), name
            timeline = timelines.setdefault(key, _Timeline(sample.subject, sample.domain, name, []))
            timeline.answers.append(_Answer(day, own, math.nan if given is None else given))
    people = {person: place for place, person in enumerate(dict.fromkeys(k[0] for k in timelines))}
    return [timelines[key] for key in sorted(timelines, key=lambda key: people[key[0]])]


def _changes_section(timelines: Sequence[_Timeline]) -> list[Section]:
    found = [(timeline.title, change) for timeline in timelines for change in timeline.changes()]
    if not found:
        return []
    rows = [
        (
            *(title, change["from"], change["to"], f"{change['change']:+.3g}"),
            "" if change["is_real"] is None else f"{change['smallest_change']:.3g}",
            _VERDICTS[change["is_real"]],
        )
        for title, change in found
    ]
    untold = [change["is_real"] is None for _, change in found]
    sentences = []
    if not all(untold):
        sentences.append(
            "A change is more than noise if it exceeds what the spread between the person's "
            "repetitions could explain. That spread does not show a moved camera or a bad day."
        )
    if any(untold):
        sentences.append(
            "With one recording a visit, or answers that are all the same, it cannot tell a change "
            "from noise. Give each repetition by itself, or have whole sets cut into those."
        )
    heading = "who", "from", "to", "change", "smallest change that it could tell", "verdict"
    return [Section("Has this person changed?", " ".join(sentences), table=[heading, *rows])]


def _plot(timeline: _Timeline) -> Plot:
    visits, answers = timeline.visits(), timeline.answers
    days = list(visits)
    caption = f"{counted(len(answers), 'recording')}, from {days[0]} to {days[-1]}."
    if odd := sum(bool(answer.prediction.unfamiliar) for answer in answers):
        caption += f" Unlike anything taught: {odd:,}."
    intervals = [
        [fmean(getattr(each, end) for each in own) for end in ("low", "score", "high")]
        for own in visits.values()
    ]
    points = [(answer.day, answer.prediction.score, answer.given) for answer in answers]
    picture = plots.timeline(days, intervals, points, timeline.name or "score")
    return Plot(timeline.title, caption, picture)
