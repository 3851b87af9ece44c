import json
import shutil
from collections import namedtuple

import numpy as np
import pandas as pd
import pytest
from benching import LABELLED, QUICK, SCORED, table
from recordings import movement, write_plain
from scipy.stats import bootstrap, spearmanr
from synthetic import write_image_folder

from everlearn import EverlearnError, Learner, benchmark, extending
from everlearn.bench.plan import studies
from everlearn.methods.baselines.lwf import Lwf
from everlearn.methods.registry import METHODS


def test_the_figures_follow_from_the_predictions_that_were_written(grade, tmp_path):
    results = grade("magr,joint", seeds=2)
    assert results == json.loads((tmp_path / "out/results.json").read_text())
    rows = table(tmp_path / "out/predictions.csv")
    for method in ("magr", "joint"):
        runs = [[r for r in rows if (r["method"], r["seed"]) == (method, seed)] for seed in "01"]
        pairs = np.array([[(r["score"], r["target"]) for r in run] for run in runs], float)
        each = [spearmanr(run).statistic for run in pairs]
        figures = results["methods"][method]
        assert pairs.shape == (2, 24, 2)
        assert figures["rho_avg"]["runs"] == pytest.approx(each)
        assert figures["rho_avg"]["std"] == pytest.approx(np.std(each, ddof=1))
        assert figures["mse"]["mean"] == pytest.approx(np.mean(np.diff(pairs) ** 2), rel=1e-4)
    (run, _) = json.loads((tmp_path / "out/settings.json").read_text())["methods"]["joint"]["runs"]
    assert run["remembered"] == {"samples": 45}
    assert results["methods"]["joint"]["rho_aft"]["mean"] is not None


def test_a_run_equals_teaching_the_same_lessons_by_hand(tmp_path):
    benchmark(
        *LABELLED,
        scenario="class",
        methods="icon",
        seeds=2,
        options=QUICK,
        out=tmp_path,
        report=False,
    )
    (train, test), learner, expected = LABELLED, Learner("label", "icon", options=QUICK, seed=1), []
    for taught in (0, 16):
        rows = [taught + 8 * c + i for d in (0, 1) for c in (0, 1) for i in range(d, 8, 2)]
        learner.learn(train["x"][rows], train["label"][rows])
        for tested in (slice(start, start + 16) for start in range(0, taught + 1, 16)):
            expected.append(learner.evaluate(test["x"][tested], test["label"][tested])["accuracy"])
    matrix, answers = (table(tmp_path / f"{name}.csv") for name in ("matrices", "predictions"))
    assert [float(row["accuracy"]) for row in matrix if row["seed"] == "1"] == expected
    confidences = [float(row["confidence"]) for row in answers if row["seed"] == "1"]
    assert confidences == pytest.approx([p.confidence for p in learner.predict(test["x"])], 1e-5)
    assert answers[0]["target"] == "'=a"


def test_the_curve_is_pooled_and_ends_at_the_headline(grade, tmp_path):
    headline = grade("finetune")["methods"]["finetune"]["rho_avg"]["mean"]
    curve = [float(row["spearman"]) for row in table(tmp_path / "out/curves.csv")]
    first = next(row for row in table(tmp_path / "out/matrices.csv") if row["after_lesson"] == "1")
    assert (len(curve), curve[0], curve[-1]) == pytest.approx(
        (4, float(first["spearman"]), headline)
    )


def test_incremental_accuracy_weighs_each_test_set_by_its_size(tmp_path):
    settings = {
        "seeds": 1,
        "options": QUICK | {"first_classes": 3},
        "out": tmp_path,
        "report": False,
    }
    figures = benchmark(*LABELLED, scenario="class", methods="base-only", **settings)["methods"]
    first, old, new = (float(row["accuracy"]) for row in table(tmp_path / "matrices.csv"))
    assert old != new
    wanted = (first + (3 * old + new) / 4) / 2
    assert figures["base-only"]["incremental_accuracy"]["mean"] == pytest.approx(wanted)


