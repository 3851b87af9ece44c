"""Finding the numbers in a table that are probably no measurements. Gaps are NaN.

A long tail is no slip, so a value is held against both the moments of its column and the tail that
the lesson's other values show.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.floating[Any]]
Mask = NDArray[np.bool_]

_NINES = [99, 999, 9999, 99999, 999999, 9999999, 99.9, 99.99, 999.9, 999.99, 9999.9, 9999.99]
_CODES = np.array([*_NINES, *(-n for n in _NINES), 888, 8888, -888, -8888, -32768, -9, -1], "f4")
_FEWEST_VALUES, _FEWEST_VARIED, _FEWEST_FOR_A_TAIL = 4, 12, 20
# In standard deviations of a column's logarithms, and of its values.
_WILD_LOGARITHM, _OTHER_UNIT, _WILD = 9.0, 4.5, 50.0
# One cell of a wider table matters little, and a network's rarely active units look wild.
_MOST_COLUMNS_WATCHED = 64


class Spread(NamedTuple):
    """Of each column."""

    mean: Numbers
    deviation: Numbers
    rows: int

    @property
    def log_deviation(self) -> Numbers:
        """Were the column log-normal. It is infinite for a mean of zero."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.sqrt(np.log1p(np.square(self.deviation / self.mean)))


def are_codes(values: Numbers) -> Mask:
    return np.isin(values.astype(np.float32), _CODES)


def missing_codes(table: Numbers, taught: Spread | None = None) -> Mask:
    """(rows, columns) true for codes such as -999 that lie well apart from the real values."""
    coded, found = are_codes(table), np.zeros(table.shape, bool)
    for column in np.flatnonzero(coded.any(0)):
        values, own = table[:, column], coded[:, column]
        real = values[~own & ~np.isnan(values)]
        is_varied = len(np.unique(real)) >= _FEWEST_VARIED
        if taught and np.isfinite(taught.mean[column]):
            ends = taught.mean[column] + taught.deviation[column] * np.array([-2.5, 2.5])
            real, is_varied = np.append(real, ends), is_varied or taught.rows >= _FEWEST_VARIED
        found[:, column] = own & codes_apart(values, real, is_varied)
    return found


def codes_apart(values: Numbers, real: Numbers, is_varied: bool) -> Mask:
    """Which values are codes, given some real ones that span their column."""
    coded, is_large = are_codes(values), np.abs(values) > 90
    if not len(real):
        return coded & (values < -900)
    low, high = real.min(), real.max()
    beyond = np.maximum(low - values, values - high)
    apart = is_large & (beyond > max(2 * (high - low), abs(low), abs(high)))
    alone_below_zero = is_varied & (values < 0) & (low >= 0)
    return coded & (apart | alone_below_zero & (is_large | (beyond > (high - low) / 4)))


def wild_values(table: Numbers, taught: Spread | None, is_familiar: Mask) -> Mask:
    """(rows, columns) true for values as far out as a slipped digit or decimal point puts them.

    Only a row whose target `is_familiar` is held against what was taught.
    """
    wild = np.zeros(table.shape, bool)
    if len(table) > _FEWEST_VALUES:
        wild = _far(table, _spread_of_the_bulk(table))
    if taught and taught.rows > _FEWEST_VALUES:
        beyond = _far(table, taught)
        # Where the earlier lessons are more, they overrule this one's few values.
        wild = np.where(is_familiar[:, None] & (taught.rows >= len(table)), beyond, wild)
        wild &= ~(np.abs(table - taught.mean) < 10 * taught.deviation)
    for column in np.flatnonzero(wild.any(0)):
        wild[:, column] &= beyond_the_tail(table[:, column])
    return wild


