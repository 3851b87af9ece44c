"""The page on a benchmark."""

import csv
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from everlearn.errors import EverlearnError, reason
from everlearn.report import comparison, plots
from everlearn.report.benchmark_files import BenchmarkFiles
from everlearn.report.page import Page, Plot, Section
from everlearn.runtime.options import TaskName
from everlearn.tasks.terms import TERMS

_MOST_PANELS, _FEWEST_MAPPED = 6, 8
_MEASURES = {"score": "Spearman correlation", "label": "accuracy"}
_GLOSSARIES = {
    "score": "rho_avg is the final model's agreement with the true ranking: 1 is perfect, 0 is "
    "chance. rho_aft is how much it forgot, so lower is better; rho_fwt, how much earlier lessons "
    "helped with later ones; rmse, the typical error in points.",
    "label": "accuracy is the final model's share of right labels. forgetting is how far earlier "
    "lessons fell from their best, so lower is better; backward_transfer, how much they gained "
    "from later ones.",
}


def benchmark_page(folder: Path) -> Page:
    runs = BenchmarkFiles(folder)
    try:
        lead = f"The {comparison.title(runs.results)}."
        sections = [section for section in _sections(runs) if section.table or section.plots]
    except (OSError, ValueError, LookupError, TypeError, AttributeError, csv.Error) as error:
        raise EverlearnError(
            f"{folder} does not hold a benchmark's files, or they were changed: {reason(error)}. "
            "Run the same `everlearn bench` again, which writes them without training."
        ) from error
    return Page("Comparison of methods", lead, sections)


def _sections(runs: BenchmarkFiles) -> Iterator[Section]:
    results, chosen = runs.results, _Choice(runs.results.get("plotted", []))
    task, methods = results["task"], results["methods"]
    metric, measure = TERMS[task].headline, _MEASURES[task]
    some = ""
    if len(methods) > _MOST_PANELS and not chosen.names:
        some = " Where not all methods fit, the first are plotted. `plot` chooses others."
    yield Section("Results", _GLOSSARIES[task] + some, table=comparison.figures(results))
    yield Section(
        "Tuning",
        "Chosen on folds of the training data. A value at the edge of its grid is not yet tuned.",
        table=comparison.tuning(results),
    )
    yield Section(
        "Gaps between methods",
        "Where an interval includes zero, this test data cannot tell the two methods apart.",
        table=comparison.gaps(results),
    )
    failures = [(row["method"], row["seed"], row["error"]) for row in results["failures"]]
    yield Section("Runs that failed", table=failures and [("method", "seed", "cause"), *failures])
    defined = {name: row for name, row in methods.items() if row[metric]["mean"] is not None}
    yield Section(
        "Learning and its cost",
        plots=[
            *_curves(chosen.lines(runs.curves()), measure),
            *_costs(chosen.lines(defined), metric, measure),
        ],
    )
    swept = chosen.among(defined, len(defined))
    yield Section("Sweeps", plots=list(_sweeps(swept, metric, measure)))
    yield Section(
        "Forgetting",
        "Each column follows one lesson's test set as later lessons come. If it darkens on the way "
        "down, that lesson was forgotten. Cells are means over the seeds.",
        plots=[_heat_map(*pair, measure, task) for pair in chosen.panels(runs.matrices())],
    )
    scores = {} if TERMS[task].has_classes else runs.scores()
    yield Section(
        "Predicted against true scores",
        "From the final model of the first seed. On the dashed line, a prediction is exact.",
        plots=[_correlation(*pair) for pair in chosen.panels(scores)],
    )
    yield Section(
        "Three scores over the lessons",
        "The regressor's mean and deviation for test inputs with a low, a middle and a high score. "
        "The dashed lines are the true scores.",
        plots=[
            Plot(f"Beliefs of {name}", "", plots.beliefs(own))
            for name, own in chosen.panels(runs.beliefs())
        ],
    )
    maps = chosen.panels(runs.features()) + [
        (f"{name} after lesson {lesson}", rows)
        for name, lessons in chosen.panels(runs.snapshots())
        for lesson, rows in lessons.items()
    ]
    yield Section(
        "The features",
        "t-SNE puts inputs that the model sees as alike near each other. It does well where "
        "colours keep together. Distances between far groups mean nothing.",
        plots=[
            _feature_map(name, rows, task) for name, rows in maps if len(rows) >= _FEWEST_MAPPED
        ],
    )


