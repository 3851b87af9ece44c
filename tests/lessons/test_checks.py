"""The findings on synthetic tables with one fault each, and on clean ones."""

import re
from copy import copy
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import datasets
from synthetic import answers, files_of, labelled_features, scored_features, write_table

import everlearn as everlearn_package
from everlearn import EverlearnError, EverlearnRegressor, Learner


def clinic(count=60, seed=0):
    random = np.random.default_rng(seed)
    a, b, c = random.normal(5, 1, (3, count)).round(2)
    return {"a": a, "b": b, "c": c, "score": (8 * a + 3 * b + random.normal(0, 2, count)).round(1)}


@pytest.fixture
def sheet(tmp_path):
    def write(columns, name="sheet.csv", more_rows=()):
        return write_table(
            tmp_path / name, columns, [*zip(*columns.values(), strict=True), *more_rows]
        )

    return write


@pytest.fixture
def warnings_of(everlearn, tmp_path):
    def learn(table, *flags):
        lines = everlearn("learn", tmp_path / "model", table, *flags).err.splitlines()
        assert all(line.startswith("warning: ") for line in lines)
        return lines

    return learn


@pytest.fixture
def refusal_of(everlearn, tmp_path):
    def learn(table, *flags):
        model = tmp_path / "model"
        before = model.exists() and files_of(model)
        error = everlearn("learn", model, table, *flags, status=2).err
        assert (model.exists() and files_of(model)) == before
        return error

    return learn


def stops(learner, *data, **settings):
    found = learner.check(*data, **settings)["stopped_by"]
    return [(finding.code, finding.rows, finding.columns) for finding in found]


CELLS = [
    ("a", -999, "missing-code"),
    ("b", 9999, "missing-code"),
    ("c", -1, "missing-code"),
    ("a", 99, "missing-code"),
    ("b", 512, "wild-value"),
    ("score", -999, "missing-code"),
    ("score", 551, "wild-score"),
]


@pytest.mark.parametrize("count", [1, 5, 100])
@pytest.mark.parametrize(("column", "value", "code"), CELLS)
def test_a_slip_in_one_cell_stops_a_lesson_of_any_size(column, value, code, count, sheet):
    taught, later = Learner().learn(sheet(clinic())), clinic(count, seed=1)
    later[column][-1] = value
    assert stops(taught, sheet(later)) == [(code, (count + 1,), (column,))]


@pytest.mark.parametrize("method", ["keep", "magr"])
def test_one_error_names_every_row_and_column_and_nothing_is_saved(method, sheet, refusal_of):
    columns = clinic()
    for row, (column, value, _) in enumerate(CELLS):
        columns[column][row] = value
    lines = refusal_of(sheet(columns), "--method", method).splitlines()
    for row, (column, value, code) in enumerate(CELLS, 2):
        (line,) = (line for line in lines if f"sheet.csv, row {row}:" in line)
        assert str(value) in line
        assert column in line
        assert line.endswith(f"[{code}]")
    assert lines[-1].endswith("--accept missing-code --accept wild-score --accept wild-value.")


def test_hundreds_of_slips_are_all_named_in_a_short_message(sheet):
    columns = clinic(600)
    columns["b"][::3] = -999
    with pytest.raises(EverlearnError) as raised:
        Learner().learn(sheet(columns))
    assert len(str(raised.value).splitlines()) < 50
    assert set(re.findall(r"\d+", str(raised.value))) >= {str(row) for row in range(2, 602, 3)}


def test_a_gradient_method_also_holds_one_row_against_what_was_taught(sheet):
    taught, row = Learner("score", "magr").learn(sheet(clinic())), clinic(1, seed=1)
    assert not stops(taught, sheet(row))
    assert stops(taught, sheet(row | {"a": [500]})) == [("wild-value", (2,), ("a",))]


