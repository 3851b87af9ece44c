"""Confidences, and the estimates of what was forgotten, against real held-out digits."""

import numpy as np
import pytest
from sklearn.datasets import load_digits
from synthetic import scored_features, write_feature_table

from everlearn import Learner
from everlearn.tasks.label import calibration_error

PIXELS, DIGITS = load_digits(return_X_y=True)
HELD = np.arange(len(DIGITS)) % 3 == 0


def pair_of_digits(pair, held):
    rows = (pair == DIGITS // 2) & (held == HELD)
    return PIXELS[rows], DIGITS[rows]


@pytest.mark.parametrize("method", ["keep", "icon", "finetune", "ncm"])
def test_confidences_are_calibrated_and_forgetting_is_seen(method):
    learner = Learner("label", method)
    for pair in range(5):
        learner.learn(pair_of_digits(pair, held=False))
    # Fine-tuning is right half the time, where 600 samples leave 0.04 of error by chance alone.
    bound = 0.11 if method == "finetune" else 0.07
    assert learner.evaluate(PIXELS[HELD], DIGITS[HELD])["calibration_error"] < bound
    measured = [learner.evaluate(pair_of_digits(pair, False))["accuracy"] for pair in range(5)]
    if method == "keep":  # which cannot forget, and so has nothing to estimate
        assert min(measured) > 0.9
        return
    estimated = [lesson["fit_now"] for lesson in learner.info()["lessons"]]
    # A half-forgotten class lies on the boundary, where a Gaussian is a rough guide.
    assert estimated == pytest.approx(measured, abs=0.25 if method == "finetune" else 0.15)


def test_the_calibration_error_weighs_each_band_by_its_samples():
    confidences, right = [0.95, 1.0, 0.55, 0.55, 0.58], [True, False, True, True, True]
    assert calibration_error(confidences, right) == pytest.approx((0.95 + 1.32) / 5)


def test_a_forgotten_range_of_scores_shows_in_its_error():
    lessons = [scored_features(60, low, low + 20, seed=low) for low in (0, 80)]
    learner = Learner("score", "finetune").learn(lessons[0]).learn(lessons[1])
    first = learner.info()["lessons"][0]
    assert first["fit_now"] > 2 * first["fit_then"]
    assert first["fit_now"] == pytest.approx(learner.evaluate(lessons[0])["rmse"], rel=0.4)


def test_learn_and_info_say_where_they_cannot_tell(everlearn, tmp_path):
    for count in (2, 20):
        table = write_feature_table(tmp_path / "rows.csv", *scored_features(count))
        learnt = everlearn("learn", tmp_path / "model", table, "--method=magr").out
    for text in (learnt.partition("Did it forget?")[2], everlearn("info", tmp_path / "model").out):
        rows = [line for line in text.splitlines() if "lesson-" in line]
        assert ["cannot tell" in row for row in rows] == [True, False]
