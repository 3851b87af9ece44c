"""Every change but a withdrawal can be taken back, and no change is made on a guess."""

from copy import deepcopy

import numpy as np
import pytest
from synthetic import answers, files_of, visits, write_visits

from everlearn import EverlearnError, Learner

PROBE = visits(6, seed=9)["x"]


def graded(seed):
    data = visits(24, seed)
    data["label"] = np.array(["mild", "moderate", "severe"])[
        np.digitize(data.pop("score"), [33, 66])
    ]
    return data


def taught(*seeds, site="north"):
    learner = Learner(options={"separate": "sample"})
    for seed in seeds:
        learner.learn(graded(seed), site=site)
    return learner


def as_seen(learner):
    info = learner.info()
    del info["state"]
    return info, answers(learner, PROBE)


CHANGES = {
    "lesson": lambda learner: learner.learn(graded(2)),
    "rename": lambda learner: learner.rename("severe", "bad"),
    "join": lambda learner: learner.rename("severe", "mild"),
    "correction": lambda learner: learner.correct({"visit-0-1": "other"}),
    "merge": lambda learner: learner.merge(taught(3, site="south")),
}
WITHDRAWALS = {
    "lesson": lambda learner: learner.forget("lesson-1"),
    "subject": lambda learner: learner.forget(subject="person-1"),
    "id": lambda learner: learner.forget(id="visit-0-1"),
    "class": lambda learner: learner.forget(label="mild"),
    "merge": lambda learner: learner.merge(deepcopy(learner).forget(subject="person-1")),
}
NO_CHANGES = {
    "the same label": lambda learner: learner.correct({"visit-0-1": graded(0)["label"][1]}),
    "no corrections": lambda learner: learner.correct({}),
    "its own copy": lambda learner: learner.merge(deepcopy(learner)),
    "no subjects": lambda learner: learner.forget("lesson-1", subject=[]),
    "no ids": lambda learner: learner.forget("lesson-1", id=np.array([])),
    "an empty generator": lambda learner: learner.forget("lesson-1", subject=iter(())),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_is_undone_in_memory_and_in_the_folder(change, everlearn, tmp_path):
    before = as_seen(learner := taught(0, 1))
    CHANGES[change](learner).save(tmp_path)
    assert as_seen(learner) != before
    assert as_seen(learner.undo()) == before
    everlearn("undo", tmp_path)
    assert as_seen(Learner.load(tmp_path)) == before


@pytest.mark.parametrize("change", WITHDRAWALS)
def test_a_withdrawal_leaves_no_earlier_state(change, tmp_path):
    WITHDRAWALS[change](taught(0, 1)).save(tmp_path)
    with pytest.raises(EverlearnError, match="a withdrawal cannot"):
        Learner.load(tmp_path).undo()


@pytest.mark.parametrize("change", NO_CHANGES)
def test_a_change_that_changes_nothing_leaves_no_trace(change, tmp_path):
    taught(0, 1).save(tmp_path)
    before = files_of(tmp_path)
    NO_CHANGES[change](Learner.load(tmp_path)).save(tmp_path)
    assert files_of(tmp_path) == before
    assert len(Learner.load(tmp_path).undo().info()["lessons"]) == 1


@pytest.mark.parametrize("way", ["command", "python"])
def test_undoing_the_first_lesson_frees_the_folder_for_any_model(way, everlearn, tmp_path):
    taught(0).save(model := tmp_path / "model")
    if way == "command":
        assert "free for a new model" in everlearn("undo", model).out
    else:
        Learner.load(model).undo().save(model)
    assert files_of(model).keys() <= {".lock"}
    everlearn("learn", model, write_visits(tmp_path / "scores.csv", visits(24)))
    assert Learner.load(model).info()["task"] == "score"


def test_a_default_name_is_never_used_twice():
    learner = taught(0, 1).undo().learn(graded(2)).forget("lesson-3").learn(graded(3))
    assert [row["name"] for row in learner.info()["lessons"]] == ["lesson-1", "lesson-4"]


@pytest.mark.parametrize("removal", [Learner.undo, lambda copy: copy.forget("lesson-2")])
def test_a_copy_cannot_take_a_sites_own_lesson(removal):
    before = as_seen(north := taught(0, 1))
    copy = removal(deepcopy(north))
    plan = north.check_merge(copy)
    assert (plan["changes"], plan["removes"]) == (False, [])
    assert 'has undone or forgotten "lesson-2"' in plan["warnings"][0]
    assert as_seen(north.merge(copy)) == before


@pytest.mark.parametrize("removal", [Learner.undo, lambda hub: hub.forget("lesson-1 (2)")])
def test_taking_a_merge_back_does_not_reach_the_lessons_own_site(removal):
    south = taught(1, site="south")
    hub = removal(taught(0).merge(south))
    assert [row["site"] for row in south.merge(hub).info()["lessons"]] == ["south", "north"]


def test_a_merge_says_what_it_will_add_and_remove(everlearn, tmp_path):
    south = taught(1, site="south")
    taught(0).merge(south).save(tmp_path / "hub")
    south.forget(subject="person-1").learn(graded(2), name="May")
    south.save(tmp_path / "south")
    folders = [tmp_path / name for name in ("out", "hub", "south")]
    said = everlearn("merge", *folders, "--check").out
    assert 'adds 21 samples (21 of "May" from south)' in said
    assert 'removes 3 samples (3 of "lesson-1 (2)" from south)' in said
    assert not folders[0].exists()
    assert said.splitlines()[0] in everlearn("merge", *folders).out
    assert Learner.load(folders[0]).info()["log"][-1]["removed"] == 3
