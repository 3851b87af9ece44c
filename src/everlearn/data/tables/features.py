"""Telling a table's features from its names and dates."""

import re
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import cache
from itertools import islice

from everlearn.data.sample import Request
from everlearn.data.tables.roles import Roles
from everlearn.data.tables.sheets import Row, Sheet, cell_in
from everlearn.data.values import (
    UNCALCULATED,
    as_flag,
    as_text,
    groups_thousands,
    is_gap,
    is_number,
    ungrouped,
    uses_decimal_point,
)
from everlearn.errors import EverlearnError, listed
from everlearn.findings import report
from everlearn.remedies import to

NEVER_FEATURES = frozenset({"score", "label", "domain", "difficulty", "subject"})
_IDENTIFIER = re.compile(r"|index|(.*_)?id|unnamed:_\d+")
_DATE = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(\d{4}|\d{6})?(\.0+)?")
_NO_FEATURES: dict[str, Callable[[list[str]], bool]] = {
    "empty": lambda cells: all(map(is_gap, cells)),
    "formulas that were never calculated": lambda cells: UNCALCULATED in cells,
    "names or text": lambda cells: True,
}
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


def without_groups(sheet: Sheet, numeric: Collection[str], decimal_comma: bool) -> Sheet:
    """Once other cells have shown the decimal mark, the other mark separates thousands."""
    top = [row for _, row in islice(sheet.rows(), _CELLS_SAMPLED)]
    places = {place for place, name in enumerate(sheet.header) if name in numeric}
    cells = (cell for row in top for place, cell in enumerate(row) if place in places)
    if not (decimal_comma or uses_decimal_point(cells)):
        return sheet
    mark = "." if decimal_comma else ","

    @cache
    def is_grouped(place: int) -> bool:
        return place in places and groups_thousands([cell_in(row, place) for row in top])

    def plain(row: Row) -> Row:
        return [
            ungrouped(cell, decimal_comma)
            if isinstance(cell, str) and mark in cell and is_grouped(place)
            else cell
            for place, cell in enumerate(row)
        ]

    return replace(sheet, rows=lambda: ((number, plain(row)) for number, row in sheet.rows()))


def _holds_flags(cells: list[str]) -> bool:
    return {as_flag(cell) is not None for cell in cells if not is_gap(cell)} == {True}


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
    measured = [
        name for name in top if name not in NEVER_FEATURES and not _IDENTIFIER.fullmatch(name)
    ]
    found = tuple(
        name
        for name in measured
        if is_numeric(top[name]) or (request.kind is None and _holds_flags(top[name]))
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
    unused = [name for name in measured if name not in (*found, *dates)]
    for what, belongs in _NO_FEATURES.items():
        if own := [name for name in unused if belongs(top[name])]:
            report(
                "columns-left-out", origin, f"{what}, so not features: {listed(own)}", columns=own
            )
            unused = [name for name in unused if name not in own]
    return found
