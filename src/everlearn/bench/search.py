"""Tuning each variant on folds of the training rows, with the same budget for all."""

import math
import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from statistics import fmean
from typing import Any

from everlearn.bench.experiment import Experiment
from everlearn.bench.plan import MethodSpec, Sweep, Variant, named, require_lists
from everlearn.bench.results import RunFolder
from everlearn.bench.runner import Runner
from everlearn.errors import EverlearnError, counted, listed
from everlearn.findings import note
from everlearn.methods.registry import METHODS, option_names
from everlearn.remedies import to
from everlearn.runtime.options import TaskName, require_known
from everlearn.tasks.terms import TERMS

Settings = dict[str, Any]


@dataclass(frozen=True)
class Search:
    """`grid` has values by option, or by METHOD:OPTION where they are for one method."""

    grid: Sweep
    trials: int
    folds: int

    def candidates(self, experiment: Experiment) -> dict[str, list[Settings]]:
        """What each variant will try. A grid beyond the budget is sampled at random."""
        require_lists(self.grid, "tuning")
        if self.trials < 2 or self.folds < 2:
            raise EverlearnError("tuning needs trials and tuning folds of 2 or more.")
        task, variants = experiment.data.task, experiment.variants
        known = {key for variant in variants for key in _keys_of(variant, task)}
        left_out = self._methods_left_out(experiment)
        for key in self.grid:
            if key.rpartition(":")[0] not in left_out:
                require_known("option to tune", key, known)
        if self.grid and any(variant.scenario.folds for variant in variants):
            raise EverlearnError(
                "the rows that tune a method cannot also test it. Tune with test data, or sweep "
                "with the option folds."
            )
        return {variant.name: self._of(variant, task) for variant in variants}

    def tuned(
        self, experiment: Experiment, runner: Runner, folder: RunFolder
    ) -> tuple[Experiment, dict[str, Any]]:
        """With each variant at its best settings, and an account of the trials by variant."""
        candidates, task = self.candidates(experiment), experiment.data.task
        _warn_of_unequal(candidates)
        if left_out := self._methods_left_out(experiment):
            note("benchmark", f"the tuning names methods that are not run: {listed(left_out)}")
        held_out = {"folds": self.folds, "whole_matrix": False, "snapshots": False}
        trials = [
            replace(variant.changed(settings | held_out, task), name=named(variant.name, settings))
            for variant in experiment.variants
            for settings in candidates[variant.name]
        ]
        if not trials:
            return experiment, {}
        on_folds = replace(experiment, variants=trials, seeds=range(self.folds), keeps_models=False)
        runs = runner.finish(on_folds, folder, "trial").runs

        def figure(name: str) -> float | None:
            each = [folder.load(key).metrics[TERMS[task].headline] for key in runs[name]]
            defined = [figure for figure in each if figure is not None]
            return fmean(defined) if len(defined) == self.folds else None

        accounts = {
            name: _account(name, [(each, figure(named(name, each))) for each in tried])
            for name, tried in candidates.items()
            if tried
        }
        variants = [
            variant.changed(accounts.get(variant.name, {}).get("best", {}), task)
            for variant in experiment.variants
        ]
        return replace(experiment, variants=variants), accounts

    def _methods_left_out(self, experiment: Experiment) -> list[str]:
        """They are no error, so that one grid may serve runs of fewer methods."""
        in_grid = {key.rpartition(":")[0] for key in self.grid} & METHODS.keys()
        return sorted(in_grid - {variant.method for variant in experiment.variants})

    def _of(self, variant: Variant, task: TaskName) -> list[Settings]:
        fixed = MethodSpec.parse(variant.name, {}).settings
        keys = _keys_of(variant, task)
        grid = {keys[key]: self.grid[key] for key in keys if key in self.grid}
        grid = {option: values for option, values in grid.items() if option not in fixed}
        every = [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
        places = random.Random(0).sample(range(len(every)), min(self.trials, len(every)))
        typed = (variant.changed(every[place], task).options for place in sorted(places))
        return [{option: options[option] for option in grid} for options in typed if grid]


def _keys_of(variant: Variant, task: TaskName) -> dict[str, str]:
    """From each way to name one of its options to that option. The method's own come last."""
    options = option_names(variant.method, task)
    return {f"{start}{each}": each for start in ("", f"{variant.method}:") for each in options}


def _warn_of_unequal(candidates: Mapping[str, Sequence[Settings]]) -> None:
    most = max(map(len, candidates.values()))
    if fewer := [f"{name} has {len(own)}" for name, own in candidates.items() if len(own) < most]:
        note(
            "benchmark",
            f"the tuning is unequal: some methods have {counted(most, 'trial')}, but "
            f"{listed(fewer)}. Give each as large a grid",
            to("give all fewer", trials=...),
        )


def _account(name: str, trials: Sequence[tuple[Settings, float | None]]) -> dict[str, Any]:
    best, figure = max(trials, key=lambda trial: -math.inf if trial[1] is None else trial[1])
    if figure is None:
        raise EverlearnError(f"{name} cannot be tuned, as no trial gave a figure on every fold.")
    edges = [*_edges(best, [settings for settings, _ in trials])]
    for option in edges:
        note(
            "benchmark",
            f"{name}: the best {option}, {best[option]:g}, lies at the edge of its grid, so it is "
            "not tuned. Widen the grid",
        )
    tried = [{"settings": settings, "figure": figure} for settings, figure in trials]
    return {"best": best, "figure": figure, "at_edge": edges, "trials": tried}


def _edges(best: Settings, tried: Sequence[Settings]) -> Iterator[str]:
    """Nothing lies beyond zero, and choices that are no numbers have no edge."""
    for option, value in best.items():
        values = {each[option] for each in tried if type(each[option]) in (int, float)}
        if value and len(values) > 1 and value in (min(values), max(values)):
            yield option
