"""Which slips stop a lesson, what the others cost, and how often clean data is stopped.

python benchmarks/slips.py [slips] [tables] [tails] [--data DATA]
"""

import argparse
import csv
import logging
from collections import Counter
from collections.abc import Callable, Iterator
from copy import copy
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import datasets

from everlearn import Learner

Table = pd.DataFrame
SIZES, SPLITS, LESSONS_OF_A_KIND = (1, 5, 100), 10, 100


def stopped_by(learner: Learner, lesson: Table) -> set[str]:
    return {finding.code for finding in learner.check(lesson)["stopped_by"]}


def first_row(**cells: float) -> Callable[[Table], Table]:
    return lambda table: pd.concat([table[:1].assign(**cells), table[1:]])


def first_times(column: str, factor: float) -> Callable[[Table], Table]:
    return lambda table: first_row(**{column: factor * table[column].iloc[0]})(table)


SLIPS: dict[str, Callable[[Table], Table]] = {
    "none": lambda table: table,
    "one score times 100": first_times("score", 100),
    "one score times 10": first_times("score", 10),
    "one score is -999": first_row(score=-999),
    "-999 in four cells of a row": first_row(bmi=-999, bp=-999, s3=-999, s5=-999),
    "999 in one cell": first_row(bmi=999),
    "one cell times 100": first_times("bmi", 100),
    "one cell times 10": first_times("bmi", 10),
    "scores divided by 10": lambda table: table.assign(score=table.score / 10),
    "scores times 10": lambda table: table.assign(score=table.score * 10),
    "scores times 2.5": lambda table: table.assign(score=table.score * 2.5),
    "scores divided by 2.5": lambda table: table.assign(score=table.score / 2.5),
    "scores reversed": lambda table: table.assign(score=370 - table.score),
    "a column times 2.2": lambda table: table.assign(bmi=table.bmi * 2.2),
    "a column divided by 100": lambda table: table.assign(bp=table.bp / 100),
    "two columns swapped": lambda table: table.assign(bmi=table.bp, bp=table.bmi),
    "a total row with no heading": lambda table: pd.concat([table, table.sum().to_frame().T]),
}


def slips(_: Path | None) -> None:
    """A second lesson with a slip, after 100 clean rows of the diabetes table."""
    table = datasets.load_diabetes(as_frame=True, scaled=False).frame
    table = table.rename(columns={"target": "score"})
    orders = [table.sample(frac=1, random_state=seed) for seed in range(SPLITS)]
    taught = [Learner().learn(rows[:100]) for rows in orders]
    print("slip: in lessons of 1, 5 and 100 rows, how many stop, and the others' mean error")
    for name, slip in SLIPS.items():
        outcomes = []
        for size in SIZES:
            errors = [
                copy(learner).learn(lesson).evaluate(rows[200:])["mae"]
                for learner, rows in zip(taught, orders, strict=True)
                if not stopped_by(learner, lesson := slip(rows[100 : 100 + size]))
            ]
            cost = f", {np.mean(errors):.1f}" if errors else ""
            outcomes.append(f"{SPLITS - len(errors)} of {SPLITS}{cost}")
        print(f"{name}: {' | '.join(outcomes)}", flush=True)


def clean_tables(data: Path | None) -> Iterator[tuple[str, Table]]:
    for name in ("iris", "wine", "breast_cancer", "digits"):
        table = getattr(datasets, f"load_{name}")(as_frame=True).frame
        for target in ("label", "score"):
            yield f"{name} as {target}s", table.rename(columns={"target": target})
    for scaled in (True, False):
        table = datasets.load_diabetes(as_frame=True, scaled=scaled).frame
        yield f"diabetes, scaled={scaled}", table.rename(columns={"target": "score"})
    linnerud = datasets.load_linnerud(as_frame=True)
    for name in linnerud.target:
        yield f"linnerud, {name}", linnerud.data.assign(score=linnerud.target[name])
    # The scores of pictures are checked as those of a table whose columns tell nothing.
    for name in ("diving", "rehab", "leaves") if data else ():
        with (data / name / "train.csv").open() as file:
            scores = [float(row["score"]) for row in csv.DictReader(file)]
        noise = np.random.default_rng(0).normal(size=len(scores))
        yield f"the scores of {name}", Table({"noise": noise, "score": scores})


def tables(data: Path | None) -> None:
    """Whole, in rising grades, and shuffled into small lessons."""
    for name, table in clean_tables(data):
        shuffled = table.sample(frac=1, random_state=0)
        graded = shuffled.sort_values("score" if "score" in table else "label", kind="stable")
        courses = [[table]]
        for count in (2, 3, 5, 10):
            courses.append([graded.iloc[own] for own in np.array_split(range(len(table)), count)])
        for size in (1, 5, 20):
            courses.append(
                [shuffled[i : i + size] for i in range(0, min(20 * size, len(table)), size)]
            )
        codes = Counter[str]()
        for course in courses:
            learner = Learner()
            for lesson in course:
                found = learner.check(lesson, repeat=True)["stopped_by"]
                codes.update({finding.code for finding in found})
                learner.learn(lesson, repeat=True, accept=[*codes])
        print(f"{name}: {sum(map(len, courses))} lessons, stopped by {dict(codes) or 'nothing'}")


def tails(_: Path | None) -> None:
    """Synthetic tables of six skewed or heavy-tailed columns, on which the score depends."""
    random = np.random.default_rng(0)
    kinds = {
        "exponential": lambda shape: random.exponential(size=shape),
        "log-normal, 1": lambda shape: random.lognormal(0, 1, shape),
        "log-normal, 2": lambda shape: random.lognormal(0, 2, shape),
        "Student, 3": lambda shape: random.standard_t(3, shape),
        "100 + 10 Student, 2": lambda shape: 100 + 10 * random.standard_t(2, shape),
        "Cauchy": lambda shape: random.standard_cauchy(shape),
        "Pareto, 1.5": lambda shape: 1 + random.pareto(1.5, shape),
        "Pareto, 3": lambda shape: 1 + random.pareto(3, shape),
        "counts, mostly 0": lambda shape: random.negative_binomial(0.2, 0.05, shape),
    }
    for (name, draw), has_tail in product(kinds.items(), (False, True)):

        def table(rows: int, draw: Callable = draw, has_tail: bool = has_tail) -> Table:
            x = draw((rows, 6)).astype(float)
            signal = x[:, :3].sum(1) * 3 if has_tail else np.arcsinh(x[:, :3]).sum(1)
            return Table(x).add_prefix("f").assign(score=signal + random.normal(size=rows) + 20)

        stops = Counter[str]()
        for _ in range(LESSONS_OF_A_KIND // 4):
            first = table(100)
            stops["first"] += bool(codes := stopped_by(Learner(), first))
            learner = Learner().learn(first, accept=[*codes])
            for size in SIZES:
                stops[f"{size} rows"] += bool(codes := stopped_by(learner, table(size)))
                stops.update(codes)
        score = "long-tailed" if has_tail else "bounded"
        print(f"{name}, {score} score: of {LESSONS_OF_A_KIND} lessons, {dict(+stops)}", flush=True)


if __name__ == "__main__":
    trials = {each.__name__: each for each in (slips, tables, tails)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trials", nargs="*", default=[*trials])
    parser.add_argument("--data", type=Path, help="the folder of the real data sets")
    arguments = parser.parse_args()
    logging.getLogger("everlearn").setLevel(logging.ERROR)
    for trial in arguments.trials:
        trials[trial](arguments.data)
