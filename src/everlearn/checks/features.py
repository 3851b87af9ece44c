"""Finding the numbers in a table that are probably no measurements. Gaps are NaN."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.floating[Any]]

_NINES = [99, 999, 9999, 99999, 999999, 9999999, 99.9, 99.99, 999.9, 999.99, 9999.9, 9999.99]
_SENTINELS = np.array(
    [*_NINES, *(-n for n in _NINES), 888, 8888, -888, -8888, -32768, -9, -1], np.float32
)
# How many times the range of the others a value must lie beyond them, and in a skewed column.
_WILD_GAP, _WILD_GAP_IN_A_TAIL = 4, 30
_FEWEST_VALUES = 6
_MOST_COLUMNS_ADDED = 64


def wild_cells(table: Numbers) -> NDArray[np.bool_]:
    """(rows, columns) true for codes such as -999, and values far beyond their column's others."""
    wild, ordered = np.zeros(table.shape, bool), np.sort(np.nan_to_num(table), axis=0)
    trimmed = min(1 + len(table) // 10, (len(table) - 1) // 2)
    has_tail = np.ptp(ordered, axis=0) > _WILD_GAP * (ordered[-1 - trimmed] - ordered[trimmed])
    has_code = np.isin(table.astype(np.float32), _SENTINELS).any(0)
    for column in np.flatnonzero(has_tail | has_code | np.isnan(table).any(0)):
        rows = np.flatnonzero(~np.isnan(table[:, column]))
        wild[rows, column] = _sentinels(table[rows, column])
        rows = rows[~wild[rows, column]]
        wild[rows, column] = _far_above(table[rows, column]) | _far_above(-table[rows, column])
    return wild


def total_rows(table: Numbers) -> list[int]:
    """Those that are the sum of all the others, in most of the columns that they fill."""
    sums, sizes = np.nansum(table, axis=0), np.nansum(np.abs(table), axis=0)
    telling = np.count_nonzero(np.nan_to_num(table), axis=0) >= 5
    is_sum = (
        telling & (np.abs(2 * table - sums) < 1e-3 * np.abs(sums)) & (np.abs(sums) > 0.05 * sizes)
    )
    filled = (telling & ~np.isnan(table)).sum(1)
    return np.flatnonzero(is_sum.sum(1) > np.maximum(filled / 2, 1)).tolist()


def copies_of_a_score(table: Numbers, scores: Numbers) -> list[int]:
    """Columns that are the score in other units, a rater's mark, or marks that add up to it."""
    complete = ~np.isnan(table).any(1)
    if len(scores) < 2 * _FEWEST_VALUES or not scores.std():
        return []
    filled = np.where(
        np.isnan(table), np.nansum(table, 0) / (~np.isnan(table)).sum(0).clip(1), table
    )
    misses = np.sqrt(np.square(filled - scores[:, None]).mean(0)) / scores.std()
    centred, wanted = filled - filled.mean(0), scores - scores.mean()
    correlations = (
        wanted @ centred / (np.linalg.norm(centred, axis=0) * np.linalg.norm(wanted) + 1e-300)
    )
    # One mark may be a fine measurement. Several in the score's own units are other raters'.
    near = misses < (0.75 if np.count_nonzero(misses < 0.75) > 1 else 0.35)
    copies = near | (np.abs(correlations) > 0.999)
    if not copies.any() and table.shape[1] <= min(
        _MOST_COLUMNS_ADDED, complete.sum() - _FEWEST_VALUES
    ):
        weights = np.linalg.lstsq(table[complete], scores[complete], rcond=None)[0]
        copies = np.abs(weights - 1) < 0.02
        if not np.allclose(table[complete] @ copies, scores[complete], atol=0.01 * scores.std()):
            return []
    return np.flatnonzero(copies).tolist()


def codes_of_a_label(table: Numbers, classes: NDArray[np.int64]) -> list[int]:
    """Columns with one value for each class, and another for every other."""
    _, firsts, positions = np.unique(classes, return_index=True, return_inverse=True)
    if not 1 < len(firsts) <= len(classes) / 5:
        return []
    follows = (table == table[firsts][positions]).mean(0) >= 0.98
    return np.flatnonzero(follows & np.diff(np.sort(table[firsts], 0), axis=0).all(0)).tolist()


def _sentinels(values: Numbers) -> NDArray[np.bool_]:
    coded = np.isin(values.astype(np.float32), _SENTINELS)
    if coded.all():
        return ~coded
    low, high = values[~coded].min(), values[~coded].max()
    beyond, is_large = np.maximum(low - values, values - high), np.abs(values) > 90
    apart = is_large & (beyond > max(2 * (high - low), abs(low), abs(high)))
    is_varied = len(np.unique(values[~coded])) >= 2 * _FEWEST_VALUES
    alone_below_zero = (
        is_varied & (values < 0) & (low >= 0) & (is_large | (beyond > (high - low) / 4))
    )
    return coded & (apart | alone_below_zero)


def _far_above(values: Numbers) -> NDArray[np.bool_]:
    ordered, few = np.sort(values), 1 + len(values) // 10
    if len(values) < _FEWEST_VALUES + few:
        return np.zeros(len(values), bool)
    low, middle, high = ordered[[few, len(values) // 2, -1 - few]]
    tops, nexts = ordered[-1 - few : -1], ordered[-few:]
    if len(np.unique(ordered[few:-few])) < 3:  # a flag or a count, whose rare values may be any
        reach = 1000 * np.maximum(np.abs(tops), 1)
    else:
        multiple = _WILD_GAP_IN_A_TAIL if high - middle > 2.2 * (middle - low) else _WILD_GAP
        reach = multiple * (1 + 15 / len(values)) * (tops - low)
    return values >= nexts[nexts - tops > reach].min(initial=np.inf)
