"""A user's own method, by file or by entry point."""

import sys

import numpy as np
import pytest
from synthetic import OWN_METHOD, labelled_features

from everlearn import EverlearnError, Learner
from everlearn.methods import plugins
from everlearn.methods.registry import METHODS


def as_in_a_new_process():
    METHODS.pop("contrary", None)
    sys.modules.pop("own_package", None)
    plugins.loaded.clear()


@pytest.fixture(autouse=True)
def lesson(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("lesson.npz", **dict(zip(("x", "label"), labelled_features(["a", "b"]), strict=True)))
    (tmp_path / "own_package.py").write_text(OWN_METHOD)
    yield
    as_in_a_new_process()


@pytest.fixture
def installed(tmp_path, monkeypatch):
    (about := tmp_path / "own_package-1.dist-info").mkdir()
    (about / "METADATA").write_text("Metadata-Version: 2.1\nName: own-package\nVersion: 1\n")
    (about / "entry_points.txt").write_text("[everlearn.methods]\ncontrary = own_package\n")
    monkeypatch.syspath_prepend(tmp_path)


def test_a_files_method_is_taught_and_asked_on_the_command_line(everlearn):
    plugin = "--plugin", "own_package.py"
    everlearn("learn", "model", "lesson.npz", "--method", "contrary", *plugin)
    as_in_a_new_process()
    assert "--plugin" in everlearn("evaluate", "model", "lesson.npz", status=2).err
    assert everlearn("evaluate", "model", "lesson.npz", "--json", *plugin).json()["accuracy"] == 0
    assert "Multiplies the features." in everlearn("methods", "contrary", *plugin).out


@pytest.mark.usefixtures("installed")
def test_an_entry_point_runs_when_the_user_names_it_and_not_when_a_model_does(everlearn):
    everlearn("learn", "model", "lesson.npz", "--method", "contrary")
    as_in_a_new_process()
    assert "once you name them: contrary" in everlearn("methods").out
    everlearn("info", "model")
    for command in ("predict", "learn"):
        assert "--plugin" in everlearn(command, "model", "lesson.npz", status=2).err
    with pytest.raises(EverlearnError, match="is a plug-in"):
        Learner.load("model")
    assert "own_package" not in sys.modules
    everlearn("predict", "model", "lesson.npz", "--plugin", "contrary")
    as_in_a_new_process()
    everlearn("learn", "model", "lesson.npz", "--method", "contrary")


@pytest.mark.parametrize(
    ("code", "cause"), [("1 / 0", "division by zero"), ("x = 1", "does not register any method")]
)
def test_a_faulty_file_is_named(code, cause, everlearn, tmp_path):
    (tmp_path / "bad.py").write_text(code)
    error = everlearn("methods", "--plugin", "bad.py", status=2).err
    assert "bad.py" in error
    assert cause in error
    assert ('bad.py", line 1' in error) == (code == "1 / 0")
    assert "runpy" not in error
