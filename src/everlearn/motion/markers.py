"""What the formats with several subjects share: following one, and naming its markers."""

from collections.abc import Sequence

import numpy as np

from everlearn.data.options import ReadingOptions
from everlearn.findings import note
from everlearn.motion.cells import Numbers
from everlearn.motion.channels import measurements
from everlearn.motion.recording import Recording
from everlearn.motion.units import unit_name

_SCENE = "single"
"""DeepLabCut's name for the owner of the landmarks that belong to nobody."""


def of_markers(
    titles: Sequence[str],
    values: Numbers,
    units: Sequence[str],
    clock: Numbers,
    reading: ReadingOptions,
    in_seconds: bool = True,
) -> Recording:
    """A marker is named "Subject:Marker", or "*12" if it has no name. A prop is a subject too."""
    owners, names = ([title.rpartition(":")[part] for title in titles] for part in (0, 2))
    chosen = [i for i, name in enumerate(names) if not name.startswith("*")]
    if len({names[i] for i in chosen}) < len({titles[i] for i in chosen}):
        chosen = sorted({*chosen}.intersection(of_one(owners, (~np.isnan(values)).sum(0))))
    stated = [unit_name(units[i]) for i in chosen]
    found = measurements([names[i] for i in chosen], values[:, chosen], reading, stated)
    return Recording(found.names, found.values, clock, in_seconds, found.units)


def of_one(owners: Sequence[str], weights: Numbers) -> list[int]:
    """The columns of the owner with the most weight."""
    totals: dict[str, float] = {}
    for owner, weight in zip(owners, weights.tolist(), strict=True):
        totals[owner] = totals.get(owner, 0) + weight * (owner != _SCENE)
    if len(totals.keys() - {_SCENE}) > 1:
        note("read-as", "it has several individuals, and the one who is seen most is followed")
    followed = max(totals, key=totals.__getitem__, default="")
    return [place for place, owner in enumerate(owners) if owner == followed]
