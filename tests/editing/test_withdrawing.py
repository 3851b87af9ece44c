"""`forget` for subjects, samples and classes, on synthetic data."""

import hashlib
import json

import numpy as np
import pytest
from synthetic import (
    assert_same_answers,
    coloured_images,
    files_of,
    labelled_features,
    rows_where,
    together,
    visits,
    write_image_folder,
    write_visits,
)

from everlearn import EverlearnError, Learner

FIRST, SECOND = visits(32), visits(24, seed=1)
PROBE = visits(6, seed=9)["x"]


def taught(grain, *lessons, encoder=None, **options):
    learner = Learner(encoder=encoder, options={"separate": grain, **options})
    for lesson in lessons:
        learner.learn(lesson)
    return learner


def without(data, subject):
    return rows_where(data, data["subject"] != subject)


def test_no_byte_of_a_withdrawn_subject_stays_in_the_folder(everlearn, tmp_path):
    first, model, own = (
        rows_where(FIRST, np.arange(25)),
        tmp_path / "model",
        FIRST["subject"] == "person-3",
    )
    first["score"][3] = 123.456789
    for name, data in (("a", first), ("b", SECOND)):
        everlearn(
            "learn", model, write_visits(tmp_path / f"{name}.csv", data), "--set=separate=sample"
        )
    record = json.loads((model / "manifest.json").read_text())["current"]["model"]
    held = Learner.load(model)._model.ledger.roster
    is_theirs = together(first, SECOND)["subject"] == "person-3"

    def salted(text):
        digest = hashlib.blake2b(text.encode(), digest_size=8, key=record["salt"].encode()).digest()
        return np.int64(int.from_bytes(digest) >> 1).tobytes()

    rows = first["x"][own[:25]].astype(np.float32)
    traces = [
        *(each.tobytes() for each in held.row_hash[is_theirs]),
        *(np.float64(123.456789).tobytes(), b"123.456789"),
        *(lesson["digest"].encode() for lesson in record["lessons"]),
        salted("visit-0-3"),
        rows[0].tobytes(),
    ]
    before = b"".join(files_of(model).values())
    assert all(trace in before for trace in traces)
    assert b"person-" not in before
    assert b"visit-" not in before
    assert "Withdrew 6 samples." in everlearn("forget", model, "--subject", "Person-3").out
    after = b"".join(files_of(model).values())
    assert not any(trace in after for trace in traces)
    assert "a withdrawal cannot" in everlearn("undo", model, status=2).err


def test_what_is_left_does_not_depend_on_the_withdrawn_subjects_values(tmp_path):
    other = {key: values.copy() for key, values in FIRST.items()}
    other["x"][FIRST["subject"] == "person-3"] *= 1e6
    other["score"][FIRST["subject"] == "person-3"] += 500
    base, found = taught("sample", visits(8, seed=5)), []
    base.save(tmp_path / "base")
    for name, data in (("a", FIRST), ("b", other)):
        learner = (
            Learner.load(tmp_path / "base").learn(data).learn(SECOND).forget(subject="person-3")
        )
        learner.save(tmp_path / name)
        facts = learner.info()
        facts["lessons"] = [row | {"date": 0, "seconds": 0} for row in facts["lessons"]]
        model = Learner.load(tmp_path / name)._model
        tensors = [tensor.numpy().tobytes() for tensor in model.method.state().values()]
        for entry in model.ledger.entries:
            tensors += [entry.features.leading.tobytes(), entry.details.scores.tobytes()]
        found.append((tensors, facts | {"log": 0, "state": 0}))
    assert found[0] == found[1]


def test_subjects_of_many_rows_and_of_one_are_exact():
    data = visits(2600, people=3, width=2)
    data["subject"][:2300:2] = [f"other-{number // 2}" for number in range(1150)]
    data["x"][::40, 1] = np.nan
    learner = taught("sample", data).forget(subject=["person-1", "other-5"])
    left = without(without(data, "person-1"), "other-5")
    assert_same_answers(learner, taught("sample", left), PROBE[:, :2])


def test_the_held_out_figure_is_that_of_the_samples_that_are_left():
    data = visits(80, people=20) | {"difficulty": np.linspace(2, 3, 80)}
    learner = taught("sample", data, difficulty=True).forget(subject="person-3")
    wanted = taught("sample", without(data, "person-3"), difficulty=True).info()["held_out"]
    for key in ("n", "mae", "guess_mae"):
        assert learner.info()["held_out"][key] == pytest.approx(wanted[key], rel=1e-6)


def test_pictures_are_withdrawn_by_their_path_within_the_folder(vit, tmp_path):
    folder = write_image_folder(tmp_path / "photos", ["red", "green"], each=6)
    learner = Learner(encoder=vit).learn(folder).forget(id="red\\2.png")
    (folder / "red/2.png").unlink()
    probe = coloured_images(["red", "blue"], seed=1)[0]
    assert_same_answers(learner, Learner(encoder=vit).learn(folder), probe)
    assert learner.info()["stores"] == "features"


