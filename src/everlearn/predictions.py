"""What `predict` returns. An input that was skipped with `skip_bad` has only its name."""

from dataclasses import asdict, dataclass
from typing import Any


@dataclass(frozen=True)
class ScorePrediction:
    input: str
    score: float | None = None
    low: float | None = None
    high: float | None = None
    """With `low`, an estimated 90% interval."""
    unfamiliar: bool | None = None
    """Whether the input is unlike anything taught, so that the answer deserves doubt."""
    strangeness: float | None = None
    """The number behind `unfamiliar`, which is above 1 where that is true."""


@dataclass(frozen=True)
class ScoresPrediction:
    """From a model of several scores."""

    input: str
    scores: dict[str, ScorePrediction]
    unfamiliar: bool | None = None
    strangeness: float | None = None


@dataclass(frozen=True)
class LabelPrediction:
    input: str
    label: str | None = None
    confidence: float | None = None
    """A model of one class gives none."""
    unfamiliar: bool | None = None
    strangeness: float | None = None


@dataclass(frozen=True)
class ScreenedPrediction(LabelPrediction):
    """From a model that has a `passing` class."""

    ask_a_person: bool | None = None


Prediction = ScorePrediction | ScoresPrediction | LabelPrediction


def columns_of(prediction: Prediction, further: dict[str, Any] | None = None) -> dict[str, Any]:
    """As `predict` writes them. A further column whose name an answer has becomes `given_NAME`."""
    row = asdict(prediction)
    if isinstance(prediction, ScoresPrediction):
        row = {"input": prediction.input}
        for name, each in prediction.scores.items():
            row |= {name: each.score, f"{name}_low": each.low, f"{name}_high": each.high}
        row |= {"unfamiliar": prediction.unfamiliar, "strangeness": prediction.strangeness}
    row |= {f"given_{key}" if key in row else key: cell for key, cell in (further or {}).items()}
    last = {"strangeness": row.pop("strangeness")}
    return row | last
