"""Reading what a benchmark wrote, for its page."""

import csv
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class BenchmarkFiles:
    folder: Path

    @staticmethod
    def are_in(folder: Path) -> bool:
        return (folder / "results.json").is_file()

    @cached_property
    def results(self) -> dict[str, Any]:
        return json.loads((self.folder / "results.json").read_bytes())

    def matrices(self) -> dict[str, NDArray[np.float64]]:
        """Each method's mean over seeds, by lesson and test set. NaN where nothing was measured."""
        cells: Any = defaultdict(lambda: defaultdict(list))
        for method, _, lesson, test_set, _, figure in self._rows("matrices.csv"):
            if int(lesson):
                cells[method][int(lesson) - 1, int(test_set) - 1].append(float(figure))
        matrices = {}
        for method, figures in cells.items():
            matrices[method] = np.full([1 + max(map(max, figures))] * 2, np.nan)
            for place, each in figures.items():
                matrices[method][place] = fmean(each)
        return matrices

    def curves(self) -> dict[str, tuple[list[int], list[float]]]:
        """Each method's lessons, and its mean figure after each."""
        cells: Any = defaultdict(lambda: defaultdict(list))
        for method, _, lesson, figure in self._later_rows("curves.csv"):
            cells[method][int(lesson)].append(float(figure))
        return {
            name: (sorted(own), [fmean(own[i]) for i in sorted(own)]) for name, own in cells.items()
        }

    def scores(self) -> dict[str, list[tuple[float, float]]]:
        """Each method's true and predicted scores, with the first seed."""
        pairs, first_seeds = defaultdict(list), dict[str, str]()
        for method, seed, _, _, true, predicted, *_ in self._rows("predictions.csv"):
            if seed == first_seeds.setdefault(method, seed):
                pairs[method].append((float(true), float(predicted)))
        return pairs

    def features(self) -> dict[str, list[list[str]]]:
        """Each method's rows of a target, whether it is remembered, and coordinates."""
        rows = defaultdict(list)
        for method, *cells in self._rows("features.csv"):
            rows[method].append(cells)
        return rows

    def snapshots(self) -> dict[str, dict[str, list[list[str]]]]:
        """The same by method and then by lesson."""
        rows: Any = defaultdict(lambda: defaultdict(list))
        for method, lesson, *cells in self._later_rows("snapshots.csv"):
            rows[method][lesson].append(cells)
        return rows

    def beliefs(self) -> dict[str, NDArray[np.float64]]:
        """By method, (lessons, inputs, 3): a true score, and the regressor's mean and deviation."""
        rows: Any = defaultdict(lambda: defaultdict(list))
        for method, lesson, *cells in self._later_rows("beliefs.csv"):
            rows[method][lesson].append(cells)
        return {method: np.array([*own.values()], float) for method, own in rows.items()}

    def _later_rows(self, name: str) -> Iterable[list[str]]:
        """Of a file that older run folders lack."""
        return self._rows(name) if (self.folder / name).exists() else ()

    def _rows(self, name: str) -> Iterator[list[str]]:
        with (self.folder / name).open(encoding="utf-8", newline="") as file:
            rows = csv.reader(file)
            next(rows, None)
            yield from rows
