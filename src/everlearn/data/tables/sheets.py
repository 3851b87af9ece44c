"""The rows of a CSV, TSV or Excel file, and which of them is the header."""

import csv
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Any

from everlearn.data import limits
from everlearn.data.tables.workbooks import worksheets
from everlearn.data.values import as_text, is_number, json_of
from everlearn.errors import EverlearnError, listed, reason
from everlearn.findings import report
from everlearn.remedies import to

TABLE_SUFFIXES = frozenset({".csv", ".tsv", ".txt", ".xlsx", ".jsonl"})
_ROWS_SEARCHED_FOR_HEADER = 30
_LONGEST_LINE = 2**22
_END_MARK = "end"

Row = Sequence[object]
Rows = Callable[[], Iterator[tuple[int, Row]]]
"""Reads afresh the rows that hold something, each with the number that a spreadsheet shows."""


@dataclass(frozen=True)
class Sheet:
    header: list[str]
    rows: Rows
    count: int
    titles: Sequence[str] = ()
    """The header as it was written."""


def only_rows(sheet: Sheet, is_kept: Callable[[int, Row], bool]) -> tuple[Sheet, list[int]]:
    """Also gives the numbers of the other rows."""
    others = [number for number, row in sheet.rows() if not is_kept(number, row)]
    if not (gone := {*others}):
        return sheet, others

    def rows() -> Iterator[tuple[int, Row]]:
        return (each for each in sheet.rows() if each[0] not in gone)

    return replace(sheet, rows=rows, count=sheet.count - len(others)), others


def cell_in(row: Row, place: int) -> str:
    return as_text(row[place]) if place < len(row) else ""


def column_name(cell: object) -> str:
    return re.sub(r"[\s_-]+", "_", as_text(cell).casefold())


def read_sheet(path: Path, expected: Collection[str], encoding: str | None) -> Sheet:
    """`expected` holds column names that mark the header out from any title above it."""
    limits.TABLE_BYTES.check(path.stat().st_size, path)
    readings: list[Rows]
    sheets: Mapping[str, Sequence[Row]] = {}
    if path.suffix.lower() == ".jsonl":
        readings = [_json_lines(path, encoding)]
    elif path.suffix.lower() == ".xlsx":
        sheets = worksheets(path)
        readings = [partial(_filled, sheet) for sheet in sheets.values()]
    else:
        readings = [partial(delimited_rows, path, encoding, mark) for mark in ",;\t|"]
    rows = max(readings, key=lambda reading: _find_header(reading, expected)[0])
    if len(sheets) > 1:
        quoted, taken = listed([f'"{name}"' for name in sheets]), [*sheets][readings.index(rows)]
        cause = f'Only "{taken}" is read; save any other as a file of its own'
        report("read-as", path, f"it has the sheets {quoted}. {cause}")
    _, position, header = _find_header(rows, expected)
    count = sum(1 for _ in islice(rows(), position + 1, position + 2 + limits.ROWS.most))
    if not header:
        raise EverlearnError(f"{path} is empty.")
    limits.ROWS.check(count, path)
    while not as_text(header[-1]):
        header.pop()
    limits.FEATURES.check(len(header), path)
    names, titles = [*map(column_name, header)], [*map(as_text, header)]
    return Sheet(names, lambda: islice(rows(), position + 1, None), count, titles)


def _find_header(
    rows: Rows, expected: Collection[str]
) -> tuple[tuple[int, int], int, list[object]]:
    """How much like a header the likeliest row is, its position and its cells."""

    def likeness(row: Row) -> tuple[int, int]:
        cells = [cell for cell in row[: limits.FEATURES.most] if cell not in ("", None)]
        names = {column_name(cell) for cell in cells if not is_number(as_text(cell))}
        return len(set(map(column_name, cells)).intersection(expected)), len(names)

    candidates = []
    # With the wrong separator a quote may seem never to close. Real faults show in the full read.
    with suppress(EverlearnError):
        for position, (_, row) in enumerate(islice(rows(), _ROWS_SEARCHED_FOR_HEADER)):
            candidates.append((likeness(row), position, list(row)))
    return max(candidates, key=lambda candidate: candidate[0], default=((0, 0), 0, []))


def _filled(rows: Iterable[Row]) -> Iterator[tuple[int, Row]]:
    return ((number, row) for number, row in enumerate(rows, 1) if any(map(as_text, row)))


def delimited_rows(path: Path, encoding: str | None, delimiter: str) -> Iterator[tuple[int, Row]]:
    # An open quote silently swallows the rest of a file, and then swallows this mark as well.
    lines = chain(_lines(path, encoding), ["\n", _END_MARK])
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    number, following = 0, [_END_MARK]
    try:
        for number, (row, following) in enumerate(pairwise(chain([[]], reader))):  # noqa: B007
            if any(cells := [cell.strip() for cell in row]):
                yield number, cells
    except csv.Error as error:
        raise EverlearnError(
            f"{path}, row {number + 2}: {reason(error)}. Is a quote left open?"
        ) from error
    if following != [_END_MARK]:
        raise EverlearnError(f"{path}, row {number + 1}: a quote is opened and never closed.")


def _json_lines(path: Path, encoding: str | None) -> Rows:
    """The keys of all the objects are the header."""
    keys: dict[str, None] = {}
    for _, record in _records(path, encoding):
        keys |= dict.fromkeys(record)
        limits.FEATURES.check(len(keys), path)
    header: list[tuple[int, Row]] = [(0, [*keys])] if keys else []
    return lambda: chain(
        header, ((number, [*map(record.get, keys)]) for number, record in _records(path, encoding))
    )


def _records(path: Path, encoding: str | None) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, line in enumerate(_lines(path, encoding), 1):
        try:
            record = {**json_of(line)} if line.strip() else {}
        except (ValueError, TypeError, RecursionError) as error:
            cause = f"it is not a JSON object: {reason(error)}"
            raise EverlearnError(f"{path}, row {number}: {cause}.") from error
        if record:
            yield number, record


def _lines(path: Path, encoding: str | None) -> Iterator[str]:
    try:
        with path.open(encoding=encoding or "utf-8") as file:
            while line := file.readline(_LONGEST_LINE):
                if len(line) == _LONGEST_LINE:
                    raise limits.Limit(_LONGEST_LINE, "characters in a line").refusal(path)
                if "\0" in line:  # UTF-16 with no byte-order mark passes for UTF-8
                    raise UnicodeError
                yield line.removeprefix("\ufeff")
    except UnicodeError:
        raise EverlearnError(
            f"{path} is not {encoding or 'UTF-8'} text. Save it as UTF-8.",
            to("name its encoding instead, which is often cp1252 or utf-16", encoding=...),
        ) from None
    except (OSError, LookupError) as error:
        raise EverlearnError(f"{path} cannot be read: {reason(error)}.") from error
