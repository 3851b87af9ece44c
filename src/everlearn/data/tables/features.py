"""Telling a table's features from its names, dates and record numbers."""

import logging
import re
from collections import Counter
from collections.abc import Collection
from itertools import islice, pairwise

from everlearn.data.sample import Request
from everlearn.data.tables.roles import Roles
from everlearn.data.tables.sheets import Sheet
from everlearn.data.values import as_text, is_gap, is_number
from everlearn.errors import EverlearnError, listed

logger = logging.getLogger(__name__)

NEVER_FEATURES = frozenset({"score", "label", "domain", "difficulty", "subject"})
_IDENTIFIER = re.compile(r"|index|(.*_)?id|unnamed:_\d+")
_PERHAPS_IDENTIFIER = re.compile(
    r".*(id|#)|id_.*|(.*_)?(no|nr|number|code|patient|participant|record|mrn|row|frame)\.?"
)
_PERHAPS_DATE = re.compile(r"(.*_)?(date|datum|datetime|timestamp)(_.*)?")
_DATE = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(\d{4}|\d{6})?(\.0+)?")
_UNIX_TIME = re.compile(r"1[3-9]\d{8}(\d{3})?(\.\d+)?")
_ROWS_SAMPLED, _CELLS_SAMPLED = 2000, 200


def top_cells(sheet: Sheet) -> dict[str, list[str]]:
    """Each column's first filled cells, which tell what sort of column it is."""
    columns: dict[str, list[str]] = {name: [] for name in sheet.header}
    for _, row in islice(sheet.rows(), _ROWS_SAMPLED):
        for name, cell in zip(sheet.header, row, strict=False):
            if len(columns[name]) < _CELLS_SAMPLED and (text := as_text(cell)):
                columns[name].append(text)
    return columns


def is_numeric(cells: list[str]) -> bool:
    """Judged by the majority, so that one typing slip is reported instead of losing a column."""
    votes = Counter(is_number(cell) for cell in cells if not is_gap(cell))
    return votes[True] > 0 and votes[True] >= votes[False]


def _holds_dates(cells: list[str]) -> bool:
    digits = [re.sub(r"[,'\s]", "", cell) for cell in cells if not is_gap(cell)]
    return sum(bool(_DATE.fullmatch(each)) for each in digits) > 0.8 * len(digits)


def _looks_like_an_identifier(name: str, cells: list[str]) -> bool:
    if _PERHAPS_DATE.fullmatch(name) or all(map(_UNIX_TIME.fullmatch, cells)):
        return True
    if len(set(cells)) < 3 or not all(re.fullmatch(r"\d{1,19}(\.0+)?", cell) for cell in cells):
        return False
    numbers = [int(cell.partition(".")[0]) for cell in cells]
    steps = [b - a for a, b in pairwise(numbers)]
    rises = len(cells) >= 5 and min(steps) > 0
    # Record numbers in any order: all different, and with hardly any missing between them.
    is_a_run = len(set(numbers)) == len(numbers) >= 12 and max(numbers) - min(numbers) < 1.2 * len(
        numbers
    )
    return rises or is_a_run or bool(_PERHAPS_IDENTIFIER.fullmatch(name))


def feature_columns(
    origin: str, sheet: Sheet, roles: Roles, request: Request, scores: Collection[str]
) -> tuple[str, ...]:
    top = {
        name: cells
        for name, cells in top_cells(sheet).items()
        if roles.is_free(name) and name not in scores
    }
    found = tuple(
        name
        for name, cells in top.items()
        if name not in NEVER_FEATURES and not _IDENTIFIER.fullmatch(name) and is_numeric(cells)
    )
    dates = [name for name in found if _holds_dates(top[name])]
    # A model that began with arrays takes as many columns as they had.
    if request.kind is None:
        found = tuple(name for name in found if name not in dates)
    if request.columns:
        if missing := [name for name in request.columns if name not in sheet.header]:
            raise EverlearnError(
                f"{origin} lacks {len(missing)} of the model's {len(request.columns)} feature "
                f"columns: {listed(missing)}."
            )
        if extra := sorted(set(found).difference(request.columns, dates)):
            logger.warning("%s: not the model's features, so ignored: %s", origin, ", ".join(extra))
        return request.columns
    if not found or request.kind not in (None, "features"):
        raise EverlearnError(
            f'{origin} has no "path" column{"" if found else " and no numeric features"}; '
            f"it has: {listed(sheet.header)}. Name the column with --path-column."
        )
    if suspects := [name for name in found if _looks_like_an_identifier(name, top[name])]:
        logger.warning(
            '%s: "%s" looks like an identifier, but is used as a feature. A date or record number '
            "misleads a model: leave it out with --ignore-column",
            *(origin, '", "'.join(suspects[:12])),
        )
    if dates := [name for name in dates if name not in found]:
        logger.warning('%s: "%s" holds dates, so it is not a feature', origin, '", "'.join(dates))
    understood = {*found, *dates, *NEVER_FEATURES}
    if unused := [
        name for name in top if name not in understood and not _IDENTIFIER.fullmatch(name)
    ]:
        logger.warning("%s: names or text, so not features: %s", origin, listed(unused))
    return found
