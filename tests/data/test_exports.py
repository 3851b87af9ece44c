"""Folders and tables as labelling tools export them."""

import json
from datetime import time, timedelta

import numpy as np
import openpyxl
import pytest
from PIL import Image
from synthetic import answers, coloured_images, write_image_folder, write_table

from everlearn import EverlearnError, Learner

LABELS = ["red", "red", "green", "green"]


def write_pictures(folder, seed=0, name="{}.png"):
    folder.mkdir(parents=True)
    names = [name.format(number) for number in range(4)]
    for file, pixels in zip(names, coloured_images(["red", "green"], 2, seed)[0], strict=True):
        Image.fromarray(pixels).save(folder / file)
    return [*zip(names, LABELS, strict=True)]


def write_roboflow(folder, rows):
    ticks = [(name, int(label == "green"), int(label == "red"), 0) for name, label in rows]
    write_table(folder / "_classes.csv", ["filename", "green", "red", "Unlabeled"], ticks, ", ")


def write_metadata(folder, rows):
    sized = [(name, 16 + i, label) for i, (name, label) in enumerate(rows)]
    write_table(folder / "metadata.csv", ["file_name", "width", "label"], sized)


def write_lines(folder, rows):
    lines = [json.dumps({"file_name": name, "label": label}) for name, label in rows]
    (folder / "metadata.jsonl").write_text("\n".join(lines))


def taught(learner):
    return sorted(learner.info()["classes"]), learner.info()["lessons"][0]["n"]


@pytest.mark.parametrize("write", [write_roboflow, write_metadata, write_lines])
def test_learn_takes_the_training_split_and_evaluate_the_test_split(
    write, shallow_vit, tmp_path, caplog
):
    for seed, (split, count) in enumerate((("train", 4), ("test", 3), ("valid", 2))):
        write(tmp_path / split, write_pictures(tmp_path / split, seed)[:count])
    learner = Learner(encoder=shallow_vit).learn(tmp_path)
    assert taught(learner) == (["green", "red"], 4)
    assert "took the split train, and left out test, valid" in caplog.text
    figures = learner.evaluate(tmp_path)
    assert (figures["n"], figures["accuracy"]) == (3, 1)


def test_splits_and_masks_are_neither_classes_nor_domains(shallow_vit, tmp_path, caplog):
    write_image_folder(tmp_path / "train", ["red", "green"])
    write_image_folder(tmp_path / "test", ["red", "blue"], seed=1)
    write_image_folder(tmp_path / "ground_truth", ["blue"], seed=2)
    learner = Learner(encoder=shallow_vit).learn(tmp_path)
    assert taught(learner) == (["green", "red"], 8)
    assert "left out ground_truth, test" in caplog.text
    assert not learner.evaluate(tmp_path)["per_domain"]


@pytest.mark.parametrize("classes", [["bus", "train"], ["mask", "no mask"]])
def test_a_class_may_be_called_train_or_mask(classes, shallow_vit, tmp_path):
    for seed, name in enumerate(classes):
        write_pictures(tmp_path / name, seed)
    assert taught(Learner(encoder=shallow_vit).learn(tmp_path)) == (classes, 8)


def test_a_picture_with_two_ticks_is_named(shallow_vit, tmp_path):
    write_pictures(folder := tmp_path / "train")
    write_table(folder / "_classes.csv", ["filename", "a", "b"], [("0.png", 1, 0), ("1.png", 1, 1)])
    with pytest.raises(EverlearnError, match=r"row 3 \(1.png\): it has several classes, a, b"):
        Learner(encoder=shallow_vit).learn(tmp_path)


@pytest.mark.parametrize(("folder", "name"), [("upload/1", "1f-{}.png"), ("images", "{}.png")])
def test_a_label_studio_export_teaches_its_pictures(folder, name, shallow_vit, tmp_path):
    rows = [
        (10 + i, 1, label, i, f"/data/upload/1/1f-{i}.png", 5.5 + i)
        for i, (_, label) in enumerate(write_pictures(tmp_path / folder, name=name))
    ]
    header = ["annotation_id", "annotator", "choice", "id", "image", "lead_time"]
    learner = Learner(encoder=shallow_vit).learn(write_table(tmp_path / "export.csv", header, rows))
    assert taught(learner) == (["green", "red"], 4)


def test_a_column_of_file_names_is_used_or_asked_for(tmp_path, caplog):
    rows = [(f"{i}.npy", 20 + i % 3, i) for i in range(6)]
    table = write_table(tmp_path / "sheet.csv", ["Video", "Age", "Score"], rows)
    with pytest.raises(EverlearnError, match=r'"video" holds file names.*ignore_columns='):
        Learner().learn(table)
    assert Learner().learn(table, ignore_columns=["Video"]).info()["kind"] == "features"
    for name, _, score in rows:
        np.save(tmp_path / name, score + np.ones((4, 2)))
    assert Learner().learn(table).info()["kind"] == "sequence"
    assert 'the files named in "video" are the inputs' in caplog.text
    write_table(table, ["front", "side", "score"], [(name, name, 1) for name, *_ in rows])
    with pytest.raises(EverlearnError, match=r"front, side.*path_column="):
        Learner().learn(table)


def test_a_hidden_sheet_is_passed_over_and_several_visible_ones_are_named(tmp_path, caplog):
    book = openpyxl.Workbook()
    book.active.sheet_state = "hidden"
    for sheet, top in (
        (book.active, 900),
        (book.create_sheet("May"), 3),
        (book.create_sheet("June"), 5),
    ):
        for row in (["a", "score"], [1, 1], [2, top]):
            sheet.append(row)
    book.active = 1
    book.save(path := tmp_path / "book.xlsx")
    assert Learner().learn(path).info()["score_range"] == [1, 3]
    assert '"May", "June". Only "May" is read' in caplog.text


@pytest.mark.parametrize(
    ("cell", "shown", "seconds"),
    [
        (time(1, 23), "h:mm", 83),
        (timedelta(hours=25, minutes=10), "[h]:mm:ss", 1510),
        (time(0, 1, 23), "h:mm:ss", 83),
        (time(0, 2), "h:mm:ss", 120),
        (time(0, 1, 23), "mm:ss.0", 83),
    ],
)
def test_a_time_in_a_workbook_means_what_was_typed(cell, shown, seconds, tmp_path):
    np.save(tmp_path / "ramp.npy", ramp := np.arange(1600.0)[:, None])
    learner = Learner().learn([ramp[start:] for start in (0, 500, 900)], [1.0, 2.0, 3.0])
    book = openpyxl.Workbook()
    book.active.append(["path", "start"])
    book.active.append(["ramp.npy", cell])
    book.active["B2"].number_format = shown
    book.save(tmp_path / "book.xlsx")
    assert (
        answers(learner, tmp_path / "book.xlsx")[0][:3] == answers(learner, [ramp[seconds:]])[0][:3]
    )


def test_a_real_roboflow_export(real_data, shallow_vit):
    learner = Learner(encoder=shallow_vit).learn(folder := real_data / "exports/roboflow")
    assert taught(learner) == (["Pertengahan", "Tahap Akhir", "Tahap Awal"], 14)
    assert learner.evaluate(folder)["n"] == 14
