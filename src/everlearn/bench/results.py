"""The run folder: a file per finished run, and the summaries made of them."""

import json
import platform
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from statistics import fmean, stdev
from typing import Any, NamedTuple

import psutil
from pydantic import ValidationError

from everlearn.bench import rows
from everlearn.bench.collection import Collection
from everlearn.bench.experiment import Failure, Success
from everlearn.bench.gaps import Answers, gaps
from everlearn.bench.metrics import Figure
from everlearn.bench.plan import Variant
from everlearn.bench.run import RunRecord
from everlearn.errors import EverlearnError, reason
from everlearn.remedies import to
from everlearn.report import comparison
from everlearn.report.text import Cell, as_latex, as_markdown, write_csv
from everlearn.runtime.files import atomic_output
from everlearn.store import folder as model_folder

_RUNS, _MODELS, _FAILURES = "runs", "models", "failures"
_SUMMARIES = (
    *("results.json", "results.csv", "matrices.csv", "predictions.csv", "features.csv"),
    *("curves.csv", "results.md", "results.tex", "settings.json", "report.html"),
    *("snapshots.csv", "beliefs.csv"),
)
_MEASURED = {
    *("metrics", "matrix", "untrained", "curve", "predictions", "features", "snapshots"),
    *("beliefs", "losses"),
}

Runs = Mapping[str, Sequence[str]]
"""The keys of each variant's finished runs."""


class Summary(NamedTuple):
    results: dict[str, Any]
    """What `results.json` holds."""
    answers: Answers


class RunFolder:
    def __init__(self, path: Path) -> None:
        self._path = path
        foreign = [name for name in _SUMMARIES if (path / name).exists()]
        if foreign and not (path / _RUNS).is_dir():
            raise EverlearnError(
                f"{path} holds a {foreign[0]} that no benchmark wrote.",
                to("choose another folder", out=...),
            )
        try:
            (path / _RUNS).mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise EverlearnError(f"{path} cannot be written: {reason(error)}.") from error

    def has(self, key: str, with_model: bool) -> bool:
        """A damaged file counts as absent, and its run is done again."""
        try:
            self.load(key)
            if with_model:
                model_folder.read(self._path / _MODELS / key)
        except (OSError, ValidationError, EverlearnError):
            return False
        return True

    def load(self, key: str) -> RunRecord:
        return RunRecord.model_validate_json((self._path / _RUNS / f"{key}.json").read_bytes())

    def store(self, key: str, outcome: Success) -> None:
        if outcome.model:
            model_folder.write(self._path / _MODELS / key, outcome.model, None, None)
        with atomic_output(self._path / _RUNS / f"{key}.json") as path:
            path.write_text(outcome.record.model_dump_json(), "utf-8")
        (self._path / _FAILURES / f"{key}.txt").unlink(missing_ok=True)

    def store_failure(self, key: str, failure: Failure) -> dict[str, str]:
        """Says where its traceback lies within the folder, if it has one."""
        if not failure.traceback:
            return {}
        with atomic_output(self._path / (place := f"{_FAILURES}/{key}.txt")) as path:
            path.write_text(failure.traceback, "utf-8")
        return {"traceback": place}

    def models(self, runs: Runs) -> dict[str, list[str]]:
        """Where each variant's kept models lie within the folder, in the order of the seeds."""
        return {name: [f"{_MODELS}/{key}" for key in keys] for name, keys in runs.items()}

    def summarise(
        self,
        data: Collection,
        variants: Sequence[Variant],
        runs: Runs,
        heading: Mapping[str, Any],
        failures: Sequence[Mapping[str, Any]],
    ) -> Summary:
        methods: dict[str, dict[str, Any]] = {}
        settings: dict[str, Any] = {}
        answers: dict[str, dict[int, Any]] = {}
        for variant in variants:
            figures: dict[str, list[Figure]] = {}
            described = []
            for record in map(self.load, runs[variant.name]):
                for metric, figure in record.metrics.items():
                    figures.setdefault(metric, []).append(figure)
                described.append(record.model_dump(exclude=_MEASURED))
                said = {row: each[0] for row, each in record.predictions.items()}
                answers.setdefault(variant.name, {})[record.seed] = said
            if figures:
                methods[variant.name] = {name: _spread(each) for name, each in figures.items()}
            scenario = variant.scenario.model_dump()
            settings[variant.name] = {
                "method": variant.method,
                "scenario": scenario,
                "runs": described,
            }
        results = {
            **heading,
            "methods": methods,
            "gaps": gaps(data, [*methods], [answers]),
            "failures": list(failures),
        }
        _write_tables(self._path / "results.json", results)
        _write_json(
            self._path / "settings.json",
            {**heading, "data": data.digest, "machine": _machine(), "methods": settings},
        )
        self._write_csv("results.csv", rows.result_rows(methods))
        self._write_csv("matrices.csv", rows.matrix_rows(self.records(runs), data))
        self._write_csv("curves.csv", rows.curve_rows(self.records(runs), data))
        self._write_csv("predictions.csv", rows.prediction_rows(self.records(runs), data))
        first = {name: keys[:1] for name, keys in runs.items()}
        self._write_csv("features.csv", rows.feature_rows(self.records(first)))
        self._write_csv("snapshots.csv", rows.snapshot_rows(self.records(first)))
        self._write_csv("beliefs.csv", rows.belief_rows(self.records(first)))
        return Summary(results, answers)

    def records(self, runs: Runs) -> Iterator[tuple[str, RunRecord]]:
        return ((name, self.load(key)) for name, keys in runs.items() for key in keys)

    def _write_csv(self, name: str, lines: Iterable[Iterable[Cell]]) -> None:
        with atomic_output(self._path / name) as path, path.open("w", encoding="utf-8") as file:
            write_csv(file, lines)


