"""Editing a table that is remembered as sums, with no option set. All is synthetic."""

from copy import deepcopy

import numpy as np
import pytest
from synthetic import assert_same_answers, files_of, rows_where, together, visits, write_visits

from everlearn import EverlearnError, Learner

PROBE = visits(6, seed=9)["x"]


@pytest.fixture(params=["measurements", "grades"])
def weeks(request):
    """Grades are too few for their rows to have hashes, so only their ids tell them apart."""
    lessons = [visits(32, seed) for seed in range(3)]
    if request.param == "grades":
        return [lesson | {"x": lesson["x"].round()} for lesson in lessons]
    return lessons


def assert_taught(learner, data):
    assert sum(row["n"] for row in learner.info()["lessons"]) == len(data["x"])
    assert_same_answers(learner, Learner().learn(data), PROBE)


def mistyped(data, key):
    values = data[key].copy()
    values[3] += 2
    return data | {key: values}


def test_a_growing_sheet_is_recognised_by_its_ids_in_any_order(weeks):
    whole = together(*weeks[:2])
    learner = Learner().learn(weeks[0]).learn(rows_where(whole, whole["score"].argsort()))
    assert_taught(learner, whole)
    assert learner.info()["held_out"]["n"] == 64  # all were at hand, and so were tested


@pytest.mark.parametrize("newest_first", [False, True])
def test_without_ids_whole_lessons_are_recognised(newest_first, weeks):
    lessons = [{"x": week["x"], "score": week["score"]} for week in weeks]
    lessons.insert(2, rows_where(lessons[2], slice(2)))
    lessons[3], learner = rows_where(lessons[3], slice(2, None)), Learner()
    for count in range(1, 5):
        learner.learn(together(*lessons[:count][:: -1 if newest_first else 1]))
    assert_taught(learner, together(*lessons))
    with pytest.raises(EverlearnError, match="replace="):
        learner.learn(mistyped(together(*lessons), "score"))


@pytest.mark.parametrize("key", ["score", "x"])
def test_a_changed_row_stops_the_lesson_and_replace_mends_it(key, weeks, everlearn, tmp_path):
    model, whole = tmp_path / "model", together(*weeks)
    everlearn(
        "learn", model, write_visits(tmp_path / "a.csv", mistyped(weeks[0], key)), "--name=May"
    )
    everlearn("learn", model, write_visits(tmp_path / "b.csv", weeks[1]))
    before, sheet = files_of(model), write_visits(tmp_path / "c.csv", whole)
    assert "--replace May" in everlearn("learn", model, sheet, status=2).err
    assert files_of(model) == before
    everlearn("learn", model, sheet, "--replace", "May")
    assert_taught(Learner.load(model), whole)
    assert [row["name"] for row in Learner.load(model).info()["lessons"]] == ["lesson-2", "May"]


def test_lessons_that_were_added_together_are_replaced_together(weeks):
    few = rows_where(weeks[1], slice(4))
    learner = Learner().learn(mistyped(weeks[0], "score")).learn(few)
    with pytest.raises(EverlearnError, match="must have the rows of them all"):
        learner.learn(weeks[0], replace="lesson-1")
    assert_taught(
        learner.learn(together(weeks[0], few), replace="lesson-1"), together(weeks[0], few)
    )


def test_ids_that_start_again_in_each_sheet_are_new_rows():
    first, second = (visits(32, seed) | {"id": np.arange(32)} for seed in range(2))
    assert_taught(Learner().learn(first).learn(second), together(first, second))


@pytest.mark.parametrize("shown", ["their rows", "the whole sheet"])
def test_a_person_is_withdrawn_by_showing_their_rows_and_stays_out(
    shown, weeks, everlearn, tmp_path
):
    model, whole = tmp_path / "model", together(*weeks[:2])
    for week in weeks[:2]:
        everlearn("learn", model, write_visits(tmp_path / "a.csv", week))
    old_copy, is_theirs = Learner.load(model), whole["subject"] == "person-1"
    table = write_visits(tmp_path / "b.csv", rows_where(whole, is_theirs | (shown != "their rows")))
    flags = [] if shown == "their rows" else ["--subject=person-1"]
    assert "Withdrew 8 samples" in everlearn("forget", model, "--rows", table, *flags).out
    assert_taught(Learner.load(model), rows_where(whole, ~is_theirs))
    assert_taught(deepcopy(old_copy).merge(Learner.load(model)), rows_where(whole, ~is_theirs))
    every = together(*weeks)
    assert_taught(
        Learner.load(model).learn(every), rows_where(every, every["subject"] != "person-1")
    )
    with pytest.raises(EverlearnError, match="withdraw them there too"):
        Learner.load(model).merge(old_copy.learn(weeks[2]))


def test_without_ids_a_person_is_withdrawn_from_the_whole_sheet(weeks):
    first, second = ({key: week[key] for key in week if key != "id"} for week in weeks[:2])
    learner, whole = (
        Learner().learn(first).forget(rows=first, subject="person-1"),
        together(first, second),
    )
    assert_taught(learner.learn(whole), rows_where(whole, whole["subject"] != "person-1"))


def test_rows_that_were_not_taught_so_are_not_subtracted():
    learner = Learner().learn(data := visits(32))
    before = learner.info()
    for rows, reason in (
        (visits(2, seed=1), "does not know this row"),
        (mistyped(data, "score"), "not as it was taught"),
    ):
        with pytest.raises(EverlearnError, match=reason):
            learner.forget(rows=rows_where(rows, slice(5)))
    assert learner.info() == before
    once = learner.forget(rows=rows_where(data, slice(2))).info()
    assert learner.forget(rows=rows_where(data, slice(2))).info() == once


def test_a_withdrawn_rows_extreme_score_does_not_stay_as_the_range():
    data = visits(32)
    data["score"][0] = 123.456
    assert (
        123.456
        not in Learner().learn(data).forget(rows=rows_where(data, [0])).info()["score_range"]
    )


def test_what_a_withdrawal_leaves_too_small_joins_the_totals(tmp_path):
    first, second = visits(32), visits(11, seed=1)
    learner = Learner().learn(first).learn(second).forget(rows=rows_where(second, slice(3)))
    learner.save(tmp_path)
    assert learner.info()["remembered"]["added_lessons"] == 2
    assert_taught(learner, together(first, rows_where(second, slice(3, None))))


def test_a_later_sheet_inherits_a_forgotten_lesson_whole(weeks):
    whole = together(*weeks[:2])
    assert_taught(Learner().learn(weeks[0]).learn(whole).forget("lesson-1"), whole)


def test_rows_with_gaps_and_missing_scores_can_be_subtracted_too():
    data = visits(60)
    data["score"] = np.column_stack([data["score"], 100 - data["score"]])
    data["x"][1, 0], data["score"][9, 1] = np.nan, np.nan
    is_theirs = data["subject"] == "person-1"
    learner = Learner().learn(data).forget(rows=rows_where(data, is_theirs))
    assert_same_answers(learner, Learner().learn(rows_where(data, ~is_theirs)), PROBE, 0.2)


def test_a_model_that_keeps_rows_merges_with_one_that_does_not(weeks):
    sums, rows = Learner().learn(weeks[0]), Learner(options={"separate": "sample"}).learn(weeks[1])
    hub = deepcopy(sums).merge(rows)
    assert_taught(hub.merge(rows), together(*weeks[:2]))
    assert hub.info()["remembered"] == {"summed_samples": 64}
    assert rows.merge(sums).info()["remembered"] == {"samples": 32, "summed_samples": 32}
