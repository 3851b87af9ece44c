"""A table with a row for each step, or for each person, hand, joint or sensor at each step."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from everlearn.data import limits
from everlearn.data.options import ReadingOptions
from everlearn.findings import note
from everlearn.motion import clocks
from everlearn.motion.cells import Line, Numbers, Text, numbers_of
from everlearn.motion.channels import measurements
from everlearn.motion.columns import Table
from everlearn.motion.layout import Layout, layout_of
from everlearn.motion.recording import Recording
from everlearn.motion.streams import Stream, Whole, combined, side_by_side, without_repeats
from everlearn.motion.tags import HANDS, Tag, keys_among, rows_of_one_person, tag_name


class _Rows(NamedTuple):
    numbers: Whole
    clock: Numbers
    moments: Numbers
    """Equal in the rows of one step, whose times may differ a little."""
    values: Numbers
    tags: list[Tag]


def read_plain(text: Text, reading: ReadingOptions) -> Recording:
    table = Table.of(text)
    layout = layout_of(table)
    titles = [layout.names[place] for place in layout.channels]
    units = [table.units[place] for place in layout.channels]
    rows = _of_one_person(_read(table, layout), titles)
    title = table.titles[layout.clocks[0]] if layout.clocks else ""
    if keys := keys_among(rows.tags, rows.moments, rows.values, layout.has_joints):
        parts, streams = zip(*_by_key(rows, keys, layout, title), strict=True)
        clock, values = side_by_side(streams)
        titles = [f"{part}_{name}" for part in _as_taught([*parts], reading) for name in titles]
        units *= len(parts)
    else:
        stream = Stream(clocks.rising(rows.clock, rows.numbers, title), rows.values)
        clock, values = without_repeats(stream, rows.numbers, layout.time is not None)
    names, values, units = measurements(titles, values, reading, units)
    if scale := _seconds_in(table, layout, clock):
        return Recording(names, values, scale * (clock - clock[0]), True, units, scale * clock[0])
    return Recording(names, values, clock, False, units)


def _read(table: Table, layout: Layout) -> _Rows:
    found = {place: (dict[str, int](), list[int]()) for place in layout.tags}

    def lines() -> Iterator[Line]:
        for number, row in table.body():
            for place, (names, codes) in found.items():
                name = tag_name(row[place]) if place < len(row) else ""
                codes.append(names.setdefault(name, len(names)))
            yield number, row

    rows, numbers = numbers_of(lines(), table.titles, [*layout.clocks, *layout.channels])
    clock = moments = numbers[:, 0] if layout.clocks else np.arange(len(rows), dtype=float)
    if len(layout.clocks) == 2 and (np.diff(numbers[:, 1]) == 0).any():
        moments = numbers[:, 1]
    moments = _carried_down(clocks.unwrapped(moments))
    tags = [Tag(layout.tags[i], [*names], np.array(codes)) for i, (names, codes) in found.items()]
    return _Rows(rows, clock, moments, numbers[:, len(layout.clocks) :], tags)


def _carried_down(clock: Numbers) -> Numbers:
    """Of a step's rows, the first may be the only one that has its time."""
    return clock[np.maximum.accumulate(np.where(np.isnan(clock), 0, np.arange(len(clock))))]


def _of_one_person(rows: _Rows, titles: Sequence[str]) -> _Rows:
    """One who has a row, but no coordinates in it, was not seen."""
    places = [i for i, title in enumerate(titles) if title == "x" or title.endswith("_x")]
    sightings = (np.abs(rows.values[:, places] if places else rows.values) > 0).sum(1)
    kept = rows_of_one_person(rows.tags, rows.moments, sightings + 1e-9)
    if kept.all():
        return rows
    tags = [tag._replace(codes=tag.codes[kept]) for tag in rows.tags]
    return _Rows(rows.numbers[kept], rows.clock[kept], rows.moments[kept], rows.values[kept], tags)


def _by_key(
    rows: _Rows, keys: Sequence[Tag], layout: Layout, title: str
) -> Iterator[tuple[str, Stream]]:
    """The rows of each hand, joint or sensor, under the name that its tags make up."""
    _, firsts, steps = np.unique(rows.moments, return_index=True, return_inverse=True)
    clock, groups = rows.clock[firsts[steps]], combined(*(key.codes for key in keys))
    limits.FEATURES.check(int(groups.max()))
    order = np.argsort(groups, kind="stable")
    for own in np.split(order, np.flatnonzero(np.diff(groups[order])) + 1):
        names = [key.names[key.codes[own[0]]] for key in keys]
        is_blank = not all(names) and not (np.abs(rows.values[own]) > 0).any()
        if is_blank and len(own) < len(order):  # the frames in which nothing was found
            continue
        times = clock[own] if layout.clocks else np.arange(len(own), dtype=float)
        times = clocks.filled(clocks.unwrapped(times), title)
        in_order = own[np.argsort(times, kind="stable")]
        stream = Stream(np.sort(times), rows.values[in_order])
        yield (
            "_".join(names),
            without_repeats(stream, rows.numbers[in_order], layout.time is not None),
        )


def _as_taught(parts: list[str], reading: ReadingOptions) -> list[str]:
    """A model of one hand takes either, as people differ in which they use."""
    ours, theirs = (
        {name.partition("_")[0] for name in names}
        for names in (parts, (reading.channels or "").split(","))
    )
    if len(ours) == len(theirs) == 1 and ours | theirs == HANDS:
        (own,), (taught,) = ours, theirs
        note("read-as", f"its {own} hand is read, unmirrored, as the model's {taught} hand")
        return [taught + part[len(own) :] for part in parts]
    return parts


def _seconds_in(table: Table, layout: Layout, clock: Numbers) -> float | None:
    """How long one unit of the clock is, unless it only counts frames."""
    by_rate = table.rate and 1 / table.rate
    if layout.time is None:
        return by_rate
    if ":" in table.cells[layout.time][0]:
        return 1.0
    if stated := table.seconds_in(layout.time):
        return stated
    counts_frames = len(clock) < 2 or (np.diff(clock) == 1).mean() > 0.9
    return by_rate if counts_frames else clocks.seconds_by_step(clocks.usual_step(clock))
