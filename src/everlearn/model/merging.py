"""One model from several: planning the merged ledger, saying what that does, and adopting it."""

import secrets
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from everlearn.checks.gate import Gate
from everlearn.data.sample import Sample
from everlearn.errors import EverlearnError, counted
from everlearn.findings import Finding, tell_some
from everlearn.lessons.fingerprints import shortened
from everlearn.lessons.roster import Mask, Roster
from everlearn.methods.keep.memory.entries import LedgerEntry, LessonSums
from everlearn.methods.keep.memory.ledger import Ledger
from everlearn.methods.keep.memory.merging import EntangledError, merged, rekeyed
from everlearn.methods.keep.memory.sums import have_the_same_rows
from everlearn.model import restating, rostering
from everlearn.model.aligning import aligned
from everlearn.model.model import Model
from everlearn.remedies import to
from everlearn.store.records import LessonRecord, ModelRecord, Removal, Withdrawal, number_of

_TELLING_BITS, _MOST_STAND_INS = 16, 100


@dataclass(frozen=True)
class Plan:
    """What a merge would leave in the first model. Making it fits and changes nothing."""

    records: Sequence[ModelRecord]
    before: Ledger
    ledger: Ledger
    lessons: Sequence[LessonRecord]
    left_out: dict[str, Removal]
    withdrawn: tuple[Withdrawal, ...]
    findings: Sequence[Finding]

    @property
    def changes_anything(self) -> bool:
        is_same = set(self.ledger.entries) == set(self.before.entries)
        return not is_same or set(self.withdrawn) != set(self.records[0].withdrawn)

    def describe(self) -> dict[str, Any]:
        def rows_only_in(ledger: Ledger, other: Ledger) -> list[dict[str, Any]]:
            own = ledger.roster.lesson[~np.isin(ledger.roster.key, other.roster.key)]
            counts = Counter(own.tolist())
            rows = [row for row in self.lessons if row.number in counts]
            return [{"name": row.name, "site": row.site, "n": counts[row.number]} for row in rows]

        return {
            "changes": self.changes_anything,
            "adds": rows_only_in(self.ledger, self.before),
            "removes": rows_only_in(self.before, self.ledger),
            "warnings": [finding.stated for finding in self.findings],
        }


def plan(model: Model, others: Sequence[Model], repeat: bool) -> Plan:
    """With `repeat`, every lesson of every model counts, as if none were shared."""
    records = [model.record, *(other.record for other in others)]
    ledger = before = model.require_ledger("be merged")
    left_out = dict(model.record.removed) if repeat else _left_out(records)
    withdrawn = rostering.latest(each for record in records for each in record.withdrawn)
    undone = [
        int(key) for record in records for key in record.undone if key.isdecimal() and len(key) < 20
    ]
    lessons, findings = {row.key: row for row in model.record.lessons}, list[Finding]()

    def is_withdrawn(roster: Roster) -> Mask:
        sites = rostering.sites_of(roster, lessons.values())
        return rostering.are_withdrawn(roster, sites, withdrawn)

    ledgers = [aligned(model, other, number) for number, other in enumerate(others, 2)]
    for number, (theirs, record) in enumerate(zip(ledgers, records[1:], strict=True), 2):
        rows = record.lessons
        if repeat:
            offset = secrets.randbits(60)
            theirs, rows = rekeyed(theirs, offset), tuple(row.rekeyed(offset) for row in rows)
        ledger, theirs = (
            _caught_up(ledger, theirs, model.record, record, undone),
            _caught_up(theirs, ledger, record, model.record, undone),
        )
        theirs = theirs.relabel(_renamings(model, record, ledger))
        known = [row for row in lessons.values() if row.key not in left_out]
        new = [row for row in rows if row.key not in lessons and row.key not in left_out]
        findings += _review(model, ledger, theirs, known, rows, new, number, repeat)
        lessons |= {row.key: row for row in rows if row.key not in lessons}
        try:
            ledger = merged(ledger, theirs, list(map(number_of, left_out)), is_withdrawn, undone)
        except EntangledError as error:
            raise _entangled(number, error.has_withdrawn_rows) from None
        if not len(ledger):
            raise EverlearnError("these models have withdrawn all of each other's samples.")
    if not repeat:
        findings += map(_doubt, _disagreements(records, ledgers, ledger, list(lessons.values())))
    return Plan(records, before, ledger, list(lessons.values()), left_out, withdrawn, findings)


