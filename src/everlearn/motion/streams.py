"""Rows that belong to several people, hands, joints or sensors, and putting them side by side."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from everlearn.data import limits
from everlearn.errors import BadSampleError
from everlearn.findings import note
from everlearn.motion.cells import Numbers
from everlearn.motion.clocks import spread_out

Whole = NDArray[np.int64]
_MOST_IN_DOUBT = 0.2


class Stream(NamedTuple):
    clock: Numbers
    values: Numbers


def combined(*columns: Numbers | Whole) -> Whole:
    """Numbers the rows from 0, so that those which agree in every column get one number."""
    codes = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        distinct, own = np.unique(column, return_inverse=True)
        codes = np.unique(codes * len(distinct) + own, return_inverse=True)[1]
    return codes


def without_repeats(stream: Stream, rows: Whole, in_seconds: bool) -> Stream:
    """One row for each moment. Of rows that disagree about one, none is chosen."""
    clock, values = stream
    if not (tied := np.diff(clock) == 0).any():
        return stream
    strides = np.nan_to_num(np.abs(np.diff(values, axis=0))).sum(1)
    is_first = np.r_[True, ~tied]
    if in_seconds and strides[tied].any() and not _take_turns(values, is_first, strides[tied]):
        return Stream(spread_out(clock), values)
    is_same = (np.isnan(values[1:]) == np.isnan(values[:-1])).all(1) & (strides == 0)
    clashes = np.r_[False, tied & ~is_same]
    in_doubt = np.isin(clock, clock[clashes])
    if in_doubt[is_first].mean() > _MOST_IN_DOUBT:
        place = clashes.argmax()
        raise BadSampleError(
            f"rows {rows[place - 1]} and {rows[place]} give other values for the same moment, and "
            'no column tells them apart. Add one, such as "person", "hand" or "joint"'
        )
    if in_doubt.any():
        note("gap", "a few moments have several rows that disagree, and are taken for gaps")
    return Stream(clock[is_first], np.where(in_doubt[:, None], np.nan, values)[is_first])


def side_by_side(streams: Sequence[Stream]) -> Stream:
    """On the clock that they share, or else each row at the nearest step of the fastest."""
    clocks = [stream.clock for stream in streams]
    every, longest = np.unique(np.concatenate(clocks)), max(clocks, key=len)
    step = np.median(np.diff(longest)) if len(longest) > 1 else 0
    # Moments that the fastest has no step near are kept, as where one hand is alone in view.
    apart = every[np.abs(longest[_nearest(longest, every)] - every) > 0.75 * step]
    clock = np.union1d(longest, apart[np.diff(apart, prepend=-np.inf) > 0.5 * step])
    widths = [stream.values.shape[1] for stream in streams]
    limits.FEATURES.check(sum(widths))
    limits.RECORDING_NUMBERS.check(len(clock) * sum(widths))
    wide = np.full((len(clock), sum(widths)), np.nan)
    for (own, values), end, width in zip(streams, np.cumsum(widths), widths, strict=True):
        steps = np.unique(_nearest(clock, own))
        wide[steps, end - width : end] = values[_nearest(own, clock[steps])]
    return Stream(clock, wide)


def _nearest(clock: Numbers, moments: Numbers) -> Whole:
    return np.searchsorted(clock[:-1] + np.diff(clock) / 2, moments)


def _take_turns(values: Numbers, is_first: NDArray[np.bool_], within: Numbers) -> bool:
    """Under a coarse clock the rows of one tick follow on. Those of two bodies lie far apart."""
    if is_first.sum() < 2:
        return True
    across = np.nan_to_num(np.abs(np.diff(values[is_first], axis=0))).sum(1)
    spread = np.ma.masked_invalid(values).std(0).filled(0).sum()
    return bool(np.median(within) > max(3 * np.median(across), 0.3 * spread))
