"""Typed options, and the one flat namespace through which users set them."""

import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from difflib import get_close_matches
from typing import Any, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from everlearn.errors import EverlearnError

TaskName = Literal["score", "label"]
InputKind = Literal["features", "sequence", "image", "video"]
"""What one input is once decoded, whatever its file's format."""


class Options(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )
    task_name: ClassVar[TaskName]
    """Set by the options of a method, which has one class of them for each task."""

    @property
    def stores(self) -> str | None:
        """What a method stores with these settings, where that is not what it usually does."""
        return None

    def settled(self, kind: InputKind) -> Self:
        """With the defaults that depend on the kind of input."""
        return self

    @classmethod
    def pick(cls, settings: Mapping[str, Any]) -> Self:
        """Build from the settings that belong to this class. Values may be text."""
        try:
            return cls(**{key: settings[key] for key in settings if key in cls.model_fields})
        except ValidationError as error:
            first = error.errors()[0]
            raise EverlearnError(
                f"option {first['loc'][0]}={first['input']}: "
                f"{first['msg'].lower().removeprefix('value error, ')}."
            ) from None


def scale_ends(scale: Any) -> tuple[float, float]:
    """From text such as "0..4", or a pair of numbers."""
    with suppress(TypeError, ValueError):
        low, high = map(
            float, scale.replace(",", ".").split("..") if isinstance(scale, str) else scale
        )
        if -math.inf < low < high < math.inf:
            return low, high
    raise ValueError("write the lowest score and then the highest, as in 0..4")


def require_known(what: str, name: str, known: Iterable[str]) -> None:
    """Refuse an unknown name, and point to the nearest known one."""
    choices = sorted(known)
    if name not in choices:
        nearest = get_close_matches(name, choices, n=1, cutoff=0)[0]
        raise EverlearnError(
            f'unknown {what} "{name}". The nearest is "{nearest}"; '
            "`everlearn methods` lists them all."
        )
