"""Text formats whose headers take several rows: DeepLabCut, TRC, Vicon and OpenSim."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice, takewhile

import numpy as np

from everlearn.data import limits
from everlearn.data.values import parse_number
from everlearn.errors import BadSampleError
from everlearn.findings import note
from everlearn.motion.cells import HEAD, Line, numbers_of
from everlearn.motion.channels import measurements
from everlearn.motion.plain import read_plain
from everlearn.motion.recording import Numbers, Recording

VICON_SECTIONS = ("trajectories", "model outputs", "joints", "segments", "devices")
_DEEPLABCUT_AXES = ("x", "y", "z", "likelihood")
_SEVERAL = "it has several individuals, and the one who is seen most is followed"


def first_cell(line: Line) -> str:
    return line[1][0].casefold()


def read_deeplabcut(head: list[Line], rest: Iterator[Line], least: float) -> Recording:
    """Rows named scorer, individuals (if there are several), bodyparts and coords, then frames."""
    levels = {first_cell(line): line[1][1:] for line in head[:4]}
    if not {"bodyparts", "coords"} <= {*levels}:
        raise BadSampleError(
            "it looks like a DeepLabCut file, but has no rows that start with bodyparts and coords"
        )
    pairs = [*zip(levels["bodyparts"], levels["coords"], strict=False)]
    every = ["frame", *(f"{part}_{axis}" for part, axis in pairs)]
    used = [place for place, (_, axis) in enumerate(pairs) if axis.casefold() in _DEEPLABCUT_AXES]
    body = chain(head[3 + ("individuals" in levels) :], rest)
    numbers = numbers_of(body, every, [0, *(place + 1 for place in used)])
    individuals = [*levels.get("individuals", ()), *[""] * len(pairs)]
    titles, owners = [every[place + 1] for place in used], [individuals[place] for place in used]
    is_sure = np.array([title.casefold().endswith("_likelihood") for title in titles], bool)
    sureness = np.nansum(numbers[:, 1:].clip(0, 1), 0) * is_sure
    # "single" holds the landmarks of the scene.
    chosen = _of_one(owners, sureness * [owner != "single" for owner in owners])
    return Recording(
        *measurements([titles[i] for i in chosen], numbers[:, 1:][:, chosen], least), numbers[:, 0]
    )


def read_trc(head: list[Line], rest: Iterator[Line], least: float) -> Recording:
    """A row of keys and one of their values, the markers' names and their axes, then frames."""
    if len(head) < 6 or not first_cell(head[3]).startswith("frame"):
        raise BadSampleError(
            'it starts as a TRC file, but its fourth row does not start with "Frame#"'
        )
    facts = dict(zip((key.casefold() for key in head[1][1]), head[2][1], strict=False))
    markers = [*filter(None, head[3][1][2:])]
    titles = [f"{marker}_{axis}" for marker in markers for axis in "xyz"]
    numbers = numbers_of(chain(head[5:], rest), ["Frame#", "Time", *titles], range(len(titles) + 2))
    clock, rate = numbers[:, 1], _rate(facts.get("datarate", ""))
    by_frames = (numbers[:, 0] - numbers[0, 0]) / rate  # the times are often rounded
    if np.allclose(by_frames, clock - clock[0], rtol=0.01, atol=0.01):
        clock = by_frames
    return _of_markers(titles, numbers[:, 2:], clock, facts.get("units"), least)


def read_vicon(head: list[Line], rest: Iterator[Line], least: float) -> Recording:
    """Sections, each with its title, rate, names, axes and units. Trajectories are preferred."""
    lines = chain(head, rest)
    first = [
        next(lines),
        *takewhile(lambda line: first_cell(line) != VICON_SECTIONS[0], _limited(lines)),
    ]
    section = (
        [*first[1:]]
        if first_cell(first[0]) == VICON_SECTIONS[0]
        else [*_limited(lines)] or first[1:]
    )
    section = [*takewhile(lambda line: first_cell(line) not in VICON_SECTIONS, section)]
    if len(section) < 5 or first_cell(section[2]) != "frame":
        raise BadSampleError('it starts as a Vicon file, but has no row that starts with "Frame"')
    (_, rate), (_, names), (_, axes), (_, units), *body = section
    owners = [*names, *[""] * len(axes)][2 : len(axes)]
    for place in range(1, len(owners)):  # a name stands above its first axis alone
        owners[place] = owners[place] or owners[place - 1]
    titles = [f"{name}_{axis}" for name, axis in zip(owners, axes[2:], strict=True) if axis]
    numbers = numbers_of(body, ["Frame", "Sub Frame", *titles], range(len(titles) + 2))
    frames, subframes = numbers[:, 0], np.nan_to_num(numbers[:, 1])
    clock, stated = (
        (frames * (subframes.max() + 1) + subframes) / _rate(rate[0]),
        {*filter(None, units)},
    )
    return _of_markers(
        titles, numbers[:, 2:], clock, stated.pop() if len(stated) == 1 else None, least
    )


def read_opensim(head: list[Line], rest: Iterator[Line], least: float) -> Recording:
    """Any lines up to "endheader", then a plain table whose time is in seconds."""
    above = [
        " ".join(line[1]).casefold()
        for line in takewhile(lambda line: first_cell(line) != "endheader", head)
    ]
    found = re.search(r"indegrees\s*=\s*(yes|no)", " ".join(above))
    if len(body := [*head[len(above) + 1 :], *islice(rest, HEAD)]) < 2:
        raise BadSampleError("it has no rows of numbers")
    body[0] = (
        body[0][0],
        ["time_s" if title.casefold() == "time" else title for title in body[0][1]],
    )
    return read_plain(body, rest, least, found and {"yes": "degrees", "no": "radians"}[found[1]])


def _limited(lines: Iterator[Line]) -> Iterator[Line]:
    count = 0
    for line in lines:
        limits.RECORDING_NUMBERS.check(count := count + len(line[1]))
        yield line


def _rate(cell: str) -> float:
    if (rate := parse_number("its rate", cell, "," in cell)) <= 0:
        raise BadSampleError(f"its rate, {rate:g}, is not above zero")
    return rate


def _of_markers(
    titles: Sequence[str], values: Numbers, clock: Numbers, unit: str | None, least: float
) -> Recording:
    """A marker is named "Subject:Marker", or "*12" if it has no name. A prop is a subject too."""
    owners, _, names = (
        zip(*(title.rpartition(":") for title in titles), strict=True) if titles else ((), (), ())
    )
    chosen = [i for i, name in enumerate(names) if not name.startswith("*")]
    if len({names[i] for i in chosen}) < len({titles[i] for i in chosen}):
        chosen = sorted({*chosen}.intersection(_of_one(owners, (~np.isnan(values)).sum(0))))
    channels = measurements([names[i] for i in chosen], values[:, chosen], least)
    return Recording(*channels, clock, True, unit and unit.casefold())


def _of_one(owners: Sequence[str], weights: Numbers) -> list[int]:
    """The columns of the owner with the most weight."""
    totals: dict[str, float] = {}
    for owner, weight in zip(owners, weights.tolist(), strict=True):
        totals[owner] = totals.get(owner, 0) + weight
    if len(totals.keys() - {"single"}) > 1:
        note("read-as", _SEVERAL)
    followed = max(totals, key=totals.__getitem__, default="")
    return [place for place, owner in enumerate(owners) if owner == followed]
