"""Finding the rows of a subject or a sample, from what the user calls it."""

import re
from collections.abc import Collection, Sequence
from difflib import get_close_matches
from typing import Literal

import numpy as np

from everlearn.errors import EverlearnError, listed
from everlearn.findings import note
from everlearn.lessons.fingerprints import inputs_of
from everlearn.lessons.identifiers import hashed
from everlearn.lessons.roster import places_by_value
from everlearn.methods.keep.memory.ledger import Ledger
from everlearn.remedies import to
from everlearn.store.records import LessonRecord

Identifier = Literal["subject", "id"]
_MOST_DIGITS = 12
_ADVICE = {
    "subject": "Subjects come from the subject column of its lessons",
    "id": "An id comes from a lesson's id column, or else is the file's path within its data",
}


def require_among(name: str, names: Collection[str], what: str) -> None:
    if name not in names:
        nearest = get_close_matches(name, names, n=1, cutoff=0)[0]
        raise EverlearnError(f'the model has no {what} named "{name}". The nearest is "{nearest}".')


class Finder:
    def __init__(
        self, ledger: Ledger, lessons: Sequence[LessonRecord], lesson: str | None, site: str | None
    ) -> None:
        """It looks only within the lesson and the site, where those are named."""
        if site is not None:
            require_among(site, {row.site for row in lessons}, "site")
        lessons = [row for row in lessons if site in (None, row.site)]
        if lesson is not None:
            require_among(lesson, [row.name for row in lessons], "lesson")
        self.lessons = {row.number: row for row in lessons if lesson in (None, row.name)}
        self.covered, self._roster = ledger.places_of(self.lessons), ledger.roster
        self._where = "that lesson" if lesson else "that site" if site else "the model"

    def look_up(self, what: Identifier, names: Sequence[str]) -> list[list[int]]:
        """For each, the places of all its rows."""
        stored, found = getattr(self._roster, what), [list[int]() for _ in names]
        for salt in {row.salt for row in self.lessons.values()}:
            hashes = hashed(names, salt)
            index = places_by_value(stored, self.covered & (stored != 0) & np.isin(stored, hashes))
            for places, each in zip(found, hashes, strict=True):
                places += index.get(each, [])
        return found

    def find(self, what: Identifier, names: Sequence[str]) -> list[list[int]]:
        """Refuses any that is unknown, or that different sites or lessons use."""
        found = self.look_up(what, names)
        pairs = list(zip(names, found, strict=True))
        if unknown := [name for name, places in pairs if not places]:
            twins = self._other_spellings(what, unknown[:1])
            advice = f'It has "{twins[0]}"' if twins else _ADVICE[what]
            quoted = listed([f'"{name}"' for name in unknown])
            raise EverlearnError(
                f"{self._where} has no {what} {quoted}, so nothing was changed. {advice}."
            )
        for name, places in pairs:
            lessons = [self.lessons[number] for number in self._roster.lesson[places].tolist()]
            if len(sites := sorted({lesson.site for lesson in lessons})) > 1:
                raise EverlearnError(
                    f'several sites have the {what} "{name}", which need not be the same: '
                    f"{listed(sites)}.",
                    to("say which", site=...),
                )
            names_there = dict.fromkeys(f'"{lesson.name}"' for lesson in lessons)
            if what == "id" and len(names_there) > 1 and self.have_several_inputs(places):
                raise EverlearnError(
                    f'different samples have the id "{name}", in {listed(names_there)}. Name the '
                    "lesson as well."
                )
        if what == "subject" and (twins := self._other_spellings(what, names)):
            cause = f'the model also has a subject "{twins[0]}"'
            note("rows-remain", f"{cause}. If that is the same one, withdraw it too")
        return found

    def have_several_inputs(self, places: Sequence[int]) -> bool:
        return len(np.unique(inputs_of(self._roster.row_hash[list(places)]))) > 1

    def _other_spellings(self, what: Identifier, names: Sequence[str]) -> list[str]:
        """Spreadsheets drop a number's leading zeros, or add a decimal."""
        numbers = (m[1] for name in names if (m := re.fullmatch(r"0*(\d+)(\.0)?", name)))
        forms = {form for n in numbers for form in (f"{n}.0", *map(n.zfill, range(_MOST_DIGITS)))}
        others = sorted(forms.difference(names))
        pairs = zip(others, self.look_up(what, others), strict=True)
        return [name for name, places in pairs if places]
