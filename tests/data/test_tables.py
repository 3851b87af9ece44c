import csv
import tempfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from synthetic import answers, write_table

from everlearn import EverlearnError, Learner
from everlearn.data.values import parse_number

CLEAN = "reach,speed,score\n1.5,2,10.5\n2.5,1,20\n4,0.25,31\n"
INPUTS = np.array([[1.5, 2], [2.5, 1], [4, 0.25]])
SCORES = [10.5, 20, 31]


def learnt(data, task=None, **arguments):
    return Learner(task).learn(data, **arguments)


def from_text(folder, text, **arguments):
    (folder / "scores.csv").write_bytes(text.encode())
    return learnt(folder / "scores.csv", **arguments)


@pytest.fixture(scope="module")
def expected():
    return answers(learnt((INPUTS, SCORES)), INPUTS)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", " , "),
        CLEAN.upper(),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\n\n,,\n"),
        CLEAN.replace("\n", "\r"),
        "\n".join('"' + line.replace(",", '","') + '"' for line in CLEAN.split()),
        CLEAN.replace("20", "\uff12\uff10"),
        "Clinic scores, week 3\n\n" + CLEAN,
        "id,reach,note,speed,score,\n1,1.5,ok,2,10.5,\n2,2.5,,1,20,\n3,4,ok,0.25,31,\n",
    ],
    ids=[
        *("clean", "tabs", "european", "spaces", "capitals", "bom", "gaps"),
        *("mac", "quoted", "full-width", "title", "extras"),
    ],
)
def test_a_table_as_people_save_it_gives_the_same_model(text, expected, tmp_path):
    assert answers(from_text(tmp_path, text), INPUTS) == expected


def test_a_workbook_gives_the_same_model(expected, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes on the scores"])
    sheet = book.create_sheet()
    for row in [["Week 3"], [], ["Reach", "Speed", "Score"], *np.c_[INPUTS, SCORES].tolist()]:
        sheet.append(row)
    book.save(tmp_path / "scores.xlsx")
    assert answers(learnt(tmp_path / "scores.xlsx"), INPUTS) == expected


def test_a_dataframe_gives_the_same_model(expected):
    frame = pd.DataFrame(INPUTS, columns=["reach", "speed"], index=[7, 3, 5])
    assert answers(learnt(frame.assign(score=SCORES)), frame) == expected
    assert answers(learnt((frame, pd.Series(SCORES))), frame) == expected


def test_features_are_matched_by_name(expected, tmp_path):
    learner = from_text(tmp_path, CLEAN)
    swapped = write_table(tmp_path / "new.csv", ["speed", "reach"], INPUTS[:, ::-1])
    assert answers(learner, swapped) == expected
    with pytest.raises(EverlearnError, match="lacks 1 of the model's 2 feature columns: reach"):
        learner.predict(write_table(tmp_path / "new.csv", ["speed"], [[1]]))


def test_columns_named_at_the_first_lesson_are_remembered(expected, tmp_path):
    for number, row in enumerate(INPUTS):
        np.save(tmp_path / f"{number}.npy", row)
    rows = [(f"{number}.npy", score) for number, score in enumerate(SCORES)]
    table = write_table(tmp_path / "t.tsv", ["File", "Total points"], rows, "\t")
    learner = learnt(table, "score", path_column="file", target_column="Total points")
    assert answers(learner, table) == expected
    assert learner.learn(table, repeat=True).evaluate(table)["n"] == 3


@pytest.mark.parametrize("name", ["case_id", "Patient No.", "index"])
def test_an_identifier_is_no_feature(name, tmp_path):
    rows = [(number, 0.5, 1) for number in (9, 3, 7, 3, 8)]
    learner = learnt(write_table(tmp_path / "t.csv", [name, "a", "score"], rows))
    assert learner.info()["columns"] == ["a"]


@given(
    st.lists(st.text("ab,;\t\"' é東0\n", min_size=1).filter(str.strip), min_size=1, max_size=4),
    st.sampled_from(",;\t"),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_any_labels_survive_any_dialect(labels, separator, line_end, quoting):
    with tempfile.TemporaryDirectory() as folder:
        with (table := Path(folder, "t.csv")).open("w", newline="", encoding="utf-8") as file:
            writer = csv.writer(file, delimiter=separator, lineterminator=line_end, quoting=quoting)
            writer.writerows([("Label", "a"), *((label, 0.5) for label in labels)])
        assert learnt(table).info()["classes"] == sorted({label.strip() for label in labels})


def test_labels_in_a_table_stay_text(tmp_path):
    learner = from_text(tmp_path, "a,label\n1,007\n2,7\n3,NA\n")
    assert learner.info()["classes"] == ["007", "7", "NA"]


def test_another_encoding_is_read_when_named(tmp_path):
    (table := tmp_path / "t.csv").write_bytes("a,label\n1,café\n".encode("cp1252"))
    with pytest.raises(EverlearnError, match=r"not UTF-8.*encoding="):
        learnt(table)
    assert learnt(table, encoding="cp1252").info()["classes"] == ["café"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("a,score\n", "no rows below its header"),
        ("a,b\n1,2\n", 'no "score" or "label"'),
        ("a,score,label\n1,2,x\n", "To choose, pass task="),
        ("a,score,score\n1,2,3\n", '2 columns named "score"'),
        ("a,score\n1,2\n1,n/a\n", 'row 3: score "n/a" is not a number'),
        ("a,score\n1,2\n1,inf\n", 'row 3: score "inf" is not a number'),
        ("a,score\n1,2\n1,\n", "row 3: score is empty"),
        ("a,score\n1,2\n1,1e99\n", "beyond the limit"),
        ("a,score\n1,2\nx,2\n", 'row 3: a "x" is not a number'),
        ("a,score\n1,2\n1,2,5\n", "more cells than the header"),
        ('a,score\n1,"1,250"\n', "ambiguous"),
        ('a,label\n1,"x\n2,y\n3,z\n', "row 2: a quote is opened and never closed"),
        ("a\0,\0s\0c\0", "encoding="),
        ("a,label\n1,x\n2,\n", "row 3: the label is empty"),
        ("path,score,start,end\nv.mp4,1,5,2\n", "end 2 is not after start 5"),
    ],
)
def test_a_bad_table_is_refused_with_its_name_and_the_cause(text, message, tmp_path):
    with pytest.raises(EverlearnError, match=rf"scores\.csv.*{message}"):
        from_text(tmp_path, text)


def test_all_bad_rows_are_named_together_or_skipped(tmp_path, caplog):
    text = CLEAN + "1,1,?\n1,1,\n"
    with pytest.raises(EverlearnError, match=r"(?s)2 inputs are unusable.*row 5.*row 6"):
        from_text(tmp_path, text)
    lesson = from_text(tmp_path, text, skip_bad=True).info()["lessons"][0]
    assert (lesson["n"], lesson["skipped"]) == (3, 2)
    assert "skipped 2 bad inputs" in caplog.text


@given(st.integers(-(10**10), 10**10))
def test_a_number_reads_the_same_in_english_and_continental_spelling(hundredths):
    number = hundredths / 100
    for english in (f"{number:.2f}", f"{number:,.2f}"):
        continental = english.translate(str.maketrans(".,", ",."))
        assert parse_number("score", english) == number
        assert parse_number("score", english.replace(",", "\u202f")) == number
        assert parse_number("score", continental, decimal_comma=True) == number
