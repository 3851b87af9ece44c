"""The part of a model that is JSON, and a whole model frozen as that JSON and some bytes."""

import hashlib
import math
import re
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from everlearn.errors import EverlearnError
from everlearn.remedies import to
from everlearn.runtime.options import InputKind, TaskName
from everlearn.store.migrations import FORMAT, migrate_record, require_readable

Action = Literal[
    "learn", "forget", "withdraw", "drop", "correct", "rename", "join", "merge", "conceal", "set"
]
Removal = Literal["forgotten", "declined", "emptied"]
"""A lesson was forgotten or undone where it was taught, or forgotten by a model that had merged
it, or lost its last sample when people were withdrawn."""
_BOOKKEEPING = {"key", "salt", "merged"}


def random_key() -> str:
    return secrets.token_hex(16)


def number_of(key: str) -> int:
    """By which a ledger knows a lesson. Its rows' keys count up from it."""
    return int(key[:15], 16)


def require_hidden_rows(exposure: str | None) -> None:
    if exposure:
        raise EverlearnError(
            f"this model would give the rows of its table away, as {exposure}. So it cannot be "
            "saved. Teach more rows at once.",
            to("create a model that may hold them", options={"separate": "sample"}),
        )


def now(timespec: str = "seconds") -> str:
    return datetime.now(UTC).isoformat(timespec=timespec)


def by_name(names: Sequence[str]) -> list[int]:
    """Their places in the order in which a person would list them: f2 before f10."""
    keys = [(re.sub(r"\d+", lambda m: m[0].zfill(20), name.casefold()), name) for name in names]
    return sorted(range(len(names)), key=keys.__getitem__)


class LogEntry(BaseModel):
    """A change to a model. It has no names, of lessons, classes or people."""

    model_config = ConfigDict(frozen=True)

    action: Action
    samples: int
    """How many were taught, added, removed or changed."""
    removed: int = 0
    """How many a merge took out."""
    corrected: int = 0
    """How many earlier ones a lesson changed."""
    joins_sums: bool = False
    """Whether it changed a table's sums, so that the earlier ones would give its rows away."""
    site: str
    date: str = Field(default_factory=lambda: now("milliseconds"))
    key: str = Field(default_factory=random_key)

    @property
    def is_permanent(self) -> bool:
        """Such a change cannot be undone, as the earlier state would keep what must go."""
        is_withdrawal = self.action in ("forget", "withdraw", "drop", "conceal")
        return is_withdrawal or self.removed > 0 or self.joins_sums


class Withdrawal(BaseModel):
    """A subject or a sample that stays out of later lessons and merges."""

    model_config = ConfigDict(frozen=True)

    site: str
    hash: int
    """The salted hash of the subject or the id."""
    check: int | None = None
    """With an id, 16 bits of the input's hash."""
    moment: int
    is_lifted: bool = False


class LessonRecord(BaseModel):
    model_config = ConfigDict(frozen=True)

    name: str
    key: str = Field(default_factory=random_key)
    """By which every copy of the model knows the lesson, whatever it is called there."""
    site: str
    """Subjects and ids are the same only within a site."""
    salt: str
    merged: bool = False
    """Whether it came from another model."""
    renamed: int = 0
    """In the earlier formats, when one of its classes was last renamed, in nanoseconds."""
    n: int
    skipped: int
    already_taught: int = 0
    """How many rows were left out because an earlier lesson had them."""
    with_subject: int = 0
    fingerprints: int = 0
    """How many of the model's fingerprints are this lesson's. Format 1 kept none."""
    seed: int
    date: str
    seconds: float
    arithmetic: str
    """The precision and the kind of device that made its features."""
    digest: str | None = None
    """Of the data, for a method that would count it twice if it came again."""
    score_range: tuple[float, float] | None = None
    score_ranges: dict[str, tuple[float, float] | None] | None = None
    """In place of `score_range`, for several scores."""
    likely_scale: str | None = None
    """The scale that its scores look like, for a model that was given none."""
    usual_length: float | None = None
    """Of its recordings or videos, by which a whole set is told from one repetition."""
    least_movement: float | None = None
    """That of its stillest recordings or videos, by which an input with none is told."""
    classes: list[str] | None = None
    new_classes: list[str] | None = None
    fit_then: float | None = None
    fit_now: float | None = None
    """Its accuracy or root mean squared error, worked out from what is stored, if that can tell."""

    @property
    def number(self) -> int:
        return number_of(self.key)

    def rekeyed(self, offset: int) -> "LessonRecord":
        return self.model_copy(update={"key": f"{self.number ^ offset:015x}{random_key()[15:]}"})

    @property
    def telling_targets(self) -> Sequence[Any]:
        """A few that have all its classes, or span all its scores."""
        if self.score_ranges:
            return [
                *zip(*(ends or (math.nan,) * 2 for ends in self.score_ranges.values()), strict=True)
            ]
        return self.classes or self.score_range or ()


