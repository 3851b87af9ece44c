"""A model's facts in words."""

from collections.abc import Sequence
from typing import Any

from everlearn.errors import counted

_NAMES_LISTED = 12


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
    from rich.filesize import decimal

    kept = [
        counted(count, what.removesuffix("s").replace("_", " "))
        for what, count in info["remembered"].items()
    ]
    inputs = "RAW INPUTS" if info["stores"] == "raw" else "no raw inputs"
    return f"{decimal(info['bytes'])}: {', '.join(['trained weights', *kept])}; {inputs}"
