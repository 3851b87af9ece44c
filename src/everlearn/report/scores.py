"""How well a model scores, in words and plots."""

from collections.abc import Sequence
from functools import partial
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from everlearn.errors import counted, spelt
from everlearn.report import plots
from everlearn.report.page import Fact, Plot, Section

_RANGES = 5


def sections(samples: Sequence[Any], predictions: Sequence[Any], metrics: Any) -> list[Section]:
    true = np.array([sample.target for sample in samples])
    # A scale may have cut one side of an interval short.
    scores, margins = np.array(
        [(p.score, max(p.high - p.score, p.score - p.low)) for p in predictions]
    ).T
    errors, order = np.abs(scores - true), metrics["spearman"]
    facts = [
        Fact(f"{metrics['mae']:.3g}", "points from the true score, on average"),
        Fact(
            "undefined" if order is None else f"{order:.2f}",
            "agreement on the ranking (Spearman): 1 is perfect, 0 is chance",
        ),
        Fact(f"{metrics['coverage']:.0%}", "of true scores lay in the interval; 90% should"),
        Fact(f"{sum(p.unfamiliar for p in predictions):,}", "inputs were unlike anything taught"),
    ]
    shown = np.argsort(true)[:: -(-len(true) // plots.MOST_POINTS)]
    some = "" if len(shown) == len(true) else f" It shows {len(shown)}, evenly spaced by score."
    drawn = [
        Plot(
            "Predicted against true scores",
            f"On the dashed line, a prediction is exact. The bars are 90% intervals.{some}",
            plots.agreement(true[shown], scores[shown], margins[shown]),
        ),
        Plot(
            "Error by range of score",
            "The number of test inputs is in brackets.",
            plots.bars(_by_range(true, errors), "mean error, in points", ".3g"),
        ),
        Plot(
            "Can the intervals be trusted",
            "Below the dashed line they are too narrow, and above it wider than they need be.",
            _calibration(errors, margins),
        ),
    ]
    tested = f"Tested on {counted(len(true), 'input')}."
    return [Section("How well it does", tested, facts, plots=drawn)]


def mistakes(
    samples: Sequence[Any], predictions: Sequence[Any]
) -> tuple[Sequence[str], dict[int, Sequence[object]]]:
    """A heading, and rows by the position of their sample, the worst first."""
    pairs = sorted(
        enumerate(zip(samples, predictions, strict=True)),
        key=lambda item: -abs(item[1][0].target - item[1][1].score),
    )
    spell = partial(spelt, spread=float(np.ptp([s.target for s in samples])), digits=4)
    return ("true", "predicted", "90% interval", "input"), {
        i: (spell(s.target), spell(p.score), f"{spell(p.low)} to {spell(p.high)}", p.input)
        for i, (s, p) in pairs
    }


def _by_range(true: NDArray[Any], errors: NDArray[Any]) -> dict[str, float]:
    edges = np.linspace(true.min(), true.max(), _RANGES + 1)
    bands = np.searchsorted(edges[1:-1], true, side="right")
    groups = [bands == band for band in np.unique(bands)]
    return {f"{_extent(true[rows])} ({rows.sum():,})": errors[rows].mean() for rows in groups}


def _extent(scores: NDArray[Any]) -> str:
    return " to ".join(
        spelt(end, np.ptp(scores), 4) for end in sorted({scores.min(), scores.max()})
    )


def _calibration(errors: NDArray[Any], margins: NDArray[Any]) -> Any:
    normal, levels = NormalDist(), np.arange(1, 10) / 10
    widths = [normal.inv_cdf((1 + level) / 2) / normal.inv_cdf(0.95) for level in levels]
    held = [np.mean(errors <= width * margins) for width in widths]
    return plots.reliability(levels, held, ("scores an interval should hold", "scores it held"))
