"""The units that recordings state, and converting them. A model has one for each quantity."""

import math
import re
from collections.abc import Iterable, Sequence

from everlearn.errors import BadSampleError

_SIZES = {
    "length": {"mm": 1e-3, "cm": 1e-2, "m": 1.0, "in": 0.0254},
    "angle": {"degrees": math.pi / 180, "radians": 1.0},
    "turning": {"degrees/s": math.pi / 180, "radians/s": 1.0},
    "acceleration": {"g": 9.80665, "m/s2": 1.0},
}
_QUANTITIES = {unit: quantity for quantity, sizes in _SIZES.items() for unit in sizes}
_SPELLINGS = {
    r"met(er|re)s?": "m",
    r"^milli(?=m$)": "m",
    r"^centi(?=m$)": "c",
    r"^inch(es)?": "in",
    r"^dps$": "deg/s",
    r"^(deg(rees?)?|°)": "degrees",
    r"^rad(ians?)?": "radians",
    r"/s(\^2|²|/s)$": "/s2",
    r"/sec$": "/s",
}
_IN_BRACKETS = re.compile(r"(.+?)[ _]*[(\[]([^()\[\]]+)[)\]]")


def unit_name(text: str | None) -> str:
    """One spelling for "Meters" and "[m]". It is empty where no unit is stated."""
    name = re.sub(r"[\s,()\[\]]", "", (text or "").casefold())
    for spelling, usual in _SPELLINGS.items():
        name = re.sub(spelling, usual, name)
    return name


def known_unit(text: str) -> str:
    return name if (name := unit_name(text)) in _QUANTITIES else ""


def split_unit(title: str) -> tuple[str, str]:
    """A unit that cannot be converted stays in the name, so that another is never taken for it."""
    found = _IN_BRACKETS.fullmatch(title[:200])
    return (found[1], unit) if found and (unit := known_unit(found[2])) else (title, "")


def shared_units(units: Iterable[str]) -> str | None:
    """As the option `unit` lists them."""
    return ",".join(sorted(_by_quantity(sorted({*units})).values())) or None


def converted(units: Sequence[str], wanted: str | None) -> tuple[list[str], list[float]]:
    """Each channel's unit in the model, and the factor that brings it there."""
    theirs = _by_quantity(map(unit_name, (wanted or "").split(",")))
    if theirs and any(units) and not theirs.keys() & _by_quantity(units):
        raise BadSampleError(f"it is in {shared_units(units)}, but the model takes {wanted}")
    targets = [theirs.get(_quantity(unit), unit) for unit in units]
    return targets, [
        1.0 if own == target else _size(own) / _size(target)
        for own, target in zip(units, targets, strict=True)
    ]


def _by_quantity(units: Iterable[str]) -> dict[str, str]:
    return {_quantity(unit): unit for unit in units if unit}


def _size(unit: str) -> float:
    return _SIZES[_QUANTITIES[unit]][unit]


def _quantity(unit: str) -> str:
    return _QUANTITIES.get(unit, f"whatever is measured in {unit}")