def beyond_the_tail(values: Numbers) -> Mask:
    """Those past a gap that is too wide for the tail of the others. Of few values, all are."""
    distances = np.abs(values - np.nanmedian(values))
    ordered = np.sort(distances[distances > 0])[::-1]
    if np.isfinite(values).sum() < _FEWEST_FOR_A_TAIL:
        return np.isfinite(values)
    if len(ordered) < _FEWEST_VARIED:  # a flag or a count, whose rare values may be any
        return distances > 1000 * max(abs(float(np.nanmedian(values))), 1)
    logs, depth = np.log(ordered), min(max(len(ordered) // 6, 5), 40)
    suspects = np.arange(1, 2 + len(ordered) // 10)
    totals = np.append(0, logs.cumsum())
    # Hill's (1975) estimate of the tail index, less about what it gives for a Gaussian.
    indices = (totals[suspects + depth] - totals[suspects]) / depth - logs[suspects + depth] - 0.25
    is_wide = logs[suspects - 1] - logs[suspects] > np.maximum(18 * indices, np.log(6))
    return distances >= ordered[suspects[is_wide] - 1].min(initial=np.inf)


def in_other_units(table: Numbers, taught: Spread) -> dict[int, float]:
    """The columns whose values have all been multiplied, each with about its factor."""
    filled = np.flatnonzero(np.isfinite(table).sum(0) > _FEWEST_VALUES)
    if min(len(filled), taught.rows // _FEWEST_VARIED) == 0:
        return {}
    mean, deviation, logs = (own[filled] for own in (*taught[:2], taught.log_deviation))
    low, middle, high = np.nanquantile(table[:, filled], [0.16, 0.5, 0.84], axis=0)
    with np.errstate(divide="ignore", invalid="ignore"):
        factors, stretch = middle / mean, (high - low) / 2 / deviation
        shift = np.abs(np.log(factors))
        is_multiplied = (
            shift > np.maximum(_OTHER_UNIT * (1 + 1.5 / len(table)) * logs, np.log(2))
        ) & (logs < 0.5)
        is_multiplied &= np.abs(np.log(stretch / factors)) < np.log(4)
    # A new domain moves many columns at once, and seldom by a power of ten.
    are_few = (np.abs(middle - mean) > 3 * deviation).sum() <= max(2, len(filled) / 3)
    is_multiplied &= are_few | (shift > np.log(8))
    is_stretched = (
        (stretch > _WILD * (1 + 20 / len(table)))
        & (deviation > 0)
        & (len(filled) <= _MOST_COLUMNS_WATCHED)
    )
    factors = np.where(is_multiplied, factors, stretch)
    return {int(filled[j]): float(factors[j]) for j in np.flatnonzero(is_multiplied | is_stretched)}


def total_rows(table: Numbers) -> list[int]:
    """Those that are the sum of all the others, in most of the columns that they fill."""
    sums, sizes = np.nansum(table, axis=0), np.nansum(np.abs(table), axis=0)
    terms = np.count_nonzero(np.nan_to_num(table), axis=0)
    is_fine = (table % 1 > 0).any(0) | (sizes > 100)  # small counts often add up by chance
    telling = terms >= np.where(is_fine, 3, 6)
    is_sum = telling & (np.abs(2 * table - sums) < 1e-3 * np.abs(sums))
    is_sum &= np.abs(sums) > 0.05 * sizes
    filled = (telling & ~np.isnan(table)).sum(1)
    return np.flatnonzero(is_sum.sum(1) > np.maximum(filled / 2, 1)).tolist()


def _spread_of_the_bulk(table: Numbers) -> Spread:
    """Without each column's few values that lie furthest from its median."""
    values = np.ma.masked_invalid(table)
    distances = np.abs(values - np.ma.median(values, axis=0)).filled(-1)
    kept = len(table) - 1 - len(table) // 20
    bulk = np.ma.masked_where(distances > np.partition(distances, kept - 1, 0)[kept - 1], values)
    deviation = bulk.std(0).filled(np.nan) * (1 + 2 / kept**0.5)  # which the trimming has lowered
    return Spread(bulk.mean(0).filled(np.nan), deviation, kept)


def _far(table: Numbers, spread: Spread) -> Mask:
    doubt, sizes = 1 + 4 / spread.rows, np.abs(table)
    with np.errstate(divide="ignore", invalid="ignore"):
        deviations = np.abs(table - spread.mean) / spread.deviation
        growth = np.log(sizes / np.abs(spread.mean))
    is_multiplied = growth > np.maximum(doubt * _WILD_LOGARITHM * spread.log_deviation, np.log(5))
    is_a_count = (table % 1 == 0) & (sizes < 256) & (spread.deviation < 1)
    limit = _WILD if len(table) >= 2 * _FEWEST_FOR_A_TAIL else 3 * _WILD  # with no tail to go by
    is_far = (deviations > doubt * limit) & (spread.log_deviation > 0.5) & ~is_a_count
    is_watched = table.shape[1] <= _MOST_COLUMNS_WATCHED
    return (spread.deviation > 0) & (is_multiplied | is_far & is_watched)
