"""The page on a benchmark."""

import csv
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from everlearn.errors import EverlearnError, reason
from everlearn.report import plots, wording
from everlearn.report.benchmark_files import BenchmarkFiles
from everlearn.report.page import Page, Plot, Section
from everlearn.runtime.options import TaskName
from everlearn.tasks.terms import TERMS

_MOST_PANELS, _FEWEST_MAPPED = 6, 8
_HEADLINES = {"score": ("rho_avg", "Spearman correlation"), "label": ("accuracy", "accuracy")}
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
        lead = f"The {wording.comparison_title(runs.results)}."
        sections = [section for section in _sections(runs) if section.table or section.plots]
    except (OSError, ValueError, LookupError, TypeError, AttributeError, csv.Error) as error:
        raise EverlearnError(
            f"{folder} does not hold a benchmark's files, or they were changed: {reason(error)}. "
            "Run the same `everlearn bench` again, which writes them without training."
        ) from error
    return Page("Comparison of methods", lead, sections)


def _sections(runs: BenchmarkFiles) -> Iterator[Section]:
    results, matrices = runs.results, runs.matrices()
    task, methods = results["task"], results["methods"]
    metric, measure = _HEADLINES[task]
    some = ""
    if len(methods) > _MOST_PANELS:
        some = " Where not all methods fit, the table's first rows are shown."
    yield Section("Results", _GLOSSARIES[task] + some, table=wording.comparison(results))
    yield Section(
        "Gaps between methods",
        "Where an interval includes zero, this test data cannot tell the two methods apart.",
        table=wording.gaps(results),
    )
    failures = [(row["method"], row["seed"], row["error"]) for row in results["failures"]]
    yield Section("Runs that failed", table=failures and [("method", "seed", "cause"), *failures])
    yield Section(
        "Learning and its cost",
        plots=[*_curves(runs.curves(), measure), *_costs(methods, metric, measure)],
    )
    yield Section("Sweeps", plots=list(_sweeps(methods, metric, measure)))
    yield Section(
        "Forgetting",
        "Each column follows one lesson's test set as later lessons come. If it darkens on the way "
        "down, that lesson was forgotten. Cells are means over the seeds.",
        plots=[_heat_map(*pair, measure, task) for pair in _first(matrices)],
    )
    yield Section(
        "Predicted against true scores",
        "From the final model of the first seed. On the dashed line, a prediction is exact.",
        plots=[
            _correlation(*pair) for pair in _first({} if TERMS[task].has_classes else runs.scores())
        ],
    )
    mapped = {name: rows for name, rows in runs.features().items() if len(rows) >= _FEWEST_MAPPED}
    yield Section(
        "The features",
        "t-SNE puts inputs that the final model sees as alike near each other. It does well where "
        "colours keep together. Distances between far groups mean nothing.",
        plots=[_feature_map(*pair, task) for pair in _first(mapped)],
    )


def _first(by_method: Mapping[str, Any], most: int = _MOST_PANELS) -> list[tuple[str, Any]]:
    return list(by_method.items())[:most]


def _curves(curves: plots.Series, measure: str) -> Iterator[Plot]:
    if series := dict(_first(curves, plots.MOST_SERIES)):
        caption = "On the test sets of the lessons so far, pooled."
        yield Plot("Over the lessons", caption, plots.lines(series, ("lesson", measure)))


def _costs(methods: Mapping[str, Any], metric: str, measure: str) -> Iterator[Plot]:
    defined = {name: row for name, row in methods.items() if row[metric]["mean"] is not None}
    for cost, title, unit, size in (
        ("seconds", "Against time", "seconds of teaching", 1),
        ("stored_bytes", "Against bytes stored", "megabytes stored", 1e6),
    ):
        points = {
            name: ([max(row[cost]["mean"], 0.01) / size], [row[metric]["mean"]])
            for name, row in _first(defined, plots.MOST_SERIES)
        }
        if points:
            picture = plots.lines(points, (unit, measure), logarithmic=True)
            yield Plot(title, "Higher and further left is better.", picture)


def _sweeps(methods: Mapping[str, Any], metric: str, measure: str) -> Iterator[Plot]:
    found: Any = defaultdict(lambda: defaultdict(dict))
    for name, row in methods.items():
        parts = name.split(":")
        for part in parts[1:] if row[metric]["mean"] is not None else ():
            key, _, value = part.partition("=")
            found[key][":".join(p for p in parts if p != part)][value] = row[metric]["mean"]
    for key, by_method in found.items():
        swept = {name: points for name, points in by_method.items() if len(points) > 1}
        series = {n: (list(p), list(p.values())) for n, p in _first(swept, plots.MOST_SERIES)}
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
