from typing import Any, ClassVar, Literal, Self

from pydantic import Field, field_validator

from everlearn.data.values import as_text
from everlearn.methods.options import Scoring
from everlearn.runtime.options import InputKind, Options, TaskName


class KeepOptions(Options):
    separate: Literal["lesson", "subject", "sample"] | None = None
    """With "sample" each sample's features are stored, so that any can be corrected or withdrawn.
    For a table those are its rows. "subject" is the same, but every row must name a subject. With
    "lesson" only sums are stored. Default: "lesson" for a table, else "sample"."""
    forget_room: float = Field(1000.0, ge=0)
    """The megabytes for single samples. A lesson that does not fit is stored as sums."""
    products: bool = False
    """Also fit powers and products of a table's columns. Its rows can then be worked out from the
    model."""
    held_out: bool = True
    """Test each subject on a model of the others. That chooses the penalties, and gives the model's
    own figure and its doubt. Without it, near twins make the model too sure."""

    def settled(self, kind: InputKind) -> Self:
        usual = "lesson" if kind == "features" else "sample"
        return self.model_copy(update={"separate": self.separate or usual})

    @property
    def stores(self) -> str | None:
        return "statistics" if self.separate == "lesson" else None


class KeepLabel(KeepOptions):
    task_name: ClassVar[TaskName] = "label"
    priors: Literal["taught", "equal"] = "taught"
    """How common the classes are taken to be. With "equal" a rare class is named far more often,
    rightly and wrongly, and confidences hold only where the classes are equally common."""
    passing: str | None = None
    """The class that lets a sample pass, such as that of good parts. Answers of this class that
    are too unsure are then marked, so that a person can check them."""
    misses: float = Field(0.05, gt=0, lt=1)
    """The share of samples of the other classes that may pass unmarked."""

    @field_validator("passing", mode="before")
    @classmethod
    def _as_a_label(cls, passing: object) -> str | None:
        return as_text(passing) or None

    @field_validator("misses", mode="before")
    @classmethod
    def _as_a_share(cls, misses: Any) -> Any:
        is_percentage = isinstance(misses, str) and misses.endswith("%")
        return float(misses[:-1]) / 100 if is_percentage else misses


class KeepScore(Scoring, KeepOptions):
    stretch: float = Field(0.25, ge=0, le=1)
    """How far to undo the pull of common scores on rare ones. At 0 the squared error is least; at
    0.5 predictions spread as widely as the scores; at 1 every score is met on average."""