class _Choice(NamedTuple):
    """The methods that are plotted: all that the user named, or else as many as fit."""

    names: Sequence[str]

    def among(self, by_method: Mapping[str, Any], most: int) -> dict[str, Any]:
        return {n: by_method[n] for n in self.names or [*by_method][:most] if n in by_method}

    def lines(self, by_method: Mapping[str, Any]) -> dict[str, Any]:
        return self.among(by_method, plots.MOST_SERIES)

    def panels(self, by_method: Mapping[str, Any]) -> list[tuple[str, Any]]:
        return [*self.among(by_method, _MOST_PANELS).items()]


def _curves(series: plots.Series, measure: str) -> Iterator[Plot]:
    if series:
        caption = "On the test sets of the lessons so far, pooled."
        yield Plot("Over the lessons", caption, plots.lines(series, ("lesson", measure)))


def _costs(methods: Mapping[str, Any], metric: str, measure: str) -> Iterator[Plot]:
    for cost, title, unit, size in (
        ("seconds", "Against time", "seconds of teaching", 1),
        ("stored_bytes", "Against bytes stored", "megabytes stored", 1e6),
    ):
        points = {
            name: ([max(row[cost]["mean"], 0.01) / size], [row[metric]["mean"]])
            for name, row in methods.items()
        }
        if points:
            picture = plots.lines(points, (unit, measure), logarithmic=True)
            yield Plot(title, "Higher and further left is better.", picture)


def _sweeps(methods: Mapping[str, Any], metric: str, measure: str) -> Iterator[Plot]:
    found: Any = defaultdict(lambda: defaultdict(dict))
    for name, row in methods.items():
        parts = name.split(":")
        for part in parts[1:]:
            key, _, value = part.partition("=")
            found[key][":".join(p for p in parts if p != part)][value] = row[metric]["mean"]
    for key, by_method in found.items():
        swept = {name: points for name, points in by_method.items() if len(points) > 1}
        series = {n: (list(p), list(p.values())) for n, p in swept.items()}
        if series:
            yield Plot(f"By {key}", "Means over the seeds.", plots.lines(series, (key, measure)))


def _heat_map(name: str, matrix: NDArray[Any], measure: str, task: TaskName) -> Plot:
    notes = [[f"{figure:.2f}" for figure in row] for row in matrix]
    numbers = [str(number + 1) for number in range(len(matrix))]
    labels = ("test set of lesson", "after lesson", measure)
    lowest = 0.0 if TERMS[task].has_classes else -1.0
    return Plot(f"Forgetting of {name}", "", plots.grid(matrix, notes, numbers, labels, lowest))


def _correlation(name: str, pairs: list[tuple[float, float]]) -> Plot:
    true, predicted = np.array(sorted(pairs)[:: -(-len(pairs) // plots.MOST_POINTS)]).T
    return Plot(f"Scores of {name}", "", plots.agreement(true, predicted, None))


def _feature_map(name: str, rows: list[list[str]], task: TaskName) -> Plot:
    from sklearn.manifold import TSNE

    cells = np.array(rows)
    embedding = TSNE(perplexity=min(30, len(rows) / 4), init="random", max_iter=500, random_state=0)
    places = embedding.fit_transform(cells[:, 2:].astype(float))
    targets = cells[:, 0].astype(str if TERMS[task].has_classes else float)
    return Plot(
        f"Features of {name}", "", plots.feature_map(places, targets, cells[:, 1] == "True")
    )
