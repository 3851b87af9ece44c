import json

import pytest
from benching import SCORED

from everlearn import EverlearnError

RATES = {"learning_rate": [1e-7, 3e-3, 3]}


def test_the_best_trial_on_the_folds_is_the_one_that_is_tested(grade, tmp_path):
    results = grade("finetune", tune=RATES, tuning_folds=2, options={"grades": 1})
    on_folds = grade(
        "finetune", (SCORED[0],), tmp_path / "b", 2, {"folds": 2, "grades": 1}, sweep=RATES
    )
    figures = [each["rho_avg"]["mean"] for each in on_folds["methods"].values()]
    account = results["tuning"]["finetune"]
    assert [trial["figure"] for trial in account["trials"]] == pytest.approx(figures)
    assert (account["best"], account["at_edge"]) == ({"learning_rate": 3e-3}, [])
    by_hand = grade("finetune", out=tmp_path / "c", options={"learning_rate": 3e-3, "grades": 1})
    assert results["methods"]["finetune"]["rmse"] == by_hand["methods"]["finetune"]["rmse"]


def test_test_data_has_no_say(grade):
    flipped = SCORED[1] | {"score": 100 - SCORED[1]["score"]}
    usual, contrary = (
        grade("finetune", (SCORED[0], test), tune=RATES, tuning_folds=2)["tuning"]
        for test in (SCORED[1], flipped)
    )
    assert usual == contrary


@pytest.mark.parametrize(
    ("grid", "at_edge"),
    [({"learning_rate": [1e-7, 3e-3]}, ["learning_rate"]), ({"weight_decay": [0, 1e6]}, [])],
)
def test_a_best_value_at_the_edge_draws_a_warning_unless_it_is_zero(grid, at_edge, grade, caplog):
    options = {"grades": 1, "learning_rate": 3e-3}
    results = grade("finetune", tune=grid, tuning_folds=2, options=options)
    assert results["tuning"]["finetune"]["at_edge"] == at_edge
    assert ("lies at the edge" in caplog.text) == bool(at_edge)


def test_every_method_has_the_same_budget_and_one_with_less_is_named(grade, caplog):
    grid = {"batch_size": [20, 30, 40], "ewc:ewc_weight": [1, 10, 100], "si:batch_size": [9, 8, 7]}
    methods = "finetune,ewc,si,frozen:batch_size=9"
    tuning = grade(methods, tune=grid, trials=3, tuning_folds=2, options={"grades": 1})["tuning"]
    counts = {name: len(own["trials"]) for name, own in tuning.items()}
    assert counts == {"finetune": 3, "ewc": 3, "si": 3}
    assert set(tuning["ewc"]["best"]) == {"batch_size", "ewc_weight"}
    assert tuning["si"]["best"]["batch_size"] < 10
    assert "but frozen:batch_size=9 has 0" in caplog.text


def test_a_grid_may_name_methods_that_are_not_run_but_no_unknown_ones(grade, caplog):
    grid = {"ewc:ewc_weight": [1, 10]}
    assert not grade("finetune", tune=grid, options={"grades": 1}).get("tuning")
    assert "not run: ewc" in caplog.text
    for key in ("ecw:ewc_weight", "finetune:ewc_weight", "ewc_weight"):
        with pytest.raises(EverlearnError, match="unknown option to tune"):
            grade("finetune", tune={key: [1, 10]})


DESCRIPTION = """
train = "train.npz"
test = "test.npz"
out = "described"
scenario = "class"
methods = ["ncm"]
seeds = 2
report = false
tuning_folds = 2
options = { epochs = 1, width = 8 }
tune = { "base-only:batch_size" = [8, 16] }
"""


@pytest.mark.usefixtures("files")
def test_a_file_describes_a_run_and_flags_override_it(everlearn, tmp_path):
    (tmp_path / "run.toml").write_text(DESCRIPTION)
    flags = ["--methods", "base-only", "--set", "width=4", "--tune", "base-only:epochs=1,2"]
    assert "on the folds" in everlearn("bench", tmp_path / "run.toml", *flags).out
    settings = json.loads((tmp_path / "described/settings.json").read_text())
    assert [run["options"]["width"] for run in settings["methods"]["base-only"]["runs"]] == [4, 4]
    assert len(settings["tuning"]["base-only"]["trials"]) == 4
    assert not (tmp_path / "described/report.html").exists()


def test_a_flag_gives_a_description_other_data(everlearn, files, tmp_path):
    (tmp_path / "run.toml").write_text(DESCRIPTION.replace("train.npz", "absent.npz"))
    flags = ["--train", tmp_path / "train.npz", "--methods", "base-only", "--check", "--json"]
    lessons = everlearn("bench", tmp_path / "run.toml", *flags).json()["lessons"]
    assert [lesson["train"] for lesson in lessons] == [16, 16]
    assert "name the data to teach" in everlearn(*files.bench, *flags, status=2).err


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("seed = 2", '"seed" is no key of a run'),
        ('seeds = "many"', '"seeds" is wrong'),
        ("sweep = { epochs = 2 }", '"sweep" is wrong'),
        ("seeds = ", "cannot be read"),
    ],
)
def test_a_faulty_description_is_named(text, cause, everlearn, tmp_path):
    (path := tmp_path / "run.toml").write_text(text)
    error = everlearn("bench", path, status=2).err
    assert str(path) in error
    assert cause in error
