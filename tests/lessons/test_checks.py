"""The warnings that a lesson draws, on synthetic tables with one fault each, and on clean ones."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import datasets
from synthetic import answers, files_of, labelled_features, scored_features, write_table

from everlearn import EverlearnError, Learner
from everlearn.checks.features import wild_cells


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


@pytest.mark.parametrize(
    ("column", "value"),
    [("a", -999), ("b", 9999), ("c", -1), ("a", 99), ("b", 512), ("score", -999), ("score", 551)],
)
def test_a_sentinel_or_wild_value_is_named_by_row_and_column(column, value, sheet, warnings_of):
    columns = clinic()
    columns[column][7] = value
    first = warnings_of(sheet(columns))[0]
    assert "sheet.csv, row 9:" in first
    assert (
        f"the score {value} " in first if column == "score" else f'{value} in "{column}"' in first
    )


def test_a_wild_value_in_a_small_lesson_is_told_from_the_earlier_ones(sheet, warnings_of):
    warnings_of(sheet(clinic()))
    later = clinic(2, seed=1)
    later["b"][1] *= 100
    assert any(
        "row 3:" in line and 'in "b" lies far from earlier' in line
        for line in warnings_of(sheet(later))
    )


@settings(max_examples=100)
@given(st.integers(0, 10**6), st.integers(3, 2000))
def test_ordinary_columns_have_no_wild_values(seed, count):
    random = np.random.default_rng(seed)
    draws = [
        *(random.normal(size=count).round(1), random.lognormal(size=count)),
        *(
            random.integers(0, 100, count),
            random.integers(-1, 2, count),
            random.poisson(0.1, count),
        ),
        *(random.exponential(size=count) * (random.random(count) < 0.2), np.full(count, 999)),
    ]
    assert not wild_cells(np.column_stack(draws)).any()


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "diabetes", "digits"])
def test_real_clean_tables_draw_no_warning_about_their_columns(name, caplog):
    Learner("score" if name == "diabetes" else "label", "finetune").check(
        getattr(datasets, f"load_{name}")(return_X_y=True)
    )
    assert not caplog.messages


def test_clean_lessons_draw_no_warning_at_all(sheet, warnings_of, caplog):
    assert not warnings_of(sheet(clinic())) + warnings_of(sheet(clinic(5, seed=1)))
    learner = Learner()
    for low in (0, 80, 40):  # other skill levels are no other scale
        learner.learn(scored_features(30, low, low + 20, seed=low))
    overlapping = np.random.default_rng(0).normal(np.arange(600)[:, None] % 3, 1, (600, 2))
    Learner("label").learn(overlapping, np.arange(600) % 3)
    assert not caplog.messages


def test_a_row_headed_total_is_left_out_and_an_unheaded_one_named(sheet, warnings_of, tmp_path):
    columns = clinic()
    totals = [values.sum().round(2) for values in columns.values()]
    (line,) = warnings_of(sheet({"subject": range(60)} | columns, more_rows=[["TOTAL:", *totals]]))
    assert 'row 62: it is headed "total"' in line
    assert Learner.load(tmp_path / "model").info()["lessons"][0]["n"] == 60
    assert any(
        "row 62: this row is the total" in line
        for line in warnings_of(sheet(columns, more_rows=[totals]), "--repeat")
    )


@pytest.mark.parametrize(
    ("name", "values", "used"),
    [
        ("seen", 20261101 + np.arange(60) // 3, False),
        ("visit_date", 46000 + np.arange(60) // 3, True),
        ("t", 1_790_000_000 + np.arange(60) % 7, True),
        ("k", np.random.default_rng(0).permutation(60) + 4000, True),
        ("record", np.arange(60) % 9 * 17, True),
    ],
)
def test_dates_and_record_numbers_are_left_out_or_named(
    name, values, used, sheet, warnings_of, tmp_path
):
    (line,) = warnings_of(sheet({name: values} | clinic()))
    assert f'"{name}"' in line
    assert (name in Learner.load(tmp_path / "model").info()["columns"]) == used


def test_a_clock_and_a_sentinel_in_sequences_are_named(caplog):
    recordings = np.random.default_rng(0).normal(size=(20, 50, 3))
    Learner().learn(recordings, np.linspace(0, 1, 20))
    assert not caplog.messages
    recordings[:, :, 1], recordings[4, 9, 2] = np.arange(50) / 30, -999
    Learner().learn(recordings, np.linspace(0, 1, 20))
    assert "channel 1 (counting from 0) rises steadily" in caplog.text
    assert "item 4: channel 2 (counting from 0) swings" in caplog.text


@pytest.mark.parametrize("kind", ["percent", "raters", "parts"])
def test_columns_that_give_the_score_away_are_named_and_can_be_ignored(
    kind, sheet, warnings_of, tmp_path
):
    columns, noise = clinic(), np.random.default_rng(1).normal(0, 4, (2, 60)).round(1)
    leaks = {
        "percent": {"p": columns["score"] / 0.8},
        "raters": {"p": columns["score"] + noise[0], "q": columns["score"] + noise[1]},
        "parts": {
            "p": columns["score"] / 2 + 2 * noise[0],
            "q": columns["score"] / 2 - 2 * noise[0],
        },
    }[kind]
    table = sheet(columns | leaks)
    (line,) = warnings_of(table, "--check")
    assert "read off " + ", ".join(f'"{name}"' for name in leaks) + "." in line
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
    assert "read off x[:, 6]" in caplog.text


@pytest.mark.parametrize("factor", [10, 0.1])
def test_scores_on_another_scale_are_named_in_a_lesson_and_in_a_merge(factor, caplog):
    inputs, scores = scored_features(40)
    first, other = Learner().learn(inputs[:20], scores[:20]), (inputs[20:], factor * scores[20:])
    first.check(other)
    first.merge(Learner().learn(other))
    places = [line.partition(":")[0] for line in caplog.messages if "another scale" in line]
    assert places == ["the arrays", "model 2"]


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
def test_look_alike_labels_are_named_with_their_row(first, second, alike, caplog):
    Learner().learn([[0.0], [1.0]], [first, second])
    assert ("differ only in" in caplog.text and ", item " in caplog.text) == alike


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
