"""Rows as a ledger knows them: by salted hashes, and never by name or path."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

Integers = NDArray[np.int64]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
INPUT_BITS = 48
"""Of a whole row hash. Sixteen more bits come from the input and the target together."""


@dataclass(frozen=True, eq=False)
class Columns:
    """Named arrays with a row for each sample. The names are part of the saved format."""

    def __len__(self) -> int:
        return len(next(iter(vars(self).values())))

    def __getitem__(self, rows: Any) -> Self:
        return type(self)(**{name: column[rows] for name, column in vars(self).items()})

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        columns = {name: [vars(part)[name] for part in parts] for name in vars(parts[0])}
        return cls(**{name: np.concatenate(pieces) for name, pieces in columns.items()})

    def updated(self, rows: Any, **values: Any) -> Self:
        changed = {name: vars(self)[name].copy() for name in values}
        for name, column in changed.items():
            column[rows] = values[name]
        return replace(self, **changed)


@dataclass(frozen=True, eq=False)
class Roster(Columns):
    """Which rows were taught. It says nothing of their values."""

    key: Integers
    """The same in every copy of the model."""
    lesson: Integers
    """The `number` of the lesson's record."""
    subject: Integers
    id: Integers
    """Each is a salted hash, or zero for none."""
    row_hash: Integers
    """Of the input, and of the target as the user's data last showed it."""
    input_bits: NDArray[np.int8]
    """How many of the row hash's `INPUT_BITS` are kept. At zero, there is no hash at all."""
    bucket: NDArray[np.int16]
    """Rows of one bucket are held out together. A subject has the same one at every site."""
    has_subject: Mask
    tuned: Mask
    """Whether the encoder was tuned on the row or its subject, so that it can test nothing."""
    altered: Mask
    """Whether it was summed with a rare value hidden, or with a missing score filled in."""


@dataclass(frozen=True, eq=False)
class Details(Columns):
    """What is known of each sample beside its input."""

    label: NDArray[np.object_]
    """Empty for a scored sample."""
    scores: Floats
    """(n, scores) as they were given. A missing one is NaN."""
    difficulty: Floats
    corrected: Integers
    """When it last was, in nanoseconds, or zero."""
    file: Integers
    """For a clip, a hash of the file that it was cut from, and otherwise zero."""
    start: Floats
    end: Floats
    domain: NDArray[np.object_]
    """Empty where none was given."""


@dataclass(frozen=True)
class Rows:
    """Samples whose features are at hand."""

    roster: Roster
    details: Details
    fetch: Callable[[Integers], Tensor]
    """From row numbers to their features, on the CPU. A gap is NaN."""

    def __len__(self) -> int:
        return len(self.roster)

    def __getitem__(self, rows: Any) -> "Rows":
        places = np.arange(len(self))[rows]
        return Rows(self.roster[rows], self.details[rows], lambda some: self.fetch(places[some]))

    def in_chunks(self, at_once: int = 2048) -> list[Integers]:
        return np.split(np.arange(len(self)), range(at_once, len(self), at_once))


def places_by_value(values: Integers, usable: Mask) -> dict[int, list[int]]:
    """The usable places that have each value."""
    index: dict[int, list[int]] = {}
    for place, value in zip(np.flatnonzero(usable).tolist(), values[usable].tolist(), strict=True):
        index.setdefault(value, []).append(place)
    return index
