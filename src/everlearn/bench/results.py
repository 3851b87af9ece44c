"""The run folder: a file per finished run, and the summaries made of them."""

import json
import platform
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import psutil
from pydantic import ValidationError

from everlearn.bench.collection import Collection
from everlearn.bench.gaps import gaps
from everlearn.bench.metrics import Figure
from everlearn.bench.plan import Variant
from everlearn.bench.run import FEATURE_COMPONENTS, RunRecord
from everlearn.errors import EverlearnError, reason
from everlearn.report import wording
from everlearn.report.text import Cell, as_latex, as_markdown, write_csv
from everlearn.runtime.files import atomic_output
from everlearn.tasks.terms import TERMS

_RUNS = "runs"
_SUMMARIES = (
    *("results.json", "results.csv", "matrices.csv", "predictions.csv", "features.csv"),
    *("curves.csv", "results.md", "results.tex", "settings.json", "report.html"),
)

Runs = Mapping[str, Sequence[str]]
"""The keys of each variant's finished runs."""


class RunFolder:
    def __init__(self, path: Path) -> None:
        self._path = path
        foreign = [name for name in _SUMMARIES if (path / name).exists()]
        if foreign and not (path / _RUNS).is_dir():
            raise EverlearnError(
                f"{path} holds a {foreign[0]} that no benchmark wrote. Choose another --out."
            )
        try:
            (path / _RUNS).mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise EverlearnError(f"{path} cannot be written: {reason(error)}.") from error

    def has(self, key: str) -> bool:
        """A damaged file counts as absent, and its run is done again."""
        try:
            self.load(key)
        except (OSError, ValidationError):
            return False
        return True

    def load(self, key: str) -> RunRecord:
        return RunRecord.model_validate_json((self._path / _RUNS / f"{key}.json").read_bytes())

    def store(self, key: str, record: RunRecord) -> None:
        with atomic_output(self._path / _RUNS / f"{key}.json") as path:
            path.write_text(record.model_dump_json(), "utf-8")

    def summarise(
        self,
        data: Collection,
        variants: Sequence[Variant],
        runs: Runs,
        heading: Mapping[str, Any],
        failures: Sequence[Mapping[str, Any]],
    ) -> dict[str, Any]:
        methods: dict[str, dict[str, Any]] = {}
        settings: dict[str, Any] = {}
        for variant in variants:
            figures: dict[str, list[Figure]] = {}
            described = []
            for record in map(self.load, runs[variant.name]):
                for metric, figure in record.metrics.items():
                    figures.setdefault(metric, []).append(figure)
                measured = {"metrics", "matrix", "untrained", "curve", "predictions", "features"}
                described.append(record.model_dump(exclude=measured))
            if figures:
                methods[variant.name] = {name: _spread(each) for name, each in figures.items()}
            scenario = variant.scenario.model_dump()
            settings[variant.name] = {
                "method": variant.method,
                "scenario": scenario,
                "runs": described,
            }
        answers: dict[str, dict[int, Any]] = {name: {} for name in methods}
        for name, record in self._records(runs):
            answers[name][record.seed] = {row: each[0] for row, each in record.predictions.items()}
        results = {
            **heading,
            "methods": methods,
            "gaps": gaps(data, answers),
            "failures": list(failures),
        }
        for name, written in (("results.md", as_markdown), ("results.tex", as_latex)):
            with atomic_output(self._path / name) as path:
                path.write_text(written(wording.comparison(results)), "utf-8")
        self._write_json("results.json", results)
        self._write_json(
            "settings.json",
            {**heading, "data": data.digest, "machine": _machine(), "methods": settings},
        )
        self._write_csv("results.csv", _result_rows(methods))
        self._write_csv("matrices.csv", _matrix_rows(self._records(runs), data))
        self._write_csv("curves.csv", _curve_rows(self._records(runs), data))
        self._write_csv("predictions.csv", _prediction_rows(self._records(runs), data))
        self._write_csv("features.csv", _feature_rows(self._records(runs)))
        return results

    def _records(self, runs: Runs) -> Iterator[tuple[str, RunRecord]]:
        return ((name, self.load(key)) for name, keys in runs.items() for key in keys)

    def _write_json(self, name: str, content: object) -> None:
        with atomic_output(self._path / name) as path:
            path.write_text(json.dumps(content, indent=2), "utf-8")

    def _write_csv(self, name: str, rows: Iterable[Iterable[Cell]]) -> None:
        with atomic_output(self._path / name) as path, path.open("w", encoding="utf-8") as file:
            write_csv(file, rows)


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


def _result_rows(methods: Mapping[str, Mapping[str, Any]]) -> Iterator[Iterable[Cell]]:
    yield "method", "metric", "mean", "std", "runs"
    for name, metrics in methods.items():
        for metric, spread in metrics.items():
            defined = sum(figure is not None for figure in spread["runs"])
            yield name, metric, spread["mean"], spread["std"], defined


def _matrix_rows(
    records: Iterable[tuple[str, RunRecord]], data: Collection
) -> Iterator[Iterable[Cell]]:
    """Lesson 0 is the untrained model."""
    yield "method", "seed", "after_lesson", "test_set", "test_set_name", TERMS[data.task].metric
    for name, record in records:
        for lesson, row in enumerate([record.untrained, *record.matrix]):
            for t, figure in enumerate(row):
                if figure is not None:
                    yield name, record.seed, lesson, t + 1, record.lessons[t][0], figure


def _curve_rows(
    records: Iterable[tuple[str, RunRecord]], data: Collection
) -> Iterator[Iterable[Cell]]:
    yield "method", "seed", "after_lesson", TERMS[data.task].metric
    for name, record in records:
        for lesson, figure in enumerate(record.curve, 1):
            if figure is not None:
                yield name, record.seed, lesson, figure


def _feature_rows(records: Iterable[tuple[str, RunRecord]]) -> Iterator[Iterable[Cell]]:
    yield "method", "target", "remembered", *(f"pc{i + 1}" for i in range(FEATURE_COMPONENTS))
    for name, record in records:
        for target, remembered, components in record.features:
            yield name, target, remembered, *components


def _prediction_rows(
    records: Iterable[tuple[str, RunRecord]], data: Collection
) -> Iterator[Iterable[Cell]]:
    answer = TERMS[data.task].answer_columns
    yield "method", "seed", "input", "domain", "target", *answer, "unfamiliar"
    for name, record in records:
        for row, prediction in record.predictions.items():
            sample: Any = data.samples[row]
            yield name, record.seed, sample.name, sample.domain, sample.target, *prediction
