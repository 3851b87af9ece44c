"""What labelling tools, REDCap and spreadsheets mean by their rows, folders and cells."""

import json
from datetime import date

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from synthetic import write_table

from everlearn import EverlearnError, Learner
from everlearn.data.sample import Problem, Request
from everlearn.data.sources import open_source
from everlearn.data.tables.dates import parse_dates

STUDIO = ["annotation_id", "annotator", "image"]


def entries(path, **request):
    return [*open_source(path, None, Request(**request)).entries]


def targets(path, **request):
    return [e.cause if isinstance(e, Problem) else e.target for e in entries(path, **request)]


def write_pictures(root, *names, is_mask=False):
    pixels = np.random.default_rng(0).integers(256, size=(16, 16, 3), dtype=np.uint8)
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels[..., 0] // 128 * 255 if is_mask else pixels).save(root / name)
    return root


def write_book(path, rows, formats=(), merged=()):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cell, form in dict(formats).items():
        book.active[cell].number_format = form
    for cells in merged:
        book.active.merge_cells(cells)
    book.save(path)
    return path


def write_answers(folder, column, cells):
    write_pictures(folder, "0.png")
    rows = [(i, 1, "0.png", '"' + cell.replace('"', '""') + '"') for i, cell in enumerate(cells)]
    return write_table(folder / "export.csv", [*STUDIO, column], rows)


@pytest.mark.parametrize(("column", "key"), [("rating", "rating"), ("label", "number")])
def test_a_rating_is_a_score(column, key, tmp_path):
    table = write_answers(tmp_path, column, [json.dumps([{key: mark}]) for mark in (4, 2.5)])
    assert targets(table) == targets(table, chosen={"target": column}) == [4, 2.5]


@pytest.mark.parametrize("form", ["{}/5", "{} points", "{}%", "[{}]"])
def test_a_number_dressed_as_text_is_asked_about(form, tmp_path):
    table = write_answers(tmp_path, "mark", [form.format(mark) for mark in (4, 2, 3)])
    with pytest.raises(EverlearnError, match="task="):
        targets(table, chosen={"target": "mark"})
    assert len({*targets(table, chosen={"target": "mark"}, task="label")}) == 3


@pytest.mark.parametrize(
    ("cell", "said"),
    [
        ('{"choices": ["red", "big"]}', "several classes, red, big"),
        ("['red', 'big']", "several classes, red, big"),
        ("red; big", "several classes, red, big"),
        ('[{"taxonomy": [["a", "b"], ["c"]]}]', "several classes, a/b, c"),
        ('[{"x": 1, "rectanglelabels": ["red"]}]', "marks regions"),
        ("#REF!", "a spreadsheet's error"),
        ("2026-01-02", "is a date"),
        ("[]", "is empty"),
    ],
)
def test_what_is_no_class_is_named(cell, said, tmp_path):
    cells = ["red", "big", '["red"]', "red, or so", "[unk]", cell]
    *classes, cause = targets(write_answers(tmp_path, "choice", cells))
    assert classes == ["red", "big", "red", "red, or so", "[unk]"]
    assert said in cause


@pytest.mark.parametrize("name", ["no_label", "Unlabeled", "_unlabelled"])
def test_the_unlabelled_are_left_out_and_counted(name, tmp_path, caplog):
    root = write_pictures(tmp_path / "a", "cat/0.png", f"{name}/0.png", f"{name}/1.png")
    assert targets(root) == ["cat"] == targets(write_answers(tmp_path, "choice", ["cat", name]))
    assert f"left out 2 inputs in {name}" in caplog.text
    assert "left out 1 row marked as unlabelled" in caplog.text
    assert len(entries(root, with_targets=False)) == 3


def test_masks_are_no_class_but_people_in_masks_are(tmp_path):
    write_pictures(tmp_path, "crack/0.png", "with_mask/0.png")
    write_pictures(tmp_path, "masks/0.png", "crack_gt/0.png", "crack/0_mask.png", is_mask=True)
    (tmp_path / "orientation.csv").write_text("picture,turn\n0,90\n")
    assert targets(tmp_path) == ["crack", "with_mask"]


