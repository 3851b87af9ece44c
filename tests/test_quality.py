"""Seeded floors for every method, so that a change cannot quietly make one worse.

Each lies a little below what was measured. The data is real, from scikit-learn, except for the
prompt methods, which need images and get synthetic ones.
"""

import numpy as np
import pytest
from sklearn.datasets import load_diabetes, load_digits
from synthetic import COLOURS, coloured_images

from everlearn import benchmark
from everlearn.methods.registry import METHODS

LEAST_ACCURACY = {
    "icon": 0.85,
    "keep": 0.98,
    "joint": 0.95,
    "finetune": 0.45,
    "base-only": 0.19,
    "frozen": 0.72,
    "ewc": 0.85,
    "si": 0.85,
    "lwf": 0.85,
    "mer": 0.77,
    "derpp": 0.81,
    "slca": 0.93,
    "lae": 0.85,
    "ncm": 0.84,
    "ranpac": 0.96,
}
LEAST_PROMPTED_ACCURACY = dict.fromkeys(["l2p", "s-prompts", "dualprompt", "coda-prompt"], 0.95)
LEAST_CORRELATION_AND_MOST_ERROR = {
    "magr": (0.61, 71),
    "keep": (0.66, 62),
    "joint": (0.64, 64),
    "finetune": (0.44, 118),
    "base-only": (0.63, 66),
    "frozen": (0.52, 104),
    "ewc": (0.52, 107),
    "si": (0.48, 114),
    "lwf": (0.52, 85),
    "mer": (0.58, 72),
    "derpp": (0.55, 72),
    "slca": (0.62, 68),
    "topic": (0.6, 74),
    "gem": (0.49, 76),
    "feature-mer": (0.61, 73),
    "nc-fscil": (0.62, 68),
}


def measured(method, data, scenario, folder, **arguments):
    inputs, targets = data
    task = "score" if scenario == "grade" else "label"
    held = np.arange(len(inputs)) % 4 == 0
    train, test = ({"x": inputs[rows], task: targets[rows]} for rows in (~held, held))
    results = benchmark(
        train, test, scenario=scenario, methods=method, seeds=1, out=folder, **arguments
    )
    return {name: figure["mean"] for name, figure in results["methods"][method].items()}


def test_every_method_has_a_floor():
    labelling = {*LEAST_ACCURACY, *LEAST_PROMPTED_ACCURACY}
    for task, floors in (("label", labelling), ("score", LEAST_CORRELATION_AND_MOST_ERROR)):
        assert set(floors) == {name for name, entry in METHODS.items() if task in entry.options}


@pytest.mark.parametrize(("method", "floor"), LEAST_ACCURACY.items())
def test_digits_taught_two_classes_at_a_time(method, floor, tmp_path):
    assert measured(method, load_digits(return_X_y=True), "class", tmp_path)["accuracy"] >= floor


@pytest.mark.parametrize(("method", "floor"), LEAST_PROMPTED_ACCURACY.items())
def test_colours_taught_two_at_a_time(method, floor, vit, tmp_path):
    data = coloured_images(list(COLOURS), each=24)
    assert measured(method, data, "class", tmp_path, encoder=vit)["accuracy"] >= floor


@pytest.mark.parametrize(("method", "bounds"), LEAST_CORRELATION_AND_MOST_ERROR.items())
def test_diabetes_taught_one_grade_at_a_time(method, bounds, tmp_path):
    data = load_diabetes(return_X_y=True, scaled=False)
    figures = measured(method, data, "grade", tmp_path, options={"base": method == "base-only"})
    assert figures["rho_avg"] >= bounds[0]
    assert figures["rmse"] <= bounds[1]
