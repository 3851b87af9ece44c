"""The columns that say whose a row is, and which of them tell the rows of one moment apart."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from everlearn.data.tables.sheets import column_name
from everlearn.findings import note
from everlearn.motion.cells import Numbers
from everlearn.motion.streams import Whole, combined

HANDS = {"left", "right"}
_NAMING_ORDER = ("hand", "part", "other", "joint")


class Tag(NamedTuple):
    role: str
    names: list[str]
    codes: Whole
    """For each row, the place of its cell among the names."""


@lru_cache(4096)
def tag_name(cell: str) -> str:
    """One spelling for "Right" and "RIGHT.", and for 7 and 7.0."""
    return re.sub(r"\.0*$", "", column_name(unicodedata.normalize("NFKC", cell)))


def rows_of_one_person(
    tags: Sequence[Tag], moments: Numbers, sightings: Numbers
) -> NDArray[np.bool_]:
    for tag in tags:
        if tag.role == "person" and (_gain([moments], tag) > 0 or _alternates(tag)):
            note("read-as", "it has several people, and the one who is seen most is followed")
            return tag.codes == np.bincount(tag.codes, sightings).argmax()
    return np.ones(len(moments), bool)


def keys_among(
    tags: Sequence[Tag], moments: Numbers, values: Numbers, has_joints: bool
) -> list[Tag]:
    """Those that make up a channel's name, in order. A hand is named even where it is alone."""
    hands = [
        tag
        for tag in sorted(tags, key=_names_sides, reverse=True)
        if (tag.role == "hand" and has_joints and any(tag.names))
        or (tag.role != "person" and _names_sides(tag) and _gain([moments], tag) > 0)
    ]
    keys = [hand._replace(role="hand") for hand in hands[:1]]
    for role in ("joint", "part", "other") if keys else ("joint", "hand", "part", "other"):
        for tag in tags:
            if tag.role == role and _is_key(tag, [key.codes for key in keys], moments, values):
                keys.append(tag)
    return sorted(keys, key=lambda tag: _NAMING_ORDER.index(tag.role))


def _is_key(tag: Tag, keys: Sequence[Whole], moments: Numbers, values: Numbers) -> bool:
    """An activity that changes now and then is none, nor the name of a trial that starts afresh."""
    gain, recurs = _gain([moments, *keys], tag), 2 * len(tag.names) <= len(tag.codes)
    if tag.role == "other":
        splits = gain > 0.5 and not (np.diff(moments) < 0).any()
        return recurs and (splits or (not keys and _alternates(tag) and _follows_on(tag, values)))
    return gain > 0.1 or (recurs and _alternates(tag) and (not keys or _gain(keys, tag) > 0))


def _names_sides(tag: Tag) -> bool:
    names = {*filter(None, tag.names)}
    return bool(names) and names <= HANDS


def _gain(columns: Sequence[Numbers | Whole], tag: Tag) -> float:
    """How many more groups of rows there are with the tag, as a share of those without."""
    if len(tag.names) == 1:
        return 0
    groups = combined(*columns)
    return float((combined(groups, tag.codes).max() + 1) / (groups.max() + 1) - 1)


def _follows_on(tag: Tag, values: Numbers) -> bool:
    """Whether a row is much nearer to the last with its tag than to the row above it."""
    as_written, by_tag = (
        np.median(np.nansum(np.abs(np.diff(rows, axis=0)), 1))
        for rows in (values, values[np.argsort(tag.codes, kind="stable")])
    )
    return bool(2 * by_tag < as_written)


def _alternates(tag: Tag) -> bool:
    """As the rows of sensors do whose times never quite agree."""
    return int(np.count_nonzero(np.diff(tag.codes))) > max(0.3 * len(tag.codes), len(tag.names))
