"""What every reader is asked, and what it returns."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from everlearn.data.shelf import Shelf
from everlearn.findings import Finding
from everlearn.remedies import Remedy
from everlearn.runtime.options import InputKind, TaskName

Target = float | str | tuple[float, ...]
"""A tuple holds several scores, with NaN for a missing one."""
Content = Path | NDArray[Any] | tuple[Path, ...]
"""A tuple holds the frames of one video."""


class Extent(NamedTuple):
    """What its reader measured of a recording or a video."""

    length: float
    """In seconds for a video file, and otherwise in steps or frames."""
    movement: float
    """How far it moves. It compares only with the other inputs of one model."""


@dataclass(frozen=True, slots=True)
class Sample:
    name: str
    """How `predict` names it."""
    place: str
    """How an error names it."""
    content: Content
    target: Target | None = None
    domain: str | None = None
    difficulty: float | None = None
    start: float | None = None
    end: float | None = None
    subject: str | None = None
    """Samples that share one are never split between folds."""
    id: str | None = None
    """What the user calls it, to correct or withdraw it by."""
    copied: tuple[str, ...] = ()
    """Its cells in the columns that the request asked for."""
    notes: tuple[Finding, ...] = ()
    """What its reader remarked."""
    digest: int = 0
    """Of the decoded input and its target, once they have been read."""
    input_digest: int = 0
    """Of the decoded input alone, whatever the order of a table's columns."""
    fold_digest: int = 0
    """Likewise, and as far as possible whatever their names."""
    file_digest: int = 0
    """For a clip, of the file that it is cut from."""
    has_own_id: bool = False
    """Otherwise any id is the path."""
    row: int | None = None
    """As its place numbers it."""
    extent: Extent | None = None

    def finding(
        self, code: str, cause: str, *remedies: Remedy, columns: Iterable[str] = ()
    ) -> Finding:
        rows = () if self.row is None else (self.row,)
        return Finding(code, self.place, cause, remedies, rows, tuple(columns))


@dataclass(frozen=True)
class Problem:
    """Stands where a sample would have been, so that all faults can be listed together."""

    name: str
    place: str
    cause: str
    copied: tuple[str, ...] = ()
    missing: Sample | None = None
    """The sample, if all that is wrong is that its file is gone."""
    remedies: tuple[Remedy, ...] = ()
    row: int | None = None


Entry = Sample | Problem
EntryT = TypeVar("EntryT", bound=Entry)


def portable(entry: EntryT) -> EntryT:
    """With paths that mean the same in a process with another working directory."""
    if isinstance(entry, Problem) or isinstance(entry.content, np.ndarray):
        return entry
    if isinstance(entry.content, Path):
        return replace(entry, content=entry.content.absolute())
    return replace(entry, content=tuple(map(Path.absolute, entry.content)))


@dataclass(frozen=True)
class Request:
    """What the model already knows, and what the user said about the data."""

    with_targets: bool = True
    with_difficulty: bool = False
    split: Literal["train", "test"] = "train"
    """Which part of an export to take."""
    task: TaskName | None = None
    kind: InputKind | None = None
    columns: tuple[str, ...] = ()
    chosen: Mapping[str, str] = field(default_factory=dict)
    """The columns that the user named for "path", "target", "subject" or "id"."""
    usual: Mapping[str, str] = field(default_factory=dict)
    """Those named at an earlier lesson, which are used again wherever a table has them."""
    score_columns: tuple[str, ...] = ()
    """The names of several scores, in place of one target."""
    copied_columns: tuple[str, ...] = ()
    date_column: str | None = None
    """To follow people over time. Rows with a subject and a date then need no target."""
    ignored_columns: tuple[str, ...] = ()
    encoding: str | None = None
    usually_ignored: tuple[str, ...] = ()


def named_columns(**by_role: str | None) -> dict[str, str]:
    return {role: name for role, name in by_role.items() if name is not None}


@dataclass(frozen=True)
class Source:
    """Opened data. `entries` may be a stream, so it is read once."""

    origin: str
    task: TaskName | None
    entries: Iterable[Entry]
    count: int | None
    columns: tuple[str, ...] = ()
    """The table columns that became features, if any did."""
    is_table: bool = False
    score_columns: tuple[str, ...] = ()
    is_dated: bool = False
    """Whether its samples have subjects, and a date as their only copied cell."""
    subject_column: str | None = None
    shelf: Shelf = field(default_factory=Shelf)
