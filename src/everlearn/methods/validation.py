"""Checks on what a user asks of a model, made before any data is read."""

from collections.abc import Mapping, Sequence
from typing import Any

from everlearn.data import limits
from everlearn.data.tables.sheets import column_name
from everlearn.errors import EverlearnError, listed
from everlearn.methods.options import ScoreTraining
from everlearn.methods.plugins import named_method, saved_method
from everlearn.methods.registry import split_options
from everlearn.runtime.options import TaskName
from everlearn.store.records import ModelRecord

ADJUSTABLE = ("scale", "priors", "passing", "misses")
"""The options that may change after the first lesson."""


def implied_task(task: TaskName | None, method: str | None) -> TaskName | None:
    if task not in (None, "score", "label"):
        raise EverlearnError(f'unknown task "{task}". It is "score" or "label".')
    tasks = list(named_method(method).options) if method else []
    return task or (tasks[0] if len(tasks) == 1 else None)


def check_seed(seed: int) -> int:
    if not 0 <= seed < 2**63:
        raise EverlearnError(f"seed {seed} is not between 0 and 2**63.")
    return seed


def wants_difficulty(options: Mapping[str, Any]) -> bool:
    return ScoreTraining.pick({"difficulty": options.get("difficulty", False)}).difficulty


def target_columns(
    chosen: str | Sequence[str] | None, record: ModelRecord | None, task: TaskName | None
) -> tuple[str | None, tuple[str, ...]]:
    """The one column that was chosen, or else the names of several scores."""
    names = (chosen,) if isinstance(chosen, str) else tuple(chosen or ())
    known, keys = record.score_columns if record else (), {*map(column_name, names)}
    if known and keys <= {*map(column_name, known)}:
        return None, known
    if record and (known or len(names) > 1):
        has = f"the scores {listed(known)}" if known else f"one {record.task}"
        raise EverlearnError(
            f"this model learns {has}, as its first lesson fixed. Start a new one for others."
        )
    if len(names) < 2:
        return next(iter(names), None), ()
    if task == "label" or len(keys) < len(names):
        raise EverlearnError("several target columns must be scores, and each must be named once.")
    limits.SCORES.check(len(names), "the choice of target columns")
    return None, names


def refuse_contradictions(
    record: ModelRecord, task: str | None, method: str | None, options: Mapping[str, Any]
) -> dict[str, Any]:
    """A later lesson may repeat the model's settings. Gives those that it may also change."""

    def compare(what: str, asked: object, fixed: object) -> None:
        if asked not in (None, fixed):
            raise EverlearnError(
                f"this model's {what} is {fixed}, fixed by its first lesson, so it cannot be "
                f"{asked}. Leave that out, or start a new model."
            )

    compare("task", task, record.task)
    compare("method", method, record.method)
    (named_method if method else saved_method)(record.method)
    for parsed in split_options(record.method, record.task, record.options | dict(options)):
        for key, value in parsed.model_dump(include=set(options).difference(ADJUSTABLE)).items():
            compare(f"option {key}", value, record.options.get(key))
    return {key: value for key, value in options.items() if key in ADJUSTABLE}
