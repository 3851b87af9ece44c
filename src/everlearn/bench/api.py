"""`everlearn.benchmark`, which `everlearn bench` calls."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple

from everlearn.bench.collection import Listing, collect, decode_all, list_own_data
from everlearn.bench.events import write_events
from everlearn.bench.experiment import Experiment
from everlearn.bench.options import SCENARIO_OPTIONS, SCENARIOS_OF
from everlearn.bench.plan import MethodSpec, make_variants, method_specs
from everlearn.bench.preset import find_preset
from everlearn.bench.results import RunFolder, Summary, summarise_scenarios
from everlearn.bench.runner import Runner
from everlearn.bench.search import Search
from everlearn.bench.shared_inputs import InputStore
from everlearn.data.sample import Request, Sample, named_columns
from everlearn.encoders.names import DEFAULT_ENCODERS, lasting_name
from everlearn.errors import EverlearnError, listed
from everlearn.methods.validation import check_seed, implied_task, wants_difficulty
from everlearn.remedies import to
from everlearn.runtime.devices import choose_device
from everlearn.runtime.extras import require_extra
from everlearn.runtime.options import TaskName, require_known
from everlearn.runtime.progress import Progress, silent
from everlearn.runtime.workers import cluster
from everlearn.tasks.terms import TERMS

Folder = str | os.PathLike[str]


def benchmark(
    train: Any = None,
    test: Any = None,
    *,
    scenario: str | Sequence[str] | None = None,
    methods: str | Sequence[str] = (),
    out: Folder | None = None,
    seeds: int | Sequence[int] = 3,
    encoder: Folder | None = None,
    options: Mapping[str, Any] | None = None,
    sweep: Mapping[str, Sequence[Any]] | None = None,
    tune: Mapping[str, Sequence[Any]] | None = None,
    trials: int = 12,
    tuning_folds: int = 3,
    study: str | Sequence[str] = (),
    studies: str | Sequence[str] = (),
    preset: str | None = None,
    root: Folder | None = None,
    parts: str | Sequence[str] = (),
    check: bool = False,
    cache: Folder | None = None,
    keep_models: bool = False,
    report: bool = True,
    plot: str | Sequence[str] = (),
    tensorboard: bool = False,
    task: TaskName | None = None,
    path_column: str | None = None,
    target_column: str | None = None,
    encoding: str | None = None,
    device: str = "auto",
    jobs: int = 1,
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Teach each method the same lessons with each seed, and compare them.

    Args:
        train, test: The data, each in any form that `Learner.learn` takes as one argument.
        scenario: How to cut it into lessons: "grade", "class", "domain", "versatile",
            "cross-domain" or "irregular". Several each get a folder, and their mean is returned.
        methods: Their names, each with any options of its own, as in "magr:graph=none"; or "all".
            The others are compared with the first.
        out: The run folder. Runs that it already holds are not repeated.
        seeds: How many seeds to run, or a list of them.
        options: Options of the scenario, and of every method that has them.
        sweep: Values of options, by name. Each combination becomes a row of the results.
        tune: Values of options to choose among on folds of the training rows, by name or by
            "method:name".
        trials: How many of those settings each method may try.
        tuning_folds: How many folds each is tried on.
        study, studies: A paper's set of rows to add, such as "ablations". The two are synonyms.
        preset: A published protocol to follow, in place of `train` and `test`.
        root: The folder of the preset's data set.
        parts: Only these of its sports, actions or domains.
        check: Read the data and return the lessons, and train and write nothing. Those of several
            scenarios are under "scenarios".
        cache: A folder that keeps the frozen layers' outputs for later calls.
        keep_models: Save each run's last model in the run folder.
        report: Write report.html and its plots.
        plot: The methods to plot. The default is as many of the first as fit.
        tensorboard: Write losses and curves for TensorBoard.
        jobs: How many local processes share the runs.
        scheduler: The address of a Dask cluster that runs them instead.
        encoder: The name or the folder of a pretrained network.
        task, device, progress: As for `Learner`.
        path_column, target_column, encoding: As for `Learner.learn`.

    Returns:
        What results.json in the run folder holds.

    Example:
        >>> run = {"scenario": "grade", "methods": "keep", "seeds": 1, "report": False}
        >>> results = benchmark("week1.csv", "week2.csv", out="runs", **run)
        >>> print(results["methods"]["keep"]["rho_avg"]["mean"])
    """
    progress, options = progress or silent, dict(options or {})
    _check_usage(train, test, preset, root, parts, out if not check else ".")
    seeds, studies = _named_seeds(seeds), [*_listed(study), *_listed(studies)]
    encoder_name, protocol = os.fspath(encoder) if encoder else None, None
    if preset and root:
        protocol = find_preset(preset).with_encoder(encoder_name, Path(root))
        scenario, encoder_name = scenario or protocol.scenario, protocol.encoder
        methods = methods or (() if studies else protocol.methods)
    if not (scenarios := [*dict.fromkeys(_listed(scenario or ()))]):
        raise EverlearnError(
            f"no scenario is named. There are: {', '.join(SCENARIO_OPTIONS)}.",
            to("choose one", scenario=...),
        )
    for each in scenarios:
        require_known("scenario", each, SCENARIO_OPTIONS)
    if tensorboard:
        require_extra("tensorboard", "tensorboard")
    specs = method_specs(_listed(methods), sweep or {}, studies)
    with_difficulty = _any_difficulty(specs, options)

    if protocol and root:
        listing = protocol.read(Path(root), _listed(parts))
    else:
        tasks = [name for name, own in SCENARIOS_OF.items() if scenarios[0] in own]
        request = Request(
            with_difficulty=with_difficulty,
            task=implied_task(task, None) or (tasks[0] if len(tasks) == 1 else None),
            chosen=named_columns(path=path_column, target=target_column),
            encoding=encoding,
        )
        listing = list_own_data(train, test, request)
    if with_difficulty:
        _require_difficulties(listing)
    variants = {
        each: make_variants(specs, listing.task, each, options, protocol, scenarios)
        for each in scenarios
    }
    outputs = _Outputs(report, _listed(plot), tensorboard)
    names = [variant.name for each in variants.values() for variant in each]
    if unknown := [name for name in outputs.plotted if name not in names]:
        raise EverlearnError(f'plot: "{unknown[0]}" is not among the methods: {listed(names)}.')
    data = collect(listing, progress, options)
    encoder_name = lasting_name(encoder_name) if encoder_name else DEFAULT_ENCODERS[data.kind]
    experiments = [
        Experiment(data, each, encoder_name, variants[each], seeds, keep_models)
        for each in variants
    ]
    search = Search(tune or {}, trials, tuning_folds)
    for experiment in experiments:
        search.candidates(experiment)
    if check or out is None:
        checked = [experiment.check() for experiment in experiments]
        decode_all(data, progress)
        several = {"scenarios": {each["scenario"]: each for each in checked}} if checked[1:] else {}
        return checked[0] | several
    choose_device(device)
    kept = Path(cache).absolute() if cache else None
    with cluster(jobs, scheduler) as workers, closing(InputStore(data, kept, progress)) as inputs:
        runner = Runner(inputs, kept, device, workers, progress)
        if len(experiments) == 1:
            return _compared(experiments[0], search, runner, Path(out), outputs).results
        each_one = [
            _compared(e, search, runner, Path(out, e.scenario), outputs) for e in experiments
        ]
    return summarise_scenarios(Path(out), data, each_one)


