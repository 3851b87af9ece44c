"""What a benchmark gives a paper beside its main table."""

import json

import numpy as np
import pytest
from benching import LABELLED, QUICK, SCORED, table
from scipy.stats import bootstrap

from everlearn import benchmark


def test_each_seeds_gap_is_given(grade):
    results = grade("finetune,magr", seeds=2)
    plain, magr = (np.array(each["rho_avg"]["runs"]) for each in results["methods"].values())
    assert results["gaps"][0]["runs"] == pytest.approx(magr - plain)


def test_parameters_are_counted(grade):
    methods = grade("frozen,finetune")["methods"]
    head, encoder = 9 * 256 + 257 * 128 + 2 * 129, 7 * 8 + 2 * 9 * 8
    assert methods["frozen"]["trained_parameters"]["mean"] == head
    assert methods["frozen"]["parameters"] == methods["finetune"]["trained_parameters"]
    assert methods["frozen"]["parameters"]["mean"] == head + encoder


def test_several_scenarios_are_averaged_by_seed(everlearn, files):
    flags = ["--scenario", "class,domain", "--methods", "finetune", "--set", "groups=4", "--json"]
    mean = everlearn(*files.bench, *flags, "--seeds", 2).json()
    each = [json.loads((files.out / f"{s}/results.json").read_text()) for s in ("class", "domain")]
    figures = [results["methods"]["finetune"]["stored_bytes"]["runs"] for results in each]
    times = [results["methods"]["finetune"]["seconds"]["runs"] for results in each]
    assert mean["methods"]["finetune"]["stored_bytes"]["runs"] == figures[0]
    assert mean["methods"]["finetune"]["seconds"]["runs"] == pytest.approx(np.mean(times, 0))
    assert "| finetune |" in (files.out / "mean.md").read_text("utf-8")


def test_the_gap_over_scenarios_resamples_each_test_sample_once_for_all(tmp_path):
    scenarios, methods = ("class", "domain"), ("base-only", "keep")
    settings = {"seeds": 2, "options": QUICK, "out": tmp_path, "report": False}
    (gap,) = benchmark(*LABELLED, scenario=scenarios, methods=methods, **settings)["gaps"]
    right = np.zeros((2, 2, 2, 32))
    for place, scenario in enumerate(scenarios):
        for row in table(tmp_path / scenario / "predictions.csv"):
            cell = methods.index(row["method"]), int(row["seed"]), place, int(row["input"])
            right[cell] = row["label"] == row["target"]
    leads = right[1] - right[0]
    assert leads[:, 0].mean() != leads[:, 1].mean()
    assert gap["runs"] == pytest.approx(leads.mean((1, 2)))
    interval = bootstrap([leads.mean((0, 1))], np.mean, method="percentile", random_state=0)
    assert (gap["low"], gap["high"]) == pytest.approx(interval.confidence_interval, abs=0.02)


def test_check_lists_the_lessons_of_every_scenario(everlearn, files):
    command = [*files.bench, "--scenario", "class,versatile", "--methods", "ncm", "--check"]
    checked = everlearn(*command, "--json").json()["scenarios"]
    assert [len(each["lessons"]) for each in checked.values()] == [2, 4]
    assert "The versatile scenario would have 3 runs" in everlearn(*command).out


def test_a_new_report_removes_the_plots_of_the_one_that_it_replaces(grade, tmp_path):
    grade("frozen", options={"grades": 1}, report=True)
    plots = tmp_path / "out/plots"
    assert [*plots.glob("*frozen*")]
    (own := plots / "01-my-own.svg").touch()
    grade("finetune", options={"grades": 1}, report=True)
    assert not [*plots.glob("*frozen*")]
    assert [*plots.glob("*finetune*")]
    assert own.exists()


def test_tensorboard_gets_each_steps_loss_once(grade, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    for _ in range(2):
        results = grade("finetune:epochs=8", options={"grades": 1, "base": False}, tensorboard=True)
    (folder,) = (tmp_path / "out/tensorboard").glob("*/seed0")
    events = EventAccumulator(str(folder)).Reload()
    losses = [event.value for event in events.Scalars("loss")]
    assert len(losses) == 8 * 45 / 5
    assert np.mean(losses[-9:]) < np.mean(losses[:9]) / 2
    headline = results["methods"]["finetune:epochs=8"]["rho_avg"]["mean"]
    assert events.Scalars("spearman")[-1].value == pytest.approx(headline)


def test_the_chosen_methods_are_plotted_with_a_snapshot_of_each_lesson(grade, tmp_path):
    grade("finetune,magr", options={"snapshots": True, "grades": 1}, plot="magr", report=True)
    page = (tmp_path / "out/report.html").read_text("utf-8")
    titles = ("Forgetting of {}", "Beliefs of {}", "Features of {} after lesson 2")
    assert all(title.format("magr") in page for title in titles)
    assert not any(title.format("finetune") in page for title in titles)
    said = {row["target"]: row["score"] for row in table(tmp_path / "out/predictions.csv")}
    *_, last = beliefs = table(tmp_path / "out/beliefs.csv")
    assert len(beliefs) == 2 * 2 * 3
    assert float(last["mean"]) == pytest.approx(float(said[last["target"]]), rel=1e-5)
    start = np.exp(-5.4 / 2) * SCORED[0]["score"].std()
    assert float(last["deviation"]) == pytest.approx(start, rel=0.2)