def test_a_date_is_no_class(tmp_path):
    write_pictures(tmp_path, "good/2026-03-01/0.png", "worn/20260302/0.png")
    assert targets(tmp_path) == ["good", "worn"]
    with pytest.raises(EverlearnError, match="a date is no class"):
        targets(tmp_path / "good")


@pytest.mark.parametrize("form", ["data/{}/0.png", "{}_images/a/0.png", "{}-0.png"])
def test_a_table_at_the_root_teaches_only_the_training_split(form, tmp_path):
    rows = [(form.format(split), split) for split in ("test", "train", "val")]
    write_pictures(tmp_path, *dict(rows))
    table = write_table(tmp_path / "metadata.csv", ["image_file_name", "label"], rows)
    assert targets(tmp_path) == targets(table) == ["train"]
    assert targets(tmp_path, split="test") == ["test"]


def test_names_that_only_look_like_splits_are_none(tmp_path):
    rows = [("test_tube/0.png", "a"), ("train_station/0.png", "b")]
    assert targets(write_pictures(tmp_path, *dict(rows))) == ["test_tube", "train_station"]
    write_table(tmp_path / "metadata.csv", ["file_name", "label"], rows)
    assert targets(tmp_path) == ["a", "b"]
    write_pictures(
        folder := tmp_path / "export/train",
        *dict(rows := [("test_1.png", "a"), ("train_1.png", "b")]),
    )
    write_table(folder / "metadata.csv", ["file_name", "label"], rows)
    assert targets(folder.parent) == ["a", "b"]


def test_a_column_of_splits_is_honoured(tmp_path):
    rows = [(0.5, "Train", 1), (1.5, "valid", 2), (2.5, "train", 3)]
    table = write_table(tmp_path / "t.csv", ["a", "split", "score"], rows)
    assert (targets(table), targets(table, split="test")) == ([1, 3], [2])
    assert targets(write_table(table, ["a", "split", "score"], rows[1:2])) == [2]


def test_copies_of_one_picture_are_tested_together(tmp_path):
    draws = np.random.default_rng(0)
    for number in range(24):
        features = draws.normal(size=40)
        (folder := tmp_path / "ab"[number % 2]).mkdir(exist_ok=True)
        for copy in range(3):
            np.save(folder / f"egg{number}_png.rf.{copy:032}.npy", features + copy / 1000)
    held_out = Learner().learn(tmp_path).info()["held_out"]
    assert (held_out["by"], held_out["accuracy"] < 0.8) == ("subject", True)


def test_json_lines_keep_late_keys_and_refuse_repeated_ones(tmp_path):
    (path := tmp_path / "t.jsonl").write_text(
        '{"a": 1, "score": 1}\n{"a": 2, "score": 2, "subject": "p"}\n'
    )
    assert [entry.subject for entry in entries(path)] == [None, "p"]
    path.write_text('{"a": 1, "score": 1, "score": 2}\n')
    with pytest.raises(EverlearnError, match=r"row 1: .*a key stands twice"):
        entries(path)


