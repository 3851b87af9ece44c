"""An Excel workbook's cells, as its sheets show them."""

import re
import zipfile
from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from pathlib import Path
from typing import IO, Any, NamedTuple
from xml.etree.ElementTree import iterparse

from everlearn.data import limits
from everlearn.data.values import UNCALCULATED, as_text
from everlearn.errors import EverlearnError, counted, reason
from everlearn.findings import report

Cells = list[list[object]]
_PADDED = re.compile(r'(?:"([^"]*)"|\\(\w))?(00[0\\ -]*)(?:;.*)?')


class _Marks(NamedTuple):
    """What openpyxl leaves out when it streams a sheet."""

    merged: list[str]
    uncalculated: list[str]
    hidden: list[int]


def worksheets(path: Path) -> dict[str, Cells]:
    """The visible ones that hold something, by name."""
    import openpyxl

    sheets: dict[str, Cells] = {}
    count = 0
    try:
        with path.open("rb") as file:
            unpacked = sum(part.file_size for part in zipfile.ZipFile(file).infolist())
            limits.HELD_BYTES.check(unpacked, path)
            for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
                if sheet.sheet_state != "visible":
                    continue
                # Some programs write a wrong extent, which would cut rows off silently.
                sheet.reset_dimensions()
                rows = sheets[sheet.title] = []
                for row in sheet.iter_rows():
                    limits.WORKBOOK_CELLS.check(count := count + max(len(row), 8), path)
                    rows.append([*map(_as_shown, row)])
                with sheet._get_source() as source:
                    _apply(marks := _marks_in(source), rows, path)
                if marks.hidden:
                    hidden = counted(len(marks.hidden), "hidden row")
                    cause = f'"{sheet.title}" has {hidden}. Hiding a row does not leave it out'
                    report("doubtful-input", path, cause, rows=marks.hidden)
    except EverlearnError:
        raise
    except Exception as error:  # openpyxl lets the errors of its zip and XML parsers through
        raise EverlearnError(f"{path} is not a readable workbook: {reason(error)}.") from error
    filled = {name: rows for name, rows in sheets.items() if any(map(_is_filled, rows))}
    return filled or {"": []}


def _is_filled(row: Sequence[object]) -> bool:
    return any(map(as_text, row))


def _marks_in(source: IO[bytes]) -> _Marks:
    """A formula's result is stored by the program that calculates it. Empty text is a result."""
    marks = _Marks([], [], [])
    for _, element in iterparse(source):
        if element.tag.endswith("}mergeCell"):
            marks.merged.append(element.attrib["ref"])
        elif element.tag.endswith("}row"):
            marks.uncalculated.extend(
                cell.attrib["r"]
                for cell in element
                if len(cell) and cell[0].tag.endswith("}f") and "r" in cell.attrib
                if cell.get("t") != "str" and not cell.findtext("{*}v")
            )
            if len(element) and element.get("hidden") in ("1", "true"):
                marks.hidden.append(int(element.get("r", 0)))
            element.clear()
    return marks


def _apply(marks: _Marks, rows: Cells, path: Path) -> None:
    """A merged cell reaches down. A number also reaches across, where text would be a heading."""
    from openpyxl.utils import range_boundaries

    for left, top, *_ in map(range_boundaries, marks.uncalculated):
        rows[top - 1][left - 1] = UNCALCULATED
    if not marks.merged:
        return
    used = sorted({place for row in rows for place, cell in enumerate(row) if cell is not None})
    filled, count = [*map(_is_filled, rows)], 0
    for left, top, right, bottom in map(range_boundaries, marks.merged):
        if top > len(rows) or left > len(rows[top - 1]):
            continue
        value = rows[top - 1][left - 1]
        is_number = isinstance(value, int | float)
        places = [i for i in used if left <= i + 1 <= right] if is_number else [left - 1]
        for number in range(top - 1, min(bottom, len(rows))):
            limits.WORKBOOK_CELLS.check(count := count + right, path)
            row = rows[number]
            for place in places if filled[number] else ():
                row += [None] * (place + 1 - len(row))
                row[place] = value


def _as_shown(cell: Any) -> object:
    value = cell.value
    if type(value) is int and value >= 0 and (padded := _PADDED.fullmatch(cell.number_format)):
        return _with_zeros(value, padded[1] or padded[2] or "", padded[3].replace("\\", ""))
    if isinstance(value, time):
        value = datetime.combine(date.min, value.replace(tzinfo=None)) - datetime.min
    return _as_typed(value, cell.number_format) if isinstance(value, timedelta) else value


def _with_zeros(number: int, prefix: str, pattern: str) -> str:
    """The format 000 shows 7 as 007, and "P"00-0 shows it as P00-7."""
    digits = [*str(number).zfill(pattern.count("0"))]
    shown = [digits.pop() if sign == "0" else sign for sign in reversed(pattern)]
    return "".join([prefix, *digits, *reversed(shown)]).strip()


def _as_typed(value: timedelta, form: str) -> str:
    """Excel takes a typed 1:23 for hours and minutes, but shows it as typed, unless past 23:59."""
    minutes, seconds = divmod(value.total_seconds(), 60)
    shown = f"{int(minutes) // 60}:{int(minutes) % 60:02}"
    if not seconds and (value.days or "s" not in form.casefold()):
        return shown
    return f"{shown}:{seconds:06.3f}".removesuffix(".000")
