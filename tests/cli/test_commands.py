import csv
import io
import os
import re
import subprocess
import sys

import numpy as np
import pytest
from synthetic import (
    answers,
    close_to,
    files_of,
    labelled_features,
    scored_features,
    write_feature_table,
    write_image_folder,
    write_table,
)

from everlearn import Learner
from everlearn.methods.registry import METHODS


@pytest.fixture
def table(tmp_path):
    return write_feature_table(tmp_path / "week1.csv", *scored_features(10))


@pytest.fixture
def model(everlearn, table, tmp_path):
    everlearn(
        "learn", tmp_path / "model", table, "--method=magr", "--set=epochs=2", "--name=week 1"
    )
    return tmp_path / "model"


def rows_of(text):
    return list(csv.reader(io.StringIO(text)))


def test_the_command_line_gives_what_python_gives(everlearn, model, table):
    everlearn("learn", model, table)
    learner = Learner(method="magr", options={"epochs": 2}).learn(table).learn(table)
    header, *rows = rows_of(everlearn("predict", model, table).out)
    assert header == ["input", "score", "low", "high", "unfamiliar", "strangeness"]
    assert [(*map(float, row[1:4]), row[4] == "True") for row in rows] == [
        close_to(answer) for answer in answers(learner, table)
    ]
    assert everlearn("evaluate", model, table, "--json").json() == learner.evaluate(table)
    assert re.search(r"spearman +-?0\.\d+", everlearn("evaluate", model, table).out)


def test_a_lesson_reports_what_was_new_what_it_took_and_what_is_stored(everlearn, vit, tmp_path):
    model = tmp_path / "model"
    first = write_image_folder(tmp_path / "a", ["red"])
    everlearn("learn", model, first, "--encoder", vit, "--method=icon")
    report = everlearn("learn", model, write_image_folder(tmp_path / "b", ["blue", "red"])).out
    assert "new classes: blue; seen before: red" in report
    assert re.search(r"from 8 samples in [\d.]+ s", report)
    assert re.search(
        r"takes [\d.]+ kB: .*2 adapter shifts, 12 row fingerprints. It holds no raw inputs", report
    )

    one, folder = tmp_path / "a" / "red" / "2.png", tmp_path / "b" / "blue"
    everlearn("predict", model, one, folder, "--output", tmp_path / "out.csv")
    header, *rows = rows_of((tmp_path / "out.csv").read_text())
    assert header == ["input", "label", "confidence", "unfamiliar", "strangeness"]
    assert [row[0] for row in rows] == [str(path) for path in [one, *sorted(folder.iterdir())]]


def test_info_follows_learn_and_undo(everlearn, model, table):
    def lessons():
        return [
            (row["name"], row["n"]) for row in everlearn("info", model, "--json").json()["lessons"]
        ]

    def held():
        return everlearn("info", model, "--json").json() | {"state": None}, files_of(model).keys()

    before = held()
    everlearn("learn", model, table)
    assert lessons() == [("week 1", 10), ("lesson-2", 10)]
    assert "20 scored features" in everlearn("info", model).out
    assert 'Took back "lesson-2"' in everlearn("undo", model).out
    assert held() == before  # a file of weights is named by its hash
    assert "no earlier model" in everlearn("undo", model, status=2).err


def test_methods_lists_what_each_stores_and_its_options(everlearn):
    listed = {entry["name"]: entry for entry in everlearn("methods", "--json").json()}
    assert listed.keys() == METHODS.keys()
    assert (listed["magr"]["tasks"], listed["magr"]["stores"]) == (["score"], "features")
    assert "memory_size=10" in everlearn("methods").out
    assert "Features stored per lesson" in everlearn("methods", "magr").out


