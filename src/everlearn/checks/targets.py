"""Telling which targets are probably slips: misspelt, or contradicted by held-out answers."""

import re
import unicodedata

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from everlearn.checks.cells import Numbers

# The share of suspects that would be chance, were the margins Gaussian (Benjamini and Hochberg).
_FALSE_SUSPECTS = 0.005
_CLEAR_MARGIN = 1.5  # the log-odds by which a class must usually win, for its rows to be judged
_ODD_RESIDUAL = 6.0
_FEWEST_IN_A_CLASS, _FEWEST_IN_A_LESSON = 5, 20


def spelling_key(label: str) -> str:
    """Equal for labels that differ only in case, in spacing, or as 1 and 1.0 do."""
    label = unicodedata.normalize("NFKC", label).casefold()
    return re.sub(r"\s|(?<=[^\W\d])[_-](?=\w)|_|(?<=\d)[.,]0+$|(?<=[.,]\d)0+$", "", label)


def mislabelled(probabilities: Numbers, classes: NDArray[np.int64], known: int) -> list[int]:
    """Rows that another class wins by a margin that is rare in their own, the surest first.

    Overlapping classes have wide margins, and so no suspects. `known` classes were taught before.
    """
    from scipy.stats import false_discovery_control, median_abs_deviation

    rows, logs = np.arange(len(classes)), np.log(probabilities.clip(min=1e-300))
    given = logs[rows, classes]
    logs[rows, classes] = -1e3
    margins, tested = given - logs.max(1), probabilities[rows, classes] > 0
    if tested.sum() < _FEWEST_IN_A_LESSON or probabilities.shape[1] < 2:
        odd = tested & (classes < known) & (margins < np.log(0.01))
    else:
        usual = np.where(classes < known, np.median(margins[tested]), -np.inf)
        for number in np.flatnonzero(np.bincount(classes[tested]) >= _FEWEST_IN_A_CLASS):
            usual[classes == number] = np.median(margins[tested & (classes == number)])
        if not (judged := tested & (usual > _CLEAR_MARGIN)).any():
            return []
        departures = np.where(judged, margins - usual, 0)
        chances = ndtr(
            departures / (median_abs_deviation(departures[judged], scale="normal") + 1e-9)
        )
        odd = (false_discovery_control(chances) < _FALSE_SUSPECTS) & (margins < -usual / 4)
    return sorted(np.flatnonzero(odd).tolist(), key=margins.__getitem__)


def misscored(residuals: Numbers, deviation: float) -> list[int]:
    """Rows whose held-out error is far beyond the model's usual `deviation`, the worst first."""
    sizes = np.abs(residuals)
    if np.isfinite(sizes).sum() >= _FEWEST_IN_A_LESSON:
        # Several slips inflate the deviation, and would hide each other.
        deviation = max(float(np.nanquantile(sizes, 0.9)) / 1.645, deviation / 4)
    return sorted(
        np.flatnonzero(sizes > _ODD_RESIDUAL * deviation).tolist(), key=lambda row: -sizes[row]
    )
