"""Where one class means "pass": how many of the others slip through, and when to ask a person."""

import math

import numpy as np

from everlearn.tasks.tallies import Answers
from everlearn.tasks.terms import Figures

NEVER_SURE_ENOUGH = 2.0
"""A threshold that no confidence reaches."""
_FAR_COMMONER = 2.0


def passing_as_the_commonest(answers: Answers) -> Figures | None:
    """None unless one class is far the commonest, where accuracy says little of the others."""
    names, places = np.unique(answers.label, return_inverse=True)
    sizes = np.bincount(places, answers.count)
    if len(names) < 2 or sizes.max() < _FAR_COMMONER * np.sort(sizes)[-2]:
        return None
    label = names[sizes.argmax()]
    others = answers[answers.label != label]
    passed = others.count[others.answer == label].sum()
    return {"label": label, "others": round(others.count.sum()), "passed": round(passed)}


def screening(answers: Answers, passing: str, misses: float, rows_per_subject: float) -> Figures:
    """The lowest confidence at which an answer may pass, and what follows from it.

    As in conformal risk control (Angelopoulos et al., 2024), the next subject is counted as one
    more miss, so that `misses` bounds the expected share for new subjects.
    """
    is_other, is_passed = answers.label != passing, answers.answer == passing
    others = answers.count[is_other].sum()
    allowed = misses * (others + rows_per_subject) - rows_per_subject
    missed = answers[is_other & is_passed]
    missed = missed[np.argsort(-missed.confidence)]
    too_many = missed.confidence[missed.count.cumsum() > allowed]
    threshold = math.nextafter(too_many[0], math.inf) if len(too_many) else 0.0
    threshold = threshold if allowed >= 0 else NEVER_SURE_ENOUGH
    passes = is_passed & (answers.confidence >= threshold)

    def share(chosen: np.ndarray, among: np.ndarray) -> float:
        return float(answers.count[chosen & among].sum() / max(answers.count[among].sum(), 1e-9))

    return {
        "threshold": threshold,
        "missed": share(passes, is_other),
        "asked": share(is_passed & ~passes, is_other | ~is_other),
        "held_back": share(~passes, ~is_other),
    }
