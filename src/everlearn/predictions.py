"""What `predict` returns. Only an input skipped with `skip_bad` has None in its fields."""

from dataclasses import asdict, dataclass
from typing import Any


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
class ScoresPrediction:
    """From a model of several scores."""

    input: str
    scores: dict[str, ScorePrediction]
    unfamiliar: bool | None


@dataclass(frozen=True)
class LabelPrediction:
    input: str
    label: str | None
    confidence: float | None
    unfamiliar: bool | None


Prediction = ScorePrediction | ScoresPrediction | LabelPrediction


def columns_of(prediction: Prediction) -> list[tuple[str, Any]]:
    """As `predict` writes them."""
    if not isinstance(prediction, ScoresPrediction):
        return [*asdict(prediction).items()]
    scores = [
        column
        for name, each in prediction.scores.items()
        for column in ((name, each.score), (f"{name}_low", each.low), (f"{name}_high", each.high))
    ]
    return [("input", prediction.input), *scores, ("unfamiliar", prediction.unfamiliar)]
