"""What a lesson-by-test-set matrix says about forgetting and transfer.

`matrix[i][t]` is the figure on test set t after lesson i, or None where it was not measured or
is undefined. A mean leaves those out, and is None if nothing is left.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from statistics import fmean
from typing import Any

Figure = float | None
Matrix = Sequence[Sequence[Figure]]


def pooled_metrics(evaluated: Mapping[str, Any]) -> dict[str, Figure]:
    """What `evaluate` gives for all the test rows together, under the benchmark's names."""
    names = {"spearman": "rho_avg", "accuracy": "pooled_accuracy"}
    kept = {key: value for key, value in evaluated.items() if key != "n" and "per_" not in key}
    squared = {"mse": kept["rmse"] ** 2} if "rmse" in kept else {}
    return {names.get(key, key): value for key, value in kept.items()} | squared


def score_metrics(matrix: Matrix, untrained: Sequence[Figure]) -> dict[str, Figure]:
    columns = list(zip(*matrix, strict=True))
    return {
        # As the authors' code has it, from before a set's own lesson too. That code also counts
        # unmeasured cells as zero, so that a steady negative correlation would be forgetting.
        "rho_aft": _mean(
            _fall_from_peak([x for x in c if x is not None])
            for c in columns[:-1]
            if c[-1] is not None
        ),
        "rho_aft_range": _over_earlier_sets(matrix, lambda since: max(since) - min(since)),
        "rho_aft_peak": _over_earlier_sets(matrix, _fall_from_peak),
        # An untrained model that gives one answer to everything knows nothing: zero.
        "rho_fwt": _mean(_less(matrix[t - 1][t], untrained[t] or 0) for t in range(1, len(matrix))),
    }


def label_metrics(matrix: Matrix, untrained: Sequence[Figure] = ()) -> dict[str, Figure]:
    return {
        "accuracy": _mean(matrix[-1]),
        "forgetting": _over_earlier_sets(matrix, _fall_from_peak),
        "backward_transfer": _over_earlier_sets(matrix, lambda since: since[-1] - since[0]),
    }


MATRIX_METRICS = {"score": score_metrics, "label": label_metrics}


def _fall_from_peak(since: Sequence[float]) -> float:
    return max(since) - since[-1]


def _over_earlier_sets(matrix: Matrix, measure: Callable[[Sequence[float]], float]) -> Figure:
    """The measure gets a test set's figures from its own lesson to the last."""
    return _mean(
        measure([figure for row in matrix[t:] if (figure := row[t]) is not None])
        for t in range(len(matrix) - 1)
        if None not in (matrix[t][t], matrix[-1][t])
    )


def _less(first: Figure, second: Figure) -> Figure:
    return None if first is None or second is None else first - second


def _mean(figures: Iterable[Figure]) -> Figure:
    defined = [figure for figure in figures if figure is not None]
    return fmean(defined) if defined else None
