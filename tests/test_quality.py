"""Seeded floors for every method, and margins over the same method with its mechanism removed.

Each lies a little below what was measured. The data is real, from scikit-learn, but for the
synthetic colours; permuting the digits' pixels makes synthetic domains of them.
"""

import numpy as np
import pytest
from sklearn.datasets import load_diabetes, load_digits
from synthetic import COLOURS, coloured_images

from everlearn import benchmark
from everlearn.encoders.prompts import Prompting
from everlearn.methods.registry import METHODS
from everlearn.tasks.classifier import Classifier

pytestmark = pytest.mark.xdist_group("quality")

PIXELS, LABELS = load_digits(return_X_y=True)
DIGITS = {"x": PIXELS, "label": LABELS}
DIABETES = dict(zip(("x", "score"), load_diabetes(return_X_y=True, scaled=False), strict=True))
ERROR_OF_A_CONSTANT = DIABETES["score"].std()
PROMPTED = ["l2p", "s-prompts", "dualprompt", "coda-prompt"]

LEAST_ACCURACY = {
    "icon": 0.85,
    "keep": 0.95,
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
# Without a base lesson five methods end worse than a constant, so a ceiling would say nothing.
LEAST_CORRELATION_AND_MOST_ERROR = {
    "magr": (0.61, 71),
    "magr++": (0.6, 74),
    "keep": (0.66, 62),
    "joint": (0.64, 64),
    "finetune": (0.44, None),
    "base-only": (0.63, 66),
    "frozen": (0.52, None),
    "ewc": (0.52, None),
    "si": (0.48, None),
    "lwf": (0.52, None),
    "mer": (0.58, 72),
    "derpp": (0.55, 72),
    "slca": (0.62, 68),
    "topic": (0.6, 74),
    "gem": (0.49, 76),
    "feature-mer": (0.61, 73),
    "nc-fscil": (0.62, 68),
}
# A small network that trains all through, and so has something to forget.
PLASTIC_LABELS = {"width": 32, "depth": "all", "learning_rate": 0.01}
PLASTIC_SCORES = {"width": 32, "epochs": 4, "batch_size": 10, "learning_rate": 5e-4, "base": False}
ACCURACY_MARGINS = [
    ("ewc", "finetune:mask=true", 0.15),
    ("si", "finetune:mask=true", 0.15),
    ("lwf", "finetune:mask=true", 0.15),
    ("lae", "lae:ema=false", 0.05),
    ("icon", "icon:realign=false", 0.15),
    ("slca", "slca:alignment_passes=0", 0.15),
    ("mer", "finetune", 0.4),
    ("derpp", "finetune", 0.4),
    ("joint", "finetune", 0.6),
    ("ncm", "frozen", 0.3),
    ("ranpac:projections=300", "ncm", 0.2),
]
ERROR_MARGINS = [
    *((name, "finetune", 25) for name in ("magr", "mer", "derpp", "topic", "gem", "joint")),
    *((name, "finetune", 25) for name in ("feature-mer", "nc-fscil", "magr++")),
    ("slca", "slca:alignment_passes=0", 25),
    ("ewc:ewc_weight=1000", "finetune", 15),
    ("si", "finetune", 15),
    ("lwf", "finetune", 15),
]


@pytest.fixture(scope="module")
def measured(tmp_path_factory):
    """Runs share a folder, so one that several tests compare with is done once."""
    shared = tmp_path_factory.mktemp("runs")

    def measure(method, data, scenario, options=(), out=shared, encoder=None, seeds=1):
        held = np.arange(len(data["x"])) % 4 == 0
        train, test = ({key: data[key][rows] for key in data} for rows in (~held, held))
        settings = {"seeds": seeds, "out": out, "encoder": encoder, "report": False}
        options = {"whole_matrix": False, **dict(options)}
        found = benchmark(
            train, test, scenario=scenario, methods=method, options=options, **settings
        )
        return {name: figure["mean"] for name, figure in found["methods"][method].items()}

    return measure


def test_every_method_has_a_floor():
    labelling = {*LEAST_ACCURACY, *PROMPTED, "inflora"}
    for task, floors in (("label", labelling), ("score", LEAST_CORRELATION_AND_MOST_ERROR)):
        assert set(floors) == {name for name, entry in METHODS.items() if task in entry.options}


@pytest.mark.parametrize(("method", "floor"), LEAST_ACCURACY.items())
def test_digits_taught_two_classes_at_a_time(method, floor, measured):
    method = {"ranpac": "ranpac:projections=600"}.get(method, method)
    assert measured(method, DIGITS, "class")["accuracy"] >= floor


@pytest.mark.parametrize("method", [*PROMPTED, "inflora"])
def test_colours_taught_two_at_a_time(method, measured, vit):
    data = dict(zip(("x", "label"), coloured_images(list(COLOURS), each=24), strict=True))
    # L2P's lessons share their prompts, so with some seeds it forgets a little.
    seeds = 3 if method == "l2p" else 1
    assert measured(method, data, "class", encoder=vit, seeds=seeds)["accuracy"] >= 0.95


@pytest.mark.parametrize(("method", "bounds"), LEAST_CORRELATION_AND_MOST_ERROR.items())
def test_diabetes_taught_one_grade_at_a_time(method, bounds, measured):
    least_correlation, most_error = bounds
    figures = measured(method, DIABETES, "grade", {"base": method == "base-only"})
    assert figures["rho_avg"] >= least_correlation
    if most_error is not None:
        assert figures["rmse"] <= min(most_error, ERROR_OF_A_CONSTANT)


@pytest.mark.parametrize("method", ["finetune", "frozen"])
def test_the_controls_beat_a_constant_when_there_is_nothing_to_forget(method, measured):
    assert measured(method, DIABETES, "grade", PLASTIC_SCORES | {"grades": 1})["rmse"] < 66


@pytest.mark.parametrize(("method", "ablated", "margin"), ACCURACY_MARGINS)
def test_the_mechanism_raises_the_accuracy(method, ablated, margin, measured):
    whole, without = (measured(m, DIGITS, "class", PLASTIC_LABELS) for m in (method, ablated))
    assert whole["accuracy"] >= without["accuracy"] + margin


@pytest.mark.parametrize(("method", "ablated", "margin"), ERROR_MARGINS)
def test_the_mechanism_lowers_the_error_below_a_constants(method, ablated, margin, measured):
    whole, without = (measured(m, DIABETES, "grade", PLASTIC_SCORES) for m in (method, ablated))
    assert whole["rmse"] <= min(without["rmse"] - margin, ERROR_OF_A_CONSTANT)


@pytest.mark.parametrize(
    ("icon", "margin"), [("icon:realign=false:encoder_slowdown=1", 0.3), ("icon", 0.1)]
)
def test_icons_parts_keep_classes_that_return_in_new_domains(icon, margin, measured):
    random = np.random.default_rng(0)
    domains = random.integers(0, 3, len(LABELS))
    orders = np.array([random.permutation(64) for _ in range(3)])[domains]
    data = {"x": np.take_along_axis(PIXELS, orders, 1), "label": LABELS, "domain": domains}
    bare = f"{icon}:cast=false:growth=false:distillation=false:ema=false"
    whole, without = (measured(m, data, "versatile", {"width": 32}) for m in (icon, bare))
    assert whole["accuracy"] >= without["accuracy"] + margin


@pytest.mark.parametrize("method", PROMPTED)
def test_prompts_alone_steer_features_to_a_head_that_cannot_move(
    method, measured, shallow_vit, tmp_path, monkeypatch
):
    def append_frozen(head, *nodes, append=Classifier.append):
        append(head, *nodes)
        head.requires_grad_(False)

    def without_prompts(self, tokens, *_, **__):
        return self._encoder(tokens).requires_grad_()

    data = dict(zip(("x", "label"), coloured_images(list(COLOURS), each=16), strict=True))
    options = {"groups": 1, "epochs": 40, "batch_size": 48, "learning_rate": 0.2}
    options |= {"node_start": "random", "augment": False, "bfloat16": "never"}
    monkeypatch.setattr(Classifier, "append", append_frozen)
    whole = measured(method, data, "class", options, encoder=shallow_vit)
    for name in ("with_tokens", "with_prefixes"):
        monkeypatch.setattr(Prompting, name, without_prompts)
    without = measured(method, data, "class", options, tmp_path, shallow_vit)
    assert whole["accuracy"] >= without["accuracy"] + 0.2
