"""All that a method of your own needs. `own_method.py` and `own_replay.py` are examples."""

import inspect
import re
from collections.abc import Callable
from typing import Any, TypeVar

from everlearn.errors import EverlearnError
from everlearn.lessons.lesson import Batch, Lesson
from everlearn.methods.magr.method import Magr
from everlearn.methods.magr.options import MagrOptions
from everlearn.methods.memory import Memory
from everlearn.methods.options import LabelTraining, ScoreTraining, Training
from everlearn.methods.registry import METHODS, Registration, Stores
from everlearn.methods.training import GradientMethod, HeadT, OptionsT
from everlearn.runtime.options import TaskName

__all__ = [
    "Batch",
    "LabelTraining",
    "Lesson",
    "Magr",
    "MagrOptions",
    "Memory",
    "Method",
    "ScoreTraining",
    "register",
]


class Method(GradientMethod[OptionsT, HeadT]):
    """Plain fine-tuning, whose hooks a method of your own overrides."""


MethodT = TypeVar("MethodT", bound=type[GradientMethod[Any, Any]])


def register(
    name: str,
    *,
    stores: Stores,
    score: type[ScoreTraining] | None = None,
    label: type[LabelTraining] | None = None,
) -> Callable[[MethodT], MethodT]:
    """Make a `Method` known by a name, with its options for each task that it does."""
    given: dict[TaskName, type[Training] | None] = {"score": score, "label": label}
    options = {task: each for task, each in given.items() if each}
    if not options:
        raise EverlearnError(f'method "{name}" does no task. Pass score= or label= its options.')
    is_ours = name == "all" or (name in METHODS and isinstance(METHODS[name].location, str))
    if is_ours or not re.fullmatch(r"[\w-]+", name):
        raise EverlearnError(f'"{name}" is taken, or is not made of letters, digits and hyphens.')

    def add(method: MethodT) -> MethodT:
        summary = inspect.cleandoc(method.__doc__ or "").partition("\n")[0]
        METHODS[name] = Registration(summary, stores, options, method)
        return method

    return add
