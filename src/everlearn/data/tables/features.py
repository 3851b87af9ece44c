"""Telling a table's features from its names and dates."""

import re
from collections import Counter
from collections.abc import Collection
from itertools import islice

from everlearn.data.sample import Request
from everlearn.data.tables.roles import Roles
from everlearn.data.tables.sheets import Sheet
from everlearn.data.values import as_text, is_gap, is_number
from everlearn.errors import EverlearnError, listed
from everlearn.findings import report
from everlearn.remedies import to

NEVER_FEATURES = frozenset({"score", "label", "domain", "difficulty", "subject"})
_IDENTIFIER = re.compile(r"|index|(.*_)?id|unnamed:_\d+")
_DATE = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(\d{4}|\d{6})?(\.0+)?")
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
            cause = f"not the model's features, so ignored: {', '.join(extra)}"
            report("columns-left-out", origin, cause, columns=extra)
        return request.columns
    if not found or request.kind not in (None, "features"):
        raise EverlearnError(
            f'{origin} has no "path" column{"" if found else " and no numeric features"}; '
            f"it has: {listed(sheet.header)}.",
            to("name the column", path_column=...),
        )
    if dates := [name for name in dates if name not in found]:
        quoted = listed([f'"{name}"' for name in dates])
        cause = f"{quoted} holds dates, so it is not a feature"
        report("columns-left-out", origin, cause, columns=dates)
    understood = {*found, *dates, *NEVER_FEATURES}
    if unused := [
        name for name in top if name not in understood and not _IDENTIFIER.fullmatch(name)
    ]:
        cause = f"names or text, so not features: {listed(unused)}"
        report("columns-left-out", origin, cause, columns=unused)
    return found
