"""The rows of a CSV, TSV or Excel file, and which of them is the header."""

import csv
import io
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from everlearn.data.values import as_text, is_number
from everlearn.errors import EverlearnError, reason

TABLE_SUFFIXES = frozenset({".csv", ".tsv", ".xlsx"})
_ROWS_SEARCHED_FOR_HEADER = 30

Row = Sequence[object]


@dataclass(frozen=True)
class Sheet:
    header: list[str]
    rows: list[tuple[int, Row]]
    """The rows that hold something, each with the number that a spreadsheet shows for it."""


def column_name(cell: object) -> str:
    return re.sub(r"[\s_-]+", "_", as_text(cell).casefold())


def read_sheet(path: Path, expected: Collection[str], encoding: str | None) -> Sheet:
    """`expected` holds column names that mark the header out from any title above it."""
    if path.suffix.lower() == ".xlsx":
        rows = max(_worksheets(path), key=lambda sheet: _find_header(sheet, expected)[0])
    else:
        rows = _delimited_rows(path, expected, encoding)
    filled = [(number, row) for number, row in enumerate(rows, 1) if any(map(as_text, row))]
    if not filled:
        raise EverlearnError(f"{path} is empty.")
    _, position = _find_header([row for _, row in filled], expected)
    return Sheet([column_name(cell) for cell in filled[position][1]], filled[position + 1 :])


def _find_header(rows: Sequence[Row], expected: Collection[str]) -> tuple[tuple[int, int], int]:
    """How much like a header the likeliest row is, and its position."""

    def likeness(row: Row) -> tuple[int, int]:
        names = {column_name(cell) for cell in row if not is_number(as_text(cell))} - {""}
        return len({column_name(cell) for cell in row}.intersection(expected)), len(names)

    scores = [likeness(row) for row in rows[:_ROWS_SEARCHED_FOR_HEADER]] or [(0, 0)]
    return max(scores), scores.index(max(scores))


def _delimited_rows(path: Path, expected: Collection[str], encoding: str | None) -> Sequence[Row]:
    try:
        text = path.read_text(encoding=encoding or "utf-8").removeprefix("\ufeff")
    except UnicodeError:
        raise EverlearnError(
            f"{path} is not {encoding or 'UTF-8'} text. Save it as UTF-8, or name its encoding "
            "with --encoding (often cp1252 or utf-16)."
        ) from None
    except (OSError, LookupError) as error:
        raise EverlearnError(f"{path} cannot be read: {reason(error)}.") from error

    def split(delimiter: str, limit: int | None = None) -> list[list[str]]:
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        return [[cell.strip() for cell in row] for row in islice(reader, limit)]

    def likeness(delimiter: str) -> tuple[int, int]:
        return _find_header(split(delimiter, _ROWS_SEARCHED_FOR_HEADER), expected)[0]

    try:
        return split(max(",;\t|", key=likeness))
    except csv.Error as error:
        raise EverlearnError(f"{path} is not a readable table: {reason(error)}.") from error


def _worksheets(path: Path) -> list[Sequence[Row]]:
    import openpyxl

    try:
        with path.open("rb") as file:
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            for sheet in book.worksheets:
                # Some programs write a wrong extent, which would cut rows off silently.
                sheet.reset_dimensions()
            return [list(sheet.iter_rows(values_only=True)) for sheet in book.worksheets]
    except Exception as error:  # openpyxl lets the errors of its zip and XML parsers through
        raise EverlearnError(f"{path} is not a readable workbook: {reason(error)}.") from error
