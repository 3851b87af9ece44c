"""The header of a recording that is a plain table, and what each of its columns holds."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import filterfalse, takewhile

from everlearn.data.tables.features import is_numeric
from everlearn.data.tables.sheets import column_name
from everlearn.data.values import is_gap, is_number
from everlearn.errors import BadSampleError
from everlearn.findings import note
from everlearn.motion.cells import Line, Text, carried_right, filled_width, is_moment, rate_in
from everlearn.motion.clocks import SECONDS
from everlearn.motion.units import known_unit, split_unit, unit_name

TIME = re.compile(
    r"(\w+_)?(time|time_?stamp|datetime|elapsed|epoch|zeit)(_\w+)?|(t|sampletime\w*)(_[mun]?s)?"
    r"|seconds|secs?|ms|millis|milliseconds"
)
FRAME = re.compile(
    r"(frame|sample|packet|step)s?_?(no|nr|id|idx|index|num|number|count|counter)?|index|unnamed_0|"
)
PERSON = re.compile(r"(person|track|individual|pose|body)_?(id|idx|index|number)?")
JOINT = re.compile(r"(landmark|joint|keypoint|body_?part|marker)_?(id|idx|index|name)?|name")
OTHER = re.compile(r"(.*_)?(id|class|label|activity|date|fps)")
_TOTALS = {"total", "totals", "sum", "mean", "average", "median", "min", "max"}
_RATE = re.compile(
    r"(?:(?:update|output|sampl\w*|frame|data)[ _]?(?:rate|freq\w*)|\bfps)(?: ?[(\[]hz[)\]])?"
    r"[\s:=,]+(\d+(?:[.,]\d+)?) ?(?:hz|fps|$)"
)


@dataclass(frozen=True)
class Table:
    text: Text
    above: list[Sequence[str]]
    """The rows above the numbers."""
    top: list[Line]
    """The first rows of numbers."""

    @classmethod
    def of(cls, text: Text, after: int = 0) -> "Table":
        head = [line for line in text.head if line[0] > after]
        above = [row for _, row in takewhile(lambda line: not _is_data(line[1], head[-1][1]), head)]
        if len(above) == len(head):
            raise BadSampleError("it has no rows of numbers")
        return cls(text, above, head[len(above) :])

    def body(self) -> Iterator[Line]:
        lines = self.text.lines(self.top[0][0] - 1)
        return self.text.aligned(filterfalse(_is_left_out, lines))

    @cached_property
    def headers(self) -> list[Sequence[str]]:
        """Of a title, names and units, the rows from the first that is as wide as the numbers."""
        width = max(filled_width(row) for _, row in self.top)
        widths = [min(filled_width(row), width) for row in self.above]
        if not widths:
            return [[f"channel {place}" for place in range(width)]]
        return self.above[widths.index(max(widths)) :]

    @property
    def titles(self) -> list[str]:
        return [title for title, _ in self._named]

    @property
    def units(self) -> list[str]:
        return [unit for _, unit in self._named]

    @cached_property
    def keys(self) -> list[str]:
        return [*map(key_of, self.titles)]

    @cached_property
    def cells(self) -> list[list[str]]:
        """Each column's first filled cells."""
        return [self.cells_of(place) for place in range(len(self.titles))]

    @cached_property
    def measured(self) -> list[int]:
        """The columns of numbers, and those that are empty so far."""
        return [place for place, cells in enumerate(self.cells) if is_numeric(cells) or not cells]

    @cached_property
    def rate(self) -> float | None:
        """As stated above the header."""
        found = (_RATE.search(" ".join(row).strip().casefold()) for row in self.above)
        return next((rate_in(each[1]) for each in found if each), None)

    def cells_of(self, place: int) -> list[str]:
        return [row[place] for _, row in self.top if place < len(row) and not is_gap(row[place])]

    def seconds_in(self, place: int) -> float | None:
        """The length of a time column's unit, if its name or a row of units states it."""
        below = [unit_name(row[place]) for row in self.headers[1:] if place < len(row)]
        words = [*self.keys[place].split("_"), *below]
        return next((SECONDS[word] for word in reversed(words) if word in SECONDS), None)

    @cached_property
    def _named(self) -> list[tuple[str, str]]:
        width = max(map(filled_width, self.headers))
        headers, names = self.headers, [*filter(None, self.headers[0])]
        upper = self.above[-len(headers) - 1 : -len(headers)]
        if len({*names}) < len(names) and upper and _names_groups(upper[0]):
            headers = [*upper, *headers]
        rows = [[*row, *[""] * width][:width] for row in headers]
        joined = map(split_unit, _joined([row for row in rows if not _holds_units(row)] or rows))
        return [
            (title, unit or next(filter(None, map(known_unit, column[1:])), ""))
            for (title, unit), column in zip(joined, zip(*rows, strict=True), strict=True)
        ]


def key_of(title: str) -> str:
    return "_".join(re.findall(r"[^\W_]+", column_name(title)))


def _is_left_out(line: Line) -> bool:
    if is_total := line[1][0].casefold().rstrip(":") in _TOTALS:
        note("rows-left-out", f'a row that is headed "{line[1][0]}" is left out')
    return is_total


def _names_groups(row: Sequence[str]) -> bool:
    cells = [*filter(None, row)]
    return len(cells) > 1 and not any(map(is_number, cells))


def _holds_units(row: Sequence[str]) -> bool:
    cells = [cell for cell in row if cell]
    return 2 * sum(bool(known_unit(cell)) or is_gap(cell) for cell in cells) > len(cells)


def _joined(rows: Sequence[Sequence[str]]) -> Sequence[str]:
    """The first row that names each column, or else all together, as for "Wrist" above "X"."""
    timed = [row for row in rows if any(re.match("(?i)(time|frame)", cell) for cell in row[:3])]
    for row in timed or rows:
        if len(rows) == 1 or len({*row[1:], ""}) == len(row):
            return row
    upper = (carried_right(row) for row in rows[:-1] if not any(map(is_number, row)))
    return [
        last
        if last and (TIME.fullmatch(key_of(last)) or FRAME.fullmatch(key_of(last)))
        else " ".join([*others, last]).strip()
        for *others, last in zip(*upper, rows[-1], strict=True)
    ]


def _is_data(row: Sequence[str], last: Sequence[str]) -> bool:
    """A line such as "Rate, 100" above the header is narrower than the rows, and has a word."""
    cells = [is_number(cell) or is_moment(cell) for cell in row if not is_gap(cell)]
    words = sum(not (is_number(cell) or is_moment(cell) or is_gap(cell)) for cell in last)
    return any(cells) and cells.count(False) <= words + (len(cells) >= max(filled_width(last), 3))