def test_quick_commands_do_not_import_torch(model):
    script = (
        "import sys\nfrom everlearn.cli.app import app\n"
        f"for arguments in (['--help'], ['methods'], ['info', {str(model)!r}]):\n"
        "    app(arguments, standalone_mode=False)\n"
        "sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).returncode == 0


BAD_LESSONS = {
    "missing file": ("gone.csv", None, "gone.csv: there is no such file"),
    "missing input": ("t.csv", "path,score\ngone.npy,1", "row 2 (gone.npy): there is no such file"),
    "unreadable file": ("t.npz", "not a zip", "t.npz is not a readable .npz"),
    "unreadable workbook": ("t.xlsx", "not a zip", "t.xlsx is not a readable workbook"),
    "no number": ("t.csv", "f0,f1,f2,f3,f4,f5,score\n1,1,1,1,1,1,good", '"good" is not a number'),
    "empty lesson": ("t.csv", "f0,score\n", "t.csv is empty"),
    "wrong width": ("t.csv", "path,score\nwide.npy,1", "it has 9 features, but the model takes 6"),
    "wrong task": ("t.csv", "f0,label\n1,a", 'no "score" column'),
}


@pytest.mark.parametrize("case", BAD_LESSONS)
def test_a_bad_lesson_gives_one_message_and_an_unchanged_model(case, everlearn, model, tmp_path):
    name, text, message = BAD_LESSONS[case]
    np.save(tmp_path / "wide.npy", np.ones(9))
    if text:
        (tmp_path / name).write_text(text)
    before = files_of(model)
    outcome = everlearn("learn", model, tmp_path / name, status=2)
    assert message in outcome.err
    assert (outcome.out, outcome.err.count("\n")) == ("", 1)
    assert files_of(model) == before


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--method", "finetune"], "method is magr, fixed by its first lesson"),
        (["--task", "label"], "task is score, fixed by its first lesson"),
        (["--set", "epochs=3"], "option epochs is 2, fixed by its first lesson"),
        (["--encoder", "sequence"], "cannot read a row of features"),
        (["--set", "memory=3"], 'nearest is "memory_size"'),
        (["--set", "epochs"], "KEY=VALUE"),
        (["--name", "week 1"], 'already has a lesson named "week 1"'),
    ],
)
def test_a_flag_that_does_not_fit_the_model_is_refused(flags, message, everlearn, model, table):
    assert message in everlearn("learn", model, table, *flags, status=2).err


def test_flags_that_repeat_the_models_settings_are_accepted(everlearn, model, table):
    flags = ["--task=score", "--method=magr", "--encoder=features", "--set=epochs=2"]
    assert "from 2 lessons" in everlearn("learn", model, table, *flags).out


def test_a_failed_first_lesson_leaves_no_folder(everlearn, tmp_path):
    everlearn("learn", tmp_path / "model", tmp_path / "gone.csv", status=2)
    assert not (tmp_path / "model").exists()


def test_predictions_do_not_overwrite_their_input(everlearn, model, table):
    before = table.read_bytes()
    everlearn("predict", model, table, "--output", table, status=2)
    assert table.read_bytes() == before


def test_labels_stay_text_in_a_spreadsheet_and_on_a_terminal(everlearn, tmp_path):
    inputs, labels = labelled_features(["=1+1", "-5", "\x1b[2J"], each=4)
    table = write_table(tmp_path / "t.csv", [*"abcdef", "label"], np.c_[inputs.round(2), labels])
    assert "\x1b" not in everlearn("learn", tmp_path / "model", table).out
    rows = rows_of(everlearn("predict", tmp_path / "model", table).out)
    assert [row[1] for row in rows[1::4]] == ["'=1+1", "-5", r"\x1b[2J"]


def test_a_terminal_gets_a_bar_with_the_time_left(everlearn, table, tmp_path, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    assert re.search(
        r"Training.*\d:\d\d.* left", everlearn("learn", tmp_path / "m", table, "--method=magr").err
    )


def test_labels_are_printed_whole_in_an_ascii_locale(tmp_path):
    Learner(method="ncm").learn(*labelled_features(["Zürich", "東京"])).save(tmp_path)
    command = [sys.executable, "-m", "everlearn", "info", tmp_path]
    shown = subprocess.run(
        command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "ascii"}
    )
    assert "Zürich, 東京" in shown.stdout.decode()
