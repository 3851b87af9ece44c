"""Which of a table's columns holds the path, the target, the subject and so on."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from everlearn.data.sample import Request
from everlearn.data.tables.sheets import Row, Sheet, column_name
from everlearn.errors import EverlearnError, listed

TARGETS = ("score", "label")
_ROLES = ("path", *TARGETS, "subject", "id", "domain", "difficulty", "start", "end")
_TIMES = ("start", "end")


@dataclass(frozen=True)
class Roles:
    """A column may have several roles, as where each file is its own subject."""

    columns: Mapping[str, str]
    """The name of each role's column. A target that may be of either task is under "target"."""
    ignored: frozenset[str]

    def __contains__(self, role: str) -> bool:
        return role in self.columns

    def with_role(self, role: str, column: str) -> "Roles":
        return replace(self, columns={**self.columns, role: column})

    def without(self, role: str) -> "Roles":
        return replace(self, columns={key: own for key, own in self.columns.items() if key != role})

    def is_free(self, column: str) -> bool:
        """Whether it may be a feature. Without files, "start" and "end" are measurements."""
        taken = {name for role, name in self.columns.items() if role not in _TIMES}
        return column not in taken and column not in self.ignored

    def cells(self, by_column: Mapping[str, object]) -> dict[str, object]:
        """A row's cells by role."""
        return {role: by_column.get(column) for role, column in self.columns.items()}


def by_column(sheet: Sheet, row: Row) -> dict[str, object]:
    return dict(zip(sheet.header, row, strict=False))


def require_column(origin: str, sheet: Sheet, name: str) -> str:
    if column_name(name) not in sheet.header:
        raise EverlearnError(f'{origin} has no column "{name}"; it has: {listed(sheet.header)}.')
    return column_name(name)


def require_unique(origin: str, sheet: Sheet, used: Collection[str]) -> None:
    for name, count in Counter(sheet.header).items():
        if count > 1 and name in used:
            raise EverlearnError(f'{origin} has {count} columns named "{name}".')


def assign_roles(origin: str, sheet: Sheet, request: Request) -> Roles:
    """The user's choice comes first, then that of an earlier lesson, then the role's own name."""
    usual = {role: column_name(name) for role, name in request.usual.items()}
    named = {role: name for role, name in usual.items() if name in sheet.header}
    named |= {role: require_column(origin, sheet, name) for role, name in request.chosen.items()}
    ignored = {require_column(origin, sheet, name) for name in request.ignored_columns}
    ignored |= set(map(column_name, request.usually_ignored))
    if fixed := sorted(ignored.union(named.values()).intersection(request.columns)):
        raise EverlearnError(
            f'"{fixed[0]}" is one of the model\'s features, fixed by its first lesson. To do '
            "without it, start a new model."
        )
    by_name = {role: role for role in _ROLES if role in sheet.header and role not in ignored}
    for role in list(by_name):
        is_the_target = role == named.get("target")
        is_displaced = role in TARGETS and ("target" in named or role in named.values())
        if is_the_target or is_displaced:
            del by_name[role]
    if "target" in named and request.task:
        named[request.task] = named.pop("target")
    return Roles(by_name | named, frozenset(ignored))