class ModelRecord(BaseModel):
    model_config = ConfigDict(frozen=True)

    task: TaskName
    method: str
    encoder: str
    seed: int
    options: dict[str, Any]
    """Every one, so that a later change of defaults leaves this model as it is."""
    kind: InputKind
    input_width: int | None
    input_shape: tuple[int, ...] = ()
    """Of the first images, or of a step of the first sequences. It settles some options."""
    columns: tuple[str, ...]
    path_column: str | None = None
    target_column: str | None = None
    score_columns: tuple[str, ...] = ()
    """The names of its scores, if it has several."""
    subject_column: str | None = None
    id_column: str | None = None
    began_with_arrays: bool = False
    """So its columns got their names later."""
    site: str = Field(default_factory=lambda: f"site-{random_key()[:6]}")
    """Where its next lesson is taught."""
    salt: str = Field(default_factory=random_key)
    ignored_columns: tuple[str, ...] = ()
    accepted: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    """The columns for which the user has accepted each code of finding."""
    fingerprint: str | None = None
    preprocessing: dict[str, Any] = Field(default_factory=dict)
    targets: dict[str, Any] = Field(default_factory=dict)
    """The classes, or the score range and the errors behind the intervals."""
    held_out: dict[str, Any] | None = None
    """How it does on subjects that it has not seen, if the method and the data can tell."""
    stores: str = "nothing"
    remembered: dict[str, int] = Field(default_factory=dict)
    lessons: tuple[LessonRecord, ...] = ()
    log: tuple[LogEntry, ...] = ()
    removed: dict[str, Removal] = Field(default_factory=dict)
    """The keys of lessons that are gone, which a merge must not bring back."""
    undone: tuple[str, ...] = ()
    """The keys of the log's entries that were undone."""
    withdrawn: tuple[Withdrawal, ...] = ()
    renamed: dict[str, str] = Field(default_factory=dict)
    """The present name for each former name of a class."""
    exposure: str | None = None
    """Why it cannot yet hide the rows of its table, and so cannot be saved."""
    answers_only: bool = False
    lesson_number: int = 0
    """The highest that any lesson has had, so that no default name is used twice."""
    tensor_format: int = Field(default=FORMAT, ge=1, le=FORMAT)
    """The format whose keys the tensors have. It lags behind until the model next changes."""

    @property
    def column_order(self) -> list[int]:
        """In which a row's values are fingerprinted."""
        return [] if self.began_with_arrays else by_name(self.columns)

    @property
    def usual_columns(self) -> dict[str, str]:
        """Those that its lessons named, by role."""
        roles = ("path", "target", "subject", "id")
        return {role: name for role in roles if (name := getattr(self, f"{role}_column"))}

    @property
    def grain(self) -> str:
        return str(self.options.get("separate", "lesson"))

    @property
    def is_first_state(self) -> bool:
        """Whether its first lesson is all that has happened to it."""
        return len(self.log) == 1 and not self.undone and not self.removed

    def owns(self, lesson: LessonRecord) -> bool:
        return not lesson.merged or lesson.site == self.site


@dataclass(frozen=True, eq=False)
class Blob:
    """The content of one file."""

    content: bytes

    @cached_property
    def checksum(self) -> str:
        return hashlib.sha256(self.content).hexdigest()


@dataclass(frozen=True)
class Snapshot:
    record: ModelRecord
    tensors: bytes
    """In the safetensors format, like the entries."""
    entries: tuple[Blob, ...] = ()
    """Of its ledger. States share those that a change has left alone."""

    def __getstate__(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "record": self.record,
            "tensors": self.tensors,
            "entries": self.entries,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A pickled learner is a saved model too, and is migrated like a folder."""
        fields = vars(state["record"])
        # The first pickles name no format. Taking one of format 3 for 2 changes nothing in it.
        saved_format = state.get("format", 2 if "tensor_format" in fields else 1)
        require_readable(saved_format, "this pickle")
        rows = {key: list(map(vars, fields.get(key, ()))) for key in ("lessons", "log")}
        record = migrate_record(fields | rows, saved_format)
        vars(self).update(record=ModelRecord.model_validate(record), tensors=state["tensors"])
        vars(self).update(entries=state.get("entries", ()))

    @cached_property
    def blobs(self) -> tuple[Blob, ...]:
        return Blob(self.tensors), *self.entries

    @cached_property
    def revision(self) -> str:
        return revision(self.record, [blob.checksum for blob in self.blobs])

    def with_encoder(self, name: str) -> "Snapshot":
        """A revision belongs to the name that it was recorded with."""
        options = self.record.options | ({} if name == self.record.encoder else {"revision": None})
        update = {"encoder": name, "options": options}
        return replace(self, record=self.record.model_copy(update=update))

    def after_undoing(self, later: ModelRecord) -> "Snapshot":
        """Another model may have merged the undone change meanwhile."""
        change, removed = later.log[-1], dict(self.record.removed)
        if change.action == "learn":
            removed[later.lessons[-1].key] = "forgotten"
        update = {
            "removed": removed,
            "undone": (*self.record.undone, change.key),
            "lesson_number": later.lesson_number,
        }
        return replace(self, record=self.record.model_copy(update=update))

    def describe(self) -> dict[str, Any]:
        record = self.record
        hidden = {"targets", "lessons", "tensor_format", "began_with_arrays"}
        hidden |= {"removed", "undone", "lesson_number", "withdrawn"}
        described = record.model_dump(mode="json", exclude=hidden | _BOOKKEEPING)
        known = {key: record.targets.get(key) for key in ("classes", "score_range", "score_ranges")}
        return described | {
            **{key: value for key, value in known.items() if value is not None},
            "lessons": [
                row.model_dump(mode="json", exclude={"renamed", *_BOOKKEEPING}, exclude_none=True)
                for row in record.lessons
            ],
            "log": [entry.model_dump(exclude=_BOOKKEEPING) for entry in record.log],
            "withdrawn": sum(not each.is_lifted for each in record.withdrawn),
            "bytes": sum(len(blob.content) for blob in self.blobs),
            "state": self.revision[:16],
        }


def revision(record: ModelRecord, checksums: Sequence[str]) -> str:
    """Names one state of one model."""
    return hashlib.sha256((record.model_dump_json() + "".join(checksums)).encode()).hexdigest()
