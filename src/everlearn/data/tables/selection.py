"""The rows of a table that are not for this lesson: units, other splits, and the unlabelled."""

import re
from dataclasses import replace
from itertools import islice
from pathlib import Path

from everlearn.data.labels import names_no_class
from everlearn.data.sample import Request
from everlearn.data.splits import chosen_split, split_of, splits_among
from everlearn.data.tables.features import is_numeric, top_cells
from everlearn.data.tables.roles import Roles
from everlearn.data.tables.sheets import Sheet, cell_in, only_rows
from everlearn.data.values import as_text, is_error, is_gap, is_number
from everlearn.errors import EverlearnError, counted, listed
from everlearn.findings import report

_NO_UNIT = re.compile(
    r"|[-\u2013\u2014]+|[(\[].*[)\]]|(?i:units?|text|date|[dmy]{2,4}(\W[dmy]{2,4}){2}):?"
)
_LONGEST_UNIT = 20
_SPLIT_COLUMNS = ("split", "subset", "partition", "set", "data_set", "dataset", "usage", "fold")


def without_units(origin: str, sheet: Sheet) -> Sheet:
    """A first row with no number above any column of numbers, and nothing above those of text."""
    number, row = next(sheet.rows(), (0, ()))
    cells = [*map(as_text, row)]
    if sheet.count < 2 or any(is_number(cell) or is_error(cell) for cell in cells):
        return sheet
    rest = replace(sheet, rows=lambda: islice(sheet.rows(), 1, None), count=sheet.count - 1)
    top = top_cells(rest)
    units = list[str]()
    for name, cell in zip(sheet.header, cells, strict=False):
        if is_numeric(top[name]) and len(cell) <= _LONGEST_UNIT:
            units += [cell] * (cell == "-" or not is_gap(cell))
        elif not _NO_UNIT.fullmatch(cell):
            return sheet
    if not units:
        return sheet
    report(
        "rows-left-out", f"{origin}, row {number}", "it is taken for a row of units", rows=[number]
    )
    return rest


def of_one_split(origin: str, sheet: Sheet, roles: Roles, request: Request) -> Sheet:
    """By a column that names it or, in Hugging Face's own table, by the paths."""
    splits = _in_a_column(sheet, roles) or _in_the_paths(Path(origin), sheet, roles)
    if not splits:
        return sheet
    every = sorted({*splits.values()})
    chosen = chosen_split(origin, [*filter(None, every)], request)
    sheet, others = only_rows(sheet, lambda number, _: splits[number] == chosen)
    left = listed([name or "those of no split" for name in every if name != chosen])
    cause = f"took the split {chosen}, and left out {left}: {counted(len(others), 'row')}"
    report("rows-left-out", origin, cause, rows=others)
    return sheet


def without_unlabelled(origin: str, sheet: Sheet, column: str) -> Sheet:
    place = sheet.header.index(column)
    sheet, others = only_rows(sheet, lambda _, row: not names_no_class(cell_in(row, place)))
    if not sheet.count:
        raise EverlearnError(f"{origin} has only rows that are marked as unlabelled.")
    if others:
        cause = f"left out {counted(len(others), 'row')} marked as unlabelled, which is no class"
        report("rows-left-out", origin, cause, rows=others)
    return sheet


def _in_a_column(sheet: Sheet, roles: Roles) -> dict[int, str]:
    """Each row's split by the row's number, or nothing unless there are several."""
    for place, name in enumerate(sheet.header):
        if name in _SPLIT_COLUMNS and roles.is_free(name):
            cells = {number: cell_in(row, place) for number, row in sheet.rows()}
            kinds = {cell: _kind(cell) for cell in splits_among({*cells.values()})}
            if splits := _if_several({row: kinds.get(cell, "") for row, cell in cells.items()}):
                return splits
    return {}


def _in_the_paths(table: Path, sheet: Sheet, roles: Roles) -> dict[int, str]:
    if table.stem != "metadata" or "path" not in roles:
        return {}
    place = sheet.header.index(roles.columns["path"])
    paths = {n: cell_in(row, place).replace("\\", "/").split("/") for n, row in sheet.rows()}
    folders = {*splits_among({name for parts in paths.values() for name in parts[:-1]})}
    by_folder = {
        n: _kind(next(filter(folders.__contains__, parts[:-1]), "")) for n, parts in paths.items()
    }
    by_file = {number: _kind(parts[-1]) for number, parts in paths.items()}
    is_by_file = all(by_file.values()) and not splits_among([table.absolute().parent.name])
    return _if_several(by_folder) or (_if_several(by_file) if is_by_file else {})


def _kind(name: str) -> str:
    return split.kind if (split := split_of(name)) else ""


def _if_several(splits: dict[int, str]) -> dict[int, str]:
    return splits if len({*splits.values()} - {""}) > 1 else {}
