"""Understanding a sheet that a ledger may know in part: its new, changed and withdrawn rows."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from everlearn.checks.gate import Gate
from everlearn.data.checks import Outcome, screened
from everlearn.data.sample import Problem, Sample, Source
from everlearn.errors import EverlearnError, counted, listed
from everlearn.findings import report, tell, tell_some
from everlearn.lessons.encoding import CachedSamples
from everlearn.lessons.fingerprints import with_targets
from everlearn.lessons.identifiers import hashed
from everlearn.lessons.roster import INPUT_BITS, Details, Integers, Mask, Rows
from everlearn.methods.keep.memory.entries import LedgerEntry
from everlearn.methods.keep.memory.ledger import Ledger
from everlearn.model import rostering
from everlearn.model.finding import require_among
from everlearn.model.model import Model
from everlearn.model.recognising import Recognition, recognise
from everlearn.remedies import to


@dataclass(frozen=True)
class Wishes:
    gate: Gate
    skip_bad: bool = False
    repeat: bool = False
    readmit: bool = False
    replace: str | None = None


@dataclass(frozen=True)
class Corrections:
    """Known samples, with the values that they are to have from now on."""

    places: Integers
    roster: dict[str, Any]
    details: dict[str, Any]
    replaced: Mask
    """Those whose features must be worked out again."""

    def only(self, rows: Mask) -> "Corrections":
        roster, details = (
            {k: v[rows] for k, v in own.items()} for own in (self.roster, self.details)
        )
        return Corrections(self.places[rows], roster, details, self.replaced[rows])


@dataclass(frozen=True)
class Known:
    """A prepared lesson has the new samples, then the replaced ones, then those for the audit."""

    ledger: Ledger
    """Without any lesson that this one replaces."""
    new_count: int
    keys: Integers
    """Of all the sheet's rows that the ledger has."""
    audited_keys: Integers
    corrections: Corrections | None = None
    corrected_samples: Sequence[Sample] = ()
    repeats_part: bool = False
    """Whether it counts some of a lesson's rows again, so that the two sums may differ by few."""


@dataclass(frozen=True)
class Sheet:
    """The rows that were read, and then those whose files are gone."""

    samples: Sequence[Sample]
    rows: Rows
    sources: Integers
    """Each row's number among the samples that were read, or -1."""
    chance_of_a_twin: float

    @classmethod
    def of(cls, model: Model, present: CachedSamples, absent: Sequence[Problem]) -> "Sheet":
        samples = [*present.samples, *(problem.missing for problem in absent if problem.missing)]
        rows = rostering.rows_of(samples, model.record, model.features_of(present.fetch, False))
        gone = slice(len(present.samples), None)
        rows = replace(rows, roster=rows.roster.updated(gone, input_bits=0))
        sources = np.arange(len(samples))
        sources[gone] = -1
        return cls(samples, rows, sources, model.chance_of_a_twin(present))

    def only(self, kept: Mask) -> "Sheet":
        samples = [self.samples[row] for row in np.flatnonzero(kept).tolist()]
        return replace(self, samples=samples, rows=self.rows[kept], sources=self.sources[kept])

    def recognised_in(self, ledger: Ledger, model: Model) -> Recognition:
        own_ids = np.array([sample.has_own_id for sample in self.samples], bool)
        return recognise(ledger, model.record, self.rows, own_ids, self.chance_of_a_twin)


def setting_aside(
    outcomes: Iterable[Outcome[Any]], model: Model, absent: list[Problem]
) -> Iterator[Outcome[Any]]:
    """Users are told to delete what was taught, so a known row needs no file."""
    record, familiar = model.record, None
    for outcome in outcomes:
        if isinstance(outcome, Problem) and outcome.missing and record.lessons:
            withdrawn = (each.hash for each in record.withdrawn)
            familiar = familiar or {*model.ledger.roster.id.tolist(), *withdrawn} - {0}
            names = outcome.missing.id, outcome.missing.subject
            if familiar.intersection(hashed(names, record.salt).tolist()):
                absent.append(outcome)
                continue
        yield outcome


