import hashlib
import json
import os
import runpy
import signal
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from synthetic import answers, files_of, labelled_features, scored_features

from everlearn import EverlearnError, Learner
from everlearn.store.folder import exclusive
from everlearn.store.manifest import read_manifest

LESSONS = [scored_features(10, seed=seed) for seed in range(8)]
INPUTS = LESSONS[0][0]


@pytest.fixture
def model(tmp_path):
    Learner().learn(LESSONS[0]).learn(LESSONS[1]).save(tmp_path / "model")
    return tmp_path / "model"


def names(learner):
    return [lesson["name"] for lesson in learner.info()["lessons"]]


def test_commands_killed_at_random_moments_lose_nothing(in_child, tmp_path):
    stress = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "kills.py"))["stress"]
    outcomes = in_child(lambda: stress(tmp_path, 12, signal.SIGKILL))
    assert outcomes["old"] + outcomes["new"] == 12


@pytest.mark.parametrize("step", range(10))
def test_ctrl_c_at_each_step_of_a_save_leaves_a_whole_and_tidy_model(step, model, monkeypatch):
    old, new, steps = Learner.load(model), Learner.load(model).learn(LESSONS[2]), iter(range(99))

    def fsync(_):
        if next(steps) == step:
            raise KeyboardInterrupt

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(KeyboardInterrupt):
        new.save(model)
    assert answers(Learner.load(model), INPUTS) == answers(old if step < 7 else new, INPUTS)
    assert {path.name for path in model.glob("state-*")} == read_manifest(model).files.keys()


def test_a_read_only_model_predicts_and_refuses_lessons(model, in_child):
    def use():
        os.chdir(model)
        learner = Learner.load(".").learn([[1.0] * 6], [1.0])
        learner.predict([[1.0] * 6])
        if os.geteuid() == 0:  # who may write anywhere
            os.seteuid(65534)
        with pytest.raises(EverlearnError) as refusal:
            learner.save(".")
        return len(Learner.load(".").predict([[1.0] * 6])), str(refusal.value)

    before = files_of(model)
    for path in (*model.iterdir(), model):
        path.chmod(0o555)
    outcome = in_child(use)
    model.chmod(0o755)
    assert outcome == (1, ". cannot be written: Permission denied.")
    assert files_of(model) == before


def test_predicting_needs_no_lock_and_always_meets_a_whole_model(model):
    learners = [Learner.load(model), *(Learner().learn(lesson) for lesson in LESSONS[2:])]
    possible = [answers(each, INPUTS) for each in learners]

    def save_in_turn():
        with exclusive(model):
            for each in learners * 5:
                each.save(model, overwrite=True)

    with ThreadPoolExecutor(1) as pool:
        saving = pool.submit(save_in_turn)
        for _ in range(30):
            assert answers(Learner.load(model), INPUTS) in possible
        saving.result()


def test_of_two_learners_saving_at_once_one_is_told(model):
    learners = [Learner.load(model).learn(LESSONS[2 + i], name=n) for i, n in enumerate("ab")]
    with ThreadPoolExecutor(2) as pool:
        errors = [f.exception() for f in [pool.submit(each.save, model) for each in learners]]
    assert sorted(type(error).__name__ for error in errors) == ["EverlearnError", "NoneType"]
    assert names(Learner.load(model))[2:] == ["ab"[errors.index(None)]]


@pytest.mark.parametrize("command", [["undo"], ["forget", "private"]])
def test_nothing_of_a_withdrawn_lesson_stays_on_disk(command, everlearn, tmp_path):
    learner = Learner().learn(labelled_features(["cat", "dog"]))
    learner.save(tmp_path)
    before = files_of(tmp_path)
    learner.learn(labelled_features(["secret"]), name="private").save(tmp_path)
    everlearn(command[0], tmp_path, *command[1:])
    after = files_of(tmp_path)
    assert after.keys() == before.keys()  # a state's name is its hash
    manifests = [json.loads(files["manifest.json"]) for files in (before, after)]
    for manifest in manifests:
        del manifest["sha256"], manifest["saves"]
        for key in ("log", "removed", "undone", "lesson_number"):
            del manifest["current"]["model"][key]
    assert manifests[0] == manifests[1]
    assert not any(word in b"".join(after.values()) for word in (b"secret", b"private"))


def test_an_edited_manifest_is_noticed_and_the_spare_brings_it_back(model):
    manifest = model / "manifest.json"
    manifest.write_text(manifest.read_text().replace("lesson-2", "lesson-3"))
    with pytest.raises(EverlearnError, match=r"manifest\.json is damaged.*manifest\.spare\.json"):
        Learner.load(model)
    manifest.write_bytes((model / "manifest.spare.json").read_bytes().replace(b"\n", b"\r\n"))
    assert names(Learner.load(model)) == ["lesson-1", "lesson-2"]


def test_a_manifest_cannot_point_outside_its_folder(model):
    content = json.loads((model / "manifest.json").read_text())
    del content["sha256"]
    content["current"]["sha256"] = "/../../elsewhere".ljust(64, "0")
    seal = hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
    (model / "manifest.json").write_text(json.dumps(content | {"sha256": seal}))
    with pytest.raises(EverlearnError, match=r"manifest\.json is damaged"):
        Learner.load(model)


@settings(max_examples=25)
@given(st.lists(st.sampled_from(["learn", "undo", "forget"]), max_size=6))
def test_saving_between_any_steps_changes_nothing(steps):
    unsaved = Learner(options={"products": False}).learn(LESSONS[0]).learn(LESSONS[7])
    with tempfile.TemporaryDirectory() as folder:
        unsaved.save(folder)
        for step, lesson in zip(steps, LESSONS[1:], strict=False):
            saved, refusals = Learner.load(folder), 0
            for learner in (saved, unsaved):
                arguments = {"learn": [lesson], "undo": [], "forget": names(learner)[:1]}[step]
                try:
                    getattr(learner, step)(*arguments)
                except EverlearnError:
                    refusals += 1
            saved.save(folder)
            assert refusals != 1
        assert answers(Learner.load(folder), INPUTS) == answers(unsaved, INPUTS)


@given(st.data())
def test_a_flipped_bit_anywhere_is_noticed_or_harmless(data):
    learner = Learner().learn(LESSONS[0])
    with tempfile.TemporaryDirectory() as folder:
        learner.save(folder)
        files = sorted(Path(folder).glob("state-*"), key=lambda path: path.stat().st_size)
        file = [Path(folder, "manifest.json"), *files][data.draw(st.integers(0, 2))]
        content = bytearray(file.read_bytes())
        content[data.draw(st.integers(0, 3000)) % len(content)] ^= 1 << data.draw(st.integers(0, 7))
        file.write_bytes(content)
        try:
            outcome = answers(Learner.load(folder), INPUTS) == answers(learner, INPUTS)
        except EverlearnError as error:
            outcome = file.name in str(error) or "newer everlearn" in str(error)
        assert outcome
