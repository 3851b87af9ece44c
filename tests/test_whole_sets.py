"""Answering for each repetition of a set, and telling whether a person has changed. Synthetic."""

import csv
import math

import numpy as np
import pandas as pd
import pytest
from bodies import course, cycles, filmed, sensed, squatting
from scipy import stats
from synthetic import scored_features, write_table

from everlearn import EverlearnError, Learner, repetitions

DEGREES = np.linspace(40, 110, 30)


def clips(depths=None):
    return [
        squatting(cycles(1, 36 + seed % 9) if depths is None else depths, degrees, seed=seed)
        for seed, degrees in enumerate(DEGREES)
    ]


def whole_set(*degrees, seed=0):
    depths, _ = course(50, *(each / 90 * cycles(1) for each in degrees), 70)
    return squatting(depths, seed=seed)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    Learner().learn(clips(), DEGREES).save(folder := tmp_path_factory.mktemp("squats"))
    return folder


def test_each_repetition_gets_its_answer_and_the_set_is_summed_up(model, everlearn, tmp_path):
    np.save(path := tmp_path / "set.npy", whole_set(100, 90, 60))
    outcome = everlearn("predict", model, path, "--repetitions")
    rows = list(csv.DictReader(outcome.out.splitlines()))
    assert [*rows[0]][:4] == ["input", "score", "low", "high"]
    for row, degrees in zip(rows, (100, 90, 60), strict=True):
        assert float(row["score"]) == pytest.approx(degrees, abs=5)
        assert float(row["left_knee_range"]) == pytest.approx(degrees, abs=4)
        assert float(row["duration"]) == float(row["end"]) - float(row["start"])
    mean = np.mean([float(row["score"]) for row in rows])
    assert "set.npy: 3 repetitions" in outcome.err
    assert f"The mean score is {mean:.3g}" in outcome.err
    assert "in number 3 to" in outcome.err
    assert "warning" not in outcome.err


def test_a_set_of_labels_is_summed_up_and_one_at_rest_has_no_row(everlearn, tmp_path):
    Learner().learn(clips(), np.where(DEGREES > 75, "deep", "shallow")).save(tmp_path / "model")
    np.save(moving := tmp_path / "set.npy", whole_set(100, 100, 50))
    np.save(rest := tmp_path / "rest.npy", whole_set())
    outcome = everlearn("predict", tmp_path / "model", moving, rest, moving, "--repetitions")
    assert outcome.err.count('2 "deep", 1 "shallow"') == 2
    assert "rest.npy: no repetition was found" in outcome.err
    assert len(everlearn("predict", tmp_path / "model", rest, "--repetitions").out.split()) == 1


def test_a_model_of_single_repetitions_says_when_it_is_given_a_set(model, everlearn, tmp_path):
    np.save(several := tmp_path / "set.npy", whole_set(90, 90, 90))
    np.save(single := tmp_path / "one.npy", whole_set(90))
    said = everlearn("predict", model, several).err
    assert "it is a whole set" in said
    assert "--repetitions" in said
    assert "warning" not in everlearn("predict", model, single).err


def test_a_model_of_whole_sets_takes_longer_ones_and_doubts_single_repetitions(caplog):
    learner = Learner().learn(clips(cycles(4)), DEGREES)
    learner.predict([squatting(cycles(12))])
    assert "whole set" not in caplog.text
    learner.predict_rows([squatting(cycles(4))], repetitions=True)
    assert "was taught whole sets" in caplog.text


def test_the_taught_clips_settle_where_a_repetition_begins(model):
    from_the_bottom = Learner().learn(clips(1 - cycles(1)), DEGREES)
    joints = whole_set(80, 80, 80, 80)
    starts = [
        [each.start for each in repetitions(joints, model=m)] for m in (model, from_the_bottom)
    ]
    assert starts[0] == pytest.approx([50, 90, 130, 170], abs=5)
    assert starts[1] == pytest.approx([70, 110, 150], abs=5)
    with pytest.raises(EverlearnError, match="has no repetitions"):
        repetitions(joints, model=Learner().learn(scored_features(10)))


def test_a_model_never_joins_repetitions_into_clips_far_longer_than_it_was_taught(real_data):
    folder = real_data / "repetitions/prmd"
    marks = pd.read_csv(folder / "truth.csv").query(
        "exercise in ('shoulder_abduction', 'deep_squat')"
    )
    marks = marks.assign(path=[str(folder / each) for each in marks.path])
    asked, _, *others = marks.path.unique()
    taught = marks[marks.path.isin(others)]
    scores = np.where(taught.label == "correct", 9.0, 4.0)
    learner = Learner().learn(taught[["path", "start", "end", "subject"]], scores)
    assert len(learner.predict_rows(asked, repetitions=True)) == 3


