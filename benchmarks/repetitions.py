"""How well repetitions are found, and how little idle time counts, on the real data sets.

python benchmarks/repetitions.py DATA [TRIAL ...]

The finder's constants were chosen on one half of each set, so the other half is shown too.
"""

import argparse
import csv
import logging
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import av
import numpy as np
from scipy.stats import spearmanr

import everlearn
from everlearn import Learner

Span = tuple[float, float]
TRIALS: dict[str, Callable[[Path], None]] = {}
RATE = 30


@dataclass
class MarkedSet:
    input: Any
    facts: dict[str, str]
    marks: list[Span]
    is_held_out: bool


def trial(function: Callable[[Path], None]) -> Callable[[Path], None]:
    TRIALS[function.__name__] = function
    return function


def rows_of(table: Path) -> list[dict[str, str]]:
    with table.open(newline="") as file:
        return list(csv.DictReader(file))


def sets_of(data: Path, name: str) -> list[MarkedSet]:
    folder, sets = data / "repetitions" / name, dict[str, MarkedSet]()
    for row in rows_of(folder / "truth.csv"):
        if name == "barbell":
            is_held_out = row["subject"] in "CD"
        elif name == "prmd":
            is_held_out = int(row["subject"][1:]) % 2 == 0
        else:
            is_held_out = len(sets) % 2 == 1
        own = sets.setdefault(row["path"], MarkedSet(folder / row["path"], row, [], is_held_out))
        if "start" in row:
            own.marks.append((int(row["start"]), int(row["end"])))
    return list(sets.values())


def spans_in(one: Any, **how: Any) -> list[Span]:
    return [(each.start, each.end) for each in everlearn.repetitions([one], **how)]


def overlap(one: Span, other: Span) -> float:
    """The intersection over the union."""
    return (min(one[1], other[1]) - max(one[0], other[0])) / (
        max(one[1], other[1]) - min(one[0], other[0])
    )


def show(title: str, sets: Sequence[MarkedSet], found: Sequence[list[Span]]) -> None:
    pairs = list(zip(sets, found, strict=True))
    for part, chosen in (("all", pairs), ("held out", [p for p in pairs if p[0].is_held_out])):
        errors = np.array([abs(len(spans) - int(each.facts["count"])) for each, spans in chosen])
        line = f"{title}, {part} ({len(chosen)}): exact {np.mean(errors == 0):.3f}"
        line += f", within one {np.mean(errors <= 1):.3f}"
        if sets[0].marks:
            hits = sum(
                any(overlap(mark, span) >= 0.5 for span in spans)
                for each, spans in chosen
                for mark in each.marks
            )
            line += f", F1 {2 * hits / sum(len(e.marks) + len(spans) for e, spans in chosen):.3f}"
        print(line)


def standing(posture: np.ndarray, steps: int, random: np.random.Generator) -> np.ndarray:
    """Synthetic idle time: one frame, with 3 mm of jitter."""
    return posture + random.normal(0, 0.003, (steps, *posture.shape))


def with_idle_time(marked: MarkedSet, random: np.random.Generator) -> MarkedSet:
    """2 to 10 s at each end, and a pause of 1 to 5 s before three in ten repetitions."""
    steps, pieces, marks = np.load(marked.input), [], []
    for start, end in marked.marks:
        seconds = random.uniform(1, 5) * (random.random() < 0.3) if marks else random.uniform(2, 10)
        pieces += [standing(steps[start], round(RATE * seconds), random), steps[start:end]]
        stop = sum(map(len, pieces))
        marks.append((stop - (end - start), stop))
    pieces.append(standing(steps[-1], round(RATE * random.uniform(2, 10)), random))
    return MarkedSet(np.concatenate(pieces), marked.facts, marks, marked.is_held_out)


@trial
def finding(data: Path) -> None:
    for name in ("prmd", "countix", "barbell"):
        sets = sets_of(data, name)
        found = [spans_in(each.input) for each in sets]
        show(name, sets, found)
        if at_rest := [len(f) for s, f in zip(sets, found, strict=True) if s.facts["count"] == "0"]:
            print(f"{name}, at rest: {at_rest}")
    random = np.random.default_rng(0)
    sets = [with_idle_time(each, random) for each in sets_of(data, "prmd")]
    show("prmd with idle time", sets, [spans_in(each.input) for each in sets])