def test_a_mistyped_score_among_five_recordings_stops_the_first_lesson():
    recordings = np.random.default_rng(0).normal(size=(5, 20, 3))
    assert not stops(Learner(), recordings, [25.0, 41.0, 33.0, 48.0, 17.5])
    assert stops(Learner(), recordings, [250.0, 41.0, 33.0, 48.0, 17.5]) == [
        ("wild-score", (0,), ("score",))
    ]


def test_what_is_accepted_is_remembered_for_its_column_alone(sheet, warnings_of, refusal_of):
    def coded(seed, column):
        columns = clinic(2000 if seed == 0 else 20, seed)
        columns[column][3] = -1
        return sheet(columns)

    assert "[missing-code]" in warnings_of(coded(0, "a"), "--accept", "missing-code")[0]
    assert "[missing-code]" in warnings_of(coded(1, "a"))[0]
    assert '-1 in "b"' in refusal_of(coded(2, "b"))
    assert "[missing-code]" in refusal_of(coded(2, "b"), "--accept", "wild-value")
    assert 'nearest is "missing-code"' in refusal_of(coded(2, "b"), "--accept", "missing")


def test_each_way_in_words_its_own_remedy(sheet, refusal_of):
    table = sheet(clinic() | {"a's $total": 2 * clinic()["score"]})
    with pytest.raises(EverlearnError) as raised:
        Learner().learn(table)
    assert "--" not in str(raised.value)
    assert "pass accept=('target-column',)" in str(raised.value)
    assert "--ignore-column 'a'\"'\"'s_$total'." in refusal_of(table)


def test_the_library_names_no_flag_and_logs_no_sentence():
    root = Path(everlearn_package.__file__).parent
    inner = [path for path in root.rglob("*.py") if path.parent.name != "cli"]
    inner += root.rglob("*.js")
    # One that is followed by "=" is passed to a command, and shown to nobody.
    prose = re.compile(r"""["' `]--[a-z-]*[a-z]\b(?![=-])|logger\.warning""")
    assert [path.name for path in inner if prose.search(path.read_text(encoding="utf-8"))] == []


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.integers(3, 500))
def test_ordinary_columns_stop_nothing(seed, count):
    random = np.random.default_rng(seed)
    draws = [
        *(random.normal(size=count).round(1), random.lognormal(size=count)),
        *(random.integers(0, 100, count), random.integers(-1, 2, count)),
        *(random.poisson(0.1, count), random.standard_t(3, count), np.full(count, 999)),
        random.exponential(size=count) * (random.random(count) < 0.2),
    ]
    assert not stops(Learner(), np.column_stack(draws), random.uniform(20, 80, count))


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "diabetes", "digits"])
def test_real_clean_tables_are_never_stopped_whole_or_in_rising_grades(name):
    task = "score" if name == "diabetes" else "label"
    table = getattr(datasets, f"load_{name}")(as_frame=True).frame.rename(columns={"target": task})
    assert not stops(Learner(task), table)
    learner, graded = Learner(task), table.sort_values(task)
    for rows in np.array_split(np.arange(len(table)), 5):
        learner.learn(graded.iloc[rows])
    assert sum(lesson["n"] for lesson in learner.info()["lessons"]) == len(table)


@pytest.mark.parametrize("draw", ["uniform", "exponential", "lognormal"])
@pytest.mark.parametrize("order", [1, -1])
def test_grades_of_skill_are_no_other_scale_whatever_the_inputs_show(draw, order):
    random, learner = np.random.default_rng(0), Learner()
    scores = np.sort(getattr(random, draw)(size=150))[::order]
    for grade in np.split(scores, 5):
        learner.learn(random.normal(size=(30, 2)), grade)
    assert len(learner.info()["lessons"]) == 5


def test_clean_lessons_draw_no_warning_at_all(sheet, warnings_of, caplog):
    assert not warnings_of(sheet(clinic())) + warnings_of(sheet(clinic(5, seed=1)))
    learner = Learner()
    for low in (0, 80, 40):  # other skill levels are no other scale
        learner.learn(scored_features(30, low, low + 20, seed=low))
    overlapping = np.random.default_rng(0).normal(np.arange(600)[:, None] % 3, 1, (600, 2))
    Learner("label").learn(overlapping, np.arange(600) % 3)
    assert not caplog.messages