@pytest.mark.parametrize("grain", ["lesson", "sample"])
def test_a_class_is_dropped_where_it_is_stored_apart(grain):
    def lesson(classes):
        inputs, labels = labelled_features(classes, seed=len(classes))
        return {"x": inputs, "label": labels, "subject": np.arange(len(labels)) % 5}

    mixed, alone = lesson(["ant", "bee", "cat"]), lesson(["dog"])
    learner = taught(grain, mixed, alone).forget(label="dog")
    if grain == "lesson":
        with pytest.raises(EverlearnError, match=r"its spread is summed.*rows="):
            learner.forget(label="bee")
    else:
        learner.forget(label="bee")
        mixed = rows_where(mixed, mixed["label"] != "bee")
    assert learner.info()["classes"] == sorted({*mixed["label"]})
    assert_same_answers(learner, taught(grain, mixed), alone["x"])


@pytest.mark.parametrize(
    ("settings", "flags", "reason"),
    [
        ([], ["--subject=person-1"], "as it holds sums. To show the rows again"),
        (["--method=magr"], ["--subject=person-1"], "the method keep can"),
        (
            ["--set=separate=sample"],
            ["--subject=person-1", "--subject=nobody"],
            'no subject "nobody"',
        ),
        (["--set=separate=sample"], ["--subject="], 'no subject ""'),
        (["--set=separate=sample"], ["lesson-1", "--class="], "no classes"),
        (
            ["--set=separate=sample"],
            ["--subject=person-1", "--id=visit-0-1"],
            "name one thing to forget",
        ),
        (["--set=separate=sample"], [], "name one thing to forget"),
        (["--set=separate=subject"], [f"--subject=person-{n}" for n in range(8)], "with nothing"),
    ],
)
def test_what_cannot_be_done_is_refused_with_the_reason(
    settings, flags, reason, everlearn, tmp_path
):
    model = tmp_path / "model"
    everlearn("learn", model, write_visits(tmp_path / "a.csv", FIRST), *settings)
    before = files_of(model)
    assert reason in everlearn("forget", model, *flags, status=2).err
    assert files_of(model) == before


def test_a_number_that_a_spreadsheet_respelt_is_pointed_out(caplog):
    padded = FIRST | {"subject": np.array([f"00{n % 8}" for n in range(32)])}
    learner = taught("subject", padded)
    with pytest.raises(EverlearnError, match='It has "007"'):
        learner.forget(subject=7)
    learner.learn(SECOND | {"subject": np.arange(24) % 8}).forget(subject=7)
    assert 'also has a subject "007"' in caplog.text
    assert [lesson["n"] for lesson in learner.info()["lessons"]] == [32, 21]


def test_ids_that_start_again_in_each_lesson_need_the_lesson(caplog):
    learner = taught("sample", FIRST | {"id": np.arange(32)}, SECOND | {"id": np.arange(24)})
    assert "its ids were used before for other inputs" in caplog.text
    with pytest.raises(EverlearnError, match="Name the lesson as well"):
        learner.forget(id=0)
    assert [lesson["n"] for lesson in learner.forget("lesson-2", id=0).info()["lessons"]] == [
        32,
        23,
    ]


def test_rows_that_could_not_be_withdrawn_are_named_when_they_are_taught(caplog):
    bare = {"x": FIRST["x"], "score": FIRST["score"]}
    with pytest.raises(EverlearnError, match="names no subject"):
        taught("subject", bare)
    taught("sample", bare)
    assert "32 samples without an id" in caplog.text
    taught("sample", FIRST | {"id": FIRST["subject"]})
    assert "also that of an earlier row" in caplog.text


def test_learn_info_and_the_report_say_what_is_stored_and_what_changed(everlearn, tmp_path):
    model, page = tmp_path / "model", tmp_path / "page.html"
    table = write_visits(tmp_path / "a.csv", FIRST)
    assert (
        "holds the rows themselves" in everlearn("learn", model, table, "--set=separate=sample").out
    )
    everlearn("forget", model, "--id", "visit-0-1")
    everlearn("report", model, "--output", page)
    for text in (everlearn("info", model).out, page.read_text()):
        assert "holds the rows themselves" in text
        assert text.index("Learnt a lesson of 32 samples") < text.index("Withdrew 1 sample")
    log = everlearn("info", model, "--json").json()["log"]
    assert [(entry["action"], entry["samples"]) for entry in log] == [
        ("learn", 32),
        ("withdraw", 1),
    ]
    assert {*log[0]} == {"action", "samples", "site", "removed", "corrected", "joins_sums", "date"}
