"""From a method's estimate of its held-out error to what the user is told."""

from typing import Any, NamedTuple

_FEWEST_SAMPLES, _FEWEST_SUBJECTS = 12, 5
# The share of a guess's error that a model must save, and in standard errors how surely.
_LEAST_GAIN, _LEAST_CERTAINTY = 0.05, 2.0


class Estimate(NamedTuple):
    """How a model does on held-out subjects, beside a guess that ignores the input."""

    samples: int
    subjects: float
    error: float
    guess_error: float
    """Each is a mean absolute error, or a share of wrong labels."""
    more_data_helps: bool | None


def judged(estimate: Estimate, figures: dict[str, float], noise: float) -> dict[str, Any] | None:
    """`noise` is the standard error of the lead over guessing. None where too little was tested."""
    if estimate.samples < _FEWEST_SAMPLES or estimate.subjects < _FEWEST_SUBJECTS:
        return None
    lead = estimate.guess_error - estimate.error
    if lead <= _LEAST_GAIN * estimate.guess_error:
        verdict = "no better than guessing"
    else:
        verdict = "useful" if lead >= _LEAST_CERTAINTY * noise else "too little data to tell"
    return {
        "n": estimate.samples,
        **figures,
        "verdict": verdict,
        "more_data_helps": estimate.more_data_helps,
    }
