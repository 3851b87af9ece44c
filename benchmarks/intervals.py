"""Each method's Spearman correlation in a run folder, with a 95% bootstrap interval over inputs.

    python benchmarks/intervals.py RUN_FOLDER

Seeds that test the same inputs are averaged. Folds, which test different ones, are pooled.
"""

import csv
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
from scipy.stats import bootstrap, spearmanr


def mean_correlation(true: np.ndarray, *predicted: np.ndarray) -> float:
    return float(np.mean([spearmanr(true, each).statistic for each in predicted]))


answers: dict[str, dict[str, list[float]]] = defaultdict(dict)
with Path(sys.argv[1], "predictions.csv").open(encoding="utf-8") as file:
    for row in csv.DictReader(file):
        own = answers[row["method"]].setdefault(row["input"], [float(row["target"])])
        own.append(float(row["score"]))
for method, by_input in answers.items():
    columns = np.array([*by_input.values()]).T
    low, high = bootstrap(
        columns, mean_correlation, paired=True, n_resamples=1000, method="percentile", rng=0
    ).confidence_interval
    print(f"{method}: {mean_correlation(*columns):.3f} ({low:.3f} to {high:.3f})")
