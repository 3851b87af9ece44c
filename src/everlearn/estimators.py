"""scikit-learn estimators. Each call of `partial_fit` is one lesson."""

import os
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets, unique_labels
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from everlearn.data.values import as_text
from everlearn.findings import STOPPING
from everlearn.learner import Learner
from everlearn.methods.registry import DEFAULT_METHOD
from everlearn.runtime.options import TaskName


class _Estimator(BaseEstimator):  # type: ignore[misc]
    _task: ClassVar[TaskName]
    learner_: Learner

    def __init__(
        self,
        method: str = DEFAULT_METHOD,
        *,
        encoder: Any = None,
        options: Mapping[str, Any] | None = None,
        random_state: Any = 0,
        device: str = "auto",
    ) -> None:
        self.method, self.encoder, self.options = method, encoder, options
        self.random_state, self.device = random_state, device

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "learner_")

    def _checked(self, inputs: Any, targets: Any, afresh: bool) -> tuple[Any, NDArray[Any]]:
        if paths := _as_paths(inputs):
            return paths, column_or_1d(targets, warn=True)
        is_score = self._task == "score"
        return validate_data(self, inputs, targets, reset=afresh, allow_nd=True, y_numeric=is_score)

    def _learn(self, inputs: Any, targets: Any, afresh: bool) -> None:
        learner = self._new_learner() if afresh else self.learner_
        self.learner_ = learner.learn(inputs, targets, repeat=True, accept=STOPPING)

    def _new_learner(self) -> Learner:
        seed = self.random_state
        if not isinstance(seed, int):
            seed = int(check_random_state(seed).randint(2**31 - 1))
        settings: dict[str, Any] = {"options": self.options, "seed": seed, "device": self.device}
        return Learner(self._task, self.method, self.encoder, **settings)

    def _inputs(self, inputs: Any) -> Any:
        check_is_fitted(self)
        return _as_paths(inputs) or validate_data(self, inputs, reset=False, allow_nd=True)


class EverlearnRegressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    """A scikit-learn regressor for features, sequences, images or paths.

    It accepts every finding that would stop a lesson, and teaches repeated rows again.

    Args:
        method, encoder, options, device: As for `Learner`.
        random_state: The seed, or a random state from which to draw it.

    Attributes:
        learner_: The `Learner` inside, once it is fitted.

    Example:
        >>> from sklearn.model_selection import cross_val_score
        >>> print(cross_val_score(EverlearnRegressor(), x, scores, cv=2))
    """

    _task = "score"

    def fit(self, X: Any, y: ArrayLike) -> Self:
        """Start afresh, and teach one lesson.

        Args:
            X: An array whose first axis is the samples, or a list of paths.
            y: Their scores.

        Example:
            >>> model = EverlearnRegressor().fit(x, scores)
        """
        self._learn(*self._checked(X, y, afresh=True), afresh=True)
        return self

    def partial_fit(self, X: Any, y: ArrayLike) -> Self:
        """Teach one more lesson.

        Args:
            X, y: As for `fit`.

        Example:
            >>> model = EverlearnRegressor().fit(x[:20], scores[:20])
            >>> model = model.partial_fit(x[20:], scores[20:])
        """
        afresh = not self.__sklearn_is_fitted__()
        self._learn(*self._checked(X, y, afresh), afresh)
        return self

    def predict(self, X: Any) -> NDArray[np.float64]:
        """Give each input's score.

        Args:
            X: As for `fit`.

        Example:
            >>> EverlearnRegressor().fit(x, scores).predict(x[:3]).shape
            (3,)
        """
        inputs = self._inputs(X)
        predictions: list[Any] = self.learner_.predict(inputs)
        return np.array([prediction.score for prediction in predictions])


class EverlearnClassifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    """A scikit-learn classifier for features, sequences, images or paths.

    It accepts every finding that would stop a lesson, and teaches repeated rows again.

    Args:
        method, encoder, options, device: As for `Learner`.
        random_state: The seed, or a random state from which to draw it.

    Attributes:
        learner_: The `Learner` inside, once it is fitted.
        classes_: The classes that were taught or announced, sorted.

    Example:
        >>> from sklearn.model_selection import cross_val_score
        >>> print(cross_val_score(EverlearnClassifier(), x, labels, cv=2))
    """

    _task = "label"
    classes_: NDArray[Any]

    def fit(self, X: Any, y: ArrayLike) -> Self:
        """Start afresh, and teach one lesson.

        Args:
            X: An array whose first axis is the samples, or a list of paths.
            y: Their labels.

        Example:
            >>> model = EverlearnClassifier().fit(x, labels)
        """
        return self._fit(X, y, None, afresh=True)

    def partial_fit(self, X: Any, y: ArrayLike, classes: ArrayLike | None = None) -> Self:
        """Teach one more lesson, which may bring new classes.

        Args:
            X, y: As for `fit`.
            classes: Classes to announce before they are taught. This is never needed.

        Example:
            >>> model = EverlearnClassifier().fit(x[:20], labels[:20])
            >>> model = model.partial_fit(x[20:], labels[20:])
        """
        return self._fit(X, y, classes, afresh=not self.__sklearn_is_fitted__())

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Give a row for each input, with the chance of each of `classes_`.

        Args:
            X: As for `fit`.

        Example:
            >>> EverlearnClassifier().fit(x, labels).predict_proba(x[:3]).shape
            (3, 2)
        """
        inputs = self._inputs(X)
        shares = self.learner_.probabilities(inputs)
        taught = dict(zip(self.learner_.info()["classes"], shares.T, strict=True))
        untaught = np.zeros(len(shares))
        return np.column_stack([taught.get(as_text(c), untaught) for c in self.classes_.tolist()])

    def predict(self, X: Any) -> NDArray[Any]:
        """Give each input's likeliest class.

        Args:
            X: As for `fit`.

        Example:
            >>> print(EverlearnClassifier().fit(x, labels).predict(x[:3]))
        """
        likeliest = self.predict_proba(X).argmax(1)
        return self.classes_[likeliest]

    def _fit(self, inputs: Any, targets: Any, announced: Any, afresh: bool) -> Self:
        inputs, targets = self._checked(inputs, targets, afresh)
        check_classification_targets(targets)
        others = (announced, None if afresh else self.classes_)
        classes = unique_labels(targets, *(each for each in others if each is not None))
        self._learn(inputs, targets, afresh)
        self.classes_ = classes
        return self


def _as_paths(inputs: Any) -> list[Any]:
    is_flat = isinstance(inputs, list | tuple) or getattr(inputs, "ndim", None) == 1
    are_paths = is_flat and all(isinstance(item, str | os.PathLike) for item in inputs)
    return list(inputs) if are_paths else []
