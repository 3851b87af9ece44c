from typing import ClassVar

from pydantic import Field

from everlearn.runtime.options import Options, TaskName


class KeepLabel(Options):
    task_name: ClassVar[TaskName] = "label"
    forget_room: float = Field(50.0, ge=0)
    """Megabytes for keeping lessons' statistics apart, which `forget` needs. Beyond that, the
    oldest lessons are added together for good."""
    products: bool = True
    """Also fit the products of pairs of features, where there are at most 64 features."""


class KeepScore(KeepLabel):
    task_name = "score"
    difficulty: bool = False
    """Predict score per unit of difficulty and multiply back. Every input then needs one."""
    stretch: float = Field(0.25, ge=0, le=1)
    """How far to undo the pull of common scores on rare ones. At 0 the squared error is least; at
    0.5 predictions spread as widely as the scores; at 1 every score is met on average."""
