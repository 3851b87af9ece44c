"""Which rows of a sheet a ledger already has, and which of those have changed since.

A row is known by its id, or else by a hash of its input. A clip is also known by its place in its
file. In a table whose rows are too alike for a hash, only whole lessons are known.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from everlearn.lessons.fingerprints import (
    NOTABLE_CHANCE,
    SHORTEST_TELLING_RUN,
    TARGET_BITS,
    inputs_of,
    shortened,
    with_targets,
)
from everlearn.lessons.roster import INPUT_BITS, Integers, Mask, Rows, places_by_value
from everlearn.methods.keep.memory.entries import LedgerEntry, LessonSums
from everlearn.methods.keep.memory.ledger import Ledger
from everlearn.methods.keep.memory.sums import agreement
from everlearn.store.records import ModelRecord

NEW = -1
# By so many bits a hash must outdo the number of rows, for a match to be no accident.
_BITS_TO_SPARE = 22
_FEWEST_TO_SHOW_REUSE = 3


@dataclass(frozen=True)
class Recognition:
    """Each array has a value for each row of the sheet."""

    places: Integers
    """In the ledger, or `NEW`."""
    retargeted: Mask
    """It has another target than it was taught with."""
    outdated: Mask
    """It still has a target that was corrected in the model."""
    replaced: Mask
    """It has another input, such as another cut."""
    unverified: Mask
    """Only its id is known, and not whether it has changed."""
    changed_sums: Sequence[LessonSums]
    """Those that were shown whole, but differ in some row that cannot be told."""
    reuses_ids: bool

    @property
    def known(self) -> Mask:
        return self.places != NEW

    def summed_in(self, ledger: Ledger) -> Mask:
        return self.known & ledger.is_summed[self.places] if len(ledger) else self.known


def recognise(
    ledger: Ledger,
    record: ModelRecord,
    rows: Rows,
    own_ids: Mask,
    chance_of_a_twin: float,
    has_features: bool = True,
) -> Recognition:
    """A row whose file is gone has no `input_bits`. Other ids than `own_ids` are paths."""
    if not len(ledger):
        no = np.zeros(len(rows), bool)
        return Recognition(np.full(len(rows), NEW), no, no, no, no, (), False)
    return _Matching(ledger, record, rows, own_ids, chance_of_a_twin).result(has_features)


class _Matching:
    def __init__(
        self, ledger: Ledger, record: ModelRecord, rows: Rows, own_ids: Mask, chance: float
    ) -> None:
        self.ledger, self.stored, self.record = ledger, ledger.roster, record
        self.rows, self.shown, self.own_ids = rows, rows.roster, own_ids
        self.places = np.full(len(rows), NEW)
        self.is_taken = np.zeros(len(ledger), bool)
        self.replaced = np.zeros(len(rows), bool)
        self.changed_sums: list[LessonSums] = []
        self.checked_sums: set[LessonSums] = set()
        spare = self.stored.input_bits - math.log2(len(ledger)) - _BITS_TO_SPARE
        is_varied = (self.stored.input_bits < INPUT_BITS) | (chance * len(ledger) <= NOTABLE_CHANCE)
        self.row_tells = is_varied & (self.stored.input_bits > 0) & (spare + TARGET_BITS >= 0)
        self.input_tells = is_varied & (spare >= 0)

    def result(self, has_features: bool) -> Recognition:
        other_inputs, without_files, reuses_ids = self._by_id()
        every = np.flatnonzero(self.shown.input_bits > 0)
        self._by_hash(every, self.row_tells, self.input_tells)
        if self.record.kind != "features":
            self._by_cut()
        elif has_features:
            self._by_runs()
        for row, place in other_inputs:
            if self.places[row] == NEW and not self.is_taken[place]:
                self._pair(row, place)
                self.replaced[row] = True
        for row, place in without_files:
            if not self.is_taken[place]:
                self._pair(row, place)
        retargeted, outdated = self._compare_targets()
        # A sheet whose files are not found at all may be a new one that uses the same names.
        is_absent = self.shown.input_bits == 0
        if (is_absent & retargeted).sum() > ((self.places != NEW) & ~retargeted).sum():
            self.places[is_absent], retargeted[is_absent], outdated[is_absent] = NEW, False, False
        unverified = self._verify_sums(has_features)
        return Recognition(
            self.places,
            retargeted,
            outdated,
            self.replaced,
            unverified,
            self.changed_sums,
            reuses_ids,
        )

    def _pair(self, row: int, place: int) -> None:
        self.places[row], self.is_taken[place] = place, True

    def _by_id(self) -> tuple[list[tuple[int, int]], list[tuple[int, int]], bool]:
        """Gives the pairs in which the inputs differ and those with no file, to be settled last."""
        stored, shown = self.stored, self.shown
        ids, counts = np.unique(shown.id[shown.id != 0], return_counts=True)
        here = self.ledger.places_of(
            [r.number for r in self.record.lessons if r.site == self.record.site]
        )
        candidates = places_by_value(stored.id, here & np.isin(stored.id, ids[counts == 1]))
        same, other, absent = [], [], []
        for row in np.flatnonzero(np.isin(shown.id, list(candidates))).tolist():
            places = np.array(candidates[shown.id[row]])
            if not shown.input_bits[row]:
                fitting = [place for place in places[::-1].tolist() if self._may_be(row, place)]
                fitting.sort(key=lambda place: not self._is_as_shown(row, place))
                absent += [(row, place) for place in fitting[:1]]
                continue
            hashes = shortened(shown.row_hash[row], stored.input_bits[places])
            alike = places[inputs_of(hashes) == inputs_of(stored.row_hash[places])]
            if len(alike):
                same.append((row, int(alike[-1])))
            else:
                other.append((row, int(places[-1])))
        reuses_ids = len(other) >= max(len(same), 1)
        if reuses_ids:
            # Sums cannot be corrected, so there a doubt stops the lesson and loses nothing.
            is_few = len(other) < _FEWEST_TO_SHOW_REUSE and self.record.kind == "features"
            other = [pair for pair in other if is_few and self.ledger.is_summed[pair[1]]]
            same = [pair for pair in same if other or stored.input_bits[pair[1]] == INPUT_BITS]
            absent = []
        for pair in same:
            self._pair(*pair)
        return other, absent, reuses_ids

    def _may_be(self, row: int, place: int) -> bool:
        """Whether a row without its file agrees with all else that is known of that place."""
        subjects = {self.shown.subject[row], self.stored.subject[place]}
        if len(subjects - {0}) > 1:
            return False
        if self.ledger.is_summed[place]:
            return True
        stored, shown = self.ledger.details_at(np.array([place])), self.rows.details
        is_cut_alike = stored.start[0] == shown.start[row] and stored.end[0] == shown.end[row]
        return bool(is_cut_alike or not stored.file[0])

    def _by_hash(self, rows: Integers, by_row: Mask, by_input: Mask) -> None:
        """First the rows that are unchanged, and then those that have only the input in common."""
        stored = self.stored
        if self.record.kind == "features" and self.own_ids.any():  # people may have equal rows
            by_input = by_input & (stored.id == 0)
        rows = rows[self.places[rows] == NEW]
        spellings = [self.shown.row_hash[rows], *self._hashes_by_former_names(rows)]
        for bits in np.unique(stored.input_bits[by_row]).tolist():
            usable = stored.input_bits == bits
            for hashes in spellings:
                self._pair_equal(rows, shortened(hashes, bits), stored.row_hash, usable & by_row)
            inputs = inputs_of(shortened(spellings[0], bits))
            self._pair_equal(rows, inputs, inputs_of(stored.row_hash), usable & by_input)

    def _pair_equal(self, rows: Integers, shown: Integers, stored: Integers, usable: Mask) -> None:
        candidates = places_by_value(stored, usable & ~self.is_taken & np.isin(stored, shown))
        for row, value in zip(rows.tolist(), shown.tolist(), strict=True):
            if self.places[row] == NEW and candidates.get(value):
                self._pair(row, candidates[value].pop(0))

    def _by_cut(self) -> None:
        """A new clip takes the place of one from the same file that the sheet no longer has."""
        shown = self.rows.details
        clips = np.flatnonzero((self.places == NEW) & (shown.file != 0))
        places = np.flatnonzero(~self.is_taken & ~self.ledger.is_summed)
        if not (len(clips) and len(places)):
            return
        stored = self.ledger.details_at(places)
        by_file = places_by_value(stored.file, np.isin(stored.file, shown.file[clips]))
        for row in clips.tolist():
            same_file = np.array(by_file.get(shown.file[row], []), int)
            same_file = same_file[~self.is_taken[places[same_file]]]
            starts, ends = stored.start[same_file], stored.end[same_file].clip(max=1e9)
            start, end = shown.start[row], min(shown.end[row], 1e9)
            shared = (ends.clip(max=end) - starts.clip(min=start)) / (
                ends.clip(min=end) - starts.clip(max=start)
            )
            likeness = shared + (starts == start) + (ends == end)
            if self.own_ids[row]:
                likeness = self.stored.id[places[same_file]] == self.shown.id[row]
            if len(likeness) and likeness.max() > 0.5:
                self._pair(row, places[same_file[likeness.argmax()]])
                self.replaced[row] = True

    def _by_runs(self) -> None:
        """Lessons that come again whole: all in their order, or one at either end of the sheet."""
        has_ids = bool(self.own_ids.any())
        spans = [
            (entry, np.arange(span.start, span.stop))
            for entry, span in self.ledger.spans()
            if len(entry) <= len(self.rows)
            and not (self.input_tells[span].all() or self.is_taken[span].all())
            and not (has_ids and entry.roster.id.any())
        ]
        if not spans:
            return
        sizes = [lesson.n for lesson in self.record.lessons]
        owners = np.repeat([lesson.number for lesson in self.record.lessons], sizes)
        for layout, first in ((owners, 0), (owners[::-1], len(self.rows) - len(owners))):
            found = False
            for entry, places in spans:
                rows = first + np.flatnonzero(np.isin(layout, entry.lessons))
                found |= self._pair_run(entry, places, rows, is_vouched_for=found)
        for entry, places in spans:
            free = np.flatnonzero(self.places == NEW)
            for rows in (free[: len(entry)], free[-len(entry) :]):
                self._pair_run(entry, places, rows, is_vouched_for=False)

    def _pair_run(
        self, entry: LedgerEntry, places: Integers, rows: Integers, is_vouched_for: bool
    ) -> bool:
        is_telling = len(entry) >= SHORTEST_TELLING_RUN or is_vouched_for
        fits = len(rows) == len(entry) and rows.min() >= 0 and rows.max() < len(self.rows)
        if not (is_telling and fits) or self.is_taken[places].all():
            return False
        if not np.isin(self.places[rows], [NEW, *places]).all():
            return False
        if isinstance(entry, LessonSums) and entry.roster.input_bits.min() < INPUT_BITS:
            same_features, same_targets = agreement(entry, self.rows[rows])
            if same_features:
                # Which is which cannot be told, but each must get a place of its own subject.
                rows, places = rows[self.places[rows] == NEW], places[~self.is_taken[places]]
                rows = rows[self.shown.subject[rows].argsort()]
                places = places[self.stored.subject[places].argsort()]
                for pair in zip(rows, places, strict=True):
                    self._pair(*pair)
                self.checked_sums.add(entry)
                self.changed_sums += [] if same_targets else [entry]
            return same_features
        hashes = self.shown.row_hash[rows], entry.roster.row_hash
        shown, stored = (np.sort(inputs_of(each)) for each in hashes)
        if (shown != stored).any():
            return False
        own = np.isin(np.arange(len(self.stored)), places)
        self._by_hash(rows, own, own)
        return True

    def _verify_sums(self, has_features: bool) -> Mask:
        """Sums without hashes can still be compared with their rows, once all are shown."""
        known = np.flatnonzero(self.places != NEW)
        unverified = np.zeros(len(self.rows), bool)
        for entry, own, within in self.ledger.locate(self.places[known]):
            is_blind = entry.roster.input_bits[within] == 0
            if isinstance(entry, LessonSums) and is_blind.any() and entry not in self.checked_sums:
                if len(within) < len(entry) or not has_features:
                    unverified[known[own][is_blind]] = True
                elif not all(agreement(entry, self.rows[known[own]])):
                    self.changed_sums.append(entry)
        return unverified

    def _compare_targets(self) -> tuple[Mask, Mask]:
        retargeted, outdated = np.zeros((2, len(self.rows)), bool)
        known = np.flatnonzero(self.places != NEW)
        for entry, own, within in self.ledger.locate(self.places[known]):
            rows = known[own]
            if isinstance(entry, LessonSums):
                is_telling = entry not in self.checked_sums and entry.roster.input_bits[within] > 0
                hashes = shortened(self.shown.row_hash[rows], entry.roster.input_bits[within])
                differ = is_telling & (hashes != entry.roster.row_hash[within])
                retargeted[rows[differ]] = [
                    not self._is_as_shown(r, self.places[r]) for r in rows[differ]
                ]
                continue
            stored, shown = entry.details[within], self.rows.details[rows]
            differ = (stored.label != shown.label) | (
                (stored.scores != shown.scores) & ~np.isnan(shown.scores)
            ).any(1)
            was_edited = (stored.corrected > 0) | (entry.renamed > 0)
            for row, is_edited in zip(rows[differ], was_edited[differ], strict=True):
                outdated[row] = is_edited and self._is_as_shown(row, self.places[row])
                retargeted[row] = not outdated[row]
        return retargeted, outdated

    def _is_as_shown(self, row: int, place: int) -> bool:
        """Whether it has the target that the user's data showed last, under any of its names."""
        stored, bits = self.stored.row_hash[[place]], self.stored.input_bits[place]
        inputs = stored if bits == INPUT_BITS else self.shown.row_hash[[row]]
        target = self._target(row)
        names = [old for old, new in self.record.renamed.items() if new == target]
        hashes = (
            with_targets(inputs, [each], self.record.score_columns) for each in (target, *names)
        )
        return any(shortened(each, bits)[0] == stored[0] for each in hashes)

    def _hashes_by_former_names(self, rows: Integers) -> list[Integers]:
        hashes, labels = self.shown.row_hash[rows], self.rows.details.label[rows]
        return [
            np.where(labels == new, with_targets(hashes, [old] * len(rows)), hashes)
            for old, new in self.record.renamed.items()
            if (labels == new).any()
        ]

    def _target(self, row: int) -> Any:
        scores = self.rows.details.scores[row].tolist()
        if not scores:
            return self.rows.details.label[row]
        return tuple(scores) if self.record.score_columns else scores[0]
