"""Tables and DataFrames, with a path or a set of features in each row."""

import re
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice, takewhile
from pathlib import Path
from typing import Any

import numpy as np

from everlearn.data import limits
from everlearn.data.labels import are_dressed_numbers, holds_rating, unwrapped, with_ticks_apart
from everlearn.data.records import COPIED, DETAILS, ROW, RecordParser, copied_cells, infer_task
from everlearn.data.sample import Entry, Problem, Request, Source
from everlearn.data.tables.exports import (
    FILE_COLUMNS,
    file_columns,
    located,
    with_answers,
    with_paths,
)
from everlearn.data.tables.features import feature_columns, is_numeric, top_cells, without_groups
from everlearn.data.tables.redcap import as_redcap_means
from everlearn.data.tables.roles import (
    TARGETS,
    Roles,
    assign_roles,
    by_column,
    require_column,
    require_unique,
)
from everlearn.data.tables.selection import of_one_split, without_units, without_unlabelled
from everlearn.data.tables.sheets import Row, Sheet, column_name, read_sheet
from everlearn.data.tables.subjects import with_subject
from everlearn.data.values import (
    as_text,
    number_or_gap,
    uses_decimal_comma,
)
from everlearn.errors import BadSampleError, EverlearnError, listed
from everlearn.findings import report
from everlearn.remedies import to
from everlearn.runtime.options import TaskName

_TOTAL = re.compile(
    r"(grand |sub)?totals?|sum|mean|average|avg|median|overall"
    r"|summe|gesamt|mittelwert|moyenne|totale|totaal|media|promedio"
)
_NUMERIC_ROLES = ("score", "difficulty", "start", "end")
_MOST_TOTALS, _MOST_NUMBERS_IN_A_LIST = 4, 8


def open_table(path: Path, request: Request) -> Source:
    return _open(str(path), sheet_of_file(path, request), path.parent, request)


def open_dataframe(frame: Any, request: Request) -> Source:
    return _open("the DataFrame", sheet_of_frame(frame), Path(), request)


def sheet_of_file(path: Path, request: Request) -> Sheet:
    names = [*request.chosen.values(), *request.usual.values()]
    named = set(map(column_name, [*names, *request.ignored_columns, *request.score_columns]))
    expected = {"path", "score", "label", *DETAILS, *FILE_COLUMNS, *named, *request.columns}
    return read_sheet(path, expected, request.encoding)


def sheet_of_frame(frame: Any) -> Sheet:
    limits.FEATURES.check(len(frame.columns), "the DataFrame")
    cells = frame.astype(object).where(frame.notna(), None)
    rows: list[tuple[int, Row]] = list(enumerate(cells.itertuples(index=False, name=None)))
    return Sheet(
        [column_name(name) for name in frame.columns],
        rows.__iter__,
        len(rows),
        [*map(as_text, frame.columns)],
    )


def lists_inputs(path: Path, request: Request) -> bool:
    """Tells a table of recordings from a recording. The latter's reader names any fault."""
    with suppress(EverlearnError):
        sheet = sheet_of_file(path, request)
        paths = ("path", request.chosen.get("path"), request.usual.get("path"))
        named = {column_name(name) for name in paths if name}
        return bool(
            named.intersection(sheet.header)
            or (
                file_columns(sheet, Roles({}, frozenset({"label", "subject", "domain"})))
                and sum(map(is_numeric, top_cells(sheet).values())) <= _MOST_NUMBERS_IN_A_LIST
            )
        )
    return False


def roles_in(origin: str, sheet: Sheet, request: Request) -> Roles:
    roles = assign_roles(origin, sheet, request)
    if "target" not in roles:
        return with_answers(sheet, roles, request)
    name = roles.columns["target"]
    if (cells := top_cells(sheet)[name]) and all(map(holds_rating, cells)):
        return roles.with_role("score", name)
    if is_numeric(cells := [as_text(unwrapped(cell)) for cell in cells]):
        raise EverlearnError(
            f'{origin}: the numbers in "{name}" may be scores or labels.', to("say which", task=...)
        )
    if are_dressed_numbers(cells):
        raise EverlearnError(
            f'{origin}: "{name}" holds numbers with text, such as "{cells[0]}". Scores are written '
            "as numbers alone.",
            to("take them as classes", task="label"),
        )
    return roles.with_role("label", name)


def task_of(origin: str, sheet: Sheet, roles: Roles, request: Request) -> TaskName | None:
    targets = [task for task in TARGETS if task in roles]
    others = [name for name in sheet.header if name not in TARGETS]
    return infer_task(origin, [*others, *targets], request)


