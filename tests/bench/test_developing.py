"""What someone who develops a method counts on: no stale run, named seeds and kept models."""

import inspect
import sys

import pytest
from benching import LABELLED, QUICK, SCORED, table
from typer.main import get_command

from everlearn import Learner, benchmark, extending
from everlearn.bench import versions
from everlearn.bench.description import read_description
from everlearn.cli.app import app
from everlearn.methods.registry import METHODS
from everlearn.methods.training import GradientMethod

OWN = """
@register("own", stores="nothing", score=ScoreTraining)
class Own(Method):
    def predict_from_features(self, features):
        return sign() * self.head(features)
"""


@pytest.fixture
def notebook():
    """Runs cells in one namespace."""
    namespace = vars(extending) | {"__name__": "__main__"}
    yield lambda cell: exec(compile(cell, "<cell>", "exec"), namespace)
    METHODS.pop("own", None)
    sys.modules.pop("own_helpers", None)


def rho(results):
    return results["methods"]["own"]["rho_avg"]["mean"]


def test_a_run_is_redone_after_a_change_to_a_helper_and_else_said_to_be_reused(
    notebook, grade, caplog
):
    notebook(f"def sign(): return 1\n{OWN}")
    first = grade("own")
    notebook(f"def sign(): return 1\n{OWN}")
    assert (first["reused"], grade("own")["reused"]) == ([], [{"method": "own", "seed": 0}])
    assert "reused 1 finished run of own" in caplog.text
    notebook("def sign(): return -1")
    assert rho(grade("own")) == pytest.approx(-rho(first))


@pytest.mark.parametrize(
    "cell",
    [
        "SIGN = {}\ndef sign(): return [SIGN for _ in 'a'][0]",
        "def sign(value={}): return value",
        "sign = (lambda value: lambda: value)({})",
        "from functools import partial\nsign = partial(float, {})",
        "import torch\nSIGNS = {{'a': torch.tensor({})}}\ndef sign(): return SIGNS['a']",
        "import torch\n@torch.no_grad()\ndef sign(): return {}",
        "import functools\n@functools.cache\ndef sign(): return {}",
        "class Sign:\n  @property\n  def value(self): return {}\ndef sign(): return Sign().value",
        "class Base:\n  value = {}\nclass Sign(Base): ...\ndef sign(): return Sign.value",
    ],
)
def test_all_that_a_method_names_counts_as_its_code(cell, notebook):
    def digest(value):
        notebook(cell.format(value) + OWN)
        return versions.code_digest(METHODS["own"].load())

    assert digest(1) == digest(1) != digest(-1)


def test_an_imported_file_counts_too(notebook, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)

    def digest(value):
        (tmp_path / "own_helpers.py").write_text(f"def sign(): return {value}")
        sys.modules.pop("own_helpers", None)
        notebook(f"import own_helpers\ndef sign(): return own_helpers.sign()\n{OWN}")
        return versions.code_digest(METHODS["own"].load())

    assert digest(1) == digest(1) != digest(-1)


@pytest.mark.parametrize(
    "cell",
    ["def sign():\n  import own_helpers", "SIGNS = (1 for _ in 'a')\ndef sign(): return SIGNS"],
)
def test_code_that_cannot_be_examined_is_never_taken_as_unchanged(cell, notebook):
    notebook(cell + OWN)
    assert len({versions.code_digest(METHODS["own"].load()) for _ in range(2)}) == 2


@pytest.mark.parametrize(("part", "is_reused"), [("tasks", False), ("report", True)])
def test_a_run_is_redone_when_everlearn_is_edited(part, is_reused, grade, tmp_path, monkeypatch):
    (file := tmp_path / "source" / part / "any.py").parent.mkdir(parents=True)
    monkeypatch.setattr(versions, "_SOURCE", tmp_path / "source")
    for text in ("1", "2"):
        file.write_text(text)
        results = grade()
    assert bool(results["reused"]) == is_reused


def test_named_seeds_give_the_runs_and_the_plots_of_those_seeds(grade, tmp_path):
    counted = grade(seeds=3, out=tmp_path / "counted")["methods"]["magr"]["rmse"]["runs"]
    named = grade(seeds=[2, 1])
    assert named["methods"]["magr"]["rmse"]["runs"] == [counted[2], counted[1]]
    assert (named["seeds"], named["seed_numbers"]) == (2, [2, 1])
    assert len(table(tmp_path / "out/features.csv")) == 24 + 10 + 3 * 6  # tested, and stored


def test_a_comma_names_seeds_on_the_command_line(everlearn, files):
    command = [*files.bench, "--scenario", "class", "--methods", "ncm", "--check", "--json"]
    assert everlearn(*command, "--seeds", "42,").json()["seed_numbers"] == [42]


@pytest.mark.parametrize("method", ["magr", "keep"])
def test_a_kept_model_gives_the_runs_answers_and_learns_on(method, grade, tmp_path):
    assert not grade(f"{method},finetune")["models"]
    (place,) = grade(f"{method},finetune", keep_models=True)["models"][method]
    learner = Learner.load(tmp_path / "out" / place)
    rows = [row for row in table(tmp_path / "out/predictions.csv") if row["method"] == method]
    assert sorted(each.score for each in learner.predict(SCORED[1]["x"])) == pytest.approx(
        sorted(float(row["score"]) for row in rows), rel=1e-5
    )
    assert len(learner.learn(SCORED[1]).info()["lessons"]) == 5


def test_each_flag_is_a_keyword_and_a_key_of_the_same_name(tmp_path):
    flags = {flag.opts[0].lstrip("-") for flag in get_command(app).commands["bench"].params}
    names = {flag.replace("-", "_") for flag in flags} - {"set", "json", "plugin"}
    assert names <= {*inspect.signature(benchmark).parameters}
    (path := tmp_path / "run.toml").write_text('study = "drift"\nseeds = [42]\nkeep_models = true')
    checked = benchmark(*SCORED, scenario="grade", check=True, **read_description(path))
    assert (len(checked["variants"]), checked["seed_numbers"]) == (3, [42])


@pytest.mark.parametrize(
    ("task", "data", "scenario"), [("score", SCORED, "grade"), ("label", LABELLED, "class")]
)
def test_sharing_the_first_lesson_changes_no_answer(task, data, scenario, tmp_path, monkeypatch):
    sharing = [n for n, m in METHODS.items() if task in m.options and m.starts_plainly is not None]
    apart = ["mer:within_rate=0.5", "finetune:epochs=2", "finetune:width=4"]
    apart += ["finetune:label_noise=5", "finetune:difficulty=true"] * (task == "score")
    options = QUICK | {"mask": True} if task == "label" else QUICK | {"grades": 2, "shots": 6}
    first_lessons, take_steps = [], GradientMethod.take_steps

    def counting(method, lesson):
        first_lessons.append(lesson.first)
        take_steps(method, lesson)

    def answers(out):
        settings = {"options": options, "seeds": 1, "out": tmp_path / out, "report": False}
        benchmark(*data, scenario=scenario, methods=sharing + apart, **settings)
        return table(tmp_path / out / "predictions.csv")

    monkeypatch.setattr(GradientMethod, "take_steps", counting)
    shared = answers("shared")
    assert sum(first_lessons) == 1 + len(apart)
    monkeypatch.setattr("everlearn.bench.shared_inputs.InputStore.share_first_steps", lambda *_: 0)
    assert answers("alone") == shared
