"""Merging the same sites month after month, on synthetic data."""

from copy import deepcopy

import numpy as np
import pytest
from synthetic import assert_same_answers, rows_where, together, visits, write_visits

from everlearn import EverlearnError, Learner

MONTHS, PROBE = [visits(24, seed) for seed in range(5)], visits(6, seed=9)["x"]


def site(name, *lessons, **options):
    learner = Learner(options=options)
    for lesson in lessons:
        learner.learn(lesson, site=name)
    return learner


def assert_taught(learner, *lessons):
    assert sum(row["n"] for row in learner.info()["lessons"]) == sum(
        len(each["x"]) for each in lessons
    )
    options = {"separate": learner.info()["options"]["separate"]}
    assert_same_answers(learner, Learner(options=options).learn(together(*lessons)), PROBE)


@pytest.mark.parametrize("grain", ["lesson", "sample"])
def test_next_months_model_adds_only_its_new_lessons(grain):
    north, south = site("n", MONTHS[0], separate=grain), site("s", MONTHS[1], separate=grain)
    hub = deepcopy(north).merge(south)
    hub.merge(north.learn(MONTHS[2]), south.learn(MONTHS[3]))
    hub.merge(south, north.learn(MONTHS[4]))
    assert_taught(hub, *MONTHS)
    merges = [entry["samples"] for entry in hub.info()["log"] if entry["action"] == "merge"]
    assert merges == [24, 48, 24]


def test_a_forgotten_or_undone_lesson_goes_at_the_next_merge_and_an_old_copy_cannot_restore_it(
    everlearn, tmp_path, caplog
):
    north = site("north", *MONTHS[:2]).learn(MONTHS[2])
    north.save(tmp_path / "north")
    hub = site("south", MONTHS[3]).merge(north)
    everlearn("undo", tmp_path / "north")
    hub.merge(Learner.load(tmp_path / "north").forget("lesson-1"))
    assert_taught(hub, MONTHS[1], MONTHS[3])
    assert_taught(hub.merge(north), MONTHS[1], MONTHS[3])
    assert "model 2 holds 48 samples that another of these models has withdrawn" in caplog.text
    assert_taught(hub.merge(north, repeat=True), MONTHS[1], MONTHS[3], *MONTHS[:3])


def test_totals_that_one_copy_has_added_to_are_taken_and_two_such_copies_are_refused():
    north, few = site("north", MONTHS[0]), [rows_where(month, slice(3)) for month in MONTHS]
    hub = deepcopy(north).merge(site("south", MONTHS[1]))
    assert_taught(hub.merge(north.learn(few[2])), *MONTHS[:2], few[2])
    with pytest.raises(EverlearnError, match="each site's latest model"):
        hub.learn(few[3]).merge(north.learn(few[4]))


def test_the_same_data_taught_twice_is_still_refused():
    with pytest.raises(EverlearnError, match="would count twice"):
        site("north", MONTHS[0]).merge(site("south", MONTHS[0]))


def test_sites_with_the_same_subject_numbers_are_told_apart(everlearn, tmp_path):
    for name, month in zip(("north", "south"), MONTHS, strict=False):
        table = write_visits(tmp_path / f"{name}.csv", month)
        everlearn("learn", tmp_path / name, table, "--set=separate=subject", "--site", name)
    hub = tmp_path / "hub"
    everlearn("merge", hub, tmp_path / "north", tmp_path / "south")
    assert (
        "north, south. To say which, pass --site"
        in everlearn("forget", hub, "--subject=person-1", status=2).err
    )
    everlearn("forget", hub, "--subject=person-1", "--site=south")
    assert_taught(
        Learner.load(hub), MONTHS[0], rows_where(MONTHS[1], MONTHS[1]["subject"] != "person-1")
    )
    assert "lesson-1 (2)  south" in everlearn("info", hub).out


def test_unnamed_sites_differ_and_copies_that_share_a_name_are_pointed_out(caplog):
    first, second = (site(None, month, separate="subject") for month in MONTHS[:2])
    with pytest.raises(EverlearnError, match="several sites"):
        deepcopy(first).merge(second).forget(subject="person-1")
    deepcopy(first).learn(MONTHS[2]).merge(deepcopy(first).learn(MONTHS[3], site="east"))
    assert not caplog.messages
    deepcopy(first).learn(MONTHS[2]).merge(first.learn(MONTHS[3]))
    assert "its own site" in caplog.text


def test_a_subject_who_was_withdrawn_at_the_hub_stays_out_of_the_sites_new_lessons():
    north = site("north", MONTHS[0], separate="sample")
    hub = deepcopy(north).forget(subject="person-1").merge(north.learn(MONTHS[1]))
    assert_taught(hub, *(rows_where(month, month["subject"] != "person-1") for month in MONTHS[:2]))


@pytest.mark.parametrize("grain", ["lesson", "sample"])
@pytest.mark.parametrize("grades", [False, True])
def test_features_and_scores_are_matched_by_name(grain, grades, tmp_path, caplog):
    def table(name, data, columns=("speed", "angle", "reach"), scores=("Form", "Depth")):
        inputs, given = data["x"].copy(), {"Form": data["score"], "Depth": 9 - data["score"] / 20}
        given["Depth"][::2] = np.nan
        if grain != "lesson":  # sums fill a gap for good, with the mean of its lesson
            inputs[::6, 0] = np.nan
        named = {"x": inputs.round() if grades else inputs} | {key: given[key] for key in scores}
        return write_visits(tmp_path / name, named, columns), scores

    def taught(path, scores):
        return Learner(options={"separate": grain}).learn(path, target_column=scores)

    other = table("b.csv", MONTHS[1], ("reach", "speed", "angle"), ("Depth", "Form"))
    merged = taught(*table("a.csv", MONTHS[0])).merge(taught(*other))
    whole = taught(*table("all.csv", together(*MONTHS[:2])))
    assert_same_answers(merged, whole, PROBE)
    assert merged.info()["score_ranges"] == whole.info()["score_ranges"]
    with pytest.raises(EverlearnError, match="already taught"):
        merged.learn(other[0])


def test_a_table_and_its_array_give_the_same_model(tmp_path):
    bare = {"x": MONTHS[0]["x"], "score": MONTHS[0]["score"]}
    assert_same_answers(
        Learner().learn(write_visits(tmp_path / "a.csv", bare)), Learner().learn(bare), PROBE, 1e-9
    )


def test_a_column_that_one_site_lacks_is_named(tmp_path):
    first, second = (
        Learner().learn(write_visits(tmp_path / "a.csv", MONTHS[0], ("speed", name)))
        for name in ("angle", "reach")
    )
    with pytest.raises(EverlearnError, match='only one has "angle"'):
        first.merge(second)
