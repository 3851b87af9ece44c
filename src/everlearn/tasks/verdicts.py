"""From a method's estimate of its held-out error to what the user is told."""

from typing import Any

from everlearn.tasks.base import Estimate, Task

_FEWEST_SAMPLES, _FEWEST_SUBJECTS = 12, 5
# The share of a guess's error that a model must save, and in standard errors how surely.
_LEAST_GAIN, _LEAST_CERTAINTY = 0.05, 2.0


def held_out(task: Task, estimate: Estimate | None, by_subject: bool) -> dict[str, Any] | None:
    """As `info` gives it. None where there is too little to tell."""
    if not estimate or estimate.samples < _FEWEST_SAMPLES or estimate.subjects < _FEWEST_SUBJECTS:
        return None
    figures, standard_error = task.held_out_figures(estimate)
    lead = estimate.guess_error - estimate.error
    if lead <= _LEAST_GAIN * estimate.guess_error:
        verdict = "no better than guessing"
    elif lead < _LEAST_CERTAINTY * standard_error:
        verdict = "too little data to tell"
    else:
        verdict = "useful"
    about = {"n": estimate.samples, "by": "subject" if by_subject else "sample"}
    return about | figures | {"verdict": verdict, "more_data_helps": estimate.more_data_helps}