def test_a_motionless_input_is_flagged_and_gets_the_lowest_score(model, caplog, tmp_path):
    learner, still = Learner.load(model), squatting(np.full(60, 0.9))
    (answer,) = learner.predict([still])
    assert (answer.score, answer.unfamiliar) == (40, True)
    assert answer.low <= 40 < 110 <= answer.high
    assert "shows no movement" in caplog.text
    assert learner.explain([still])[0]["score"] == 40
    learner.export(tmp_path / "handed-on")
    assert Learner.load(tmp_path / "handed-on").predict([still]) == [answer]


def test_so_is_a_sensor_at_rest_and_a_frozen_video(shallow_vit):
    sizes = np.linspace(0.5, 1, 12)
    sensors = Learner().learn([sensed(size * cycles(1)) for size in sizes], [*"ab"] * 6)
    (answer,) = sensors.predict([sensed(np.zeros(40))])
    assert answer.unfamiliar
    assert answer.confidence == 0.5
    assert sensors.probabilities([sensed(np.zeros(40))]).tolist() == [[0.5, 0.5]]
    videos = Learner(encoder=shallow_vit, options={"frames": 4})
    videos.learn(np.stack([filmed(cycles(1, 12), size) for size in sizes]), sizes)
    (answer,) = videos.predict([filmed(np.ones(12))])
    assert (answer.score, answer.unfamiliar) == (0.5, True)


def test_stillness_that_was_taught_is_answered_for_even_from_a_later_lesson():
    learner = Learner().learn(clips(), DEGREES)
    learner.learn(clips(np.ones(40)), DEGREES, name="wall sit")
    held = [squatting(np.ones(40), 100, seed=99)]
    assert learner.predict(held)[0].score == pytest.approx(100, abs=3)
    assert learner.forget("wall sit").predict(held)[0].score == 40


def visits(folder, *rows):
    """Each row has a subject, an exercise, a month, and the degrees of its set's repetitions."""
    for number, row in enumerate(rows):
        np.save(folder / f"{number}.npy", whole_set(*row[3], seed=number))
    cells = [(f"{n}.npy", who, what, f"2026-{m:02}-15") for n, (who, what, m, _) in enumerate(rows)]
    return write_table(folder / "visits.csv", ["path", "subject", "domain", "date"], cells)


def test_each_person_is_followed_per_exercise_and_told_a_change_from_noise(
    model, everlearn, tmp_path
):
    table = visits(
        tmp_path,
        ("anna", "squat", 1, (60, 66, 56, 62)),
        ("anna", "lunge", 1, (80, 90, 70, 85)),
        ("Anna", "squat", 2, (95, 90, 100, 93)),
        ("anna", "lunge", 2, (88, 75, 92, 80)),
    )
    learner = Learner.load(model)
    squat, lunge = learner.changes(table, repetitions=True)
    assert (squat["domain"], squat["is_real"], lunge["is_real"]) == ("squat", True, False)
    rows = learner.predict_rows([tmp_path / "0.npy", tmp_path / "2.npy"], repetitions=True)
    before, after = np.reshape([row["score"] for row in rows], (2, 4))
    students = stats.ttest_ind(after, before).confidence_interval(0.95)
    widening = math.sqrt((1 / 4 + 1 / 4 + 0.4) / (1 / 4 + 1 / 4))
    assert squat["change"] == pytest.approx(np.mean(students))
    assert squat["smallest_change"] == pytest.approx(widening * np.ptp(students) / 2)
    everlearn("report", model, "--data", table, "--repetitions", "--output", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert page.index("anna: squat") < page.index(f"{squat['smallest_change']:.3g}")
    assert page.count("8 recordings, from 2026-01-15") == 2
    assert "within the noise" in page


def test_with_one_recording_a_visit_it_says_that_it_cannot_tell(model, tmp_path):
    table = visits(tmp_path, *(("ben", "squat", month, [30 * month]) for month in (1, 2, 3)))
    learner = Learner.load(model)
    found = [(c["from"][:7], c["to"][:7], c["is_real"]) for c in learner.changes(table)]
    months = ("2026-01", "2026-02"), ("2026-02", "2026-03"), ("2026-01", "2026-03")
    assert found == [(*pair, None) for pair in months]
    learner.report(tmp_path / "page.html", table)
    assert "With one recording a visit" in (tmp_path / "page.html").read_text()