def understand(
    model: Model, source: Source, present: CachedSamples, absent: Sequence[Problem], wishes: Wishes
) -> tuple[CachedSamples, Known]:
    sheet = _without_the_withdrawn(model, source, Sheet.of(model, present, absent), wishes.readmit)
    ledger = model.ledger
    if wishes.replace is not None:
        ledger = _without_lesson(model, sheet, wishes.replace)
    found = sheet.recognised_in(ledger, model)
    is_absent, nothing = sheet.sources < 0, np.zeros(0, np.int64)
    is_new = np.ones(len(is_absent), bool) if wishes.repeat else ~found.known
    unknown = {sheet.samples[row].place for row in np.flatnonzero(is_absent & is_new).tolist()}
    problems = [problem for problem in absent if problem.place in unknown]
    skipped = (
        len(list(screened(source, problems, wishes.skip_bad, sheet.samples))) + present.skipped
    )
    new = sheet.sources[is_new & ~is_absent]
    _review_identifiers(model, [present.samples[row] for row in new], source)
    if wishes.repeat:
        spans = ledger.locate(found.places[found.known])
        is_whole = found.known.all() and all(len(rows) == len(entry) for entry, _, rows in spans)
        known = Known(
            ledger,
            len(new),
            nothing,
            nothing,
            repeats_part=bool(found.known.any() and not is_whole),
        )
    else:
        _refuse_changed_sums(model, source, sheet, found, ledger)
        corrections, corrected = _corrections(model, sheet, found, ledger)
        keys = ledger.roster.key[found.places[found.known]] if len(ledger) else nothing
        # A table's rows cost nothing to describe, and with all of a subject's it can be held out.
        audited = found.summed_in(ledger) & (model.record.kind == "features") & ~is_absent
        known = Known(ledger, len(new), keys, keys[audited[found.known]], corrections, corrected)
        new = np.concatenate([new, sheet.sources[found.replaced], sheet.sources[audited]])
    lesson = replace(present.subset(new.tolist()), skipped=skipped, known=len(known.keys))
    if not wishes.repeat:
        _refuse_repetition(model, source, lesson, known)
        _report(model, source, sheet, found, known)
    elif not known.new_count:
        raise EverlearnError(f"{source.origin} has no row that can be taught.")
    _warn_of_room(model, source, known)
    return lesson, known


def warn_of_known_rows(source: Source, known: int, count: int) -> None:
    cause = f"left out {known:,} of {counted(count, 'row')} as already taught"
    report("already-taught", source.origin, cause, to("count them again", repeat=True))


def _without_the_withdrawn(model: Model, source: Source, sheet: Sheet, readmit: bool) -> Sheet:
    if readmit:
        model.record = rostering.readmitting(model.record, sheet.rows.roster[sheet.sources >= 0])
    record = model.record
    withdrawn = rostering.are_withdrawn(sheet.rows.roster, record.site, record.withdrawn)
    if not withdrawn.any():
        return sheet
    remedy = to("take them back", readmit=True)
    if withdrawn.all():
        raise EverlearnError(f"every row of {source.origin} was withdrawn.", remedy)
    gone = sheet.only(withdrawn).samples
    count, rows = counted(len(gone), "row"), [each.row for each in gone if each.row is not None]
    cause = f"left out {count} of withdrawn subjects or samples, the first being {gone[0].place}"
    report("withdrawn", source.origin, cause, remedy, rows=rows)
    return sheet.only(~withdrawn)


def _without_lesson(model: Model, sheet: Sheet, name: str) -> Ledger:
    """Lessons that were added to it go too, so the sheet must have all their rows."""
    ledger, lessons = model.ledger, {lesson.name: lesson for lesson in model.record.lessons}
    if not lessons:
        raise EverlearnError("the model is new, so it has no lesson to replace.")
    require_among(name, lessons, "lesson")
    gone = ledger.places_of([lessons[name].number])
    for entry in ledger.entries_split_by(gone):
        others = ledger.places_of(entry.lessons) & ~gone
        if not np.isin(np.flatnonzero(others), sheet.recognised_in(ledger, model).places).all():
            raise EverlearnError(
                f'"{name}" is summed together with other lessons, so the sheet that replaces it '
                f"must have the rows of them all: {_names(model, entry)}."
            )
        gone |= others
    return ledger.drop(gone)


