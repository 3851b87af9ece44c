"""The methods that fit their head from sums, against scikit-learn and NumPy."""

import numpy as np
import pytest
from rig import Rig, array, unit_rows
from scipy.special import softmax
from sklearn.linear_model import Ridge
from synthetic import labelled_features

LESSONS = [labelled_features(list(names), seed=i) for i, names in enumerate(["ab", "c", "ad"])]
INPUTS, LABELS = (np.concatenate(part) for part in zip(*LESSONS, strict=True))
ONE_HOT = LABELS[:, None] == np.unique(LABELS)


def test_ncm_answers_by_the_cosine_to_means_over_all_lessons():
    rig = Rig("ncm", *LESSONS)
    features = rig.features(INPUTS)
    means = np.array([features[members].mean(0) for members in ONE_HOT.T])
    expected = softmax(16 * unit_rows(features) @ unit_rows(means).T, axis=1)
    assert rig.outputs(INPUTS) == pytest.approx(expected, abs=1e-5)


def test_ranpac_equals_one_ridge_regression_on_all_lessons():
    rig = Rig("ranpac", *LESSONS, projections=40, ridge=3)
    expanded = (rig.features(INPUTS) @ array(rig.method.projection)).clip(0)
    fitted = Ridge(3, fit_intercept=False).fit(expanded, ONE_HOT).predict(expanded)
    assert rig.outputs(INPUTS) == pytest.approx(softmax(8 * fitted, axis=1), abs=1e-4)


def test_ranpac_regularises_harder_when_labels_are_noise():
    def fit(labels):
        rig = Rig("ranpac", (INPUTS, labels), projections=200)
        return rig.outputs(INPUTS).max(1).mean()

    assert fit(LABELS) > 0.95 > 0.8 > fit(np.random.default_rng(0).permutation(LABELS))


def test_ranpac_tunes_adapters_on_the_first_lesson_alone():
    options = {"depth": "adapters", "projections": 20}
    once, thrice = Rig("ranpac", LESSONS[0], **options), Rig("ranpac", *LESSONS, **options)
    untuned = Rig("ranpac", LESSONS[0], projections=20)
    assert np.array_equal(once.features(INPUTS), thrice.features(INPUTS))
    assert not np.allclose(once.features(INPUTS), untuned.features(INPUTS))
