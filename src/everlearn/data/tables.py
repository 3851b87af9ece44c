"""Tables and DataFrames, with a path or a set of features in each row."""

import logging
import re
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice, takewhile
from pathlib import Path
from typing import Any

import numpy as np

from everlearn.data import limits
from everlearn.data.columns import NEVER_FEATURES, feature_columns, is_numeric, top_cells
from everlearn.data.exports import FILE_COLUMNS, Ticked, file_columns, located, with_paths
from everlearn.data.sample import Entry, Problem, Request, Source
from everlearn.data.sheets import Row, Sheet, column_name, read_sheet
from everlearn.data.values import (
    COPIED,
    DETAILS,
    RecordParser,
    as_text,
    copied_cells,
    infer_task,
    number_or_gap,
    uses_decimal_comma,
)
from everlearn.errors import BadSampleError, EverlearnError, listed
from everlearn.runtime.options import TaskName

logger = logging.getLogger(__name__)

_TOTAL = re.compile(
    r"(grand |sub)?totals?|sum|mean|average|avg|median|overall"
    r"|summe|gesamt|mittelwert|moyenne|totale|totaal|media|promedio"
)
_MOST_TOTALS, _MOST_NUMBERS_IN_A_LIST = 4, 8


def open_table(path: Path, request: Request) -> Source:
    return _open(str(path), sheet_of_file(path, request), path.parent, request)


def open_dataframe(frame: Any, request: Request) -> Source:
    return _open("the DataFrame", sheet_of_frame(frame), Path(), request)


def sheet_of_file(path: Path, request: Request) -> Sheet:
    chosen = (request.path_column, request.target_column, request.subject_column, request.id_column)
    usual = (request.usual_path_column, request.usual_target_column, request.usual_subject_column)
    named = {
        column_name(name)
        for name in (*chosen, *usual, *request.ignored_columns, *request.score_columns)
        if name
    }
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
        named = {
            "path",
            *map(column_name, filter(None, (request.path_column, request.usual_path_column))),
        }
        return bool(
            named.intersection(sheet.header)
            or (
                file_columns(sheet)
                and sum(map(is_numeric, top_cells(sheet).values())) <= _MOST_NUMBERS_IN_A_LIST
            )
        )
    return False


def column_place(origin: str, sheet: Sheet, name: str) -> int:
    if column_name(name) not in sheet.header:
        raise EverlearnError(f'{origin} has no column "{name}"; it has: {listed(sheet.header)}.')
    return sheet.header.index(column_name(name))


def id_place(origin: str, sheet: Sheet, request: Request) -> int | None:
    known = (
        name
        for name in (request.usual_id_column, "id")
        if name and column_name(name) in sheet.header
    )
    name = request.id_column or next(known, None)
    return None if name is None else column_place(origin, sheet, name)


def _open(origin: str, sheet: Sheet, folder: Path, request: Request) -> Source:
    if not sheet.count:
        raise EverlearnError(f"{origin} is empty: it has no rows below its header.")
    ids, original = id_place(origin, sheet, request), sheet
    sheet = with_paths(origin, with_standard_names(origin, sheet, request), folder, request)
    is_dated = "subject" in sheet.header and column_name(request.date_column) in filter(
        None, original.header
    )
    wanted = [request.date_column or ""] if is_dated else request.copied_columns
    copied = [column_place(origin, original, name) for name in wanted]
    if request.with_targets:
        sheet = _without_totals(origin, sheet)
    scores = _several_scores(
        origin, sheet, replace(request, with_targets=False) if is_dated else request
    )
    task = infer_task(origin, ["score"] if scores or is_dated else sheet.header, request)
    features = () if "path" in sheet.header else feature_columns(origin, sheet, request, scores)
    used = {"path", *DETAILS, *features, *scores, task}
    for name, count in Counter(sheet.header).items():
        if count > 1 and name in used:
            raise EverlearnError(f'{origin} has {count} columns named "{name}".')
    numeric = used - {"path", "label", "domain", "subject"}
    decimal_comma = uses_decimal_comma(
        cell
        for _, row in sheet.rows()
        for name, cell in zip(sheet.header, row, strict=False)
        if name in numeric
    )
    several = request.score_columns
    parser = RecordParser(task, request.with_difficulty, decimal_comma, several, not is_dated)
    entries = _entries(origin, sheet, folder, features, parser, ids, copied)
    return Source(origin, task, entries, sheet.count, features, True, several, is_dated)


