"""What `predict` returns. Only an input skipped with `skip_bad` has None in its fields."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ScorePrediction:
    input: str
    score: float | None
    low: float | None
    high: float | None
    """With `low`, an estimated 90% interval."""
    unfamiliar: bool | None
    """Whether the input is unlike anything taught, so that the answer deserves doubt."""


@dataclass(frozen=True)
class LabelPrediction:
    input: str
    label: str | None
    confidence: float | None
    unfamiliar: bool | None


Prediction = ScorePrediction | LabelPrediction