def merge(model: Model, planned: Plan, gate: Gate) -> None:
    summary = planned.describe()
    gate.decide(planned.findings, "the models were not merged")
    tell_some(
        (
            _doubt(
                f'the merge takes {counted(row["n"], "sample")} out of "{row["name"]}", as another '
                "model has withdrawn them. It cannot be undone"
            )
            for row in summary["removes"]
        ),
        "such lessons",
    )
    if not planned.changes_anything:
        return
    own = {row.key for row in model.record.lessons if not row.merged}
    lessons = [row.model_copy(update={"merged": row.key not in own}) for row in planned.lessons]
    undone = {key for record in planned.records for key in record.undone}
    log = {e.key: e for record in planned.records for e in record.log if e.key not in undone}
    update = {
        "log": tuple(sorted(log.values(), key=lambda entry: entry.date)),
        "removed": planned.left_out,
        "undone": tuple(sorted(undone)),
        "withdrawn": planned.withdrawn,
        "renamed": {k: v for record in planned.records[::-1] for k, v in record.renamed.items()},
    }
    model.record = model.record.model_copy(update=update)
    restating.refit(model, planned.ledger, lessons, "emptied")
    added, removed = (sum(row["n"] for row in summary[key]) for key in ("adds", "removes"))
    model.log("merge", added, removed=removed, before=planned.before)


def _left_out(records: Sequence[ModelRecord]) -> dict[str, Removal]:
    """Only a lesson's own site can take it from others, and nobody can take it from that site."""
    first, *others = records
    own = {row.key for row in first.lessons if first.owns(row)}
    left_out = dict(first.removed)
    for other in others:
        for key, how in other.removed.items():
            if how == "emptied" or (how == "forgotten" and key not in own):
                left_out[key] = how
    return left_out


def _caught_up(
    ledger: Ledger,
    other: Ledger,
    record: ModelRecord,
    other_record: ModelRecord,
    undone: Sequence[int],
) -> Ledger:
    """Sums take the later names of a copy that has other rows, as that may be dropped."""
    renamed = [entry for entry in other.sums if entry.renamed and entry.renamed not in undone]
    changes: dict[LedgerEntry, LedgerEntry | None] = {}
    for entry, copy in product(ledger.sums, renamed):
        is_copy = set(entry.lessons).intersection(copy.lessons)
        if is_copy and copy.renamed > entry.renamed and len(copy) != len(entry):
            former = {name: name for name in entry.classes} | record.renamed
            names = {
                name: other_record.renamed.get(old, old)
                for old, name in former.items()
                if name not in copy.classes and other_record.renamed.get(old, old) in copy.classes
            }
            changes[entry] = replace(entry.relabelled(names), renamed=copy.renamed)
    return ledger.replaced(changes)


def _renamings(model: Model, other: ModelRecord, ours: Ledger) -> dict[str, str]:
    """Those of the first model reach the lessons that it takes on."""
    names = model.record.renamed.items()
    return {
        old: new for old, new in names if old not in ours.classes and other.renamed.get(new) != old
    }


def _entangled(number: int, has_withdrawn_rows: bool) -> EverlearnError:
    if has_withdrawn_rows:
        return EverlearnError(
            f"model {number} cannot be merged: one of the models has sums with the rows of someone "
            "whom another has withdrawn.",
            to("withdraw them there too", "forget", rows=...),
        )
    return EverlearnError(
        f"model {number} shares sums with the models before it, and the two copies have each "
        "changed them since. Merge each site's latest model instead."
    )


