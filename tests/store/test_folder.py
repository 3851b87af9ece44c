import errno
import json
import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest
from synthetic import answers, files_of, scored_features, write_feature_table

from everlearn import EverlearnError, Learner
from everlearn.store.folder import exclusive

INPUTS, SCORES = scored_features(8)


@pytest.fixture
def model(tmp_path):
    learner = (
        Learner(method="magr", options={"epochs": 1}).learn(INPUTS, SCORES).learn(INPUTS, SCORES)
    )
    learner.save(tmp_path / "model")
    return tmp_path / "model"


def state_file(model, which):
    checksum = json.loads((model / "manifest.json").read_text())[which]["sha256"]
    return model / f"state-{checksum[:16]}.safetensors"


def test_a_kill_at_any_point_of_a_save_would_leave_a_whole_model(model, monkeypatch):
    old = answers(Learner.load(model), INPUTS)
    learner, seen = Learner.load(model).learn(INPUTS, SCORES), []
    monkeypatch.setattr(os, "fsync", lambda _: seen.append(answers(Learner.load(model), INPUTS)))
    learner.save(model)
    assert seen == [old] * 5 + [answers(learner, INPUTS)] * 3


@pytest.mark.parametrize("doomed", [".saving-*", "state-*", "manifest*"])
def test_a_full_disk_leaves_the_folder_as_it_was(doomed, model, monkeypatch):
    def fsync(_):
        if any(model.glob(f".{doomed}.partial")):
            raise OSError(errno.ENOSPC, "No space left on device")

    before, learner = files_of(model), Learner.load(model).learn(INPUTS, SCORES)
    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(EverlearnError, match="cannot be written: No space left"):
        learner.save(model)
    assert files_of(model) == before


def test_a_flipped_bit_is_noticed_and_undo_recovers(model, everlearn):
    content = bytearray(state_file(model, "current").read_bytes())
    content[-5] ^= 1
    state_file(model, "current").write_bytes(content)
    with pytest.raises(EverlearnError, match=r"missing or damaged.*undo"):
        Learner.load(model)
    everlearn("undo", model)
    assert len(Learner.load(model).info()["lessons"]) == 1


def test_losing_the_previous_state_costs_only_undo(model, caplog):
    state_file(model, "previous").unlink()
    assert len(Learner.load(model).info()["lessons"]) == 2
    assert "undo is not possible" in caplog.text


@pytest.mark.parametrize(
    ("manifest", "message"),
    [('{"format": 99}', "newer everlearn"), ("{", "is damaged"), ("[]", "is damaged")],
)
def test_a_manifest_that_cannot_be_used_is_explained(manifest, message, model):
    (model / "manifest.json").write_text(manifest)
    with pytest.raises(EverlearnError, match=message):
        Learner.load(model)


def test_saving_does_not_lose_lessons_learnt_elsewhere(model):
    one, other = (Learner.load(model).learn(INPUTS, SCORES, name=name) for name in "ab")
    one.save(model)
    with pytest.raises(EverlearnError, match="lessons that this learner has not had"):
        other.save(model)
    other.save(model, overwrite=True)
    assert Learner.load(model).info()["lessons"][-1]["name"] == "b"


def test_a_folder_of_other_things_is_left_alone(model, tmp_path):
    (tmp_path / "photos").mkdir()
    (tmp_path / "photos" / "a.jpg").write_bytes(b"a")
    with pytest.raises(EverlearnError, match="is not an everlearn model"):
        Learner.load(model).save(tmp_path / "photos", overwrite=True)
    assert files_of(tmp_path / "photos") == {"a.jpg": b"a"}


def test_a_second_writer_waits_and_both_lessons_are_kept(model, tmp_path):
    table = write_feature_table(tmp_path / "more.csv", INPUTS, SCORES)
    command = [sys.executable, "-m", "everlearn", "learn", model, table, "--name", "second"]
    with exclusive(model):
        process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
        assert "waiting for another process" in process.stderr.readline()
        Learner.load(model).learn(INPUTS, SCORES, name="first").save(model)
    process.communicate()
    names = [lesson["name"] for lesson in Learner.load(model).info()["lessons"]]
    assert names[2:] == ["first", "second"]


def test_on_windows_saving_waits_for_a_reader_to_let_go_of_the_manifest(tmp_path, monkeypatch):
    learner = Learner().learn(scored_features(20))
    learner.save(tmp_path / "model")
    replace, refusals = Path.replace, [PermissionError(errno.EACCES, "Access is denied")] * 3

    def as_on_windows(path, target):
        if target.name == "manifest.json" and refusals:
            raise refusals.pop()
        return replace(path, target)

    monkeypatch.setattr(platform, "system", lambda: "Windows")
    monkeypatch.setattr(Path, "replace", as_on_windows)
    learner.learn(scored_features(20, seed=1)).save(tmp_path / "model")
    assert not refusals
    assert len(Learner.load(tmp_path / "model").info()["lessons"]) == 2
