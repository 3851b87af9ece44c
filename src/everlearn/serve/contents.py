"""Sorting dropped files, so that each is an input, a table, or left out for a reason."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

from everlearn.data.confinement import Bounds, confined_to
from everlearn.data.folders import INPUT_SUFFIXES, Found, by_folders, walk
from everlearn.data.records import DETAILS
from everlearn.data.sample import Entry, Problem, Request, Sample
from everlearn.data.sources import open_source
from everlearn.data.tables.exports import served_as
from everlearn.data.tables.opening import lists_inputs, roles_in, sheet_of_file
from everlearn.data.tables.sheets import TABLE_SUFFIXES, Sheet, column_name
from everlearn.data.tables.subjects import with_subject
from everlearn.data.values import as_text
from everlearn.errors import EverlearnError
from everlearn.findings import Finding, listening
from everlearn.motion.files import looks_like_recording
from everlearn.serve.inputs import folder_of_classes
from everlearn.serve.jobs import as_found
from everlearn.serve.uploads import Upload

_CLOCK = re.compile(r".*time.*|t|.*frame.*|sec.*|sample.*|packet.*|scorer|pathfiletype")
_CELLS_SHOWN = 300_000
_NOTES = "it lists no files, so beside pictures, videos or arrays it is taken for notes"
_STRAY = "it is no picture, video, recording or table of examples"


@dataclass(frozen=True)
class Sorter:
    upload: Upload
    request: Request
    csv_as: str | None

    def contents(self) -> dict[str, Any]:
        numbers = {path: number for number, path in enumerate(self.upload.files)}
        inputs, tables, causes = list[dict[str, Any]](), list[dict[str, Any]](), dict[Path, str]()
        for root in map(folder_of_classes, sorted({*map(self.upload.root_of, numbers)})):
            found = walk(root, self.request)
            roles = dict(self._roles(found))
            tables += [
                {"file": numbers[path]} | self._table(path)
                for path, role in roles.items()
                if role == "table"
            ]
            own = [each for each in found if roles[each.path] == "input"]
            for path, values in self._by_folders(root, own):
                files = sorted(filter(numbers.__contains__, (path, *path.glob("*"))))
                details = {"files": [numbers[each] for each in files], "is_folder": path.is_dir()}
                inputs.append(details | {"values": values})
            causes |= {path: role for path, role in roles.items() if role not in ("table", "input")}
        used = {n for each in inputs for n in each["files"]} | {each["file"] for each in tables}
        otherwise = "it is a mask, a helper file, or in a split that is not for teaching"
        left_out = [
            {"file": number, "cause": causes.get(path, otherwise)}
            for path, number in numbers.items()
            if number not in used
        ]
        return {"inputs": inputs, "tables": tables, "left_out": left_out}

    def _roles(self, found: list[Found]) -> Iterator[tuple[Path, str]]:
        """Each is an "input", a "table", or the reason why it is left out."""
        has_media = any(path.is_dir() or path.suffix.lower() in INPUT_SUFFIXES for path, _ in found)
        for path, _ in found:
            suffix = path.suffix.lower()
            if path.is_dir() or suffix in INPUT_SUFFIXES:
                yield path, "input"
            elif suffix in TABLE_SUFFIXES:
                yield path, self._role_of_text(path, has_media, is_alone=len(found) == 1)
            elif suffix == ".npz":
                yield path, "table"
            else:
                yield path, "input" if looks_like_recording(path) else _STRAY

    def _role_of_text(self, path: Path, has_media: bool, is_alone: bool) -> str:
        kind, suffix = self.request.kind, path.suffix.lower()
        if self.csv_as:
            return "table" if self.csv_as == "table" else "input"
        try:
            header = sheet_of_file(path, self.request).header
        except EverlearnError as error:
            is_encoded = bool(error.remedies) and (kind != "sequence" or has_media or is_alone)
            if suffix != ".txt" and (is_encoded or suffix in (".xlsx", ".jsonl")):
                return "table"  # which names the fault, and offers a way on
            header = []
        if {"unfamiliar", "strangeness"} <= {*header}:
            return "it holds earlier answers"
        if lists_inputs(path, self.request) or suffix in (".xlsx", ".jsonl"):
            return "table"
        if suffix == ".txt" and not looks_like_recording(path):
            return _STRAY
        if kind in ("sequence", "features"):
            return "table" if kind == "features" else "input"
        has_target, has_clock = (
            {"score", "label"} & {*header},
            any(map(_CLOCK.fullmatch, header[:2])),
        )
        if kind or has_media:
            return "table" if has_target else _NOTES
        return "table" if (has_target or is_alone) and not has_clock else "input"

    def _by_folders(self, root: Path, found: list[Found]) -> Iterator[tuple[Path, dict[str, Any]]]:
        """Each input, with the label and the domain that its folders suggest."""
        samples = dict[object, Entry]()
        with suppress(EverlearnError):
            samples = {each.name: each for each in by_folders(root, found, self.request).entries}
        for path, _ in found:
            sample = samples.get(str(path))
            yield path, _values(sample) if isinstance(sample, Sample) else {}

    def _table(self, path: Path) -> dict[str, Any]:
        """`entries` if it lists files. Otherwise its rows are the examples, and stay in it."""
        findings, table = list[Finding](), dict[str, Any](columns=[], rows=[])
        try:
            with listening(findings.append):
                table |= self._read(path, table)
        except EverlearnError as error:
            table["error"] = as_found(
                Finding("read-as", "", error.message, error.remedies)
            ).model_dump()
        return table | {"findings": [as_found(each).model_dump() for each in findings]}

    def _read(self, path: Path, table: dict[str, Any]) -> dict[str, Any]:
        """What can be shown of the sheet goes into `table` first, as reading it may fail."""
        if path.suffix.lower() == ".npz":
            return {"count": open_source(path, None, self.request).count}
        with listening(lambda finding: None):
            sheet = sheet_of_file(path, self.request)
            is_list = lists_inputs(path, self.request)
        table |= {"columns": sheet.header, "titles": sheet.titles, "lists_files": is_list}
        if not is_list:
            table["rows"] = _first_rows(sheet)
            return {"count": open_source(path, None, self.request).count}
        request = replace(self.request, copied_columns=tuple(sheet.header))
        # The files may come later, so for now each path stands for the table itself.
        with confined_to(Bounds(self.upload.root, lambda _: path)):
            source = open_source(path, None, request)
            subjects = source.subject_column or _subject_column(sheet, request)
            entries = [_entry(each, sheet, request, subjects) for each in source.entries]
        return {"count": len(entries), "entries": entries}


def _first_rows(sheet: Sheet) -> list[list[Any]]:
    rows = islice(sheet.rows(), _CELLS_SHOWN // len(sheet.header))
    return [[number, *map(as_text, cells)] for number, cells in rows]


def _subject_column(sheet: Sheet, request: Request) -> str | None:
    """Also where no targets are wanted, so that people can be followed over time."""
    testing = replace(request, with_targets=True, split="test")
    return with_subject("", sheet, roles_in("", sheet, request), testing).columns.get("subject")


def _entry(entry: Entry, sheet: Sheet, request: Request, subjects: str | None) -> dict[str, Any]:
    """A row with a bad cell keeps its other cells, as they were written."""
    cells, named = (
        dict(zip(sheet.header, entry.copied, strict=True)),
        {**request.usual, **request.chosen},
    )
    columns = {"subject": subjects or "", "id": column_name(named.get("id", "id"))}
    values: dict[str, Any] = {
        role: cell
        for role in (*DETAILS, "id", "date")
        if (column := columns.get(role, role)) and (cell := cells.get(column))
    }
    if isinstance(entry, Problem):
        targets = request.score_columns or [named.get("target", request.task or "")]
        values["targets"] = [cells.get(column_name(name)) for name in targets]
    else:
        values |= _values(entry)
    return {
        "row": entry.row,
        "path": entry.name,
        "other_spellings": list(served_as(entry.name)),
        "values": values,
        "fault": entry.cause if isinstance(entry, Problem) else None,
    }


def _values(sample: Sample) -> dict[str, Any]:
    targets = sample.target if isinstance(sample.target, tuple) else [sample.target]
    values = {role: getattr(sample, role) for role in DETAILS}
    return {role: value for role, value in values.items() if value is not None} | {
        "targets": [None if isinstance(t, float) and math.isnan(t) else t for t in targets]
    }