@trial
def examples(data: Path) -> None:
    """The example is the second repetition of the next person's correct set."""
    sets, found = sets_of(data, "prmd"), []
    correct = {
        (each.facts["exercise"], int(each.facts["subject"][1:]) % 10): each
        for each in sets
        if each.facts["label"] == "correct"
    }
    for each in sets:
        other = correct[each.facts["exercise"], (int(each.facts["subject"][1:]) + 1) % 10]
        found.append(spans_in(each.input, like=np.load(other.input)[slice(*other.marks[1])]))
    show("prmd by another person's example", sets, found)


@trial
def videos(data: Path) -> None:
    videos, poses = (
        np.array([len(spans_in(table.parent / row["path"])) for row in rows_of(table)])
        for table in (data / "pushups/videos.csv", data / "pushups/poses.csv")
    )
    is_held_out = np.arange(len(videos)) % 3 > 0
    for part, chosen in (("all", poses >= 0), ("held out", is_held_out), ("2 or more", poses > 1)):
        errors = abs(videos - poses)[chosen]
        print(
            f"pushups, {part} ({chosen.sum()}): as from their poses {np.mean(errors == 0):.3f}, "
            f"within one {np.mean(errors <= 1):.3f}"
        )


@trial
def idle(data: Path) -> None:
    train, test = (rows_of(data / "rehab" / f"{part}.csv") for part in ("train", "test"))
    steps = [np.load(data / "rehab" / row["path"]).astype(float) for row in train + test]
    scores = np.array([float(row["score"]) for row in train + test])
    subjects = np.array([row["subject"] for row in train + test])
    folds = np.unique(subjects, return_inverse=True)[1] % 5

    def taught(rows: np.ndarray, options: dict[str, Any]) -> Learner:
        lesson = {"x": [steps[row] for row in rows], "score": scores[rows]}
        return Learner(options=options).learn(lesson | {"subject": subjects[rows]})

    def answers(learner: Learner, inputs: list[np.ndarray]) -> np.ndarray:
        return np.array([each.score for each in learner.predict(inputs)])

    for options in ({"reader_version": 2}, {}):
        held_out, random = np.zeros(len(scores)), np.random.default_rng(0)
        for fold in range(5):
            learner, rows = taught(np.flatnonzero(folds != fold), options), folds == fold
            held_out[rows] = answers(learner, [steps[row] for row in np.flatnonzero(rows)])
        print(f"rehab {options}: Spearman by subject {spearmanr(held_out, scores).statistic:.3f}")
        learner, tested = taught(np.arange(len(train)), options), steps[len(train) :]
        plain = answers(learner, tested)
        print(f"  on the test rows {spearmanr(plain, scores[len(train) :]).statistic:.3f}")
        changed = {
            "10 s of idle time": [
                np.concatenate([standing(x[0], 50, random), x, standing(x[-1], 50, random)])
                for x in tested
            ],
            "half a metre further": [x + np.array([0, 0, 0.5]) for x in tested],
        }
        for name, inputs in changed.items():
            shifts = answers(learner, inputs) - plain
            print(f"  {name}: mean shift {shifts.mean():+.2f}, mean size {abs(shifts).mean():.2f}")
        still = learner.predict([standing(x[0], len(x), random) for x in tested])
        print(
            f"  motionless: flagged {np.mean([each.unfamiliar for each in still]):.3f}, mean score "
            f"{np.mean([each.score for each in still]):.1f} against {plain.mean():.1f}"
        )


def write_rows(path: Path, rows: list[dict[str, Any]]) -> Path:
    with path.open("w", newline="") as file:
        table = csv.DictWriter(file, list(rows[0]))
        table.writeheader()
        table.writerows(rows)
    return path


def marked_rows(each: MarkedSet) -> list[dict[str, Any]]:
    score = float(each.facts["label"] == "correct")
    facts = {"score": score, "subject": each.facts["subject"]}
    return [{"path": each.input.absolute(), "start": a, "end": b} | facts for a, b in each.marks]


