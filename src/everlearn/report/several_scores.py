"""How well a model gives each of several scores, and how that compares with its raters."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from everlearn.report import scores
from everlearn.report.page import Section


def sections(samples: Sequence[Any], predictions: Sequence[Any], metrics: Any) -> list[Section]:
    each, found = metrics["per_target"], []
    raters = [
        (name, f"{own['mae']:.3g}", f"{own['other_raters_mae']:.3g}")
        for name, own in each.items()
        if "other_raters_mae" in own
    ]
    if raters:
        text = (
            "These columns look like several raters' marks. Where the model is as near to a rater "
            "as the other raters are, it is as good as one more of them."
        )
        table = [("rater", "the model differs by", "the other raters differ by"), *raters]
        found.append(Section("Beside the raters", text, table=table))
    for name, own in each.items():
        (section,) = scores.sections(*_of_one(name, samples, predictions)[1:], own)
        found.append(replace(section, title=f"{section.title}: {name}"))
    return found


def mistakes(
    samples: Sequence[Any], predictions: Sequence[Any]
) -> tuple[Sequence[str], dict[int, Sequence[object]]]:
    """In the first score that some sample has."""
    every = ((name, *_of_one(name, samples, predictions)) for name in predictions[0].scores)
    name, rows, *own = next(each for each in every if each[1])
    (_, *heading), worst = scores.mistakes(*own)
    return (f"true {name}", *heading), {rows[position]: cells for position, cells in worst.items()}


def _of_one(name: str, samples: Sequence[Any], predictions: Sequence[Any]) -> tuple[Any, Any, Any]:
    """The rows that have this score, and their samples and predictions as if it were alone."""
    column = [*predictions[0].scores].index(name)
    rows = [row for row, sample in enumerate(samples) if not math.isnan(sample.target[column])]
    own = [replace(samples[row], target=samples[row].target[column]) for row in rows]
    return rows, own, [predictions[row].scores[name] for row in rows]
