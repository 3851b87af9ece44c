"""Whose sample each row is, where nobody has said. All data is synthetic."""

import numpy as np
import pandas as pd
import pytest
from synthetic import write_table

from everlearn import EverlearnError, Learner, benchmark


def patients(people=25, visits=6, seed=0, width=8):
    """Each has features and a score of their own, which have nothing to do with each other."""
    random = np.random.default_rng(seed)
    who = np.arange(people * visits) % people
    features = random.normal(size=(people, width))[who] + random.normal(0, 0.1, (len(who), width))
    scores = random.normal(50, 10, people)[who] + random.normal(size=len(who))
    return pd.DataFrame(features).add_prefix("f").assign(score=scores), who + 100 * seed


def codes(learner, *data, **settings):
    return [finding.code for finding in learner.check(*data, **settings)["findings"]]


@pytest.mark.parametrize("name", ["patient", "Participant", "athlete_id", "PatientID", "Subj No."])
def test_a_column_that_names_people_is_the_subject(name, caplog):
    table, who = patients()
    learner = Learner().learn(table.assign(**{name: who}))
    assert "is taken as the subject" in caplog.text
    assert (
        learner.info()["held_out"] == Learner().learn(table.assign(subject=who)).info()["held_out"]
    )
    assert learner.info()["held_out"]["verdict"] == "no better than guessing"
    later, others = patients(seed=1)
    assert "subject-found" not in codes(learner, later.assign(**{name: others}))


def test_a_found_subject_can_withdraw():
    table, who = patients()
    learner = Learner(options={"separate": "sample"}).learn(table.assign(patient=who))
    assert learner.forget(subject=3).info()["lessons"][0]["n"] == len(table) - 6


@pytest.mark.parametrize("values", [np.arange(150) % 2, np.arange(150) % 7 + 0.5])
def test_a_column_that_tells_patients_from_controls_stays_a_feature(values):
    assert "patient" in Learner().learn(patients()[0].assign(patient=values)).info()["columns"]


def test_two_columns_of_people_are_asked_about_unless_they_agree():
    table, who = patients()
    agreeing = table.assign(patient_name=[f"person {n}" for n in who], patient_id=who)
    assert Learner().learn(agreeing).info()["subject_column"] == "patient_id"
    table = table.assign(patient_id=who, athlete_id=who % 7)
    with pytest.raises(EverlearnError, match=r"(?s)unclear-subject.*subject_column='athlete_id'"):
        Learner().learn(table)
    assert Learner().learn(table, subject_column="patient_id").info()["held_out"]["by"] == "subject"
    assert Learner().learn(table, accept="unclear-subject").info()["held_out"]["by"] == "sample"


@pytest.mark.parametrize("separate", ["lesson", "sample"])
@pytest.mark.parametrize("visits", [4, 25])
def test_near_twins_are_held_out_together(separate, visits):
    (table, _), (new, _) = patients(visits=visits, width=30), patients(100, 1, seed=1, width=30)
    learner = Learner(options={"separate": separate}).learn(table)
    own, tested = learner.info()["held_out"], learner.evaluate(new)
    assert own["subjects"] == pytest.approx(25, abs=4)
    assert own["mae"] > 0.6 * tested["mae"]
    assert tested["coverage"] > 0.75


@pytest.mark.parametrize("width", [1, 3, 30])
def test_an_even_scatter_and_small_tight_classes_have_no_twins(width):
    random, labels = np.random.default_rng(width), np.repeat([*"abcdef"], 9)
    scatter = Learner(options={"separate": "sample"}).learn(
        random.normal(size=(90, width)), random.random(90)
    )
    assert scatter.info()["held_out"]["subjects"] > 80
    clusters = np.repeat(10 * np.eye(6), 9, axis=0) + random.normal(0, 0.1, (54, 6))
    classes = Learner(options={"separate": "sample"}).learn(clusters, labels)
    assert classes.info()["held_out"]["accuracy"] == 1


def test_twins_in_different_lessons_are_found_in_any_order():
    table, options = patients(visits=4, width=30)[0], {"separate": "sample"}
    first, second = table[:50], table[50:]
    forth, back = (
        Learner(options=options).learn(a).learn(b).info()["held_out"]
        for a, b in ((first, second), (second, first))
    )
    assert forth["subjects"] == back["subjects"] == 25
    assert forth["mae"] == pytest.approx(back["mae"])


def test_clips_of_one_recording_share_a_subject(tmp_path, caplog):
    random = np.random.default_rng(0)
    for number in range(6):
        np.save(tmp_path / f"{number}.npy", random.normal(size=(100, 3)))
    clips = [(f"{n}.npy", 20 * k, 20 * k + 20, random.random()) for k in range(5) for n in range(6)]
    header = ["path", "start", "end", "score"]
    learner = Learner().learn(write_table(tmp_path / "clips.csv", header, clips[:24]))
    assert learner.info()["held_out"]["subjects"] == 6
    learner.evaluate(write_table(tmp_path / "test.csv", header, clips[24:]))
    assert "6 of these 6 samples are of subjects that the model was taught" in caplog.text


@pytest.mark.parametrize("method", ["keep", "magr"])
def test_evaluate_says_when_test_subjects_were_taught(method, caplog, tmp_path):
    table, who = patients(visits=3)
    table = table.assign(patient=who)
    Learner("score", method).learn(table[:40][who[:40] < 20]).save(tmp_path / "model")
    learner = Learner.load(tmp_path / "model")
    caplog.clear()
    learner.evaluate(table[who >= 20])
    assert not caplog.messages
    learner.evaluate(table[50:])
    assert "20 of these 25 samples are of subjects that the model was taught" in caplog.text


def test_bench_says_when_test_subjects_were_taught(caplog, tmp_path):
    table, who = patients(visits=4)
    table = table.assign(patient=who)
    table[:75].to_csv(tmp_path / "train.csv", index=False)
    table[75:].to_csv(tmp_path / "test.csv", index=False)
    files = tmp_path / "train.csv", tmp_path / "test.csv"
    benchmark(
        *files,
        scenario="grade",
        methods=["keep"],
        seeds=1,
        out=tmp_path / "run",
        options={"shots": 5},
    )
    assert "25 test inputs of subjects in the training data" in caplog.text
