"""Stopping a change on the findings that would spoil the model, unless they are accepted."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from difflib import get_close_matches

from everlearn.errors import EverlearnError
from everlearn.findings import ACTIONS, STOPPING, Finding, listening, tell, tell_some
from everlearn.remedies import to

_LINES_LISTED, _ROWS_LISTED = 40, 1000
# These are about one lesson as a whole, so to accept one says nothing of the next.
_NEVER_REMEMBERED = ("other-scale", "other-unit", "look-alike-labels")


class StoppedError(EverlearnError):
    """Some findings would spoil the model, and were not accepted."""

    findings: Sequence[Finding] = ()


class Gate:
    """Holds such findings back until all have been made, so that one error names them all."""

    def __init__(
        self,
        accept: str | Sequence[str],
        remembered: Mapping[str, Sequence[str]],
        unaccepted: list[Finding] | None = None,
    ) -> None:
        """Given a list for the `unaccepted` findings, it only checks, and stops nothing."""
        self._accept = (accept,) if isinstance(accept, str) else tuple(accept)
        for code in set(self._accept).difference(ACTIONS):
            nearest = get_close_matches(code, STOPPING, n=1, cutoff=0)[0]
            raise EverlearnError(f'no finding has the code "{code}". The nearest is "{nearest}".')
        self.remembered = {code: tuple(columns) for code, columns in remembered.items()}
        """The columns for which each code has been accepted."""
        self._held, self._unaccepted = list[Finding](), unaccepted

    @contextmanager
    def holding(self) -> Iterator[None]:
        others = list[Finding]()
        try:
            with listening(others.append):
                yield
        finally:
            self._held += [finding for finding in others if finding.action == "stopped"]
            for finding in others:
                if finding.action != "stopped":
                    tell(finding)

    def decide(self, findings: Sequence[Finding], what: str) -> None:
        """On these and any that were held. `what` would otherwise not have happened."""
        accepted, refused = [], []
        for finding in [*self._held, *findings]:
            is_known = {*finding.columns} <= {*self.remembered.get(finding.code, ())}
            if finding.action != "stopped":
                tell(finding)
            elif finding.code in self._accept:
                accepted.append(finding)
            elif not (finding.columns and is_known):
                refused.append(finding)
            elif finding.rows:  # a slip in such a column is still worth a look
                accepted.append(finding)
        if self._unaccepted is not None:
            self._unaccepted += refused
        elif refused:
            raise stopped(refused, what)
        tell_some(refused, "findings that would stop it", _LINES_LISTED)
        tell_some(accepted, "findings that were accepted")
        for finding in accepted:
            if finding.columns and finding.code not in _NEVER_REMEMBERED:
                columns = [*self.remembered.get(finding.code, ()), *finding.columns]
                self.remembered[finding.code] = tuple(dict.fromkeys(columns))


def stopped(findings: Sequence[Finding], what: str) -> StoppedError:
    lines = [finding.stated for finding in findings[:_LINES_LISTED]]
    for code in dict.fromkeys(finding.code for finding in findings[_LINES_LISTED:]):
        lines.append(_in_short([each for each in findings[_LINES_LISTED:] if each.code == code]))
    remedies = {each.purpose: each for finding in findings for each in finding.remedies}
    codes = tuple(dict.fromkeys(finding.code for finding in findings))
    error = StoppedError(
        f"{what}, as this would spoil the model:" + "".join(f"\n  {line}" for line in lines),
        *remedies.values(),
        to("go on with it as it is", accept=codes),
    )
    error.findings = findings
    return error


def _in_short(findings: Sequence[Finding]) -> str:
    rows = [str(row) for finding in findings for row in finding.rows]
    columns = dict.fromkeys(f'"{name}"' for finding in findings for name in finding.columns)
    more = f" and {len(rows) - _ROWS_LISTED:,} more" * (len(rows) > _ROWS_LISTED)
    places = [f"rows {', '.join(rows[:_ROWS_LISTED])}{more}"] * bool(rows) + [*columns]
    where = "; ".join(places) or "other inputs"
    return f"{len(findings):,} more of this kind, in {where} [{findings[0].code}]"
