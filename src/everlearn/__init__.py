"""Teach a vision model in instalments. It keeps what it learnt and none of the raw data."""

from typing import TYPE_CHECKING, Any

from everlearn.errors import EverlearnError
from everlearn.predictions import LabelPrediction, ScorePrediction

if TYPE_CHECKING:
    from everlearn.bench.api import benchmark
    from everlearn.learner import Learner

__all__ = ["EverlearnError", "LabelPrediction", "Learner", "ScorePrediction", "benchmark"]


def __getattr__(name: str) -> Any:
    # On demand, because they import torch and the quick commands must not.
    if name == "Learner":
        from everlearn.learner import Learner

        return Learner
    if name == "benchmark":
        from everlearn.bench.api import benchmark

        return benchmark
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