def _disagreements(
    records: Sequence[ModelRecord],
    ledgers: Sequence[Ledger],
    result: Ledger,
    lessons: Sequence[LessonRecord],
) -> Iterator[str]:
    kept = set(result.roster.lesson.tolist())
    for number, (record, ledger) in enumerate(zip(records[1:], ledgers, strict=True), 2):
        if gone := int((~np.isin(ledger.roster.key, result.roster.key)).sum()):
            yield (
                f"model {number} holds {counted(gone, 'sample')} that another of these models has "
                "withdrawn, which the merged model leaves out"
            )
        for row in lessons:
            if row.number in kept and row.key in record.removed:
                yield (
                    f'model {number} has undone or forgotten "{row.name}", which the merged model '
                    "keeps. If it should go, forget it there too"
                )


def _doubt(cause: str) -> Finding:
    return Finding("models-disagree", "", cause)


def _review(
    model: Model,
    ours: Ledger,
    theirs: Ledger,
    known: Sequence[LessonRecord],
    their_lessons: Sequence[LessonRecord],
    new: Sequence[LessonRecord],
    number: int,
    repeat: bool,
) -> Iterator[Finding]:
    """Checks the lessons that are new against those that the other model has never had."""
    shared, place = {row.key for row in their_lessons}, f"model {number}"
    old = [row for row in known if row.key not in shared]
    is_old = ours.places_of([row.number for row in old]) & ~np.isin(
        ours.roster.key, theirs.roster.key
    )
    is_new = theirs.places_of([row.number for row in new]) & ~np.isin(
        theirs.roster.key, ours.roster.key
    )
    if not is_new.any():
        return
    earlier = [entry for entry, span in ours.spans() if is_old[span].any()]
    added = [entry for entry, span in theirs.spans() if is_new[span].any()]
    digests = {row.digest for row in old} - {None}
    twins = {
        entry.lessons[0]
        for entry in added
        for other in earlier
        if isinstance(entry, LessonSums) and isinstance(other, LessonSums)
        if have_the_same_rows(entry, other)
    }
    if not repeat and (twice := [r.name for r in new if r.digest in digests or r.number in twins]):
        raise EverlearnError(
            f'lesson "{twice[0]}" of {place} has the same data as a lesson of an earlier model, '
            "and would count twice. Forget it there.",
            to("count it twice", repeat=True),
        )
    record = model.record
    task = model.task.extended(restating.telling_targets(ours.entries, record))
    targets = restating.telling_targets(added, record)
    if task.score_count:  # sums know only the range of their scores
        ends = np.fmin.reduce(targets), np.fmax.reduce(targets)
        spread = np.linspace(*ends, min(int(is_new.sum()), _MOST_STAND_INS)).tolist()
        targets = [*map(tuple, spread)] if record.score_columns else spread
    stand_ins = [Sample("", place, Path(), target) for target in dict.fromkeys(targets)]
    yield from task.review(stand_ins, place, len(ours))
    if not repeat and (count := _count_twins(ours.roster[is_old], theirs.roster[is_new])):
        samples = counted(count, "sample")
        yield _doubt(f"{place} shares {samples} with the models before it, which count twice")
    has_names = theirs.roster.subject[is_new].any() or theirs.roster.id[is_new].any()
    if has_names and (sites := {row.site for row in old} & {row.site for row in new}):
        yield _doubt(
            f'{place} and an earlier model have each taught lessons as "{min(sites)}", so subjects '
            "with one name there count as one. Give each copy of a model its own site when you "
            "teach it"
        )


def _count_twins(old: Roster, new: Roster) -> int:
    old, new = (roster[roster.input_bits >= _TELLING_BITS] for roster in (old, new))
    if not (len(old) and len(new)):
        return 0
    bits = min(old.input_bits.min(), new.input_bits.min())
    added = shortened(new.row_hash, bits)
    shared = int(np.isin(added, shortened(old.row_hash, bits)).sum())
    # Where a model has many twins of its own, those in another are chance too.
    return shared if shared > 3 * (len(added) - len(np.unique(added))) else 0
