"""From the methods, settings, sweeps and studies asked for to the variants that will run."""

import tomllib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from itertools import product
from typing import Any

from everlearn.bench.options import SCENARIO_OPTIONS, SCENARIOS_OF, ScenarioOptions
from everlearn.bench.preset import Preset
from everlearn.errors import EverlearnError
from everlearn.methods.plugins import named_method
from everlearn.methods.registry import METHODS, option_names, split_options
from everlearn.remedies import to
from everlearn.runtime.options import TaskName, require_known
from everlearn.tasks.terms import TERMS

Sweep = Mapping[str, Sequence[Any]]


@dataclass(frozen=True)
class Variant:
    """One row of the results: a method with all its settings."""

    name: str
    method: str
    options: dict[str, Any]
    scenario: ScenarioOptions

    def changed(self, settings: Mapping[str, Any], task: TaskName) -> "Variant":
        options = self.options | self.scenario.model_dump() | dict(settings)
        return _variant(self.name, self.method, task, type(self.scenario), options)


@dataclass(frozen=True)
class MethodSpec:
    """A method with the settings written after its name, as in `magr:graph=none`."""

    method: str
    settings: Mapping[str, Any]
    sweep: Sweep

    @classmethod
    def parse(cls, text: str, sweep: Sweep) -> "MethodSpec":
        method, *settings = (part.strip() for part in text.split(":"))
        if method != "all":
            named_method(method)
        pairs = [setting.partition("=") for setting in settings]
        if not all(equals for _, equals, _ in pairs):
            raise EverlearnError(f'"{text}" is not of the form METHOD or METHOD:KEY=VALUE.')
        return cls(method, {key.replace("-", "_"): value for key, _, value in pairs}, sweep)


def studies() -> dict[str, Any]:
    return tomllib.loads((files("everlearn.bench") / "studies.toml").read_text("utf-8"))


def method_specs(methods: Sequence[str], sweep: Sweep, names: Iterable[str]) -> list[MethodSpec]:
    """Methods that the user names replace those of a study that sweeps."""
    specs, known = [MethodSpec.parse(text, sweep) for text in methods], studies()
    for name in names:
        if name not in known:
            raise EverlearnError(f'unknown study "{name}". There are: {", ".join(known)}.')
        own_sweep = known[name].get("sweep", {})
        texts = (own_sweep and methods) or known[name]["methods"]
        specs += [MethodSpec.parse(text, {**own_sweep, **sweep}) for text in texts]
    if not specs:
        raise EverlearnError("there is nothing to run.", to("name some methods", methods=...))
    require_lists(sweep, "sweep")
    return specs


def require_lists(grid: Sweep, what: str) -> None:
    for key, values in grid.items():
        if isinstance(values, str) or not len(values):
            raise EverlearnError(f"the {what} of {key} needs a list of values.")


def make_variants(
    specs: Sequence[MethodSpec],
    task: TaskName,
    scenario: str,
    settings: Mapping[str, Any],
    preset: Preset | None,
    scenarios: Sequence[str] = (),
) -> list[Variant]:
    """A setting or a sweep reaches each method that has the option.

    It must reach one, unless it belongs to another of the `scenarios` that are run.
    """
    if scenario not in SCENARIOS_OF[task]:
        raise EverlearnError(
            f'the data has {task}s, for which "{scenario}" is no scenario. '
            f"There are: {', '.join(SCENARIOS_OF[task])}."
        )
    every = [name for name, entry in METHODS.items() if task in entry.options]
    pairs = [
        (m, spec) for spec in specs for m in (every if spec.method == "all" else [spec.method])
    ]
    of_scenario = SCENARIO_OPTIONS[scenario].model_fields
    known = {method: {*option_names(method, task), *of_scenario} for method, _ in pairs}
    for key in {*settings, *(key for spec in specs for key in spec.sweep)}:
        elsewhere = (SCENARIO_OPTIONS[each].model_fields for each in scenarios)
        require_known("option", key, set().union(*known.values(), *elsewhere))

    variants = {}
    for method, spec in pairs:
        for key in spec.settings:
            require_known(f"option of {method}", key, known[method])
        shared = (preset.options_of(method) if preset else {}) | dict(settings)
        shared = {key: value for key, value in shared.items() if key in known[method]}
        swept = [key for key in spec.sweep if key in known[method] and key not in spec.settings]
        for values in product(*(spec.sweep[key] for key in swept)):
            own = {**spec.settings, **dict(zip(swept, values, strict=True))}
            name = named(method, own)
            variants[name] = _variant(name, method, task, SCENARIO_OPTIONS[scenario], shared | own)
    return list(variants.values())


def _variant(
    name: str,
    method: str,
    task: TaskName,
    scenario: type[ScenarioOptions],
    settings: Mapping[str, Any],
) -> Variant:
    scenario_options = scenario.pick(settings)
    if scenario_options.label_noise and TERMS[task].has_classes:
        raise EverlearnError("option label_noise is added to scores, but the data has labels.")
    if scenario_options.online:
        settings = {**settings, "epochs": 1, "head_only_epochs": 0}
    own = {key: settings[key] for key in option_names(method, task) if key in settings}
    training, encoder = split_options(method, task, own)
    return Variant(name, method, training.model_dump() | encoder.model_dump(), scenario_options)


def named(start: str, settings: Mapping[str, Any]) -> str:
    """As `MethodSpec.parse` reads it."""
    return ":".join([start, *(f"{key}={_spelt(value)}" for key, value in settings.items())])


def _spelt(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
