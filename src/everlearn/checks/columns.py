"""Finding the columns of a table that are no measurements: targets, dates and record numbers."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from everlearn.checks.cells import Numbers

_FEWEST_ROWS, _FEWEST_IN_A_RUN, _MOST_COLUMNS_ADDED = 5, 10, 64
_A_MARK = re.compile(r".*(rater|judge|assessor|examiner|reviewer|rating|score|mark|grade).*")
_A_DATE = re.compile(r"(.*_)?(date|datum|datetime|timestamp)(_.*)?")
_A_RECORD = re.compile(
    r".*#|id_.*|(.*_)?(no|nr|num|number|code|row|frame|record)\.?"
    r"|(record|sample|case|visit|study|row|image|session|trial|order)_?(id|no|nr|num|number)"
)


def copies_of_a_score(table: Numbers, scores: Numbers, names: Sequence[str]) -> list[int]:
    """Columns that are the score in other units, a rater's mark, or marks that add up to it."""
    from scipy.stats import spearmanr

    gaps = np.isnan(table)
    if len(scores) < _FEWEST_ROWS or len(np.unique(scores)) < 2:
        return []
    filled = np.where(gaps, np.nansum(table, 0) / (~gaps).sum(0).clip(1), table)
    misses = np.sqrt(np.square(filled - scores[:, None]).mean(0)) / scores.std()
    centred, wanted = filled - filled.mean(0), scores - scores.mean()
    lengths = np.linalg.norm(centred, axis=0) * np.linalg.norm(wanted)
    unexplained = 1 - np.square(wanted @ centred / (lengths + 1e-300))
    # One such column may be a fine measurement. Several, or one so named, are raters' marks.
    is_a_mark = np.array([bool(_A_MARK.fullmatch(name)) for name in names])
    near = misses < np.where(is_a_mark | (np.count_nonzero(misses < 0.75) > 1), 0.75, 0.35)
    is_telling = len(scores) >= _FEWEST_IN_A_RUN
    copies = near & (is_telling | is_a_mark) | (unexplained < (2e-3 if is_telling else 1e-6))
    # One row that is extreme in both would pass for agreement, but not by its rank.
    for column in np.flatnonzero(copies):
        agreement = np.ptp(filled[:, column]) and abs(
            spearmanr(filled[:, column], scores).statistic
        )
        copies[column] = agreement > (0.6 if near[column] else 0.97)
    if copies.any():
        return np.flatnonzero(copies).tolist()
    return _parts_of_a_total(table[~gaps.any(1)], scores[~gaps.any(1)])


def codes_of_a_label(table: Numbers, classes: NDArray[np.int64]) -> list[int]:
    """Columns with one value for each class, and another for every other."""
    _, firsts, positions = np.unique(classes, return_index=True, return_inverse=True)
    if not 1 < len(firsts) <= len(classes) / 5:
        return []
    follows = (table == table[firsts][positions]).mean(0) >= 0.98
    return np.flatnonzero(follows & np.diff(np.sort(table[firsts], 0), axis=0).all(0)).tolist()


def holds_dates(name: str, values: Numbers) -> bool:
    """By its name, or as seconds or milliseconds since 1970 that lie within a few years."""
    values = values[~np.isnan(values)]
    seconds = np.where(values > 1e11, values / 1e3, values)
    is_unix_time = len(values) > 0 and ((seconds > 1.3e9) & (seconds < 2e9)).all()
    return bool(_A_DATE.fullmatch(name) or is_unix_time)


def holds_record_numbers(name: str, values: Numbers) -> bool:
    values = values[~np.isnan(values)]
    if len(values) < _FEWEST_ROWS or (values % 1 != 0).any() or values.min() < 0:
        return False
    distinct, steps = len(np.unique(values)), np.diff(values)
    if _A_RECORD.fullmatch(name) and distinct > 0.9 * len(values):
        return True
    if len(values) < _FEWEST_IN_A_RUN:
        return bool((steps == 1).all())
    # In any order, they are all different, and hardly any are missing between them.
    is_a_run = distinct == len(values) and np.ptp(values) < 1.2 * len(values)
    return bool(is_a_run or (steps > 0).all())


def _parts_of_a_total(table: Numbers, scores: Numbers) -> list[int]:
    if table.shape[1] > min(_MOST_COLUMNS_ADDED, len(table) - _FEWEST_ROWS - 1):
        return []
    is_a_part = np.abs(np.linalg.lstsq(table, scores, rcond=None)[0] - 1) < 0.02
    adds_up = np.allclose(table @ is_a_part, scores, atol=0.01 * scores.std())
    return np.flatnonzero(is_a_part).tolist() if adds_up else []
