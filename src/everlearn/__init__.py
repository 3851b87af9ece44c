"""Teach a vision model in instalments. It keeps what it learnt and none of the raw data."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from everlearn.errors import EverlearnError
from everlearn.findings import Finding
from everlearn.predictions import LabelPrediction, ScorePrediction, ScoresPrediction

if TYPE_CHECKING:
    from everlearn.bench.api import benchmark
    from everlearn.counting import repetitions
    from everlearn.data.cutting import Repetition
    from everlearn.estimators import EverlearnClassifier, EverlearnRegressor
    from everlearn.learner import Learner
    from everlearn.tuning import tune

__version__ = "0.2.0"
__all__ = [
    "EverlearnClassifier",
    "EverlearnError",
    "EverlearnRegressor",
    "Finding",
    "LabelPrediction",
    "Learner",
    "Repetition",
    "ScorePrediction",
    "ScoresPrediction",
    "benchmark",
    "repetitions",
    "tune",
]

# On demand, because they import torch or SciPy, and the quick commands must not.
_HOMES = {
    "EverlearnClassifier": "estimators",
    "EverlearnRegressor": "estimators",
    "Learner": "learner",
    "Repetition": "data.cutting",
    "benchmark": "bench.api",
    "repetitions": "counting",
    "tune": "tuning",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"everlearn.{_HOMES[name]}"), name)