def summarise_scenarios(
    out: Path, data: Collection, summaries: Sequence[Summary]
) -> dict[str, Any]:
    """Each seed's mean over the scenarios, for the methods that finished all their runs."""
    each, answers = zip(*summaries, strict=True)
    failures = [failure for results in each for failure in results["failures"]]
    names = [name for name in each[0]["methods"] if all(name in r["methods"] for r in each)]
    methods: dict[str, dict[str, Any]] = {}
    for name in (name for name in names if all(f["method"] != name for f in failures)):
        for metric in each[0]["methods"][name]:
            by_seed = zip(*(r["methods"][name][metric]["runs"] for r in each), strict=True)
            means = [None if None in figures else fmean(figures) for figures in by_seed]
            methods.setdefault(name, {})[metric] = _spread(means)
    mean = {key: each[0][key] for key in ("task", "encoder", "seeds", "seed_numbers")} | {
        "scenario": "mean",
        "methods": methods,
        "gaps": gaps(data, [*methods], answers),
        "failures": failures,
        "reused": [run for results in each for run in results["reused"]],
        "scenarios": {results["scenario"]: results for results in each},
    }
    _write_tables(out / "mean.json", mean)
    return mean


def _write_tables(path: Path, results: dict[str, Any]) -> None:
    _write_json(path, results)
    for suffix, written in ((".md", as_markdown), (".tex", as_latex)):
        with atomic_output(path.with_suffix(suffix)) as table:
            table.write_text(written(comparison.figures(results)), "utf-8")


def _write_json(path: Path, content: object) -> None:
    with atomic_output(path) as file:
        file.write_text(json.dumps(content, indent=2), "utf-8")


def _spread(figures: Sequence[Figure]) -> dict[str, Any]:
    defined = [figure for figure in figures if figure is not None]
    if not defined:
        return {"mean": None, "std": None, "runs": figures}
    deviation = stdev(defined) if len(defined) > 1 else 0.0
    return {"mean": fmean(defined), "std": deviation, "runs": figures}


def _machine() -> dict[str, Any]:
    return {
        "system": platform.system(),
        "architecture": platform.machine(),
        "cores": psutil.cpu_count(),
        "memory_bytes": psutil.virtual_memory().total,
    }
