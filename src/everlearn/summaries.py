"""The facts of a model or a benchmark in words, for the terminal and for reports."""

from collections.abc import Callable, Sequence
from typing import Any

from rich.filesize import decimal

from everlearn.errors import counted

_NAMES_LISTED = 12
_FIGURES = ("rho_avg", "rho_aft", "rho_fwt", "rmse", "accuracy", "forgetting", "backward_transfer")


def names(items: Sequence[str]) -> str:
    more = f" and {len(items) - _NAMES_LISTED:,} more" if len(items) > _NAMES_LISTED else ""
    return ", ".join(items[:_NAMES_LISTED]) + more


def span(score_range: Sequence[float]) -> str:
    return f"{score_range[0]:g} to {score_range[1]:g}"


def news(lesson: dict[str, Any]) -> str:
    if "score_range" in lesson:
        return f"scores {span(lesson['score_range'])}"
    new = lesson["new_classes"]
    again = [name for name in lesson["classes"] if name not in set(new)]
    parts = (("new classes", new), ("seen before", again))
    return "; ".join(f"{title}: {names(items)}" for title, items in parts if items)


def knowledge(info: dict[str, Any]) -> str:
    if "score_range" in info:
        return f"scores {span(info['score_range'])}"
    return f"{counted(len(info['classes']), 'class')}: {names(info['classes'])}"


def fit_heading(info: dict[str, Any]) -> str:
    return "error" if info["task"] == "score" else "accuracy"


def fit(info: dict[str, Any], lesson: dict[str, Any], when: str) -> str:
    figure = lesson.get(f"fit_{when}")
    if figure is None:
        return "cannot tell"
    return f"{figure:.3g}" if info["task"] == "score" else f"{figure:.0%}"


def fit_note(info: dict[str, Any]) -> str:
    unit = ", per unit of difficulty" if info["options"].get("difficulty") else ""
    return (
        f"The {fit_heading(info)} is on the lesson's own samples{unit}, as far as stored "
        "statistics tell."
    )


def storage(info: dict[str, Any]) -> str:
    kept = [
        counted(count, what.removesuffix("s").replace("_", " "))
        for what, count in info["remembered"].items()
    ]
    inputs = "RAW INPUTS" if info["stores"] == "raw" else "no raw inputs"
    return f"{decimal(info['bytes'])}: {', '.join(['trained weights', *kept])}; {inputs}"


def history(info: dict[str, Any]) -> list[Sequence[object]]:
    heading = (
        "lesson",
        "date",
        "samples",
        "seconds",
        f"{fit_heading(info)} then",
        "now",
        "brought",
    )
    lessons = [
        (
            *(row["name"], row["date"][:10], row["n"], f"{row['seconds']:.1f}"),
            *(fit(info, row, "then"), fit(info, row, "now"), news(row)),
        )
        for row in info["lessons"]
    ]
    return [heading, *lessons]


def comparison_title(results: dict[str, Any]) -> str:
    seeds = counted(results["seeds"], "seed")
    return f"{results['scenario']} scenario on {results['encoder']}: mean ± deviation over {seeds}"


def comparison(results: dict[str, Any]) -> list[Sequence[object]]:
    def spread(figure: Any) -> str:
        deviation = f" ± {figure['std']:.3f}" if len(figure["runs"]) > 1 else ""
        return f"{figure['mean']:.3f}{deviation}"

    def cell(figure: Any, column: str) -> str:
        return "-" if not figure or figure["mean"] is None else formats[column](figure)

    methods = results["methods"]
    formats: dict[str, Callable[[Any], str]] = dict.fromkeys((*_FIGURES, "drift"), spread)
    formats["seconds"] = lambda figure: f"{figure['mean']:.1f}"
    for size in ("peak_memory_bytes", "stored_bytes"):
        formats[size] = lambda figure: decimal(round(figure["mean"]))
    columns = [name for name in formats if any(name in row for row in methods.values())]
    rows = [[name, *(cell(row.get(c), c) for c in columns)] for name, row in methods.items()]
    return [["method", *(column.removesuffix("_bytes") for column in columns)], *rows]
