"""What `predict` returns. An input that was skipped with `skip_bad` has only its name."""

from dataclasses import asdict, dataclass
from typing import Any


@dataclass(frozen=True)
class ScorePrediction:
    """The answer of a model of one score. A skipped input has only its name, and None elsewhere.

    Attributes:
        input: The input's name.
        score: Its score, in the units that were taught.
        low, high: An estimated 90% interval.
        unfamiliar: Whether the input is unlike anything taught, so that the answer deserves doubt.
        strangeness: The number behind `unfamiliar`, which is above 1 where that is true.

    Example:
        >>> (answer,) = learner.predict(["new.npy"])
        >>> answer.low <= answer.score <= answer.high
        True
    """

    input: str
    score: float | None = None
    low: float | None = None
    high: float | None = None
    unfamiliar: bool | None = None
    strangeness: float | None = None


@dataclass(frozen=True)
class ScoresPrediction:
    """The answer of a model of several scores.

    Attributes:
        input, unfamiliar, strangeness: As for `ScorePrediction`.
        scores: A `ScorePrediction` for each score, by its name.

    Example:
        >>> learner = Learner().learn("week1.csv", target_column=["score", "depth"])
        >>> print(learner.predict(["new.npy"])[0].scores["depth"].score)
    """

    input: str
    scores: dict[str, ScorePrediction]
    unfamiliar: bool | None = None
    strangeness: float | None = None


@dataclass(frozen=True)
class LabelPrediction:
    """The answer of a model of labels.

    Attributes:
        input, unfamiliar, strangeness: As for `ScorePrediction`.
        label: The likeliest class.
        confidence: The chance that the label is right. A model of one class gives None.
        ask_a_person: Whether a person should check the answer. Only a model that has a `passing`
            class gives this field.

    Example:
        >>> Learner.load("animals").predict(["a.jpg"])[0].label
        'cat'
    """

    input: str
    label: str | None = None
    confidence: float | None = None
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
