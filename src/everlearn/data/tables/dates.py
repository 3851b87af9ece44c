"""Dates as people and spreadsheets write them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta
from functools import lru_cache

from dateutil import parser

from everlearn.errors import EverlearnError

_NUMBERS = re.compile(r"(?<![\d:])(\d\d?)([-/. ]) ?(\d\d?)\2 ?(\d\d|\d{4})(?![\d:])")
_ORDERS = ("dmy", "mdy", "ymd")
_EXCEL_DAY_ZERO = date(1899, 12, 30)
# What a text leaves out, dateutil takes from a default. With two defaults, that shows.
_DEFAULTS = (datetime(2000, 1, 1), datetime(2004, 3, 3))


def parse_dates(cells: Sequence[str], places: Sequence[str]) -> list[date]:
    """The whole column settles whether 03/04/26 is in March or in April, and in which year."""
    every = {order: [_date(cell, order) for cell in cells] for order in _ORDERS}
    for row, (cell, place) in enumerate(zip(cells, places, strict=True)):
        if not any(dates[row] for dates in every.values()):
            raise EverlearnError(f'{place}: "{cell}" is not a date such as 2026-03-31.')
    readings = {order: [*filter(None, dates)] for order, dates in every.items() if all(dates)}
    years = {order: len({day.year for day in days}) for order, days in readings.items()}
    if years.get("ymd", 0) > min(years.values(), default=0) + 1:  # those "years" are days
        del readings["ymd"]
    if len({*map(tuple, readings.values())}) == 1:
        return readings.popitem()[1]
    rivals = zip(*(readings or every).values(), strict=True)
    row = next(row for row, days in enumerate(rivals) if len({*days}) > 1)
    raise EverlearnError(
        f'{places[row]}: "{cells[row]}" is ambiguous, as its column does not show the order of '
        "day, month and year. Write dates in the form 2026-03-31."
    )


@lru_cache(4096)
def _date(cell: str, order: str) -> date | None:
    """The order counts only where the month is a number, and no year of four digits comes first."""
    text = re.sub("[年月년월] ?", "-", cell[:100]).replace("日", " ").replace("일", " ")
    if re.fullmatch(r"[3-6]\d{4}(\.\d+)?", text):  # a date cell that lost its format
        return _EXCEL_DAY_ZERO + timedelta(int(float(text)))
    if found := _NUMBERS.search(text):
        if (order == "mdy" and found[2] == ".") or (order == "ymd" and len(found[0]) != 8):
            return None  # nobody writes dates so
        parts = dict(zip(order, found.group(1, 3, 4), strict=True))
        text = "{m}/{d}/{y}".format_map(parts) if int(parts["m"]) <= 12 else ""
    elif re.fullmatch(r"\d{,7}", text):
        return None
    with suppress(ValueError, ArithmeticError):
        first, second = (parser.parse(text, default=day, ignoretz=True) for day in _DEFAULTS)
        return first.date() if first == second else None
    return None
