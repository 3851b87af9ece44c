"""The ledger: an entry for each lesson. Every operation gives a new one, and leaves the old."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from everlearn.lessons.roster import Details, Integers, Mask, Roster, Rows
from everlearn.methods.keep.memory.entries import (
    Brought,
    Features,
    LedgerEntry,
    LessonSamples,
    LessonSums,
)


@dataclass(frozen=True)
class Addition:
    """A lesson on its way into a ledger."""

    rows: Rows
    is_new: Mask
    """The others are in its sums already, and are at hand only to be tested."""
    site: str
    brought: Brought
    may_stand_apart: bool


@dataclass(frozen=True, eq=False)
class Ledger:
    """A *place* is a row's number among those of all the entries, in their order."""

    entries: tuple[LedgerEntry, ...] = ()

    def __len__(self) -> int:
        return int(self._starts[-1])

    @cached_property
    def samples(self) -> list[LessonSamples]:
        return [entry for entry in self.entries if isinstance(entry, LessonSamples)]

    @cached_property
    def sums(self) -> list[LessonSums]:
        return [entry for entry in self.entries if isinstance(entry, LessonSums)]

    @cached_property
    def roster(self) -> Roster:
        return Roster.joined([entry.roster for entry in self.entries])

    @cached_property
    def is_summed(self) -> Mask:
        """By place."""
        kinds = [isinstance(entry, LessonSums) for entry in self.entries]
        return np.repeat(kinds, np.diff(self._starts))

    @cached_property
    def classes(self) -> set[str]:
        return {name for entry in self.entries for name in entry.classes}

    def class_sizes(self) -> Counter[str]:
        sizes = Counter(label for entry in self.samples for label in entry.details.label.tolist())
        for entry in self.sums:
            sizes.update(
                dict(zip(entry.classes, map(round, entry.class_counts.tolist()), strict=True))
            )
        return sizes

    def counts(self) -> dict[str, int]:
        """Named for users."""
        counts = {
            "samples": sum(map(len, self.samples)),
            "summed_samples": sum(map(len, self.sums)),
            "added_lessons": sum(len(e.lessons) for e in self.sums if len(e.lessons) > 1),
        }
        return {name: count for name, count in counts.items() if count}

    def spans(self) -> Iterator[tuple[LedgerEntry, slice]]:
        """Each entry, with its places."""
        starts = self._starts.tolist()
        return zip(self.entries, map(slice, starts, starts[1:]), strict=True)

    def locate(self, places: Integers) -> Iterator[tuple[LedgerEntry, Mask, Integers]]:
        """Each entry that has some of these places, which they are, and their rows in it."""
        owners = np.searchsorted(self._starts, places, side="right") - 1
        for owner in np.unique(owners).tolist():
            own = owners == owner
            yield self.entries[owner], own, places[own] - self._starts[owner]

    def details_at(self, places: Integers) -> Details:
        """The places must be those of single samples."""
        found = [(e.details[rows], own) for e, own, rows in self._samples_at(places)]
        order = np.concatenate([np.flatnonzero(own) for _, own in found]).argsort()
        return Details.joined([details for details, _ in found])[order]

    def add(self, *entries: LedgerEntry) -> "Ledger":
        return Ledger((*self.entries, *entries))

    def replaced(self, changes: Mapping[LedgerEntry, LedgerEntry | None]) -> "Ledger":
        """An entry that gives way to None, or to an empty one, is dropped."""
        entries = (changes.get(entry, entry) for entry in self.entries)
        return Ledger(tuple(entry for entry in entries if entry))

    def entries_split_by(self, gone: Mask) -> list[LessonSums]:
        """The sums that have some of these places and some others."""
        return [
            entry
            for entry, span in self.spans()
            if isinstance(entry, LessonSums) and 0 < gone[span].sum() < len(entry)
        ]

    def drop(self, gone: Mask) -> "Ledger":
        """`gone` is by place, and must split no sums."""
        changes: dict[LedgerEntry, LedgerEntry | None] = {}
        for entry, span in self.spans():
            if gone[span].all():
                changes[entry] = None
            elif gone[span].any():
                assert isinstance(entry, LessonSamples)
                changes[entry] = entry.only(~gone[span])
        return self.replaced(changes)

    def bequeathed(self, lesson: int, heirs: Sequence[int]) -> "Ledger":
        """The lesson's rows that one of these also brought belong to the first that did."""
        brought = Brought.joined([entry.brought for entry in self.entries])
        entries: list[LedgerEntry] = []
        for entry in self.entries:
            if lesson not in entry.lessons:
                entries.append(entry)
                continue
            owners = entry.roster.lesson.copy()
            for heir in heirs:
                inherited = np.isin(entry.roster.key, brought.key[brought.lesson == heir])
                owners[inherited & (owners == lesson)] = heir
            own = entry.brought[entry.brought.lesson != lesson]
            entries.append(replace(entry, roster=replace(entry.roster, lesson=owners), brought=own))
        return Ledger(tuple(entries)).by_lesson()

    def by_lesson(self) -> "Ledger":
        """With each lesson's single samples in one entry."""
        parts: dict[int, list[LessonSamples]] = {}
        for entry in self.samples:
            for lesson in entry.lessons:
                part = (
                    entry if len(entry.lessons) == 1 else entry.only(entry.roster.lesson == lesson)
                )
                if (entry.brought.lesson != lesson).any():
                    part = replace(part, brought=entry.brought[entry.brought.lesson == lesson])
                parts.setdefault(lesson, []).append(part)
        return Ledger((*self.sums, *map(LessonSamples.joined, parts.values())))

    def correct(
        self,
        places: Integers,
        roster: Mapping[str, Any],
        details: Mapping[str, Any],
        features: Features | None = None,
    ) -> "Ledger":
        """Gives single samples other values: for each named field, an array like `places`."""
        changes: dict[LedgerEntry, LedgerEntry | None] = {}
        for entry, own, rows in self._samples_at(places):
            stored = entry.features
            if features:
                extension = features.extension[own, : stored.extension.shape[1]]
                stored = stored.updated(rows, leading=features.leading[own], extension=extension)
            changes[entry] = replace(
                entry,
                roster=entry.roster.updated(rows, **{k: v[own] for k, v in roster.items()}),
                details=entry.details.updated(rows, **{k: v[own] for k, v in details.items()}),
                features=stored,
            )
        return self.replaced(changes)

    def relabel(self, names: Mapping[str, str], moment: int | None = None) -> "Ledger":
        """`moment` marks the entries as renamed then, for later merges to go by."""
        return self.replaced(
            {
                entry: replace(entry.relabelled(names), renamed=moment or entry.renamed)
                for entry in self.entries
                if not names.keys().isdisjoint(entry.classes)
            }
        )

    def places_of(self, lessons: Collection[int]) -> Mask:
        return np.isin(self.roster.lesson, list(lessons))

    @cached_property
    def _starts(self) -> Integers:
        return np.cumsum([0, *map(len, self.entries)])

    def _samples_at(self, places: Integers) -> Iterator[tuple[LessonSamples, Mask, Integers]]:
        for entry, own, rows in self.locate(places):
            assert isinstance(entry, LessonSamples)
            yield entry, own, rows
