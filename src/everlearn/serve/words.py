"""A model, a change to it and a person's progress, as the page words them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from everlearn.data.sample import Sample
from everlearn.errors import spelt
from everlearn.learner import Learner
from everlearn.predictions import ScorePrediction, ScoresPrediction
from everlearn.report import verdicts, wording
from everlearn.serve.forms import Answer
from everlearn.serve.model_cache import state_of
from everlearn.store.records import LogEntry


def in_words(learner: Learner | None) -> dict[str, Any]:
    if learner is None:
        return {"model": None, "state": state_of(None)}
    info = learner.info()
    return {
        "state": info["state"],
        "model": info,
        "knows": wording.knowledge_from_lessons(info),
        "verdict": verdicts.verdict(info),
        "by_part": verdicts.by_part(info),
        "storage": wording.storage(info),
        "effects": wording.effects(info),
        "history": wording.history(info),
        "log": wording.log(info),
    }


def change_in_words(before: Learner | None, after: Learner | None) -> dict[str, Any]:
    """The model as it is after a change, and each of its figures that the change moves."""
    sites = {row["site"] for each in (before, after) if each for row in each.info()["lessons"]}
    old, new = (dict(_figures(each, len(sites) > 1)) for each in (before, after))
    earlier = before.info()["log"] if before else []
    log = after.info()["log"] if after else []
    entries = [entry for entry in log[-1:] if entry not in earlier]
    corrected = sum(e["samples"] if e["action"] == "correct" else e["corrected"] for e in entries)
    new |= {"Examples that are corrected": f"{corrected:,}"} if corrected else {}
    rows = [
        (name, old.get(name, "none"), new.get(name, "none"))
        for name in new | old
        if old.get(name) != new.get(name)
    ]
    return in_words(after) | {
        "is_changed": state_of(before) != state_of(after),
        "is_permanent": any(LogEntry(**entry).is_permanent for entry in entries),
        "differences": [("what changes", "before", "after"), *rows] if rows else [],
    }


def over_time(answers: Sequence[Answer]) -> list[dict[str, Any]]:
    from everlearn.report.timelines import sections  # it imports matplotlib

    return [
        {
            "title": section.title,
            "text": section.text,
            "table": section.table,
            "plots": [
                {"title": plot.title, "caption": plot.caption, "address": plot.picture.address}
                for plot in section.plots
            ],
        }
        for section in sections(list(map(_as_a_result, answers)))
    ]


def _as_a_result(answer: Answer) -> tuple[Sample, ScoresPrediction]:
    who = answer.subject
    sample = Sample(who, who, np.zeros(0), domain=answer.domain, subject=who, copied=(answer.date,))
    scores = {
        name: ScorePrediction(who, *numbers, answer.unfamiliar)
        for name, numbers in answer.scores.items()
    }
    return sample, ScoresPrediction(who, scores)


def _figures(learner: Learner | None, with_sites: bool) -> Iterator[tuple[str, str]]:
    if learner is None:
        return
    info, model = learner.info(), learner._taught()[0]
    yield "Examples in all", f"{sum(lesson['n'] for lesson in info['lessons']):,}"
    for lesson in info["lessons"]:
        site = f" from {lesson['site']}" * with_sites
        yield f'Examples in the lesson "{lesson["name"]}"{site}', f"{lesson['n']:,}"
    sizes = model.ledger.class_sizes() if model.has_ledger else Counter()
    for name in info.get("classes", ()):
        yield f'Examples of the class "{name}"', f"{sizes[name]:,}" if sizes else "some"
    for name, ends in (info.get("score_ranges") or {"score": info.get("score_range")}).items():
        if ends:
            yield f'The range of "{name}"', " to ".join(spelt(end, 0, 4) for end in ends)
    yield from _settings(info["options"])
    figures = info["held_out"] or {}
    if "accuracy" in figures:
        yield "Right on what it has not seen", f"{figures['accuracy']:.0%}"
    elif "mae" in figures and not info["score_columns"]:
        yield "Mean error on what it has not seen", spelt(figures["mae"], 0, 3)
    if asking := figures.get("asking"):
        yield "Answers that a person checks", f"{asking['asked']:.0%}"


def _settings(options: dict[str, Any]) -> Iterator[tuple[str, str]]:
    if options.get("scale"):
        yield "The scale", options["scale"].replace("..", " to ")
    if options.get("priors") == "equal":
        yield "Classes that count as equally likely", "all"
    if options.get("passing"):
        yield "The class that passes unchecked", options["passing"]
        yield "The share of the other classes that may pass", f"{100 * options['misses']:g}%"
