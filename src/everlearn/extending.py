"""All that a method of your own needs. `own_method.py` and `own_replay.py` are examples.

Attributes:
    ScoreTraining, LabelTraining: The options of a gradient method, for each task. Subclass one
        to add your own as annotated fields, and read them from `self.options`.
    Lesson: One lesson, with no paths and no domains. `targets` has its scores or class numbers,
        `first` says whether it is the model's first, and `features()` gives the features of all
        its samples from the encoder as it is now.
    Batch: The samples of one step, with their `inputs`, `targets`, `difficulty` and `lesson`.
    Memory: Samples that are kept for replay, which any method can have. It has `items`, with
        their `targets` and `difficulty`. `add(lesson, rows, items)` stores more, and
        `draw(count)` picks some.
    Magr, MagrOptions: MAGR and its options, to subclass in place of `Method`.
        `whole_loss(features, batch)` gives all four of its losses, from
        `self.encoder(batch.inputs)`. `graph_loss(features, scores, replayed)` is the
        regulariser, whose first `replayed` rows come from `memory`. `projector` moves stored
        features to where the present encoder would put them. `head` turns features into scores
        per unit of difficulty, and `head.unit` is their spread.
"""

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
    """Plain fine-tuning, whose hooks a method of your own overrides.

    Whatever must outlast a lesson is a parameter or a buffer, made in `__init__`. It may grow, and
    is saved, loaded and undone with the model.

    Args:
        encoder: The network, from a batch's inputs to features. Its `vector()` gives all its
            trainable weights end to end.
        options: An instance of the class that was registered for the task.

    Hooks:
        begin_lesson(lesson): Prepares for a lesson. Call the inherited one too.
        loss(batch): Gives one step's loss.
        before_step(): May change the gradients.
        after_step(): May change the weights.
        end_lesson(lesson): Remembers what later lessons need.

    Example:
        >>> class Small(Method):
        ...     def loss(self, batch):
        ...         return super().loss(batch) + 1e-3 * self.encoder.vector().square().sum()
    """


MethodT = TypeVar("MethodT", bound=type[GradientMethod[Any, Any]])


def register(
    name: str,
    *,
    stores: Stores,
    score: type[ScoreTraining] | None = None,
    label: type[LabelTraining] | None = None,
) -> Callable[[MethodT], MethodT]:
    """Make a `Method` known to `Learner` and `benchmark`. It decorates the method's class.

    Args:
        name: The method's name, of letters, digits and hyphens.
        stores: What it keeps beside its weights, which users are told: "nothing", "statistics",
            "features" or "raw".
        score: The class of its options for scores, if it does that task.
        label: The same for labels.

    Example:
        >>> @register("plain", stores="nothing", score=ScoreTraining)
        ... class Plain(Method):
        ...     pass
        >>> Learner(method="plain")
        <Learner: plain, untaught>
    """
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
