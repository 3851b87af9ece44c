import unicodedata

import numpy as np
import pytest
from synthetic import answers, coloured_images, write_image_folder, write_table

from everlearn import EverlearnError, Learner

COMPOSED, DECOMPOSED = (unicodedata.normalize(form, "crème") for form in ("NFC", "NFD"))


def test_a_folder_as_people_have_it_gives_the_same_model(vit, tmp_path, caplog):
    clean, messy = (write_image_folder(tmp_path / name, ["red", "blue"]) for name in "ab")
    for junk in (".DS_Store", "red/._0.png", "red/Thumbs.db", "__MACOSX/red/0.png", "red/note.txt"):
        (messy / junk).parent.mkdir(parents=True, exist_ok=True)
        (messy / junk).write_bytes(b"junk")
    (messy / "red/0.png").rename(messy / "red/0.PNG")
    (messy / "blue").rename(tmp_path / "elsewhere")
    (messy / "blue").symlink_to(tmp_path / "elsewhere")
    (messy / "red/up").symlink_to(messy)
    new = coloured_images(["red", "blue"], seed=1)[0]
    assert answers(Learner(encoder=vit).learn(messy), new) == answers(
        Learner(encoder=vit).learn(clean), new
    )
    assert "note.txt" in caplog.text


def test_a_class_is_the_same_in_either_normal_form(tmp_path):
    learner = Learner()
    for number, name in enumerate((DECOMPOSED, COMPOSED)):
        (tmp_path / str(number) / name).mkdir(parents=True)
        np.save(tmp_path / str(number) / name / "a.npy", [1.0, number])
        learner.learn(tmp_path / str(number))
    assert learner.info()["classes"] == [COMPOSED]


def test_a_typed_path_finds_its_file_across_systems(tmp_path):
    (tmp_path / DECOMPOSED).mkdir()
    np.save(tmp_path / DECOMPOSED / "東京.npy", [1.0, 2.0])
    table = write_table(tmp_path / "t.csv", ["path", "score"], [[f"{COMPOSED}\\東京.npy", 3]])
    assert Learner().learn(table).predict(table)[0].score == 3


def test_a_class_in_another_case_stops_the_lesson():
    learner = Learner().learn(np.eye(2), ["dog", "cat"])
    with pytest.raises(EverlearnError, match='"dog" and "Dog" differ only in case'):
        learner.learn(np.ones((1, 2)), ["Dog"])


def test_an_address_is_taken_for_a_file_name(tmp_path):
    table = write_table(tmp_path / "t.csv", ["path", "score"], [["file:///clip.mp4", 3]])
    with pytest.raises(EverlearnError, match="there is no such file"):
        Learner().learn(table)
