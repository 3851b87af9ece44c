"""The options that gradient methods share. They stand apart so that listing needs no torch."""

from typing import Literal

from pydantic import Field, field_validator

from everlearn.runtime.options import Options, scale_ends


class Training(Options):
    epochs: int = Field(5, ge=1)
    """Passes over each lesson."""
    batch_size: int = Field(24, ge=1)
    """Samples per step."""
    learning_rate: float = Field(1e-3, gt=0)
    """Adam's rate for the head, adapters and built-in network."""
    pretrained_rate: float = Field(1e-5, gt=0)
    """Adam's rate for pretrained weights, where any train."""
    encoder_slowdown: float = Field(1.0, ge=0)
    """Multiplies the encoder's rates from the second lesson on."""


class Scoring(Options):
    """What every method takes for scores."""

    task_name = "score"
    difficulty: bool = False
    """Predict score per unit of difficulty and multiply back. Every input then needs one."""
    scale: str | None = None
    """The lowest and highest possible score, as in 0..4. Scores and intervals stay inside."""

    @field_validator("scale", mode="before")
    @classmethod
    def _in_one_spelling(cls, scale: object) -> str | None:
        return (
            None if scale is None or scale == "" else "{:.15g}..{:.15g}".format(*scale_ends(scale))
        )


class ScoreTraining(Scoring, Training):
    epochs: int = Field(10, ge=1)
    """Passes over each lesson."""
    batch_size: int = Field(5, ge=1)
    """Samples per step."""
    learning_rate: float = Field(1e-4, gt=0)
    """Adam's rate for the head, adapters and built-in network."""
    weight_decay: float = Field(1e-5, ge=0)
    """Adam's coupled L2 penalty."""
    standardise: bool = True
    """Measure losses in standard deviations of the scores, not in their own units."""


class LabelTraining(Training):
    task_name = "label"
    mask: bool = False
    """Leave classes that the lesson lacks out of its cross-entropy."""
    node_start: Literal["mean", "random"] = "mean"
    """Start a new node of the head at its class's mean feature, or as the paper does."""