def test_a_row_headed_total_is_left_out_and_an_unheaded_one_stops(sheet, warnings_of, tmp_path):
    columns = clinic()
    totals = [values.sum().round(2) for values in columns.values()]
    (line,) = warnings_of(sheet({"subject": range(60)} | columns, more_rows=[["TOTAL:", *totals]]))
    assert 'row 62: it is headed "total"' in line
    assert Learner.load(tmp_path / "model").info()["lessons"][0]["n"] == 60
    assert ("total-row", (62,), ()) in stops(Learner(), sheet(columns, more_rows=[totals]))


@pytest.mark.parametrize(
    ("name", "values", "code"),
    [
        ("seen", 20261101 + np.arange(60) // 3, "columns-left-out"),
        ("visit_date", 46000 + np.arange(60) // 3, "date-column"),
        ("t", 1_790_000_000 + np.arange(60) % 7, "date-column"),
        ("k", np.random.default_rng(0).permutation(60) + 4000, "record-number"),
        ("visit", np.arange(60) ** 2, "record-number"),
        ("record", np.arange(60) * 17 % 601, "record-number"),
        ("lipid", np.arange(60) * 17 % 601, None),
        ("uric_acid", np.arange(60) % 9, None),
        ("tooth_number", np.arange(60) % 32, None),
    ],
)
def test_dates_and_record_numbers_are_left_out_or_stop_the_lesson(name, values, code, sheet):
    findings = Learner().check(sheet({name: values} | clinic()))["findings"]
    assert [(each.code, each.columns) for each in findings] == [(code, (name,))] * bool(code)


def test_a_clock_and_a_sentinel_in_sequences_are_named(caplog):
    recordings = np.random.default_rng(0).normal(size=(20, 50, 3))
    Learner().learn(recordings, np.linspace(0, 1, 20))
    assert not caplog.messages
    recordings[:, :, 1], recordings[4, 9, 2] = np.arange(50) / 30, -999
    assert stops(Learner(), recordings, np.linspace(0, 1, 20)) == [
        ("wild-channel", (4,), ("channel 2",))
    ]
    assert "channel 1 (counting from 0) rises steadily" in caplog.text
    assert "item 4: channel 2 (counting from 0) swings" in caplog.text


@pytest.mark.parametrize("kind", ["percent", "raters", "parts", "judge"])
def test_columns_that_give_the_score_away_are_named_and_can_be_ignored(
    kind, sheet, warnings_of, refusal_of, tmp_path
):
    columns, noise = clinic(), np.random.default_rng(1).normal(0, 4, (2, 60)).round(1)
    leaks = {
        "percent": {"p": columns["score"] / 0.8},
        "raters": {"p": columns["score"] + noise[0], "q": columns["score"] + noise[1]},
        "judge": {"judge_2": columns["score"] + noise[0]},
        "parts": {
            "p": columns["score"] / 2 + 2 * noise[0],
            "q": columns["score"] / 2 - 2 * noise[0],
        },
    }[kind]
    table = sheet(columns | leaks)
    for flags in ([], ["--check"]):
        error = refusal_of(table, *flags)
        assert "read off " + ", ".join(f'"{name}"' for name in leaks) + ", which" in error
        assert "--accept target-column" in error
    assert not warnings_of(table, *(f"--ignore-column={name.upper()}" for name in leaks))
    assert not warnings_of(sheet(clinic(seed=2) | leaks))
    learner = Learner.load(tmp_path / "model")
    assert learner.info()["columns"] == ["a", "b", "c"]
    for column, cause in (("a", "one of the model's features"), ("z", 'has no column "z"')):
        with pytest.raises(EverlearnError, match=cause):
            learner.learn(table, ignore_columns=column)


def test_a_column_that_codes_the_label_is_named(caplog):
    inputs, labels = labelled_features(["a", "b"])
    Learner().learn(np.column_stack([inputs, labels == "a"]), labels)
    assert "read off x[:, 6]" in caplog.text  # a program chose these columns, so it goes on


@pytest.mark.parametrize("factor", [10, 0.1])
def test_scores_on_another_scale_stop_a_lesson_a_merge_and_a_correction(factor):
    inputs, scores = scored_features(40)
    named = {"x": inputs[:20], "score": scores[:20], "id": np.arange(20)}
    first = Learner(options={"separate": "sample"}).learn(named)
    other = inputs[20:], factor * scores[20:]
    changes = [
        lambda learner, **how: learner.learn(other, **how),
        lambda learner, **how: learner.merge(Learner().learn(other), **how),
        lambda learner, **how: learner.correct(dict(enumerate(factor * scores[:20])), **how),
    ]
    for change in changes:
        with pytest.raises(EverlearnError, match="other-scale"):
            change(first)
        assert change(copy(first), accept="other-scale").info()["state"] != first.info()["state"]


@pytest.mark.parametrize("later", ["0 to 10", "reversed", "1 to 5", "higher"])
def test_ratings_on_a_slightly_other_scale_are_told_from_higher_skill(later):
    inputs, scores = scored_features(200)
    ratings = (1 + scores / 25).round()
    taught = Learner().learn(inputs[:100], ratings[:100])
    changed = {"0 to 10": (scores / 10).round(), "reversed": 6 - ratings, "higher": ratings + 2}
    found = stops(taught, inputs[100:], changed.get(later, ratings)[100:])
    assert found == [("other-scale", (), ("score",))] * (later in ("0 to 10", "reversed"))


def test_a_halved_scale_shows_in_the_slope_of_the_answers():
    inputs, scores = scored_features(200)
    taught = Learner().learn(inputs[:100], scores[:100])
    assert stops(taught, inputs[100:], 25 + scores[100:] / 2) == [("other-scale", (), ("score",))]


def test_scores_that_the_inputs_explain_are_no_slip_however_high():
    taught, (inputs, scores) = Learner().learn(scored_features(60)), scored_features(20, 400, 900)
    assert not stops(taught, inputs, scores) + stops(taught, inputs[:1], scores[:1])
    assert stops(taught, scored_features(20, seed=1)[0], scores)


@pytest.mark.parametrize("factor", [100, 0.01, 2.54])
def test_a_column_in_another_unit_stops_the_lesson(factor, sheet):
    taught, later = Learner().learn(sheet(clinic())), clinic(30, seed=1)
    assert stops(taught, sheet(later | {"c": later["c"] * factor})) == [("other-unit", (), ("c",))]


def test_the_lesson_that_is_replaced_is_no_yardstick():
    inputs, scores = scored_features(40)
    learner = (
        Learner().learn(inputs, 100 * scores, name="slip").learn(inputs, scores, replace="slip")
    )
    assert learner.info()["score_range"] == [scores.min(), scores.max()]


@pytest.mark.parametrize(
    ("first", "second", "alike"),
    [
        ("1", "1.0", True),
        ("dry rot", "dry  rot", True),
        ("dry_rot", "Dry rot", True),
        ("A", "A-", False),
        ("1", "10", False),
        ("-1", "1", False),
    ],
)
def test_look_alike_labels_stop_the_lesson_at_the_rarer_spelling(first, second, alike):
    found = stops(Learner(), [[0.0], [1.0], [2.0]], [second, first, first])
    assert found == [("look-alike-labels", (0,), ("label",))] * alike
    assert bool(stops(Learner().learn([[0.0]], [first]), [[1.0]], [second])) == alike


def test_swapped_labels_and_scores_are_the_suspects(caplog):
    inputs, labels = labelled_features(["a", "b", "c"], each=40)
    swapped = [3, 50, 51, 100]
    labels[swapped] = ["b", "a", "c", "a"]
    Learner().learn(inputs, labels)
    assert sorted(int(line.split()[3][:-1]) for line in caplog.messages) == swapped
    caplog.clear()
    inputs, scores = scored_features(100)
    scores[scores.argmax()] = 9.0
    Learner().learn(inputs, scores)
    assert [line.split(", but")[0].split(": ")[1] for line in caplog.messages] == ["the score is 9"]


def test_check_says_what_would_be_taught_and_changes_nothing(everlearn, sheet, tmp_path):
    model = tmp_path / "model"
    assert (
        "would learn from 60 samples" in everlearn("learn", model, sheet(clinic()), "--check").out
    )
    assert not model.exists()
    everlearn("learn", model, sheet(clinic()))
    before = files_of(model)
    assert "It would learn from 9" in everlearn("learn", model, sheet(clinic(9, 1)), "--check").out
    assert files_of(model) == before


def test_the_estimators_accept_every_slip():
    inputs, scores = scored_features(40)
    inputs[3, 0], scores[5] = -999, 1e5
    assert len(stops(Learner(), inputs, scores)) == 2
    assert EverlearnRegressor().fit(inputs, scores).learner_.info()["score_range"][1] == 1e5


def test_the_subject_column_is_no_feature_and_is_remembered(sheet, warnings_of, tmp_path):
    warnings_of(sheet({"Patient No": np.arange(60) // 2} | clinic()), "--subject-column=patient no")
    assert not warnings_of(sheet({"Patient No": np.arange(60) // 2 + 50} | clinic(seed=1)))
    info = Learner.load(tmp_path / "model").info()
    assert (info["columns"], info["held_out"]["by"]) == (["a", "b", "c"], "subject")


def test_a_model_begun_with_arrays_warns_of_positions_and_keeps_the_first_names(sheet, caplog):
    first, later = clinic(), clinic(seed=1)
    learner = Learner().learn(np.column_stack([first[name] for name in "abc"]), first["score"])
    learner.learn(sheet(later))
    assert "read by position: a, b, c" in caplog.text
    assert answers(learner, sheet(dict(reversed(later.items())))) == answers(learner, sheet(later))


@pytest.mark.parametrize("method", ["keep", "magr", "joint"])
def test_a_gap_counts_as_the_mean_and_keeps_its_row(method, sheet, caplog):
    columns = clinic()
    mean = np.delete(columns["a"], [2, 5, 8]).mean()
    columns["a"] = columns["a"].astype(object)
    columns["a"][[2, 5, 8]] = "", "NA", "?"
    learner = Learner("score", method, options={"products": False} if method == "keep" else {})
    assert learner.learn(sheet(columns)).info()["lessons"][0]["n"] == 60
    assert (
        'row 4: a value is missing, as in 2 more rows. A gap counts as the mean of its column: "a"'
        in caplog.text
    )
    with_gap, filled = learner.predict([[np.nan, 5, 5], [mean, 5, 5]])
    assert with_gap.score == pytest.approx(filled.score, abs=0.1)  # sums fill with a rounded mean
    if method == "keep":
        assert with_gap.high - with_gap.low > 2 * (filled.high - filled.low)


def test_a_column_that_was_constant_is_learnt_once_it_varies():
    inputs = np.random.default_rng(0).normal([70, 0], 1, (500, 2))
    inputs[:200, 0] = 70
    scores = 8 * inputs[:, 0] + 3 * inputs[:, 1] - 500
    learner = Learner("score", "magr").learn(inputs[:200], scores[:200])
    assert (
        learner.learn(inputs[200:400], scores[200:400]).evaluate(inputs[400:], scores[400:])[
            "spearman"
        ]
        > 0.9
    )


@pytest.mark.parametrize(
    ("notes", "rows"), [(["", "Mean", "Total"], 58), (["total", "", "total"], 60)]
)
def test_totals_are_known_by_a_word_in_any_column_that_no_sample_has(notes, rows, sheet):
    table = sheet(clinic() | {"note": [""] * 57 + notes})
    assert Learner().learn(table).info()["lessons"][0]["n"] == rows
