"""From a method's estimate of its held-out error to what the user is told."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from everlearn.tasks.tallies import Answers

Figures = dict[str, Any]
USEFUL, IN_PART = "useful", "useful in part"
UNCLEAR, GUESSING = "too little data to tell", "no better than guessing"
FEWEST_SAMPLES, _FEWEST_SUBJECTS = 12, 5
# The share of a guess's error that a model must save, and in standard errors how surely.
_LEAST_GAIN, _LEAST_CERTAINTY = 0.05, 2.0
_PARTS = {"per_target": "score", "per_domain": "domain", "per_class": "class"}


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


def parts_of(figures: Figures) -> Iterator[tuple[str, str, Figures]]:
    """The kind, the name and the figures of each score, domain and class that has any."""
    for key, kind in _PARTS.items():
        yield from ((kind, name, own) for name, own in figures.get(key, {}).items() if own)


def with_the_worst_showing(figures: Figures) -> Figures:
    verdicts = {figures["verdict"], *(own["verdict"] for _, _, own in parts_of(figures))}
    scores = {own["verdict"] for kind, _, own in parts_of(figures) if kind == "score"}
    helps = {USEFUL, IN_PART} & (scores or {figures["verdict"]})
    return figures | {"verdict": IN_PART} if helps and {GUESSING, IN_PART} & verdicts else figures
