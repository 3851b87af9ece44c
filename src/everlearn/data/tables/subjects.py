"""Finding the column that says whose sample each row is, where the user has named none."""

import re

from everlearn.data.sample import Request
from everlearn.data.tables.features import top_cells
from everlearn.data.tables.roles import Roles, by_column
from everlearn.data.tables.sheets import Sheet
from everlearn.data.values import as_text, is_gap, is_number
from everlearn.errors import listed
from everlearn.findings import report
from everlearn.remedies import to

_WHO = (
    "subj|subject|patient|participant|person|individual|volunteer|client|athlete|player|performer"
    "|diver|gymnast|skater|student|trainee|child|user|animal|mouse|specimen"
    "|proband|teilnehmer|paciente|participante|sujet|sujeto"
)
_KEY = r"id|identifier|no\.?|nr\.?|num|number|code|key|#"
_NAMES_A_SUBJECT = re.compile(
    rf"({_WHO})[_.-]?(?P<key>{_KEY})?|({_WHO})_?name|id_?({_WHO})|(pt|pat)_?id|pid|mrn|usubjid"
)
_MAY_NAME_ONE = re.compile(r".+_id|serial(_(no|number))?")
_YES_OR_NO = frozenset({"0", "1", "yes", "no", "y", "n", "true", "false"})


def with_subject(origin: str, sheet: Sheet, roles: Roles, request: Request) -> Roles:
    if "subject" in roles or not request.with_targets:
        return roles
    taken = {*request.columns, *roles.ignored}
    taken |= {name for role, name in roles.columns.items() if role not in ("id", "domain")}
    top = {name: cells for name, cells in top_cells(sheet).items() if name not in taken}
    found = [name for name, cells in top.items() if _names_subjects(name, cells)]
    if request.split == "test":  # only to tell whether its subjects were taught
        return roles.with_role("subject", found[0]) if len(found) == 1 else roles
    if not found:
        _doubt_repeated_ids(origin, top)
        return roles
    if len(found) > 1 and not _group_alike(sheet, found):
        quoted = listed([f'"{name}"' for name in found])
        cause = f"each of {quoted} may name the subject, and they group the rows differently"
        choices = (to(f'take "{name}" as the subject', subject_column=name) for name in found)
        report("unclear-subject", origin, cause, *choices, columns=found)
        return roles
    chosen = min(found, key=lambda name: name.endswith("name"))  # an id is mistyped less often
    cause = f'"{chosen}" is taken as the subject, so rows that share it are tested together'
    report("subject-found", origin, cause, columns=[chosen])
    return roles.with_role("subject", chosen)


def _names_subjects(name: str, cells: list[str]) -> bool:
    """A column "patient" may instead tell patients from controls, or hold a measurement."""
    values = {cell.casefold() for cell in cells if not is_gap(cell)}
    if not (values and (named := _NAMES_A_SUBJECT.fullmatch(name))):
        return False
    has_fractions = any(is_number(cell) and re.search(r"[.,]\d*[1-9]", cell) for cell in values)
    return bool(named["key"]) or not (values <= _YES_OR_NO or has_fractions)


def _group_alike(sheet: Sheet, names: list[str]) -> bool:
    rows = (by_column(sheet, row) for _, row in sheet.rows())
    groups = {tuple(as_text(cells.get(name)).casefold() for name in names) for cells in rows}
    return all(len(set(column)) == len(groups) for column in zip(*groups, strict=True))


def _doubt_repeated_ids(origin: str, top: dict[str, list[str]]) -> None:
    for name, cells in top.items():
        if _MAY_NAME_ONE.fullmatch(name) and 4 < len(set(cells)) < 0.7 * len(cells):
            cause = f'several rows share each value of "{name}", which is not used'
            remedy = to(f'take "{name}" as the subject', subject_column=name)
            report("doubtful-column", origin, cause, remedy, columns=[name])