def _refuse_changed_sums(
    model: Model, source: Source, sheet: Sheet, found: Recognition, ledger: Ledger
) -> None:
    rows = np.flatnonzero((found.retargeted | found.replaced) & found.summed_in(ledger))
    entries = [*(entry for entry, *_ in ledger.locate(found.places[rows])), *found.changed_sums]
    if not entries:
        return
    cause = f"{source.origin} has the rows of {_names(model, entries[0])}, but some have changed"
    if len(rows):
        what = "other values" if found.replaced[rows[0]] else f"another {model.record.task}"
        others = f", as were {len(rows) - 1:,} more rows" if len(rows) > 1 else ""
        cause = f"{sheet.samples[rows[0]].place} was taught before with {what}{others}"
    name = next(row.name for row in model.record.lessons if row.number in entries[0].lessons)
    raise EverlearnError(
        f"{cause}. Sums cannot be corrected row by row, so nothing was changed.",
        to("put this sheet in the place of the earlier one", replace=name),
        to("teach the rows as new ones", repeat=True),
    )


def _corrections(
    model: Model, sheet: Sheet, found: Recognition, ledger: Ledger
) -> tuple[Corrections | None, list[Sample]]:
    rows = np.flatnonzero(found.known & ~found.summed_in(ledger))
    if not len(rows):
        return None, []
    places, shown = found.places[rows], sheet.rows[rows]
    roster, stored = ledger.roster[places], ledger.details_at(places)
    retargeted, replaced = found.retargeted[rows], found.replaced[rows]
    is_here = rostering.sites_of(roster, model.record.lessons) == model.record.site
    resubjected = is_here & shown.roster.has_subject & (shown.roster.subject != roster.subject)
    # A difficulty that `correct` gave stands, like a target, until the sheet's target changes.
    reweighted = (shown.details.difficulty != stored.difficulty) & (
        retargeted | (stored.corrected == 0)
    )
    changed = retargeted | replaced | resubjected | reweighted
    if not changed.any():
        return None, []
    samples = [sheet.samples[row] for row in rows.tolist()]
    inputs = np.where(shown.roster.input_bits == INPUT_BITS, shown.roster.row_hash, roster.row_hash)
    hashes = with_targets(inputs, [s.target for s in samples], model.record.score_columns)
    is_given = retargeted[:, None] & ~np.isnan(shown.details.scores)
    moved = resubjected | (replaced & ~roster.has_subject)
    corrections = Corrections(
        places,
        {
            "row_hash": hashes,
            "id": np.where(is_here & (shown.roster.id != 0), shown.roster.id, roster.id),
            "subject": np.where(resubjected, shown.roster.subject, roster.subject),
            "has_subject": roster.has_subject | resubjected,
            "bucket": np.where(moved, shown.roster.bucket, roster.bucket),
        },
        {
            "label": np.where(retargeted, shown.details.label, stored.label),
            "scores": np.where(is_given, shown.details.scores, stored.scores),
            "difficulty": np.where(reweighted, shown.details.difficulty, stored.difficulty),
            **{
                name: np.where(replaced, getattr(shown.details, name), getattr(stored, name))
                for name in ("file", "start", "end")
            },
        },
        replaced,
    )
    changes = {
        row: _change(stored[[row]], shown.details[[row]], retargeted[row], replaced[row])
        for row in np.flatnonzero(changed).tolist()
    }
    tell_some(
        (
            samples[row].finding("corrected", f"{change}, so the model is corrected")
            for row, change in changes.items()
        ),
        "corrections",
    )
    return corrections.only(changed), [samples[row] for row in np.flatnonzero(changed).tolist()]