def test_gaps_are_bootstrapped_in_pairs_by_subject(grade, tmp_path):
    test = SCORED[1] | {"score": SCORED[1]["score"].round(-1), "subject": np.arange(24) // 2}
    results = grade("finetune,keep", (SCORED[0], test))
    rows = table(tmp_path / "out/predictions.csv")
    plain, keep = np.array([(row["score"], row["target"]) for row in rows], float).reshape(
        2, 12, 2, 2
    )

    def lead(subjects):
        return np.subtract(*(spearmanr(own[subjects].reshape(-1, 2))[0] for own in (keep, plain)))

    interval = bootstrap(
        [np.arange(12)], lead, n_resamples=1000, method="percentile", random_state=0
    )
    (gap,) = results["gaps"]
    assert (gap["gap"], gap["by"], gap["n"]) == (pytest.approx(lead(np.arange(12))), "subject", 12)
    low, high = interval.confidence_interval
    assert (gap["low"], gap["high"]) == pytest.approx((low, high), abs=0.12 * (high - low))


def test_the_table_is_written_for_papers(grade, tmp_path):
    figure = grade("magr:memory_size=3", seeds=2)["methods"]["magr:memory_size=3"]["rho_avg"]
    markdown, latex = (
        (tmp_path / f"out/results.{kind}").read_text("utf-8") for kind in ("md", "tex")
    )
    assert rf"| magr:memory\_size=3 | {figure['mean']:.3f} ± {figure['std']:.3f} |" in markdown
    assert rf"magr:memory\_size=3 & {figure['mean']:.3f} $\pm$ {figure['std']:.3f} &" in latex


@pytest.mark.parametrize("in_a_file", [True, False])
def test_a_run_is_redone_when_its_methods_code_changes(in_a_file, grade, tmp_path):
    def runs_after(weight):
        code = "@register('own', stores='nothing', score=ScoreTraining)\nclass Own(Method):\n"
        code += f"    def loss(self, batch): return {weight} * super().loss(batch)"
        (path := tmp_path / "own.py").write_text(code)
        exec(
            compile(code, path if in_a_file else "<cell>", "exec"),
            vars(extending) | {"__name__": "own"},
        )
        grade("own")
        return len([*(tmp_path / "out/runs").iterdir()])

    try:
        assert [*map(runs_after, (1, 1, 0))] == [1, 1, 2]
    finally:
        METHODS.pop("own", None)


def test_test_targets_never_steer_training(grade, tmp_path):
    flipped = SCORED[1] | {"score": 500 - SCORED[1]["score"]}
    answers = []
    for data in (SCORED, (SCORED[0], flipped)):
        grade(data=data)
        answers.append([float(row["score"]) for row in table(tmp_path / "out/predictions.csv")])
    assert answers[0] == pytest.approx(answers[1], rel=1e-6)


def test_an_interrupted_benchmark_resumes_without_repeating_a_run(grade, tmp_path):
    def stop_at_the_third(activity, done, total):
        if activity.startswith("run 3/"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        grade("magr,finetune", seeds=2, progress=stop_at_the_third)
    reports = []
    resumed = grade("magr,finetune", seeds=2, progress=lambda what, *_: reports.append(what))
    whole = grade("magr,finetune", seeds=2, out=tmp_path / "whole")
    assert {report[:7] for report in reports if report.startswith("run")} == {"run 1/2", "run 2/2"}
    for method, figures in whole["methods"].items():
        assert resumed["methods"][method]["rmse"] == figures["rmse"]


def test_changed_settings_or_data_and_damaged_files_are_not_resumed(grade, tmp_path):
    def error(**arguments):
        return grade(**arguments)["methods"]["magr"]["rmse"]["mean"]

    usual = error()
    (run,) = (tmp_path / "out/runs").iterdir()
    run.write_text(run.read_text()[:100])
    assert error() == usual
    changes = [{"options": {key: 2}} for key in ("epochs", "shots", "label_noise", "kept_shots")]
    changes += [{"options": {"difficulty": True}}]
    changes += [
        {"data": (SCORED[0] | {key: 2 * SCORED[0][key]}, SCORED[1])} for key in ("x", "score")
    ]
    assert len({usual, *(error(**change) for change in changes)}) == 1 + len(changes)


def test_all_lessons_at_once_give_keeps_last_model(grade):
    apart, together, _ = grade("keep,keep:at_once=true,frozen")["methods"].values()
    assert together["rmse"]["mean"] == pytest.approx(apart["rmse"]["mean"], rel=1e-4)
    assert together["rho_aft"]["mean"] is None


def test_online_means_one_epoch(grade):
    results = grade("magr:epochs=1,magr:online=true", options={"epochs": 5})["methods"]
    assert results["magr:online=true"]["rmse"] == results["magr:epochs=1"]["rmse"]


def test_a_sweep_reaches_the_methods_that_have_the_option(grade, tmp_path):
    results = grade("magr,finetune", sweep={"memory_size": [2, 3]})
    assert list(results["methods"]) == ["magr:memory_size=2", "magr:memory_size=3", "finetune"]
    settings = json.loads((tmp_path / "out/settings.json").read_text())["methods"]
    (run,) = settings["magr:memory_size=3"]["runs"]
    assert run["remembered"] == {"scored_features": 12}
    assert run["versions"]["numpy"] == np.__version__
    stored = [figures["stored_bytes"]["mean"] for figures in results["methods"].values()]
    assert stored[1] - stored[0] == 4 * (8 * 4 + 4 + 4 + 8)


def test_only_an_encoder_that_trains_drifts(grade):
    results = grade("finetune,frozen", options={"drift": True})["methods"]
    assert results["finetune"]["drift"]["mean"] > results["frozen"]["drift"]["mean"] == 0


def test_the_quick_matrix_changes_no_final_figure(tmp_path):
    sweep = {"whole_matrix": [True, False]}
    whole, quick = benchmark(
        *LABELLED,
        scenario="versatile",
        methods="finetune",
        sweep=sweep,
        seeds=1,
        out=tmp_path,
        report=False,
    )["methods"].values()
    assert all(quick[name] == whole[name] for name in ("accuracy", "backward_transfer"))
    assert quick["forgetting"]["mean"] is None
    assert whole["forgetting"]["mean"] >= -whole["backward_transfer"]["mean"]


@pytest.mark.parametrize("study", studies())
def test_each_study_expands_to_valid_variants(study):
    of_icon = any("icon" in name for name in studies()[study]["methods"])
    data, scenario = (LABELLED, "versatile") if of_icon else (SCORED, "grade")
    assert len(benchmark(*data, scenario=scenario, studies=study, check=True)["variants"]) > 1


def test_inputs_are_prepared_once_for_all_runs_and_again_only_if_changed(vit, tmp_path):
    train = write_image_folder(tmp_path / "train", ["red", "blue"])
    test = write_image_folder(tmp_path / "test", ["red", "blue"], seed=1)

    def preparations(out):
        reports = []
        benchmark(
            *(train, test),
            **{"scenario": "class", "methods": "ncm,frozen", "seeds": 2, "encoder": vit},
            **{"out": tmp_path / out, "cache": tmp_path / "cache", "report": False},
            progress=lambda *report: reports.append(report),
        )
        return reports.count(("Preparing", 0, 16)), table(tmp_path / out / "predictions.csv")

    (first, fresh), (second, cached) = preparations("a"), preparations("b")
    assert (first, second, cached) == (1, 0, fresh)
    shutil.copy(train / "red/0.png", train / "red/1.png")
    assert preparations("c")[0] == 1


def test_a_full_disk_slows_a_benchmark_but_changes_no_figure(grade, monkeypatch, tmp_path, caplog):
    usual = grade()["methods"]["magr"]["rmse"]
    monkeypatch.setattr(shutil, "disk_usage", lambda _: namedtuple("Disk", "free")(10))
    assert grade(out=tmp_path / "tight")["methods"]["magr"]["rmse"] == usual
    assert "no room" in caplog.text


def test_the_command_prints_a_table_or_json(everlearn, files):
    command = [*files.bench, "--scenario", "versatile", "--methods", "ncm,icon", "--seeds", 2]
    text, results = everlearn(*command).out, everlearn(*command, "--json").json()
    accuracy = results["methods"]["icon"]["accuracy"]
    assert f"{accuracy['mean']:.3f} ± {accuracy['std']:.3f}" in text
    assert {"accuracy", "forgetting", "seconds"} <= set(results["methods"]["ncm"])
    assert results["methods"]["ncm"]["peak_memory_bytes"]["mean"] > 1e7


def test_a_failing_method_loses_no_other_and_is_tried_again(everlearn, files, monkeypatch):
    command = [*files.bench, "--scenario", "class", "--methods", "lwf,ncm", "--seeds", 1, "--json"]
    with monkeypatch.context() as patch:
        patch.setattr(Lwf, "loss", lambda *_: 1 / 0)
        outcome = everlearn(*command, status=1)
    assert list(outcome.json()["methods"]) == ["ncm"]
    (failure,) = outcome.json()["failures"]
    kept = files.out / failure.pop("traceback")
    assert failure == {"method": "lwf", "seed": 0, "error": "division by zero"}
    assert "lwf failed with seed 0" in outcome.err
    for text in (outcome.err, kept.read_text()):
        assert 'test_benchmark.py", line' in text
        assert "ZeroDivisionError" in text
    again = everlearn(*command)
    assert list(again.json()["methods"]) == ["lwf", "ncm"]
    assert "Reused 1 finished run, of ncm." in again.err
    assert not kept.exists()


def test_check_lists_the_lessons_and_writes_nothing(everlearn, files):
    command = [*files.bench, "--scenario", "domain", "--methods", "all", "--check", "--json"]
    lessons = everlearn(*command).json()["lessons"]
    assert lessons == [{"name": name, "train": 16, "test": 16} for name in "01"]
    assert not files.out.exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--scenario class --methods icno", 'nearest is "icon"'),
        ("--scenario class --methods magr", "does not do the label task"),
        ("--scenario klass --methods icon", 'nearest is "class"'),
        ("--scenario grade --methods magr", 'has no "score"'),
        ("--scenario class --methods icon --set grops=2", 'nearest is "groups"'),
        ("--scenario class --methods icon --set groups=9", "has only 4 classes"),
        ("--scenario class --methods ncm:cast=false", 'unknown option of ncm "cast"'),
        ("--scenario class --methods icon --sweep clusters=2,x", "clusters=x"),
        ("--scenario class --methods icon --set label_noise=1", "the data has labels"),
        ("--scenario class --methods icon --seeds 0", "cannot be 0"),
        ("--scenario class --methods icon --seeds 1,x", "takes whole numbers"),
        ("--scenario class --methods icon --seeds 1,-2", "seed -2 is not between"),
        ("--scenario class --study nothing", "There are: ablations"),
        ("--scenario class --methods icon --plot lae", '"lae" is not among the methods: icon'),
        ("--scenario class --methods icon --tune lea:epochs=1,2", 'unknown option to tune "lea:'),
        ("--scenario class --methods icon --tune clusters=2,x", "clusters=x"),
        ("--scenario class --methods icon --tune clusters=2,3 --trials 0", "2 or more"),
        ("--scenario class --methods icon --tune clusters=2,3 --set folds=2", "cannot also test"),
        ("--scenario class --methods icon --plugin no.py", "neither a Python file"),
        ("--scenario class", "pass --methods"),
        ("--methods icon", "pass --scenario"),
        ("--scenario class --methods icon --preset core50", "either your own"),
    ],
)
def test_bad_usage_is_refused_before_anything_runs(everlearn, files, flags, message):
    assert message in everlearn(*files.bench, *flags.split(), status=2).err
    assert not files.out.exists()