def test_redcaps_visits_give_the_model_of_a_clean_table(tmp_path, caplog):
    header = ["record_id", "redcap_repeat_instrument", "redcap_repeat_instance", "height"]
    header += ["intake_complete", "sway", "score", "visit_complete"]
    visits = [(i // 3, (i * 7 % 11) / 2, i * 7 % 11 + i % 2) for i in range(30)]
    rows = [(who, "", "", 170 + who, 2, "", "", "") for who in range(10)]
    rows += [(who, "visit", 1 + i % 3, "", "", *own, 2) for i, (who, *own) in enumerate(visits)]
    found = Learner().learn(write_table(tmp_path / "a.csv", header, rows)).info()
    clean = write_table(tmp_path / "b.csv", ["subject", "sway", "score"], visits)
    assert (found["columns"], found["held_out"]) == (
        ["sway"],
        Learner().learn(clean).info()["held_out"],
    )
    for said in ("left out 10 rows", "empty, so not features: height", "redcap_repeat_instance"):
        assert said in caplog.text


def test_a_workbook_is_read_as_it_looks(tmp_path):
    rows = [
        ["Week 3"],
        ["subject", "smoker", "left", "right", "label"],
        [7, True, 1, None, 12],
        [None, False, 2, 3, None],
        ["#N/A", True, 4, 5, "#N/A"],
        [8, "FALSE", "=C5+1", 6, "x"],
        ["#N/A", False, 7, 8, "x"],
    ]
    formats, merged = {"A3": '"P"000', "E3": "0000"}, ["A1:E1", "A3:A4", "E3:E4", "C3:D3"]
    first, second, error, formula, last = entries(
        write_book(tmp_path / "a.xlsx", rows, formats, merged)
    )
    assert [(e.subject, e.target, [*e.content]) for e in (first, second, last)] == [
        ("P007", "0012", [1, 1, 1]),
        ("P007", "0012", [0, 2, 3]),
        (None, "x", [0, 7, 8]),
    ]
    assert "#N/A, a spreadsheet's error" in error.cause
    assert "left is a formula that was never calculated" in formula.cause


@pytest.mark.parametrize(
    "text",
    [
        "note,speed,steps,score\n,m/s,(count),points\nok,1.5,941,2\nok,2.5,1093,3\n",
        "note,speed,steps,score\n,-,-,-\nok,1.5,941,2\nok,2.5,1093,3\n",
        'speed,steps,score\n1.5,941,2\n2.5,"1,093",3\n',
        "speed;steps;score\n1,5;941;2\n2,5;1.093;3\n",
    ],
)
def test_a_row_of_units_and_thousands_are_read(text, tmp_path):
    (path := tmp_path / "t.csv").write_text(text)
    assert [[*entry.content] for entry in entries(path)] == [[1.5, 941], [2.5, 1093]]


def test_hidden_rows_are_named(tmp_path, caplog):
    book = openpyxl.load_workbook(write_book(tmp_path / "a.xlsx", [["a", "score"], [1, 2], [3, 4]]))
    book.active.row_dimensions[3].hidden = True
    book.save(tmp_path / "a.xlsx")
    assert targets(tmp_path / "a.xlsx") == [2, 4]
    assert "has 1 hidden row" in caplog.text


def test_a_comma_among_small_fractions_stays_ambiguous(tmp_path):
    (path := tmp_path / "t.csv").write_text('speed,score\n1.5,2\n"1,093",3\n')
    assert "ambiguous" in targets(path)[1]


@given(
    st.dates(date(2000, 1, 1), date(2040, 1, 1)),
    st.sampled_from(
        ["%A, %B %d, %Y", "%a %d %b %Y %H:%M", "%Y/%m/%d", "%d.%m.%Y", "%Y%m%d", "%Y年%m月%d日"]
    ),
)
def test_a_date_that_can_be_read_in_one_way_is(day, form):
    assert parse_dates([day.strftime(form)], [""]) == [day]


@pytest.mark.parametrize(
    ("cells", "said"),
    [
        (["26/03/31"], "ambiguous"),
        (["26/03/31", "26/04/02", "26/04/09"], "ambiguous"),
        (["13/01/2026", "01/13/2026"], "ambiguous"),
        (["March 2026"], "not a date"),
        (["Tuesday"], "not a date"),
        (["31/02/2026"], "not a date"),
        (["12"], "not a date"),
    ],
)
def test_a_date_is_never_guessed(cells, said):
    with pytest.raises(EverlearnError, match=f"row 2: .*{said}"):
        parse_dates(cells, ["row 2"] * len(cells))


def test_a_column_shows_where_its_year_stands():
    found = parse_dates(["20/01/26", "04/03/26", "11/03/26"], [""] * 3)
    assert found == [date(2026, 1, 20), date(2026, 3, 4), date(2026, 3, 11)]