def _open(origin: str, sheet: Sheet, folder: Path, request: Request) -> Source:
    sheet = without_units(origin, sheet)
    if not sheet.count:
        raise EverlearnError(f"{origin} is empty: it has no rows below its header.")
    sheet, roles = as_redcap_means(origin, sheet, roles_in(origin, sheet, request), request)
    roles = with_subject(origin, sheet, roles, request)
    dates = column_name(request.date_column)
    is_dated = "subject" in roles and bool(dates) and dates in sheet.header
    wanted = [dates] if is_dated else request.copied_columns
    copied = [require_column(origin, sheet, name) for name in wanted]
    sheet, roles = with_paths(origin, sheet, roles, folder, request)
    if request.with_targets:
        sheet = of_one_split(origin, sheet, roles, request)
        sheet = _without_totals(origin, sheet, roles)
    scores = _several_scores(origin, sheet, request, request.with_targets and not is_dated)
    if scores or is_dated:
        task = infer_task(origin, ["score"], request)
    else:
        task = task_of(origin, sheet, roles, request)
    if task == "label":
        sheet = without_unlabelled(origin, sheet, roles.columns["label"])
    features = () if "path" in roles else feature_columns(origin, sheet, roles, request, scores)
    read = {role: name for role, name in roles.columns.items() if role in ("path", *DETAILS, task)}
    require_unique(
        origin, sheet, {*read.values(), *features, *scores, roles.columns.get("id", "id")}
    )
    numeric = {name for role, name in read.items() if role in _NUMERIC_ROLES}.union(
        features, scores
    )
    decimal_comma = uses_decimal_comma(
        cell
        for _, row in sheet.rows()
        for name, cell in zip(sheet.header, row, strict=False)
        if name in numeric
    )
    several = request.score_columns
    parser = RecordParser(task, request.with_difficulty, decimal_comma, several, not is_dated)
    entries = _entries(
        origin,
        without_groups(sheet, numeric, decimal_comma),
        roles,
        folder,
        features,
        parser,
        copied,
    )
    subjects = roles.columns.get("subject")
    return Source(origin, task, entries, sheet.count, features, True, several, is_dated, subjects)


def _several_scores(origin: str, sheet: Sheet, request: Request, needed: bool) -> list[str]:
    """A first lesson has a column for each, and a later one for at least one."""
    scores = [*map(column_name, request.score_columns)]
    absent = [name for name in scores if name not in sheet.header]
    if absent and needed and (absent == scores or request.kind is None):
        raise EverlearnError(
            f'{origin} has no column "{absent[0]}"; it has: {listed(sheet.header)}.'
        )
    return scores


def _without_totals(origin: str, sheet: Sheet, roles: Roles) -> Sheet:
    """Leaves out the last rows if they have a word such as "Total" that no row above them has."""

    def words(row: Row) -> set[str]:
        pairs = zip(sheet.header, row, strict=False)
        cells = (cell for name, cell in pairs if name != roles.columns.get("label"))
        texts = (cell.casefold().strip(":. ") for cell in cells if isinstance(cell, str))
        return set(filter(_TOTAL.fullmatch, texts))

    last = reversed(deque(sheet.rows(), maxlen=min(_MOST_TOTALS, sheet.count - 1)))
    totals = [(number, words(row)) for number, row in takewhile(lambda each: words(each[1]), last)]
    count, found = sheet.count - len(totals), set().union(*(each for _, each in totals))
    if not totals or any(words(row) & found for _, row in islice(sheet.rows(), count)):
        return sheet
    for number, each in reversed(totals):
        cause = f'it is headed "{min(each)}", so it is left out as a total'
        report("rows-left-out", f"{origin}, row {number}", cause, rows=[number])
    return replace(sheet, rows=lambda: islice(sheet.rows(), count), count=count)


def _entries(
    origin: str,
    sheet: Sheet,
    roles: Roles,
    folder: Path,
    features: tuple[str, ...],
    parser: RecordParser,
    copied: Sequence[str],
) -> Iterator[Entry]:
    scores = [*map(column_name, parser.score_columns)]
    classes = {*top_cells(sheet)[roles.columns["label"]]} if parser.task == "label" else set()
    for position, (number, row) in enumerate(sheet.rows()):
        cells = by_column(sheet, row)
        values = roles.cells(cells) | {COPIED: [cells.get(name) for name in copied], ROW: number}
        if scores:
            values["score"] = [cells.get(name) for name in scores]
        values["label"] = with_ticks_apart(values.get("label"), classes)
        place = f"{origin}, row {number}"
        # The path is not normalised as other text is: it must match the file system's spelling.
        name = str(position) if features else str(values["path"] or "").strip()
        try:
            if any(map(as_text, row[len(sheet.header) :])):
                raise BadSampleError("it has more cells than the header; is a comma unquoted?")
            if features:
                numbers = [
                    number_or_gap(each, cells.get(each), parser.decimal_comma) for each in features
                ]
                details = values | {"start": None, "end": None}
                yield parser.entry(name, place, np.array(numbers), details)
            elif name:
                yield parser.entry(name, f"{place} ({name})", located(folder, name), values)
            else:
                raise BadSampleError("the path is empty")
        except BadSampleError as error:
            yield Problem(name, place, str(error), copied_cells(values), row=number)