@pytest.mark.parametrize("check", [False, True])
def test_an_unreadable_input_ends_the_benchmark(vit, tmp_path, check):
    train = write_image_folder(tmp_path / "train", ["red", "blue"])
    test = write_image_folder(tmp_path / "test", ["red", "blue"], seed=1)
    (test / "red/0.png").write_text("no picture")
    arguments = {"scenario": "class", "methods": "ncm", "encoder": vit, "out": tmp_path / "out"}
    with pytest.raises(EverlearnError, match=r"^\S+red/0\.png: "):
        benchmark(train, test, check=check, **arguments)


def test_test_inputs_that_were_also_taught_are_pointed_out(grade, caplog):
    grade(data=(SCORED[0], SCORED[0]), check=True)
    assert "45 test inputs also in the training data" in caplog.text


def test_someone_elses_results_are_not_overwritten(grade, tmp_path):
    (tmp_path / "results.csv").write_text("mine")
    with pytest.raises(EverlearnError, match="no benchmark wrote"):
        grade(out=tmp_path)
    assert (tmp_path / "results.csv").read_text() == "mine"


def test_recordings_are_read_by_the_names_of_their_channels(tmp_path):
    def error(folder, shuffled):
        folder.mkdir()
        paths = [write_plain(folder / f"{size}.csv", movement(size)) for size in range(1, 19)]
        for path in paths[1::3] if shuffled else ():
            pd.read_csv(path).iloc[:, ::-1].to_csv(path, index=False)
        rows = {"x": paths, "score": np.arange(18.0), "subject": np.arange(18)}  # for equal folds
        train, test = ({key: each[i::2] for key, each in rows.items()} for i in (0, 1))
        found = benchmark(
            train,
            test,
            scenario="grade",
            methods="keep",
            seeds=1,
            options={"base": False},
            out=folder / "out",
            report=False,
        )
        return found["methods"]["keep"]["rmse"]["mean"]

    assert error(tmp_path / "b", True) == pytest.approx(error(tmp_path / "a", False), rel=1e-3)