def with_standard_names(origin: str, sheet: Sheet, request: Request) -> Sheet:
    """Gives the columns that the user pointed to their standard names, and ignored ones none."""
    header = sheet.header

    def find(chosen: str) -> str:
        return sheet.header[column_place(origin, sheet, chosen)]

    for chosen, usual, standard in (
        (request.path_column, request.usual_path_column, "path"),
        (request.target_column, request.usual_target_column, request.task),
        (request.subject_column, request.usual_subject_column, "subject"),
    ):
        if chosen is None and (usual is None or column_name(usual) not in header):
            continue
        name = find(chosen or usual or "")
        standard = standard or _task_of_column(origin, sheet, name)
        displaced = {"score", "label"} if standard in ("score", "label") else {standard}
        header = [standard if old == name else "" if old in displaced else old for old in header]
    ignored = {*map(find, request.ignored_columns), *map(column_name, request.usually_ignored)}
    ignored |= {column_name(request.id_column or request.usual_id_column)} - {"path", "subject"}
    if fixed := sorted(
        {*ignored, column_name(request.subject_column)}.intersection(request.columns)
    ):
        raise EverlearnError(
            f'"{fixed[0]}" is one of the model\'s features, fixed by its first lesson. To do '
            "without it, start a new model."
        )
    return replace(sheet, header=["" if name in ignored else name for name in header])


def _several_scores(origin: str, sheet: Sheet, request: Request) -> list[str]:
    """A first lesson has a column for each, and a later one for at least one."""
    scores = [*map(column_name, request.score_columns)]
    absent = [name for name in scores if name not in sheet.header]
    if absent and request.with_targets and (absent == scores or request.kind is None):
        raise EverlearnError(
            f'{origin} has no column "{absent[0]}"; it has: {listed(sheet.header)}.'
        )
    return scores


def _task_of_column(origin: str, sheet: Sheet, name: str) -> TaskName:
    if not is_numeric(top_cells(sheet)[name]):
        return "label"
    raise EverlearnError(
        f'{origin}: the numbers in "{name}" may be scores or labels. Say which with --task.'
    )


def _without_totals(origin: str, sheet: Sheet) -> Sheet:
    """Leaves out the last rows if they have a word such as "Total" that no row above them has."""

    def words(row: Row) -> set[str]:
        cells = (cell for name, cell in zip(sheet.header, row, strict=False) if name != "label")
        texts = (cell.casefold().strip(":. ") for cell in cells if isinstance(cell, str))
        return set(filter(_TOTAL.fullmatch, texts))

    last = reversed(deque(sheet.rows(), maxlen=min(_MOST_TOTALS, sheet.count - 1)))
    totals = [(number, words(row)) for number, row in takewhile(lambda each: words(each[1]), last)]
    count, found = sheet.count - len(totals), set().union(*(each for _, each in totals))
    if not totals or any(words(row) & found for _, row in islice(sheet.rows(), count)):
        return sheet
    for number, each in reversed(totals):
        logger.warning(
            '%s, row %s: it is headed "%s", so it is left out as a total', origin, number, min(each)
        )
    return replace(sheet, rows=lambda: islice(sheet.rows(), count), count=count)


def _entries(
    origin: str,
    sheet: Sheet,
    folder: Path,
    features: tuple[str, ...],
    parser: RecordParser,
    ids: int | None,
    copied: Sequence[int],
) -> Iterator[Entry]:
    """`ids` and `copied` are the places of columns, which may have another use as well."""
    scores = [*map(column_name, parser.score_columns)]
    for position, (number, row) in enumerate(sheet.rows()):
        values: dict[str, object] = dict.fromkeys(sheet.header)
        values.update(zip(sheet.header, row, strict=False))
        cells = dict(enumerate(row))
        values["id"], values[COPIED] = (
            None if ids is None else cells.get(ids),
            [*map(cells.get, copied)],
        )
        if scores:
            values["score"] = [values.get(column) for column in scores]
        place = f"{origin}, row {number}"
        # The path is not normalised as other text is: it must match the file system's spelling.
        name = str(position) if features else str(values["path"] or "").strip()
        try:
            if any(map(as_text, row[len(sheet.header) :])):
                raise BadSampleError("it has more cells than the header; is a comma unquoted?")
            if isinstance(ticked := values.get("label"), Ticked) and parser.task:
                raise ticked.refusal()
            if features:
                numbers = [
                    number_or_gap(name, values[name], parser.decimal_comma) for name in features
                ]
                details = {key: values[key] for key in {*NEVER_FEATURES, "id", COPIED} & {*values}}
                yield parser.entry(name, place, np.array(numbers), details)
            elif name:
                yield parser.entry(name, f"{place} ({name})", located(folder, name), values)
            else:
                raise BadSampleError("the path is empty")
        except BadSampleError as error:
            yield Problem(name, place, str(error), copied_cells(values))
