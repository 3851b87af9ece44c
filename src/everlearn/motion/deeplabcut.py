"""DeepLabCut's CSV: rows named scorer, individuals (if several), bodyparts and coords."""

import numpy as np

from everlearn.data.options import ReadingOptions
from everlearn.errors import BadSampleError
from everlearn.motion.cells import Numbers, Text, first_cell, numbers_of
from everlearn.motion.channels import is_current, measurements
from everlearn.motion.clocks import rising
from everlearn.motion.markers import of_one
from everlearn.motion.recording import Recording

_LEVELS = ("individuals", "bodyparts", "coords")
_AXES = ("x", "y", "z", "likelihood")


def is_deeplabcut(text: Text) -> bool:
    starts = {*map(first_cell, text.head)}
    is_shifted = any(row.count("likelihood") > 1 for _, row in text.head[:4])
    return "scorer" in starts or {"bodyparts", "coords"} <= starts or is_shifted


def read_deeplabcut(text: Text, reading: ReadingOptions) -> Recording:
    header = [line for line in text.head if first_cell(line) in _LEVELS]
    levels = {first_cell(line): line[1][1:] for line in header}
    if not {"bodyparts", "coords"} <= {*levels} or len(levels) < len(header):
        raise BadSampleError(
            "it looks like a DeepLabCut file, but has not one row each that starts with bodyparts "
            "and coords"
        )
    pairs = [*zip(levels["bodyparts"], map(str.casefold, levels["coords"]), strict=False)]
    every = [f"{part}_{axis}" for part, axis in pairs]
    used = [place for place, (_, axis) in enumerate(pairs) if axis in _AXES]
    body = text.aligned(text.lines(header[-1][0]))
    rows, numbers = numbers_of(body, ["frame", *every], [0, *(place + 1 for place in used)])
    individuals = [*levels.get("individuals", ()), *[""] * len(pairs)]
    values, owners = numbers[:, 1:], [individuals[place] for place in used]
    points = [(individuals[place], *pairs[place]) for place in used]
    chosen = of_one(owners, _sightings(points, values, reading))
    names, values, _ = measurements([every[used[i]] for i in chosen], values[:, chosen], reading)
    return Recording(names, values, rising(numbers[:, 0], rows, "frame"))


def _sightings(
    points: list[tuple[str, str, str]], values: Numbers, reading: ReadingOptions
) -> Numbers:
    """For each column of x, the frames that have it, each by its likelihood if there is one."""
    places, weights = {point: place for place, point in enumerate(points)}, np.zeros(len(points))
    for (owner, part, axis), place in places.items():
        if axis != "x":
            continue
        own = places.get((owner, part, "likelihood"))
        sureness = np.full(len(values), np.nan) if own is None else values[:, own].clip(0, 1)
        if is_current(reading):
            sureness = np.nan_to_num(sureness, nan=1) * (np.abs(values[:, place]) > 0)
        weights[place] = np.nansum(sureness)
    return weights