class _Outputs(NamedTuple):
    report: bool
    plotted: list[str]
    tensorboard: bool


def _compared(
    experiment: Experiment, search: Search, runner: Runner, out: Path, outputs: _Outputs
) -> Summary:
    experiment.check()
    folder = RunFolder(out)
    experiment, tuning = search.tuned(experiment, runner, folder)
    runs, failures, reused = runner.finish(experiment, folder)
    if not any(runs.values()):
        raise EverlearnError(f"every run failed. {failures[0]['method']}: {failures[0]['error']}.")
    heading = experiment.heading() | {
        "tuning": tuning,
        "plotted": outputs.plotted,
        "reused": reused,
        "models": folder.models(runs) if experiment.keeps_models else {},
    }
    summary = folder.summarise(experiment.data, experiment.variants, runs, heading, failures)
    if outputs.tensorboard:
        write_events(out / "tensorboard", folder.records(runs), TERMS[experiment.data.task].metric)
    if outputs.report:
        from everlearn.report.benchmark import benchmark_page

        benchmark_page(out).write(out / "report.html", out / "plots")
    return summary


def _check_usage(train: Any, test: Any, preset: Any, root: Any, parts: Any, out: Any) -> None:
    own, published = train is not None, bool(preset and root)
    if own == published or (own and (preset or root or parts)) or (published and test is not None):
        raise EverlearnError(
            "the data must be either your own or a preset's.",
            to("test your own", train=..., test=...),
            to("follow a published protocol", preset=..., root=...),
        )
    if out is None:
        raise EverlearnError("the results need a folder.", to("name one", out=...))


def _named_seeds(seeds: Any) -> list[int]:
    named = range(seeds) if isinstance(seeds, Integral) else seeds
    if not isinstance(named, Iterable) or not (named := [*named]):
        raise EverlearnError(f"seeds is how many to run, or which, so it cannot be {seeds}.")
    if odd := [seed for seed in named if not isinstance(seed, Integral)]:
        raise EverlearnError(f"seeds takes whole numbers, and {odd[0]!r} is none.")
    return [check_seed(int(seed)) for seed in dict.fromkeys(named)]


def _listed(names: str | Sequence[str]) -> list[str]:
    texts = [names] if isinstance(names, str) else names
    return [name.strip() for text in texts for name in text.split(",") if name.strip()]


def _any_difficulty(specs: Sequence[MethodSpec], options: Mapping[str, Any]) -> bool:
    swept = [{"difficulty": v} for spec in specs for v in spec.sweep.get("difficulty", ())]
    return any(map(wants_difficulty, [options, *swept, *(spec.settings for spec in specs)]))


def _require_difficulties(listing: Listing) -> None:
    for entry in (*listing.train, *listing.test):
        if isinstance(entry, Sample) and entry.difficulty is None:
            raise EverlearnError(f"option difficulty: {listing.origin} has no difficulties.")
