"""`predict --with`, and each person's scores over time in the report, on synthetic data."""

import csv
import datetime
import io

import numpy as np
import openpyxl
import pytest
from synthetic import grey_frames, visits, write_table, write_video, write_visits

from everlearn import EverlearnError, Learner
from everlearn.report import plots

DATA = visits(32)


@pytest.fixture
def model(tmp_path):
    Learner().learn(write_visits(tmp_path / "taught.csv", DATA)).save(tmp_path / "model")
    return tmp_path / "model"


def rows_of(outcome):
    return [*csv.DictReader(io.StringIO(outcome.out))]


def test_columns_are_copied_as_text_after_the_answer(model, everlearn, tmp_path):
    header = ["Patient", "date", "speed", "angle", "reach", "score"]
    rows = [("007", "1/2/2026", 1, 2, 3, 40), ("=cmd()", "", 1, "x", 3, 41)]
    table = write_table(tmp_path / "new.csv", header, rows)
    flags = "--with=Patient", "--with=date", "--with=score", "--skip-bad"
    good, bad = rows_of(everlearn("predict", model, table, *flags))
    assert [*good] == [
        "input",
        "score",
        "low",
        "high",
        "unfamiliar",
        "Patient",
        "date",
        "given_score",
        "strangeness",
    ]
    assert (good["Patient"], good["date"], good["given_score"]) == ("007", "1/2/2026", "40")
    assert float(good["score"]) == pytest.approx(Learner.load(model).predict([[1, 2, 3]])[0].score)
    assert (bad["Patient"], bad["score"]) == ("'=cmd()", "")
    assert 'no column "ward"' in everlearn("predict", model, table, "--with=ward", status=2).err


def test_a_workbooks_dates_and_named_arrays_are_copied(model, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["date", "speed", "angle", "reach"])
    book.active.append([datetime.date(2026, 3, 4), 1, 2, 3])
    book.save(tmp_path / "new.xlsx")
    learner = Learner.load(model)
    assert learner.predict_rows(tmp_path / "new.xlsx", "date")[0]["date"] == "2026-03-04"
    assert [row["id"] for row in learner.predict_rows(DATA, "id")] == DATA["id"].tolist()
    with pytest.raises(EverlearnError, match='no array "id"'):
        learner.predict_rows(DATA["x"], "id")


def test_clips_show_their_times_and_are_withdrawn_by_them(shallow_vit, everlearn, tmp_path):
    video, model = (
        write_video(tmp_path / "long.mp4", grey_frames(range(20, 220, 5))),
        tmp_path / "model",
    )
    clips = [("long.mp4", start, start + 1, 10 * start) for start in range(3)]
    table = write_table(tmp_path / "clips.csv", ["path", "start", "end", "score"], clips)
    everlearn(
        "learn", model, table, "--encoder", shallow_vit, "--set=frames=2", "--set=separate=sample"
    )
    assert [(row["start"], row["end"]) for row in rows_of(everlearn("predict", model, table))] == [
        ("0", "1"),
        ("1", "2"),
        ("2", "3"),
    ]
    assert "start" not in rows_of(everlearn("predict", model, video))[0]
    assert "no row of a table" in everlearn("predict", model, video, "--with=date", status=2).err
    assert "scores 0 to 10" in everlearn("forget", model, "--id=long.mp4@2").out


@pytest.mark.parametrize(
    "dates",
    [
        ["2026-03-04", "2026-01-20 14:30", "2026-02-01T08:00:00"],
        ["4/3/2026", "20/1/2026", "1/2/2026"],
        ["3/4/26", "1/20/26", "2/1/26"],
        ["04.03.2026", "20.01.2026", "01.02.2026"],
        ["4 March 2026", "Jan 20th 2026", "01-Feb-26"],
        ["20260304", "46042", "2026/02/01"],
    ],
)
def test_the_report_draws_each_persons_scores_in_the_order_of_their_dates(
    dates, model, tmp_path, monkeypatch
):
    drawn, picture = [], plots.bars({"a": 1}, "", "g")
    monkeypatch.setattr(plots, "timeline", lambda *given: drawn.append(given) or picture)
    data = {"x": DATA["x"][:4], "subject": ["A7", "a7", "A7", "B2"], "seen": [*dates, dates[0]]}
    learner, table = Learner.load(model), write_visits(tmp_path / "new.csv", data)
    learner.report(tmp_path / "page.html", table, date_column="Seen")
    (days, intervals, *_), other = drawn
    assert [*map(str, days)] == ["2026-01-20", "2026-02-01", "2026-03-04"]
    in_order = learner.predict(DATA["x"][[1, 2, 0]])
    np.testing.assert_allclose(intervals, [(p.low, p.score, p.high) for p in in_order], 1e-12)
    assert len(other[0]) == 1


@pytest.mark.parametrize(
    ("day", "said"),
    [("13/2/2026", "3 recordings"), ("1/2/2026", "is ambiguous"), ("soon", "is not a date")],
)
def test_a_partly_rated_sheet_is_tested_and_drawn_unless_its_dates_are_unclear(
    day, said, model, everlearn, tmp_path
):
    data = {"x": DATA["x"][:3] + 0.1, "subject": ["<b>"] * 3, "date": [day, "3/4/2026", "5/6/2026"]}
    table = write_visits(tmp_path / "new.csv", data | {"score": np.array(["50", "", "60"])})
    everlearn("report", model, "--data", table, "--output", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "Tested on 2 inputs" in page
    assert said in page
    assert "<b>" not in page.replace("<b>", "", page.count("</b>"))
