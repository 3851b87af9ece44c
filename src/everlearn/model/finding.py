"""Finding the cells of a subject or a sample, from what the user calls it."""

import logging
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import NamedTuple

from everlearn.errors import EverlearnError, listed
from everlearn.lessons.fingerprints import inputs_of
from everlearn.lessons.identifiers import hashed
from everlearn.methods.statistics.cells import Tag
from everlearn.model.holdings import Held
from everlearn.store.records import LessonRecord

logger = logging.getLogger(__name__)

_MOST_DIGITS = 12
_ADVICE = {
    Tag.SUBJECT: "Subjects come from the subject column of its lessons",
    Tag.ID: "An id comes from a lesson's id column, or else is the file's path within its data",
}


class Place(NamedTuple):
    part: int
    cell: int


def require_among(name: str, names: Collection[str], what: str) -> None:
    if name not in names:
        nearest = get_close_matches(name, names, n=1, cutoff=0)[0]
        raise EverlearnError(f'the model has no {what} named "{name}". The nearest is "{nearest}".')


@dataclass(frozen=True)
class Finder:
    held: Sequence[Held]
    lesson: str | None = None
    site: str | None = None
    """With `lesson`, where to look."""

    def covers(self, lesson: LessonRecord) -> bool:
        return self.lesson in (None, lesson.name) and self.site in (None, lesson.site)

    def look_up(self, tag: Tag, identifiers: Sequence[str | None]) -> list[list[Place]]:
        """For each, all its cells."""
        by_salt: dict[str, dict[int, list[Place]]] = {}
        for number, part in enumerate(self.held):
            if self.covers(part.lessons[0]):
                index = by_salt.setdefault(part.lessons[0].salt, {})
                for cell, each in enumerate(part.cells[tag].tolist()):
                    index.setdefault(each, []).append(Place(number, cell))
        found: list[list[Place]] = [[] for _ in identifiers]
        for salt, index in by_salt.items():
            for places, each in zip(found, hashed(identifiers, salt), strict=True):
                places += index.get(each, []) if each else []
        return found

    def find(self, tag: Tag, identifiers: Sequence[str]) -> list[list[Place]]:
        """Refuses any that is unknown, or that different sites or lessons use."""
        what, found = tag.name.lower(), self.look_up(tag, identifiers)
        pairs = [*zip(identifiers, found, strict=True)]
        if unknown := [name for name, places in pairs if not places]:
            where = "that lesson" if self.lesson else "that site" if self.site else "the model"
            twins = self._other_spellings(tag, unknown[:1])
            advice = f'It has "{twins[0]}"' if twins else _ADVICE[tag]
            names = listed([f'"{name}"' for name in unknown])
            raise EverlearnError(
                f"{where} has no {what} {names}, so nothing was changed. {advice}."
            )
        for name, places in pairs:
            lessons = [self.held[place.part].lessons[0] for place in places]
            if len(sites := dict.fromkeys(lesson.site for lesson in lessons)) > 1:
                raise EverlearnError(
                    f'several sites have the {what} "{name}", which need not be the same: '
                    f"{listed(sites)}. Say which with --site; `everlearn info` shows their lessons."
                )
            names_there = dict.fromkeys(f'"{lesson.name}"' for lesson in lessons)
            if tag is Tag.ID and len(names_there) > 1 and len(self.inputs(places)) > 1:
                raise EverlearnError(
                    f'different samples have the id "{name}", in {listed(names_there)}. Name the '
                    "lesson as well."
                )
        if tag is Tag.SUBJECT and (twins := self._other_spellings(tag, identifiers)):
            logger.warning(
                'the model also has a subject "%s". If that is the same one, withdraw it too',
                twins[0],
            )
        return found

    def inputs(self, places: Sequence[Place]) -> set[int]:
        """Their fingerprints without the targets. Each cell must be one sample."""
        return {int(inputs_of(self.held[part].prints[0][cell])) for part, cell in places}

    def _other_spellings(self, tag: Tag, identifiers: Sequence[str]) -> list[str]:
        """Spreadsheets drop a number's leading zeros, or add a decimal."""
        numbers = (m[1] for name in identifiers if (m := re.fullmatch(r"0*(\d+)(\.0)?", name)))
        forms = {form for n in numbers for form in (f"{n}.0", *map(n.zfill, range(_MOST_DIGITS)))}
        others = sorted(forms.difference(identifiers))
        return [
            name for name, places in zip(others, self.look_up(tag, others), strict=True) if places
        ]
