import pickle

import numpy as np
import pytest
from sklearn.datasets import load_diabetes, load_wine
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from synthetic import labelled_features, write_image_folder

from everlearn import EverlearnClassifier, EverlearnRegressor


@parametrize_with_checks([EverlearnClassifier(), EverlearnRegressor()])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("estimator", "load", "floor"),
    [
        (EverlearnClassifier(), load_wine, 0.95),
        (EverlearnClassifier("icon"), load_wine, 0.9),
        (EverlearnRegressor(), load_diabetes, 0.45),
    ],
)
def test_they_work_in_a_cross_validated_pipeline(estimator, load, floor):
    pipeline = make_pipeline(StandardScaler(), estimator)
    assert cross_val_score(pipeline, *load(return_X_y=True), cv=3).mean() > floor


def test_classes_arrive_unannounced_and_the_columns_stay_sorted():
    inputs, labels = labelled_features(["ant", "bee", "cat"])
    whole = EverlearnClassifier().fit(inputs, labels)
    stepwise = EverlearnClassifier().partial_fit(inputs[12:], labels[12:])
    stepwise = pickle.loads(pickle.dumps(stepwise)).partial_fit(inputs[:12], labels[:12])
    assert stepwise.classes_.tolist() == ["ant", "bee", "cat"]
    assert stepwise.predict_proba(inputs) == pytest.approx(whole.predict_proba(inputs))


def test_an_announced_class_has_no_chance_until_it_is_taught():
    estimator = EverlearnClassifier().partial_fit(np.eye(4), [2, 10, 2, 10], classes=[2, 5, 10])
    assert estimator.predict_proba(np.eye(4)).any(0).tolist() == [True, False, True]


def test_paths_serve_as_inputs(vit, tmp_path):
    paths = sorted(write_image_folder(tmp_path, ["red", "blue"]).glob("*/*"))
    labels = [path.parent.name for path in paths]
    assert cross_val_score(EverlearnClassifier(encoder=vit), paths, labels, cv=2).min() == 1
