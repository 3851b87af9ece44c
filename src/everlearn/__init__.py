"""Teach a vision model in instalments. It keeps what it learnt and none of the raw data."""

from typing import TYPE_CHECKING, Any

from everlearn.errors import EverlearnError
from everlearn.predictions import LabelPrediction, ScorePrediction

if TYPE_CHECKING:
    from everlearn.learner import Learner

__all__ = ["EverlearnError", "LabelPrediction", "Learner", "ScorePrediction"]


def __getattr__(name: str) -> Any:
    # On demand, because it imports torch and the quick commands must not.
    if name == "Learner":
        from everlearn.learner import Learner

        return Learner
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
