"""How well a model labels, in words and plots."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.calibration import calibration_curve

from everlearn.errors import counted
from everlearn.report import plots
from everlearn.report.page import Fact, Plot, Section

_MOST_GROUPS = 20


def sections(samples: Sequence[Any], predictions: Sequence[Any], metrics: Any) -> list[Section]:
    pairs = [(s.target, p.label) for s, p in zip(samples, predictions, strict=True)]
    gap = metrics["calibration_error"]
    facts = [
        Fact(f"{metrics['accuracy']:.1%}", "of the labels were right"),
        Fact(f"{sum(p.unfamiliar for p in predictions):,}", "inputs were unlike anything taught"),
    ]
    drawn = [_confusion(pairs)]
    if gap is not None:
        meaning = "between its confidence and how often it was right"
        facts.insert(1, Fact(f"{100 * gap:.1f} points", meaning))
        drawn.append(_calibration(pairs, [p.confidence for p in predictions]))
    drawn += [
        _shares(by, metrics[f"per_{by}"]) for by in ("class", "domain") if metrics[f"per_{by}"]
    ]
    tested = f"Tested on {counted(len(pairs), 'input')}."
    return [Section("How well it does", tested, facts, plots=drawn)]


def mistakes(
    samples: Sequence[Any], predictions: Sequence[Any]
) -> tuple[Sequence[str], dict[int, Sequence[object]]]:
    """A heading, and rows by the position of their sample, the most confident first."""
    wrong = [i for i, sample in enumerate(samples) if sample.target != predictions[i].label]
    worst = {
        i: predictions[i] for i in sorted(wrong, key=lambda i: -(predictions[i].confidence or 0))
    }
    return ("true", "predicted", "confidence", "input"), {
        i: (samples[i].target, p.label, f"{p.confidence:.0%}" if p.confidence else "none", p.input)
        for i, p in worst.items()
    }


def _confusion(pairs: Sequence[tuple[str, str]]) -> Plot:
    counts, totals = Counter(pairs), Counter(true for true, _ in pairs)
    trouble = Counter(name for true, said in pairs if true != said for name in (true, said))
    every = sorted({name for pair in counts for name in pair})
    names = sorted(sorted(every, key=lambda name: -trouble[name])[:_MOST_GROUPS])
    cells = np.array([[counts[true, said] for said in names] for true in names])
    shares = cells / np.array([totals[name] or np.nan for name in names])[:, None]
    some = f" These are the {len(names)} most confused classes." if names != every else ""
    return Plot(
        "What it took for what",
        f"Right answers lie on the diagonal.{some}",
        plots.grid(
            shares, cells.astype(str).tolist(), names, ("predicted", "true", "share of row")
        ),
    )


def _calibration(pairs: Sequence[tuple[str, str]], confidences: Sequence[float]) -> Plot:
    right, bins = [true == said for true, said in pairs], min(max(len(pairs) // 20, 1), 20)
    kept, promised = calibration_curve(right, confidences, n_bins=bins, strategy="quantile")
    return Plot(
        "Can the confidence be trusted",
        "Each point is an equal share of the inputs. Below the dashed line it is too sure.",
        plots.reliability(promised, kept, ("confidence", "right answers")),
    )


def _shares(grouping: str, shares: Mapping[str, float]) -> Plot:
    weakest = dict(sorted(shares.items(), key=lambda item: item[1])[:_MOST_GROUPS])
    some = f" It shows {len(weakest)} of {len(shares):,}." if len(shares) > len(weakest) else ""
    picture = plots.bars(weakest, "right answers", ".0%")
    return Plot(f"Accuracy by {grouping}", f"The weakest come first.{some}", picture)
