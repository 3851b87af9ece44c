"""Dates as people and spreadsheets write them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta

from everlearn.errors import EverlearnError

_TIME = re.compile(r"[t ,]+\d{1,2}:\d\d.*")
_PLAIN = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%d %b %y", "%b %d %Y", "%B %d %Y")
_DAY_FIRST, _MONTH_FIRST = ("%d %m %Y", "%d %m %y"), ("%m %d %Y", "%m %d %y")
_EXCEL_DAY_ZERO = date(1899, 12, 30)


def parse_dates(cells: Sequence[str], places: Sequence[str]) -> list[date]:
    """The whole column settles whether 03/04/2026 is in March or in April."""
    day_first, month_first = ([_date(cell, first) for cell in cells] for first in (True, False))
    readings = [[*filter(None, dates)] for dates in (day_first, month_first) if all(dates)]
    if readings and readings[0] == readings[-1]:
        return readings[0]
    rows = [*zip(cells, places, day_first, month_first, strict=True)]
    for cell, place, *dates in rows:
        if not any(dates):
            raise EverlearnError(f'{place}: "{cell}" is not a date such as 2026-03-31.')
    cell, place, *_ = next(row for row in rows if row[2] != row[3])
    raise EverlearnError(
        f'{place}: "{cell}" is ambiguous, as its column does not show whether the day or the '
        "month comes first. Write dates in the form 2026-03-31."
    )


def _date(cell: str, day_first: bool) -> date | None:
    text = _TIME.sub("", cell.casefold())
    if re.fullmatch(r"[3-6]\d{4}(\.\d+)?", text):  # a date cell that lost its format
        return _EXCEL_DAY_ZERO + timedelta(int(float(text)))
    text = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", text)
    words = " ".join(re.findall(r"\w+", re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", text)))
    # Where dots separate the numbers, the day comes first.
    for form in (*_PLAIN, *(_DAY_FIRST if day_first or "." in text else _MONTH_FIRST)):
        with suppress(ValueError):
            return datetime.strptime(words, form).date()
    return None
