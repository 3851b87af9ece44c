"""Taking things out of a ledger for good: a lesson, a class, people, rows or products."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from everlearn.data.checks import screened
from everlearn.data.sample import Source
from everlearn.errors import EverlearnError, counted, listed
from everlearn.findings import note
from everlearn.lessons.roster import Mask
from everlearn.methods.keep.memory import privacy, sums
from everlearn.methods.keep.memory.entries import LedgerEntry, LessonSums
from everlearn.methods.keep.memory.ledger import Ledger
from everlearn.model import preparing, restating, rostering
from everlearn.model.editing import SINGLE_SAMPLES, require_class
from everlearn.model.finding import Finder, Identifier
from everlearn.model.model import Model
from everlearn.model.rereading import Sheet
from everlearn.remedies import to
from everlearn.runtime.progress import Progress
from everlearn.store.records import Action

_SHOW_ROWS = to("show the rows again and take them out", "forget", rows=...)


def forget_lesson(model: Model, name: str, site: str | None) -> None:
    """Rows that a later lesson also brought pass to that one."""
    ledger, lessons = model.require_ledger("forget a lesson"), model.record.lessons
    (number,) = Finder(ledger, lessons, name, site).lessons
    if len(lessons) == 1:
        raise EverlearnError(f'"{name}" is the only lesson. Delete the model instead.')
    before = int(ledger.places_of([number]).sum())
    ledger = ledger.bequeathed(number, [row.number for row in lessons if row.number != number])
    gone = ledger.places_of([number])
    if ledger.entries_split_by(gone):
        raise EverlearnError(
            f'"{name}" is summed together with rows that should stay, so it cannot be forgotten by '
            "its name.",
            _SHOW_ROWS,
        )
    if kept := before - int(gone.sum()):
        rows = counted(kept, "row")
        note("rows-remain", f'{rows} of "{name}" stay, as a later lesson brought them too')
    _settle(model, ledger.drop(gone), "forget")


def forget_class(model: Model, label: str, lesson: str | None, site: str | None) -> None:
    ledger = model.require_ledger("drop a class")
    require_class(model, label)
    covered = Finder(ledger, model.record.lessons, lesson, site).covered
    gone = np.zeros(len(ledger), bool)
    for entry, span in ledger.spans():
        if label not in entry.classes or not covered[span].any():
            continue
        if isinstance(entry, LessonSums) and (len(entry.classes) > 1 or not covered[span].all()):
            raise EverlearnError(
                f'this model cannot drop "{label}" by its name, as its spread is summed with that '
                "of other classes.",
                _SHOW_ROWS,
                to("join the class to another", "rename", old=label, new=...),
            )
        gone[span] = isinstance(entry, LessonSums) or entry.details.label == label
    if not gone.any():
        raise EverlearnError(f'"{label}" was not taught there.')
    _settle(model, ledger.drop(gone), "drop")
    renamed = {old: new for old, new in model.record.renamed.items() if new in model.ledger.classes}
    model.record = model.record.model_copy(update={"renamed": renamed})


def forget_named(
    model: Model, what: Identifier, names: Sequence[str], lesson: str | None, site: str | None
) -> None:
    noun = "subject" if what == "subject" else "sample"
    ledger = model.require_ledger(f"withdraw a {noun}")
    refusal = EverlearnError(
        f"this model cannot withdraw a {noun} by name alone, as it holds sums.",
        _SHOW_ROWS,
        SINGLE_SAMPLES,
    )
    if not ledger.samples and not getattr(ledger.roster, what).any():
        raise refusal
    gone = _places(Finder(ledger, model.record.lessons, lesson, site), what, names)
    if ledger.entries_split_by(gone):
        raise refusal
    if (ledger.is_summed & ledger.roster.has_subject & (ledger.roster.subject == 0)).any():
        cause = "the model's older sums do not name their subjects, and are left as they are"
        note("rows-remain", cause)
    _withdraw(model, ledger.drop(gone), gone, by_subject=what == "subject")


def forget_rows(
    model: Model,
    source: Source,
    only: tuple[Identifier, Sequence[str]] | None,
    progress: Progress,
) -> None:
    """Takes out the rows that are shown again, or `only` those with these subjects or ids."""
    ledger, record = model.require_ledger("withdraw rows"), model.record
    with preparing.read(model, source, False, progress) as (present, absent):
        sheet = Sheet.of(model, present, absent)
        sheet = sheet.only(
            ~rostering.are_withdrawn(sheet.rows.roster, record.site, record.withdrawn)
        )
        found = sheet.recognised_in(ledger, model)
        wanted = np.ones(len(sheet.samples), bool)
        if only:
            names = {name.casefold() for name in only[1]}
            shown = [(getattr(sample, only[0]) or "").casefold() for sample in sheet.samples]
            if unknown := sorted(names.difference(shown)):
                raise EverlearnError(
                    f'{source.origin} has no taught row with the {only[0]} "{unknown[0]}".'
                )
            wanted = np.isin(shown, list(names))
        is_summed = found.summed_in(ledger)
        differ = is_summed & (found.retargeted | found.replaced)
        _refuse(
            sheet,
            wanted & ~found.known,
            "the model does not know this row. Rows are known by their ids",
        )
        _refuse(
            sheet,
            wanted & differ,
            "it is not as it was taught, so it cannot be taken out of the sums",
        )
        if found.changed_sums:
            raise EverlearnError(
                f"some rows of {source.origin} are not as they were taught, so nothing was changed."
            )
        if not wanted.any():
            return
        needs_file = {
            sheet.samples[row].place for row in np.flatnonzero(wanted & is_summed).tolist()
        }
        list(screened(source, [p for p in absent if p.place in needs_file], None, sheet.samples))
        gone = np.isin(np.arange(len(ledger)), found.places[wanted])
        changes: dict[LedgerEntry, LedgerEntry | None] = {}
        for entry, own, within in ledger.locate(found.places[wanted]):
            if len(within) == len(entry):
                changes[entry] = None
            elif isinstance(entry, LessonSums):
                rows = sheet.rows[np.flatnonzero(wanted)[own]]
                rows = replace(rows, roster=entry.roster[within])
                changes[entry] = sums.without(entry, model.as_summed(rows), model.additive.layout)
            else:
                changes[entry] = entry.only(~np.isin(np.arange(len(entry)), within))
    if found.unverified[wanted].any():
        note(
            "doubtful-id",
            "these rows were known by their ids alone. If their values were not those that were "
            "taught, the model is now wrong",
        )
    subjects = ledger.roster.subject
    if left := np.isin(subjects[~gone], subjects[gone & (subjects != 0)]).sum():
        others = counted(int(left), "other row")
        note("rows-remain", f"the model still has {others} of these subjects")
    _withdraw(model, ledger.replaced(changes), gone, by_subject=not only or only[0] == "subject")


def without_products(model: Model) -> Model:
    """A model of the same table, whose ledger gives no row back."""
    ledger, record = model.require_ledger("forget products"), model.record
    if record.kind != "features":
        raise EverlearnError("only a model of a table has products to forget.")
    if model.additive.hides_rows:
        return model
    options = record.options | {"products": False, "separate": "lesson", "descriptor_version": 3}
    plain = model.with_options(options)
    width = plain.additive.layout.leading_width
    entries = (
        privacy.without_products(entry, width)
        if isinstance(entry, LessonSums)
        else replace(
            entry, features=replace(entry.features, leading=entry.features.leading[:, :width])
        )
        for entry in ledger.entries
    )
    restating.refit(plain, Ledger(tuple(entries)))
    plain.log("conceal", 0)
    return plain


def _places(finder: Finder, what: Identifier, names: Sequence[str]) -> Mask:
    places = [place for own in finder.find(what, names) for place in own]
    return np.isin(np.arange(len(finder.covered)), places)


def _refuse(sheet: Sheet, rows: Mask, cause: str) -> None:
    if rows.any():
        places = [sheet.samples[row].place for row in np.flatnonzero(rows).tolist()]
        raise EverlearnError(f"{listed(places)}: {cause}. Nothing was changed.")


def _withdraw(model: Model, ledger: Ledger, gone: Mask, by_subject: bool) -> None:
    """A subject stays out from now on if none of its rows is left, and otherwise only these do."""
    roster, sites = (
        model.ledger.roster,
        rostering.sites_of(model.ledger.roster, model.record.lessons),
    )
    left = roster.subject[~gone & np.isin(sites, list(set(sites[gone])))]
    subjects = set(roster.subject[gone].tolist()).difference(left.tolist()) if by_subject else set()
    ids = set(roster.id[gone].tolist())
    model.record = rostering.with_withdrawals(model.record, roster[gone], subjects, ids)
    _settle(model, ledger, "withdraw")


def _settle(model: Model, ledger: Ledger, action: Action) -> None:
    before = model.sample_count
    restating.refit(model, ledger, how="emptied" if action == "withdraw" else "forgotten")
    model.log(action, before - model.sample_count)
