"""A model in a synced folder, whose files arrive from another computer in any order."""

import shutil
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from synthetic import answers, files_of, scored_features

from everlearn import EverlearnError, Learner
from everlearn.store import folder as store

LESSONS = [scored_features(12, seed=seed) for seed in range(4)]
SPARE = "manifest.spare.json"
INPUTS = LESSONS[0][0][:3]


def saved(folder, lessons):
    """The files of the folder after each of these lessons."""
    learner, moments = Learner(), [{}]
    for lesson in lessons:
        learner.learn(lesson).save(folder)
        moments.append({name: data for name, data in files_of(folder).items() if name != ".lock"})
    return moments


@cache
def moments():
    with tempfile.TemporaryDirectory() as elsewhere:
        return saved(Path(elsewhere), LESSONS[:3])


def holding(folder, files):
    folder.mkdir(exist_ok=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return folder


def teach(folder):
    learner = Learner.load(folder) if (folder / "manifest.json").exists() else Learner()
    learner.learn(LESSONS[3]).save(folder)


COMMANDS = {
    "predict": lambda folder: Learner.load(folder).predict(INPUTS),
    "learn": teach,
    "undo": store.undo,
    "forget": lambda folder: Learner.load(folder).forget("lesson-1").save(folder),
    "overwrite": lambda folder: Learner().learn(LESSONS[3]).save(folder, overwrite=True),
}


@given(st.integers(0, 2), st.data())
def test_files_may_arrive_in_any_order_with_commands_in_between(start, data):
    before, after = moments()[start : start + 2]
    arriving = [name for name in after if before.get(name) != after[name]]
    order = data.draw(st.permutations(sorted([*arriving, *before.keys() - after.keys()])))
    with tempfile.TemporaryDirectory() as root:
        folder = holding(Path(root, "model"), before)

        def try_a_command():
            present = files_of(folder)
            if all(present.get(name) == after[name] for name in after.keys() - {SPARE}):
                return  # the model is here, so a change is the user's own wish
            with suppress(EverlearnError):
                COMMANDS[data.draw(st.sampled_from(sorted(COMMANDS)))](folder)
            assert files_of(folder) | {".lock": b""} == present | {".lock": b""}

        for name in order:
            if name not in after:
                (folder / name).unlink()
            else:
                if data.draw(st.booleans()) and name not in before:
                    (folder / name).write_bytes(after[name][: len(after[name]) // 2])
                    try_a_command()
                (folder / name).write_bytes(after[name])
            try_a_command()
        wanted = Learner.load(holding(Path(root, "whole"), after))
        assert answers(Learner.load(folder), INPUTS) == answers(wanted, INPUTS)
        teach(folder)
        assert len(Learner.load(folder).info()["lessons"]) == start + 2


@pytest.mark.parametrize("first", ["state-", "manifest.json", "manifest.spare"])
def test_the_message_says_to_wait(first, everlearn, tmp_path):
    early = {name: data for name, data in moments()[2].items() if name.startswith(first)}
    folder = holding(tmp_path / "model", moments()[1] | early)
    refusal = everlearn("undo", folder, status=2).err
    assert "wait until all its files have arrived" in refusal
    assert "everlearn undo" not in refusal


@pytest.mark.parametrize(("arrived", "lessons"), [("state-", 1), ("manifest.json", 1), ("", 2)])
def test_repair_goes_on_from_the_latest_whole_state_and_keeps_a_copy(
    arrived, lessons, everlearn, tmp_path
):
    early = {name: data for name, data in moments()[2].items() if name.startswith(arrived)}
    folder = holding(tmp_path / "model", files := moments()[1] | early)
    said = everlearn("repair", folder).out
    if arrived:
        assert files_of(tmp_path / "model-before-repair-1") == files
    else:
        assert "Nothing is wrong" in said
    teach(folder)
    assert len(Learner.load(folder).info()["lessons"]) == lessons + 1


def test_a_copy_taken_during_a_save_does_not_tidy_away_what_it_has_not_written(
    tmp_path, monkeypatch
):
    saved(tmp_path / "here", LESSONS[:1])
    write, learner = store.write_file, Learner.load(tmp_path / "here").learn(LESSONS[1])

    def copying(path, content):
        if path.name == "manifest.json":
            shutil.copytree(path.parent, tmp_path / "there")
        write(path, content)

    with monkeypatch.context() as patch:
        patch.setattr(store, "write_file", copying)
        learner.save(tmp_path / "here")
    before = files_of(tmp_path / "there")
    with pytest.raises(EverlearnError, match="wait until"):
        teach(tmp_path / "there")
    assert files_of(tmp_path / "there") == before


@pytest.mark.parametrize("name", ["desktop.ini", "Thumbs.db", ".DS_Store", ".stfolder", "Icon\r"])
def test_a_file_managers_litter_does_not_count_as_content(name, tmp_path):
    teach(holding(tmp_path / "model", {name: b"theirs"}))
    assert (tmp_path / "model" / name).read_bytes() == b"theirs"