@trial
def judging(data: Path) -> None:
    """A model for each exercise scores correct repetitions 1 and others 0, in folds by person."""
    sets, shares = sets_of(data, "prmd"), defaultdict[tuple[str, bool], list[bool]](list)
    found: dict[int, list[Span]] = {}
    with tempfile.TemporaryDirectory() as folder:
        table = Path(folder, "rows.csv")
        for exercise in sorted({each.facts["exercise"] for each in sets}):
            own = [each for each in sets if each.facts["exercise"] == exercise]
            for fold in range(5):
                tested = [each for each in own if int(each.facts["subject"][1:]) % 5 == fold]
                taught = [row for each in own if each not in tested for row in marked_rows(each)]
                learner = Learner().learn(write_rows(table, taught))
                for each in tested:
                    found[id(each)] = judge(learner, each, table, shares)
                compare_visits(learner, tested, table, shares)
    show("prmd, cut by its model", sets, [found[id(each)] for each in sets])
    for name in dict.fromkeys(name for name, _ in shares):
        every, held_out = shares[name, False] + shares[name, True], shares[name, True]
        print(
            f"prmd, {name}: {np.mean(every):.3f} of {len(every)}; held out {np.mean(held_out):.3f}"
        )


def judge(learner: Learner, each: MarkedSet, table: Path, shares: Any) -> list[Span]:
    marked = learner.predict_rows(write_rows(table, marked_rows(each)))
    found = learner.predict_rows([each.input], repetitions=True)
    for name, rows in (("marked", marked), ("found", found)):
        shares[f"{name} repetitions judged rightly", each.is_held_out] += [
            (row["score"] > 0.5) == (each.facts["label"] == "correct") for row in rows
        ]
    return [(row["start"], row["end"]) for row in found]


def compare_visits(learner: Learner, tested: list[MarkedSet], table: Path, shares: Any) -> None:
    def is_a_change(first: list[dict[str, Any]], second: list[dict[str, Any]]) -> bool:
        rows = [row | {"date": "2026-01-01"} for row in first]
        rows += [row | {"date": "2026-02-01"} for row in second]
        (change,) = learner.changes(write_rows(table, rows))
        return bool(change["is_real"])

    for each in tested:
        rows, half = marked_rows(each), len(each.marks) // 2
        if half > 1:
            shares["two halves called a change", each.is_held_out].append(
                is_a_change(rows[:half], rows[half:])
            )
        for other in tested:
            same_person = other.facts["subject"] == each.facts["subject"]
            if same_person and each.facts["label"] < other.facts["label"]:
                shares["correct and incorrect called a change", each.is_held_out].append(
                    is_a_change(rows, marked_rows(other))
                )


def seconds_to_find(one: Any) -> float:
    """The least processor time of three runs."""
    times = []
    for _ in range(3):
        started = time.process_time()
        everlearn.repetitions([one])
        times.append(time.process_time() - started)
    return min(times)


@trial
def speed(data: Path) -> None:
    steps = np.load(sets_of(data, "prmd")[5].input).astype(np.float32)
    minutes = {}
    for length in (6, 60):
        repeated = np.resize(steps, (60 * RATE * length, *steps.shape[1:]))
        minutes[length] = seconds_to_find(repeated)
        print(
            f"{length} minutes of a skeleton: 1/{60 * length / minutes[length]:.0f} of its length"
        )
    print(f"an hour takes {minutes[60] / minutes[6]:.1f} times as long as six minutes")
    sensor = sets_of(data, "barbell")[0].input
    length = float(rows_of(sensor)[-1]["time"])
    print(f"a sensor's CSV file: 1/{length / seconds_to_find(sensor):.0f} of its length")
    with tempfile.TemporaryDirectory() as folder:
        small = data / "pushups/videos/003.mp4"
        for name, video in (("400 px", small), ("1080p", enlarged(small, Path(folder, "hd.mp4")))):
            with av.open(video) as container:
                length = container.duration / av.time_base
            print(f"a video at {name}: 1/{length / seconds_to_find(video):.0f} of its length")


def enlarged(video: Path, path: Path) -> Path:
    """In H.264 at a phone's 16 Mbit/s."""
    with av.open(video) as source, av.open(path, "w") as container:
        stream = container.add_stream("libx264", rate=RATE, options={"preset": "veryfast"})
        stream.width, stream.height, stream.bit_rate = 1920, 1080, 16_000_000
        for frame in source.decode(video=0):
            pixels = frame.reformat(1920, 1080).to_ndarray()
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="yuv420p")))
        container.mux(stream.encode())
    return path


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("trials", nargs="*", help=f"of {', '.join(TRIALS)}; default: all")
    given = parser.parse_args()
    logging.disable(logging.WARNING)
    for name in given.trials or TRIALS:
        TRIALS[name](given.data)
