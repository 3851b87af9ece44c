"""REDCap's export, in which each event and each repeated form of a record has a row of its own."""

from dataclasses import replace

from everlearn.data.sample import Request
from everlearn.data.tables.roles import TARGETS, Roles
from everlearn.data.tables.sheets import Row, Sheet, cell_in, column_name, only_rows
from everlearn.errors import counted, listed
from everlearn.findings import report

_FORM = ("redcap_event_name", "redcap_repeat_instrument")


def as_redcap_means(
    origin: str, sheet: Sheet, roles: Roles, request: Request
) -> tuple[Sheet, Roles]:
    """Its first column names the record. A form's status and a repeat's number measure nothing."""
    own = [
        name for name in sheet.header if name.startswith("redcap_") or name.endswith("_complete")
    ]
    record = sheet.header[0]
    if not (any(name.startswith("redcap_") for name in own) or (own and record == "record_id")):
        return sheet, roles
    taken = {*request.columns, *map(column_name, request.score_columns)}
    own = [name for name in own if roles.is_free(name) and name not in taken]
    roles = replace(roles, ignored=roles.ignored | {*own})
    if own and request.kind is None:
        cause = f"REDCap's own bookkeeping, so not features: {listed(own)}"
        report("columns-left-out", origin, cause, columns=own)
    if not (request.with_targets and {*_FORM} & {*sheet.header}):
        return sheet, roles
    if "subject" not in roles and roles.is_free(record) and record not in taken:
        roles = roles.with_role("subject", record)
        cause = f'"{record}" is taken as the subject, so rows that share it are tested together'
        report("subject-found", origin, cause, columns=[record])
    return _with_the_target(origin, sheet, roles, request), roles


def _with_the_target(origin: str, sheet: Sheet, roles: Roles, request: Request) -> Sheet:
    """Without the rows of forms and events in which the target is never asked for."""
    names = {*map(roles.columns.get, TARGETS), *map(column_name, request.score_columns)}
    targets = [place for place, name in enumerate(sheet.header) if name in names]
    places = [place for place, name in enumerate(sheet.header) if name in _FORM]

    def form(row: Row) -> tuple[str, ...]:
        return tuple(cell_in(row, place) for place in places)

    asked = {form(row) for _, row in sheet.rows() if any(cell_in(row, i) for i in targets)}
    if not asked:
        return sheet
    sheet, others = only_rows(sheet, lambda _, row: form(row) in asked)
    if others:
        cause = f"left out {counted(len(others), 'row')} of forms or events that have no target"
        report("rows-left-out", origin, cause, rows=others)
    return sheet