def _change(stored: Details, shown: Details, retargeted: bool, replaced: bool) -> str:
    if replaced:
        return (
            "its cut has changed"
            if stored.file[0] == shown.file[0] != 0
            else "its input has changed"
        )
    if not retargeted:
        return "its subject or difficulty has changed"
    if stored.label[0]:
        return f'its label was "{stored.label[0]}" and is now "{shown.label[0]}"'
    old, new = (", ".join(f"{score:g}" for score in each.scores[0]) for each in (stored, shown))
    return f"its score was {old} and is now {new}"


def _refuse_repetition(model: Model, source: Source, lesson: CachedSamples, known: Known) -> None:
    """Format 1 kept no hashes of rows, but a digest of each lesson."""
    digest = lesson.subset(range(known.new_count)).digest
    live = {number for entry in known.ledger.entries for number in entry.lessons}
    same = [row for row in model.record.lessons if row.digest == digest and row.number in live]
    if same or not (known.new_count or known.corrections or known.ledger is not model.ledger):
        if not same and len(known.keys):
            numbers = known.ledger.roster.lesson[np.isin(known.ledger.roster.key, known.keys)]
            same = [row for row in model.record.lessons if (numbers == row.number).all()]
        name = f', as "{same[0].name}"' if same else ""
        raise EverlearnError(
            f"{source.origin} was already taught{name}, and would count twice.",
            to("count it again", repeat=True),
        )


def _report(model: Model, source: Source, sheet: Sheet, found: Recognition, known: Known) -> None:
    if unchanged := len(known.keys) - len(known.corrected_samples):
        warn_of_known_rows(source, unchanged, len(sheet.samples))
    cause = f"its {model.record.task} was corrected in the model, and that correction stands"
    outdated = (sheet.samples[row] for row in np.flatnonzero(found.outdated).tolist())
    tell_some((sample.finding("corrected", cause) for sample in outdated), "such rows", 3)
    if found.unverified.any():
        report(
            "doubtful-id",
            source.origin,
            f"{counted(int(found.unverified.sum()), 'row')} were known by their ids alone. Whether "
            "they have changed shows only where a sheet has all the rows of their lesson",
        )
    if found.reuses_ids and any(sample.has_own_id for sample in sheet.samples):
        report(
            "doubtful-id",
            source.origin,
            "its ids were used before for other inputs, so its rows count as new. To edit one, "
            "name its lesson as well",
        )


def _warn_of_room(model: Model, source: Source, known: Known) -> None:
    if model.record.grain == "lesson" or not known.new_count:
        return
    if not model.additive.has_room_for(known.ledger, known.new_count):
        report(
            "stored-as-sums",
            source.origin,
            "it does not fit in the room for single samples, "
            f"{model.record.options['forget_room']:g} MB, so it is stored as sums. It can be "
            "forgotten or replaced as a whole, but its samples cannot be corrected, nor withdrawn "
            "without their files",
        )


def _review_identifiers(model: Model, samples: Sequence[Sample], source: Source) -> None:
    if model.record.grain == "lesson":
        return
    unnamed = [sample for sample in samples if sample.subject is None]
    if 0 < len(unnamed) < len(samples) and model.record.grain == "sample":
        cause = "the subject is empty, so withdrawing a subject will miss it"
        tell(unnamed[0].finding("doubtful-id", cause))
    ids = Counter(sample.id and sample.id.casefold() for sample in samples)
    if model.record.kind == "features" and model.record.grain == "sample" and ids[None]:
        report(
            "doubtful-id",
            source.origin,
            f"{counted(ids[None], 'sample')} without an id cannot be corrected or withdrawn "
            'singly. Add a column "id"',
            to("use another column", id_column=...),
        )
    if shared := [s for s in samples if s.has_own_id and s.id and ids[s.id.casefold()] > 1]:
        cause = f'the id "{shared[-1].id}" is also that of an earlier row'
        tell(shared[-1].finding("doubtful-id", f"{cause}, so neither can be corrected"))


def _names(model: Model, entry: LedgerEntry) -> str:
    return listed([f'"{row.name}"' for row in model.record.lessons if row.number in entry.lessons])
