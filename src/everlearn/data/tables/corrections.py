"""Reading corrections: for each `id`, the right score or label."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from everlearn.data.arrays import as_plain
from everlearn.data.checks import screened
from everlearn.data.records import RecordParser
from everlearn.data.sample import Entry, Problem, Request, Sample, Source
from everlearn.data.tables.opening import roles_in, sheet_of_file, sheet_of_frame, task_of
from everlearn.data.tables.roles import by_column, require_unique
from everlearn.data.tables.sheets import Row, Sheet, column_name
from everlearn.data.values import as_text, uses_decimal_comma
from everlearn.errors import EverlearnError, listed


def read_corrections(table: Any, request: Request) -> list[Sample]:
    """As samples with no content. Of several scores, those that stay as they are are NaN."""
    if isinstance(table, Mapping) and not table:
        return []
    origin, sheet = _sheet(table, request)
    roles = roles_in(origin, sheet, request)
    if "id" not in roles and "path" not in roles:
        raise EverlearnError(f'{origin} has no "id" column; it has: {listed(sheet.header)}.')
    scores = [*map(column_name, request.score_columns)]
    task = "score" if {*scores} & {*sheet.header} else task_of(origin, sheet, roles, request)
    require_unique(origin, sheet, [roles.columns.get(task or "", "score"), *scores])
    comma = uses_decimal_comma(cell for _, row in sheet.rows() for cell in row)
    with_difficulty = request.with_difficulty and "difficulty" in roles
    parser = RecordParser(task, with_difficulty, comma, request.score_columns)

    def entry(number: int, row: Row) -> Entry:
        place, cells = f"{origin}, row {number}", by_column(sheet, row)
        values = roles.cells(cells)
        if scores:
            values["score"] = [cells.get(name) for name in scores]
        if any(map(as_text, row[len(sheet.header) :])):
            return Problem("", place, "it has more cells than the header; is a comma unquoted?")
        if not as_text(values.get("id")) and not as_text(values.get("path")):
            return Problem("", place, "the id is empty")
        return parser.entry("", place, Path(), values)

    entries = (entry(*numbered) for numbered in sheet.rows())
    outcomes = (each if isinstance(each, Problem) else (each, None) for each in entries)
    checked = screened(Source(origin, task, (), None), outcomes, None)
    return [outcome[0] for outcome in checked if not isinstance(outcome, Problem)]


def _sheet(table: Any, request: Request) -> tuple[str, Sheet]:
    if isinstance(table, str | os.PathLike):
        if not Path(table).is_file():
            raise EverlearnError(f"{table}: there is no such file.")
        with_ids = replace(request, usual={"id": "id", **request.usual})
        return str(table), sheet_of_file(Path(table), with_ids)
    if hasattr(table, "itertuples"):
        return "the DataFrame", sheet_of_frame(table)
    if not isinstance(table, Mapping):
        raise EverlearnError("corrections are a table, a DataFrame, or a dictionary by id.")
    header = ["id", *map(column_name, request.score_columns or [request.task])]
    cells = [(key, as_plain(target)) for key, target in table.items()]
    if isinstance(as_plain(table.get("id")), list | tuple):  # named arrays, as a lesson has
        header, columns = [*map(column_name, table)], [*map(as_plain, table.values())]
        if len({len(column) if isinstance(column, list | tuple) else -1 for column in columns}) > 1:
            raise EverlearnError("the corrections' arrays differ in length.")
        rows: list[Row] = [*zip(*columns, strict=True)]
    else:
        rows = [
            (key, *each) if isinstance(each, list | tuple) else (key, each) for key, each in cells
        ]
        if short := [row[0] for row in rows if len(row) < len(header)]:
            raise EverlearnError(
                f'the correction of "{short[0]}" does not say which score it means. Give a list '
                f"for {listed(header[1:])}, with None for each that stays as it is."
            )
    return "the corrections", Sheet(header, lambda: enumerate(rows, 1), len(rows))
