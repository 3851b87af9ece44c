"""From a method's estimate of its held-out error to what the user is told."""

from collections.abc import Mapping
from typing import NamedTuple

from everlearn.tasks.tallies import Answers
from everlearn.tasks.terms import GUESSING, IN_PART, UNCLEAR, USEFUL, Figures, parts_of

FEWEST_SAMPLES, _FEWEST_SUBJECTS = 12, 5
# The share of a guess's error that a model must save, and in standard errors how surely.
_LEAST_GAIN, _LEAST_CERTAINTY = 0.05, 2.0


class Estimate(NamedTuple):
    """How a model does on held-out subjects, beside a guess that ignores the input."""

    samples: int
    subjects: float
    error: float
    guess_error: float
    """Each is a mean absolute error, or a share of wrong labels."""
    more_data_helps: bool | None = None
    domains: Mapping[str, "Estimate"] = {}
    answers: Answers = Answers()

    @property
    def is_telling(self) -> bool:
        return self.samples >= FEWEST_SAMPLES and self.subjects >= _FEWEST_SUBJECTS

    def judged(self, figures: Mapping[str, float], noise: float) -> Figures:
        """`noise` is the standard error of the lead over guessing."""
        lead, verdict = self.guess_error - self.error, GUESSING
        if lead > _LEAST_GAIN * self.guess_error:
            verdict = USEFUL if lead >= _LEAST_CERTAINTY * noise else UNCLEAR
        return {"n": self.samples, "subjects": round(self.subjects), **figures, "verdict": verdict}


def with_the_worst_showing(figures: Figures) -> Figures:
    verdicts = {figures["verdict"], *(own["verdict"] for _, _, own in parts_of(figures))}
    scores = {own["verdict"] for kind, _, own in parts_of(figures) if kind == "score"}
    helps = {USEFUL, IN_PART} & (scores or {figures["verdict"]})
    return figures | {"verdict": IN_PART} if helps and {GUESSING, IN_PART} & verdicts else figures
