"""An upload as data: a table with its files, a folder, or inputs that each get an answer."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from everlearn.data.checks import BadInputsError
from everlearn.data.folders import LABEL_FILES
from everlearn.data.sample import Entry, Problem, Request, Source, named_columns
from everlearn.data.sources import open_source
from everlearn.data.tables.opening import lists_inputs
from everlearn.data.tables.sheets import TABLE_SUFFIXES
from everlearn.errors import EverlearnError, listed
from everlearn.findings import Finding, listening
from everlearn.learner import Learner
from everlearn.motion.files import is_one_recording
from everlearn.predictions import columns_of
from everlearn.serve.forms import Inputs
from everlearn.serve.uploads import Upload

_NUMBER = "entry number"  # no column's name, as those have no spaces


def lesson_in(upload: Upload, form: Inputs) -> Path:
    if twins := [path for path in upload.files if not path.is_relative_to(upload.root)]:
        raise EverlearnError(f"two files are named {twins[0]}. Give each its own name.")
    if len(upload.files) == 1 and upload.files[0].parent == upload.root:
        return upload.files[0]
    if len(tables := _tables_in(upload, form)) > 1:
        raise EverlearnError(
            f"several tables list inputs: {listed([*map(str, tables)])}. Send one, or name it in "
            'the field "table".'
        )
    return tables[0] if tables else folder_of_classes(upload.root)


def folder_of_classes(root: Path) -> Path:
    """A dropped folder's own name is no class and no domain."""
    first, *others = root.iterdir()
    is_wrapped = first.is_dir() and not others and any(map(Path.is_dir, first.iterdir()))
    return first if is_wrapped else root


def inputs_in(upload: Upload, form: Inputs, request: Request) -> Source:
    """The rows of its tables, and then each file that no row names, in the order sent."""
    tables, columns = _tables_in(upload, form), list[tuple[str, ...]]()

    def entries_of(path: Path) -> list[Entry]:
        try:
            source = open_source(path, None, request)
            columns.append(source.columns)
            return list(source.entries)
        except EverlearnError as error:
            if form.table:
                raise
            cause = error.message.removeprefix(f"{path}: ").replace(f"{path} ", "it ", 1)
            return [Problem(str(path), str(path), cause, remedies=error.remedies)]

    entries = [entry for table in tables for entry in entries_of(table)]
    named = {each.content for each in entries if isinstance(getattr(each, "content", None), Path)}  # type: ignore[union-attr]
    for path in () if form.table else _single_inputs(upload):
        if not named.intersection((path, path.parent)) and path not in tables:
            entries += entries_of(path)
    return Source("the inputs", None, entries, len(entries), max(columns, default=()))


def answers(
    learner: Learner, source: Source, **how: bool
) -> Iterator[tuple[Entry, dict[str, Any]]]:
    """Every input has at least one row: its answer, or else the `error` that kept it from one."""
    entries = [replace(each, copied=(str(n),)) for n, each in enumerate(source.entries)]
    findings, rows = list[Finding](), list[dict[str, Any]]()
    try:
        with listening(findings.append, passes_on=True):
            numbered = replace(source, entries=entries)
            rows = learner.predict_rows(numbered, _NUMBER, skip_bad=True, **how)  # type: ignore[arg-type]
    except BadInputsError as error:
        findings += error.findings
    single = (part for finding in findings for part in finding.parts or (finding,))
    causes = {each.place: each.cause for each in single if each.code == "bad-inputs"}
    unanswered = dict(enumerate(entries))
    for row in rows:
        number = int(row.pop(_NUMBER))
        unanswered.pop(number, None)
        if row["unfamiliar"] is None:
            row["error"] = causes.get(entries[number].place, "this part of it cannot be read")
        yield entries[number], row
    for entry in unanswered.values():
        blank = columns_of(learner._taught()[0].task.blank(entry.name))
        yield entry, blank | {"error": causes.get(entry.place, "no repetition was found in it")}


def _single_inputs(upload: Upload) -> list[Path]:
    """OpenPose's files, or a phone's sensors, make one input of their folder."""
    parents = {path.parent for path in upload.files}
    whole = {folder for folder in parents if is_one_recording([*folder.iterdir()])}
    return [*dict.fromkeys(path.parent if path.parent in whole else path for path in upload.files)]


def _tables_in(upload: Upload, form: Inputs) -> list[Path]:
    """The one that the form names, or else those that list inputs."""
    if form.table:
        if (named := upload.root / form.table) not in upload.files:
            raise EverlearnError(f'no table named "{form.table}" was sent.')
        return [named]
    request = Request(False, chosen=named_columns(path=form.path_column), encoding=form.encoding)
    return [
        path
        for path in upload.files
        if path.suffix.lower() in TABLE_SUFFIXES
        and path.name not in LABEL_FILES
        and lists_inputs(path, request)
    ]
