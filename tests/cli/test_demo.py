"""With a tiny random encoder. tests/test_quality.py holds the methods' floors."""

import re
from pathlib import Path

import pytest

from everlearn import Learner
from everlearn.encoders.names import DEFAULT_ENCODERS


@pytest.mark.parametrize(("task", "kind"), [("label", "image"), ("score", "video")])
def test_the_demo_shows_forgetting_and_leaves_a_model_to_try(
    task, kind, everlearn, tmp_path, monkeypatch, shallow_vit
):
    monkeypatch.setitem(DEFAULT_ENCODERS, kind, str(shallow_vit))
    (tmp_path / "demo").mkdir()
    text = everlearn("demo", task, "--output", tmp_path / "demo.html").out
    last = [line for line in text.splitlines() if line.startswith("  ") and " serve " not in line][
        -1
    ]
    plain, _, keep = map(float, re.findall(r"[\d.]+", last)[-3:])
    # On 18 clips this random encoder tells the methods apart by chance alone, but beats a constant.
    assert keep > plain + 20 if task == "label" else keep < 2.5
    assert (tmp_path / "demo.html").read_text().count("<figure>") == 2
    model = Path(text.rpartition(" serve ")[2].strip())
    assert (model.parent.name, Learner.load(model).info()["kind"]) == ("demo-2", kind)
    assert len(Learner.load(model).predict(f"{model}-to-try")) >= 15
