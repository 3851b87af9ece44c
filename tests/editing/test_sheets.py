"""A sheet of recordings that is taught again and again, with no option set. All is synthetic."""

from copy import deepcopy
from pathlib import Path

import numpy as np
import pytest
from synthetic import (
    assert_same_answers,
    assert_same_verdict,
    coloured_images,
    write_image_folder,
    write_table,
)

from everlearn import EverlearnError, Learner

HEADER = ["path", "score", "subject"]


def recording(name, size, steps=24):
    times = np.arange(steps)[:, None] + np.arange(2)
    noise = np.random.default_rng(list(f"{name}{size}".encode())).normal(0, 0.1, times.shape)
    np.save(name, size * np.sin(times / 2) * (1 + times / steps) + noise)
    return name


@pytest.fixture
def rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return [[recording(f"{n}.npy", 1 + n / 4), 10.0 + n, f"p{n % 6}"] for n in range(18)]


def sheet(rows, header=HEADER):
    return write_table(Path("sheet.csv"), header, rows)


def assert_taught(learner, rows, header=HEADER):
    fresh = Learner().learn(sheet(rows, header))
    assert sum(lesson["n"] for lesson in learner.info()["lessons"]) == len(rows)
    assert_same_answers(learner, fresh, [recording("probe.npy", 2.1)])
    assert_same_verdict(learner, fresh)


def test_a_changed_score_is_a_correction_that_is_reported_and_can_be_undone(rows, everlearn):
    typo = deepcopy(rows[:12])
    typo[3][1] = 1.3
    everlearn("learn", "model", sheet(typo))
    outcome = everlearn("learn", "model", sheet(rows))
    assert (
        "row 5 (3.npy): its score was 1.3 and is now 13, so the model is corrected" in outcome.err
    )
    assert "It also corrects 1 earlier sample." in outcome.out
    assert_taught(Learner.load("model"), rows)
    assert_taught(Learner.load("model").undo(), typo)


def test_a_sheet_with_only_corrections_is_no_new_lesson(rows, everlearn):
    everlearn("learn", "model", sheet(rows))
    rows[0][1], rows[1][2] = 11.5, "p9"
    assert "It would correct 2 samples" in everlearn("learn", "model", sheet(rows), "--check").out
    assert "Corrected 2 samples" in everlearn("learn", "model", sheet(rows)).out
    assert len(Learner.load("model").info()["lessons"]) == 1
    assert_taught(Learner.load("model").forget(subject="p9"), [rows[0], *rows[2:]])


def test_known_rows_need_no_files_even_to_be_corrected_but_new_rows_do(rows):
    learner = Learner().learn(sheet(rows[:12]))
    rows[2][1] = 14.5
    Path("kept").mkdir()
    for name, *_ in rows[:13]:
        Path(name).rename(f"kept/{name}")
    with pytest.raises(EverlearnError, match=r"row 14 \(12.npy\): there is no such file"):
        learner.learn(sheet(rows))
    Path("kept/12.npy").rename("12.npy")
    learner.learn(sheet(rows))
    for path in Path("kept").iterdir():
        path.rename(path.name)
    assert_taught(learner, rows)


@pytest.mark.parametrize("files", ["replaced", "not found"])
def test_a_new_sheet_that_uses_the_same_names_corrects_nothing(files, rows):
    learner, again = Learner().learn(sheet(rows)), [[a, b + 0.5, c] for a, b, c in rows]
    for name, score, _ in again:
        recording(name, score / 9) if files == "replaced" else Path(name).unlink()
    if files == "replaced":
        assert [row["n"] for row in learner.learn(sheet(again)).info()["lessons"]] == [18, 18]
    else:
        with pytest.raises(EverlearnError, match="18 inputs are unusable"):
            learner.learn(sheet(again))


@pytest.mark.parametrize("cut", [(23, 40), (20, 44), (22, 42)])
def test_a_changed_cut_takes_the_place_of_the_old_one(cut, rows, caplog):
    header, long = ["path", "start", "end", "score"], recording("long.npy", 2, steps=300)
    clips = [[long, 20 * n, 20 * n + 20, float(n)] for n in range(14)]
    learner = Learner().learn(sheet(clips[:13], header))
    clips[1][1:3] = cut
    assert_taught(learner.learn(sheet(clips, header)), clips, header)
    assert "its cut has changed" in caplog.text


