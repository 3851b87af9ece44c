"""Rows that were taught before, on synthetic data."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from synthetic import answers, close_to, coloured_images, scored_features

from everlearn import EverlearnError, Learner

INPUTS, SCORES = scored_features(40)


def sizes(learner):
    return [lesson["n"] for lesson in learner.info()["lessons"]]


@settings(max_examples=8)
@given(st.sets(st.integers(1, 39), min_size=1, max_size=3), st.randoms())
def test_a_growing_sheet_in_any_order_equals_its_last_state(ends, random):
    learner = Learner()
    for end in [*sorted(ends), 40]:
        rows = random.sample(range(end), end)
        learner.learn(INPUTS[rows], SCORES[rows])
    assert sizes(learner) == np.diff([0, *sorted(ends), 40]).tolist()
    joint = Learner().learn(INPUTS, SCORES)
    assert answers(learner, INPUTS[:5]) == [close_to(a, 1e-3) for a in answers(joint, INPUTS[:5])]


@pytest.mark.parametrize("method", ["keep", "magr"])
def test_a_saved_model_leaves_them_out_and_says_how_many_unless_told_to_repeat(
    method, tmp_path, caplog
):
    Learner("score", method).learn(INPUTS[:20], SCORES[:20]).save(tmp_path)
    assert sizes(Learner.load(tmp_path).learn(INPUTS[:23], SCORES[:23])) == [20, 3]
    assert "left out 20 of 23 rows as already taught" in caplog.text
    assert sizes(Learner.load(tmp_path).learn(INPUTS[:23], SCORES[:23], repeat=True)) == [20, 23]


def test_a_lesson_with_nothing_new_is_refused_until_its_rows_are_forgotten():
    learner = Learner().learn(INPUTS[:20], SCORES[:20]).learn(INPUTS[20:], SCORES[20:])
    with pytest.raises(EverlearnError, match="already taught"):
        learner.learn(INPUTS[10:30], SCORES[10:30])
    assert sizes(learner.forget("lesson-1").learn(INPUTS[10:30], SCORES[10:30])) == [20, 10]


def test_the_same_picture_with_a_new_label_is_named(vit, caplog):
    pictures, labels = coloured_images(["red", "green"])
    learner = Learner(method="ncm", encoder=vit).learn(pictures, labels)
    labels[2] = "green"
    assert sizes(learner.learn(pictures, labels)) == [8, 1]
    assert "item 2: the same input came before with another label" in caplog.text


def test_evaluate_and_merge_say_when_their_data_was_taught(caplog):
    learner = Learner().learn(INPUTS[:20], SCORES[:20])
    learner.evaluate(INPUTS[20:], SCORES[20:])
    learner.predict(INPUTS)
    assert not caplog.messages
    learner.evaluate(INPUTS[15:], SCORES[15:])
    assert "was taught 5 of these 25 samples" in caplog.text
    learner.merge(Learner().learn(INPUTS[17:], SCORES[17:]))
    assert "model 2 shares 3 samples" in caplog.text


def test_in_a_table_of_ticks_equal_rows_are_other_people_unless_a_whole_lesson_returns(caplog):
    ticks = np.random.default_rng(0).integers(0, 2, (150, 3)).astype(float)
    grades = np.random.default_rng(1).integers(0, 3, 150).astype(float)
    learner = Learner().learn(ticks[:50], grades[:50]).learn(ticks[50:100], grades[50:100])
    assert not caplog.messages
    assert sizes(learner.learn(ticks, grades)) == [50, 50, 50]
