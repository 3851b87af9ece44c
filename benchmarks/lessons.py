"""Teach real data lesson by lesson through the command line, and measure the end result.

Each lesson runs in a process of its own. Finished runs are kept in --out and not repeated.

    python benchmarks/lessons.py diving --root DATA --methods magr,finetune --seeds 3

DATA holds diving/ and rehab/, each with train.csv and test.csv, and pacs/ with
{train,test}/domain/class/file. With --fold K the test rows are left alone, and the K-th fifth of
the training rows is held out instead: use that to choose settings.
"""

import argparse
import csv
import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

Rows = list[dict[str, str]]


def read_split(folder: Path, split: str) -> Rows:
    if (folder / split).is_dir():
        return [
            {"path": str(path), "label": path.parent.name, "domain": path.parent.parent.name}
            for path in sorted((folder / split).glob("*/*/*"))
        ]
    with (folder / f"{split}.csv").open() as file:
        return [row | {"path": str(folder / row["path"])} for row in csv.DictReader(file)]


def hold_out(rows: Rows, fold: int) -> tuple[Rows, Rows]:
    """No person is on both sides, where the table says who is who."""
    groups = [row.get("subject", row["path"]) for row in rows]
    distinct = sorted(set(groups))
    held = set(random.Random(0).sample(distinct, len(distinct))[fold::5])
    train = [row for row, group in zip(rows, groups, strict=True) if group not in held]
    return train, [row for row, group in zip(rows, groups, strict=True) if group in held]


def base_then_grades(rows: Rows, seed: int) -> list[Rows]:
    """MAGR's protocol: 20 dives from each fifth of the scores, after a lesson of all the rest."""
    rows = sorted(rows, key=lambda row: float(row["score"]))
    scores = [float(row["score"]) for row in rows]
    grade_of = np.searchsorted(np.percentile(scores, [20, 40, 60, 80]), scores, side="right")
    grades = [[rows[i] for i in np.flatnonzero(grade_of == grade)] for grade in range(5)]
    lessons = [[grade[i * len(grade) // 20] for i in range(20)] for grade in grades]
    return [[row for row in rows if not any(row in lesson for lesson in lessons)], *lessons]


def one_exercise_each(rows: Rows, seed: int) -> list[Rows]:
    exercises = sorted({row["domain"] for row in rows})
    return [[row for row in rows if row["domain"] == exercise] for exercise in exercises]


def shuffled_cells(rows: Rows, seed: int) -> list[Rows]:
    """Every pairing of a domain with a third of the classes, in an order drawn by the seed."""
    groups = np.array_split(sorted({row["label"] for row in rows}), 3)
    cells = [
        [row for row in rows if row["domain"] == domain and row["label"] in group]
        for domain in sorted({row["domain"] for row in rows})
        for group in groups
    ]
    random.Random(seed).shuffle(cells)
    return cells


PROTOCOLS = {"diving": base_then_grades, "rehab": one_exercise_each, "pacs": shuffled_cells}


def everlearn(*arguments: object) -> str:
    command = [sys.executable, "-m", "everlearn", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def write_table(path: Path, rows: Rows) -> Path:
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def run(lessons: list[Rows], test: Rows, flags: list[str]) -> dict:
    with tempfile.TemporaryDirectory() as scratch:
        model, table = Path(scratch, "model"), Path(scratch, "rows.csv")
        started = time.perf_counter()
        for lesson in lessons:
            everlearn("learn", model, write_table(table, lesson), *flags)
        result = json.loads(everlearn("evaluate", model, write_table(table, test), "--json"))
        result["minutes"] = (time.perf_counter() - started) / 60
        info = json.loads(everlearn("info", model, "--json"))
    return result | info["remembered"] | {"megabytes": info["bytes"] / 1e6}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", choices=PROTOCOLS)
    parser.add_argument("--root", type=Path, required=True)
    parser.add_argument("--methods", required=True)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--fold", type=int, choices=range(5))
    parser.add_argument("--set", action="append", default=[], dest="settings")
    parser.add_argument("--out", type=Path, default=Path("runs"))
    options = parser.parse_args()

    folder = options.root.resolve() / options.data
    train = read_split(folder, "train")
    if options.fold is None:
        test = read_split(folder, "test")
    else:
        train, test = hold_out(train, options.fold)
    options.out.mkdir(parents=True, exist_ok=True)
    for method in options.methods.split(","):
        results = []
        for seed in range(options.seeds):
            flags = [f"--method={method}", f"--seed={seed}"]
            flags += [f"--set={setting}" for setting in options.settings]
            split = "test" if options.fold is None else f"fold{options.fold}"
            kept = options.out / f"{'_'.join([options.data, split, method, *options.settings])}"
            kept = kept.with_name(f"{kept.name}_{seed}.json")
            if not kept.exists():
                kept.write_text(json.dumps(run(PROTOCOLS[options.data](train, seed), test, flags)))
            results.append(json.loads(kept.read_text()))
        print(method, *options.settings)
        for name, first in results[0].items():
            if isinstance(first, int | float):
                values = [result[name] for result in results]
                spread = f" ± {statistics.stdev(values):.3f}" if len(values) > 1 else ""
                each = ", ".join(f"{value:.3f}" for value in values)
                print(f"  {name:16} {statistics.fmean(values):.3f}{spread}  ({each})", flush=True)


if __name__ == "__main__":
    main()