def test_whoever_was_withdrawn_stays_out_until_they_are_asked_back(rows, everlearn):
    everlearn("learn", "model", sheet(rows[:12]))
    old_copy = Learner.load("model").learn(sheet(rows))
    everlearn("forget", "model", "--subject", "p1")
    everlearn("forget", "model", "--id", "2.npy")
    Path("2.npy").rename("away.npy")
    others = [row for row in rows if row[2] != "p1" and row[0] != "2.npy"]
    assert_taught(Learner.load("model").merge(old_copy), others)
    assert "left out 4 rows of withdrawn" in everlearn("learn", "model", sheet(rows)).err
    assert_taught(strict := Learner.load("model"), others)
    assert "hashes of 2 withdrawn" in everlearn("info", "model").out
    Path("away.npy").rename("2.npy")
    everlearn("learn", "model", sheet(rows), "--readmit")
    assert_taught(Learner.load("model").merge(strict), rows)
    assert_taught(strict.merge(Learner.load("model")), rows)


def test_a_withdrawn_path_may_be_used_for_another_recording(rows):
    learner = Learner().learn(sheet(rows)).forget(id="2.npy")
    recording("2.npy", 9)
    assert_taught(learner.learn(sheet(rows)), rows)


def test_forgetting_a_lesson_keeps_the_rows_that_a_later_one_also_brought(rows, caplog):
    learner = Learner().learn(sheet(rows[:8])).learn(sheet(rows[2:14])).learn(sheet(rows[5:]))
    old_copy = deepcopy(learner)
    assert_taught(learner.forget("lesson-1"), rows[2:])
    assert '6 rows of "lesson-1" stay' in caplog.text
    assert_taught(learner.merge(old_copy), rows[2:])
    assert_taught(learner.forget("lesson-2"), rows[5:])


def test_a_correction_that_was_undone_does_not_come_back_with_a_merge(rows):
    site = Learner().learn(sheet(rows)).correct({"3.npy": 12})
    hub = deepcopy(site)
    assert_taught(site.undo().merge(hub), rows)
    assert_taught(hub.merge(site), rows)


def test_a_renamed_class_keeps_its_new_name(vit, tmp_path):
    folder = write_image_folder(tmp_path / "photos", ["red", "green"])
    learner = Learner(encoder=vit).learn(folder).rename("red", "ruby").rename("ruby", "cherry")
    write_image_folder(tmp_path / "photos" / "..", ["red"], 2, seed=1)
    for path in (tmp_path / "red").iterdir():
        path.rename(folder / "red" / f"new-{path.name}")
    learner.learn(folder).merge(Learner(encoder=vit).learn(coloured_images(["red"], seed=2)))
    assert [row["classes"] for row in learner.info()["lessons"]] == [
        ["cherry", "green"],
        ["cherry"],
        ["cherry"],
    ]
    assert learner.evaluate(folder)["accuracy"] == 1


def test_a_picture_that_was_moved_to_another_folder_changes_its_label(vit, tmp_path):
    folder = write_image_folder(tmp_path, ["red", "green"])
    (folder / "red/0.png").rename(folder / "green/0.png")
    learner = Learner(encoder=vit).learn(folder)
    (folder / "green/0.png").rename(folder / "red/0.png")
    probe = coloured_images(["red", "green"], seed=1)[0]
    assert_same_answers(learner.learn(folder), Learner(encoder=vit).learn(folder), probe)
    assert learner.forget(id="red/0.png").info()["lessons"][0]["n"] == 7


def test_the_path_may_be_the_subject_too(rows):
    header, long = ["path", "start", "end", "score"], recording("long.npy", 2, steps=300)
    clips = [[long, 20 * n, 20 * n + 20, float(n)] for n in range(5)]
    info = Learner().learn(sheet(clips, header), subject_column="path").info()
    assert (info["kind"], info["lessons"][0]["with_subject"]) == ("sequence", 5)
