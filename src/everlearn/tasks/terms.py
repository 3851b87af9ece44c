"""What differs between the tasks in words and defaults. Quick commands use it, so no torch."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from everlearn.errors import counted, listed, spelt
from everlearn.runtime.options import TaskName


@dataclass(frozen=True)
class TaskTerms:
    has_classes: bool
    depth: str
    """What gradient methods train by default."""
    knowledge: Callable[[Mapping[str, Any]], str]
    """From what `info` says of a model, its classes or scores as a phrase."""
    content: Callable[[Mapping[str, Any]], str]
    """Likewise from what it says of one lesson."""
    fit: str
    fit_format: str
    """The name and format of the figure that shows whether a lesson was forgotten."""
    held_out: str
    """Its held-out figure beside guessing, to be filled in from `info`."""
    answer_columns: Sequence[str]
    metric: str
    """The key in `evaluate` by which a benchmark judges each test set."""
    headline: str
    """The metric of a benchmark by which methods are ranked and tuned."""


def _scores(facts: Mapping[str, Any]) -> str:
    ranges = facts.get("score_ranges") or {"scores": facts["score_range"]}
    spans = ((name, *ends) for name, ends in ranges.items() if ends)
    return "; ".join(
        f"{name} {spelt(low, high - low)} to {spelt(high, high - low)}" for name, low, high in spans
    )


def _classes(facts: Mapping[str, Any]) -> str:
    return f"{counted(len(facts['classes']), 'class')}: {listed(facts['classes'])}"


def _by_age(lesson: Mapping[str, Any]) -> str:
    new = lesson["new_classes"]
    parts = (("new classes", new), ("seen before", sorted(set(lesson["classes"]) - set(new))))
    return "; ".join(f"{title}: {listed(names)}" for title, names in parts if names)


Figures = dict[str, Any]
USEFUL, IN_PART = "useful", "useful in part"
UNCLEAR, GUESSING = "too little data to tell", "no better than guessing"
_PARTS = {"per_target": "score", "per_domain": "domain", "per_class": "class"}
ONE_CLASS = (
    'the model knows only the class "{}", so that is its every answer, and it gives no confidence. '
    "It can mark an input that is unlike that class as unfamiliar, but it will miss small "
    "differences, such as most defects. Teach it the other classes"
)
_SCORE, _LABEL = ("score", "low", "high"), ("label", "confidence")
_MISSES = (
    "it misses by {mae:.3g} on average, where always guessing the mean misses by {guess_mae:.3g}"
)
_HITS = (
    "it is right {accuracy:.0%} of the time, where always naming the commonest class gets "
    "{guess_accuracy:.0%}"
)
TERMS: dict[TaskName, TaskTerms] = {
    "score": TaskTerms(
        False, "last", _scores, _scores, "error", ".3g", _MISSES, _SCORE, "spearman", "rho_avg"
    ),
    "label": TaskTerms(
        True,
        "adapters",
        _classes,
        _by_age,
        "accuracy",
        ".0%",
        _HITS,
        _LABEL,
        "accuracy",
        "accuracy",
    ),
}


def parts_of(figures: Figures) -> Iterator[tuple[str, str, Figures]]:
    """The kind, the name and the figures of each score, domain and class that has any."""
    for key, kind in _PARTS.items():
        yield from ((kind, name, own) for name, own in figures.get(key, {}).items() if own)
