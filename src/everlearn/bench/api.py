"""`everlearn.benchmark`, which `everlearn bench` calls."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from everlearn.bench.collection import Listing, collect, list_own_data
from everlearn.bench.experiment import Experiment
from everlearn.bench.options import SCENARIO_OPTIONS, SCENARIOS_OF
from everlearn.bench.plan import MethodSpec, make_variants, method_specs
from everlearn.bench.preset import find_preset
from everlearn.data.sample import Request, Sample
from everlearn.encoders.names import DEFAULT_ENCODERS, lasting_name
from everlearn.errors import EverlearnError
from everlearn.methods.validation import implied_task, wants_difficulty
from everlearn.runtime.devices import choose_device
from everlearn.runtime.options import TaskName, require_known
from everlearn.runtime.progress import Progress, silent
from everlearn.runtime.workers import cluster

Folder = str | os.PathLike[str]


def benchmark(
    train: Any = None,
    test: Any = None,
    *,
    scenario: str | None = None,
    methods: str | Sequence[str] = (),
    out: Folder | None = None,
    seeds: int = 3,
    encoder: Folder | None = None,
    options: Mapping[str, Any] | None = None,
    sweep: Mapping[str, Sequence[Any]] | None = None,
    studies: str | Sequence[str] = (),
    preset: str | None = None,
    root: Folder | None = None,
    parts: str | Sequence[str] = (),
    check: bool = False,
    cache: Folder | None = None,
    report: bool = True,
    task: TaskName | None = None,
    path_column: str | None = None,
    target_column: str | None = None,
    encoding: str | None = None,
    device: str = "auto",
    jobs: int = 1,
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Teach each method the same lessons with each seed, and return what `results.json` holds.

    The data is `train` and `test`, in any form that `Learner.learn` takes as one argument, or a
    `preset` with the `root` of its data set. Runs that `out` already holds are not repeated.
    With `check`, nothing is trained or written: the data is read, and the lessons are returned.
    Runs are spread over `jobs` local processes, or the Dask cluster at `scheduler`.
    """
    progress, options = progress or silent, dict(options or {})
    _check_usage(train, test, preset, root, parts, out if not check else ".", seeds)
    encoder_name, protocol = os.fspath(encoder) if encoder else None, None
    if preset and root:
        protocol = find_preset(preset).with_encoder(encoder_name, Path(root))
        scenario, encoder_name = scenario or protocol.scenario, protocol.encoder
        methods = methods or (() if studies else protocol.methods)
    if scenario is None:
        raise EverlearnError(f"choose a --scenario: {', '.join(SCENARIO_OPTIONS)}.")
    require_known("scenario", scenario, SCENARIO_OPTIONS)
    specs = method_specs(_listed(methods), sweep or {}, _listed(studies))
    with_difficulty = _any_difficulty(specs, options)

    if protocol and root:
        listing = protocol.read(Path(root), _listed(parts))
    else:
        tasks = [name for name, scenarios in SCENARIOS_OF.items() if scenario in scenarios]
        request = Request(
            with_difficulty=with_difficulty,
            task=implied_task(task, None) or (tasks[0] if len(tasks) == 1 else None),
            path_column=path_column,
            target_column=target_column,
            encoding=encoding,
        )
        listing = list_own_data(train, test, request)
    if with_difficulty:
        _require_difficulties(listing)
    variants = make_variants(specs, listing.task, scenario, options, protocol)
    data = collect(listing, progress, options)
    encoder_name = lasting_name(encoder_name) if encoder_name else DEFAULT_ENCODERS[data.kind]
    experiment = Experiment(data, scenario, encoder_name, variants, seeds)
    if check or out is None:
        return experiment.check(progress)
    choose_device(device)
    with cluster(jobs, scheduler) as workers:
        kept = Path(cache).absolute() if cache else None
        results = experiment.run(Path(out), kept, device, workers, progress)
    if report:
        from everlearn.report.benchmark import benchmark_page

        benchmark_page(Path(out)).write(Path(out) / "report.html", Path(out) / "plots")
    return results


def _check_usage(
    train: Any, test: Any, preset: Any, root: Any, parts: Any, out: Any, seeds: int
) -> None:
    own, published = train is not None, bool(preset and root)
    if own == published or (own and (preset or root or parts)) or (published and test is not None):
        raise EverlearnError("pass either TRAIN with --test, or --preset with --root.")
    if out is None:
        raise EverlearnError("pass a folder for the results as --out.")
    if seeds < 1:
        raise EverlearnError(f"--seeds is how many to run, so it cannot be {seeds}.")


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
