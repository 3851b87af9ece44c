"""The search that tunes penalties and calibration."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from threadpoolctl import ThreadpoolController

Point = NDArray[np.float64]
_SCIPYS_THREADS = ThreadpoolController().select(prefix="libscipy_openblas")


def minimise(
    objective_and_gradient: Callable[[Point], tuple[float, Point]],
    start: Point,
    bounds: Sequence[Any],
    trials: int,
    least_gradient: float,
) -> tuple[Point, float]:
    """The best point that L-BFGS finds within the bounds, and its value."""
    options = {"maxfun": trials, "gtol": least_gradient, "ftol": 0}
    # Between steps SciPy's threads would spin on the cores that torch needs.
    with _SCIPYS_THREADS.limit(limits=1):
        best = minimize(objective_and_gradient, start, jac=True, bounds=bounds, options=options)
    return best.x, best.fun
