"""Whole sets: the page that shows their cuts, and the words that sum one up."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from operator import itemgetter
from statistics import fmean
from typing import Any

from everlearn.data.cutting import CutSet
from everlearn.errors import counted
from everlearn.report import plots
from everlearn.report.page import Page, Plot, Section

_MOST_DRAWN, _JOINTS_NAMED = 200, 2
_RANGE = "_range"


def cuts_page(cuts: Sequence[CutSet]) -> Page:
    lead = (
        "Each line is a movement along its main direction, and each numbered band a repetition. "
        "Check that the bands begin and end where yours do."
    )
    if len(cuts) > _MOST_DRAWN:
        lead += f" Only the first {_MOST_DRAWN} of {len(cuts):,} inputs are drawn."
    return Page("Repetitions", lead, [*map(_section, cuts[:_MOST_DRAWN])])


def _section(cut: CutSet) -> Section:
    found, unit = cut.repetitions, "seconds" if cut.in_seconds else "frames"
    picture = plots.cuts(cut.clock, cut.curve, [(each.start, each.end) for each in found], unit)
    joints = list(found[0].ranges) if found else []
    rows = [
        (number, f"{each.start:g}", f"{each.end:g}", *(f"{r:.0f}°" for r in each.ranges.values()))
        for number, each in enumerate(found, 1)
    ]
    caption = "The table gives the range of each joint's angle." if joints else ""
    return Section(
        cut.sample.name,
        f"{counted(len(found), 'repetition').capitalize()}.",
        table=[("repetition", "start", "end", *joints), *rows] if rows else (),
        plots=[Plot("The movement and its cuts", caption, picture)],
    )


def summaries(rows: Sequence[Mapping[str, Any]], scores: Sequence[str]) -> Iterator[str]:
    """A line for each set among the rows of its repetitions. `scores` names those columns."""
    # The repetitions of one set follow each other, and count up from one.
    for _, own in groupby(enumerate(rows), lambda pair: pair[0] - pair[1]["repetition"]):
        if answered := [row for _, row in own if row["unfamiliar"] is not None]:
            yield _summary(answered, scores)


def _summary(rows: Sequence[Mapping[str, Any]], scores: Sequence[str]) -> str:
    duration = fmean(row["duration"] for row in rows)
    sentences = [f"{counted(len(rows), 'repetition')}, with a mean duration of {duration:.3g}"]
    for name in scores:
        lowest, highest = (pick(rows, key=itemgetter(name)) for pick in (min, max))
        sentences.append(
            f"The mean {name} is {fmean(row[name] for row in rows):.3g}, from {lowest[name]:.3g} "
            f"in number {lowest['repetition']} to {highest[name]:.3g} in number "
            f"{highest['repetition']}"
        )
    if not scores:
        labels = Counter(row["label"] for row in rows).most_common()
        sentences.append("Of those, " + ", ".join(f'{n:,} "{label}"' for label, n in labels))
    ranges = {
        name.removesuffix(_RANGE).replace("_", " "): fmean(row[name] for row in rows)
        for name in rows[0]
        if name.endswith(_RANGE) and isinstance(rows[0][name], float) and name not in scores
    }
    if widest := sorted(ranges, key=lambda joint: -ranges[joint])[:_JOINTS_NAMED]:
        moves = " and ".join(f"the {joint} through {ranges[joint]:.0f}°" for joint in widest)
        sentences.append(f"On average they take {moves}")
    if odd := sum(row["unfamiliar"] for row in rows):
        sentences.append(f"Unlike anything taught: {odd:,}")
    return f"{rows[0]['input']}: {'. '.join(sentences)}."
