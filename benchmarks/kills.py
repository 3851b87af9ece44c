"""Kill each command that changes a model at random moments, and see that no model is lost.

    python benchmarks/kills.py --kills 200

Half of the kills fall anywhere in a command, and half just after it starts to write. The data is
synthetic. Commands are forked from this process, so no kill is wasted on importing torch.
"""

import argparse
import itertools
import multiprocessing
import os
import random
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from copy import deepcopy
from pathlib import Path

import numpy as np
import torch

from everlearn import EverlearnError, Learner
from everlearn.cli.app import main as everlearn

UNDONE = {
    "first-lesson": lambda learner, other: learner,
    "rename": lambda learner, other: learner.rename("a", "z"),
    "join": lambda learner, other: learner.rename("a", "b"),
    "correction": lambda learner, other: learner.correct({0: "b"}),
    "merge": lambda learner, other: learner.merge(other),
}
"""A model that has just had each change, by the name of its folder."""
COMMANDS = {
    "learn": ["learn", "model", "third.npz"],
    "undo": ["undo", "model"],
    "forget": ["forget", "model", "lesson-1"],
    "merge": ["merge", "merged", "model", "other"],
    "forget a subject": ["forget", "people", "--subject", "3"],
    "forget an id": ["forget", "people", "--id", "5"],
    "forget a class": ["forget", "people", "--class", "c"],
    "correct": ["correct", "people", "corrections.csv"],
    "rename": ["rename", "people", "a", "z"],
    "join": ["rename", "people", "a", "b"],
    **{f"undo {name}": ["undo", name] for name in UNDONE},
}
PROBE = np.linspace(-1, 1, 400).reshape(2, 200)


def prepare(folder: Path) -> None:
    draw = np.random.default_rng(0).normal
    first, second, third = ({"x": draw(size=(120, 200)), "score": draw(size=120)} for _ in range(3))
    Learner().learn(first).learn(second).save(folder / "model")
    Learner().learn(third).save(folder / "other")
    np.savez(folder / "third.npz", **third)
    people = {"label": [*"abc"] * 40, "subject": np.arange(120) // 4, "id": np.arange(120)}
    ours, theirs = (
        Learner(options={"separate": "sample"}).learn({"x": each["x"], **people})
        for each in (first, second)
    )
    ours.save(folder / "people")
    for name, change in UNDONE.items():
        change(deepcopy(ours), theirs).save(folder / name)
    (folder / "corrections.csv").write_text("id,label\n0,b\n1,c\n")


def state(work: Path, command: str) -> object:
    """The lessons and answers of the model that it changes, or why that does not open."""
    try:
        learner = Learner.load(work / COMMANDS[command][1])
    except EverlearnError as error:
        return str(error)
    return [lesson["name"] for lesson in learner.info()["lessons"]], learner.predict(PROBE)


def start(command: str, work: Path) -> multiprocessing.Process:
    def run() -> None:
        os.chdir(work)
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        sys.argv = ["everlearn", *COMMANDS[command]]
        everlearn()

    process = multiprocessing.get_context("fork").Process(target=run)
    process.start()
    return process


def reset(work: Path, original: Path) -> None:
    shutil.rmtree(work, ignore_errors=True)
    shutil.copytree(original, work)


def stress(root: Path, kills: int, stop: signal.Signals) -> Counter[str]:
    original, work, draws = root / "original", root / "work", random.Random(0)
    prepare(original)
    old, new, seconds = {}, {}, {}
    for command in COMMANDS:
        reset(work, original)
        old[command] = state(work, command)
        started = time.perf_counter()
        start(command, work).join()
        seconds[command], new[command] = time.perf_counter() - started, state(work, command)
        assert new[command] != old[command], f"{command} changed nothing"

    outcomes: Counter[str] = Counter()
    for command, while_writing in itertools.cycle(itertools.product(COMMANDS, (False, True))):
        if outcomes.total() == kills:
            break
        reset(work, original)
        process = start(command, work)
        while while_writing and process.is_alive() and not any(work.glob("*/*.partial")):
            pass
        time.sleep(draws.uniform(0, 0.004 if while_writing else seconds[command]))
        if process.is_alive():
            os.kill(process.pid, stop)
        process.join()
        if process.exitcode == 0:  # it ended before the kill
            continue
        outcome = "new" if (found := state(work, command)) == new[command] else "lost"
        if found == old[command]:
            start(command, work).join()
            outcome = "old" if state(work, command) == new[command] else "stuck"
        outcomes[outcome] += 1
    return outcomes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--signal", choices=["SIGKILL", "SIGINT"], default="SIGKILL")
    options = parser.parse_args()
    torch.set_num_threads(1)  # a pool of threads would not survive the fork
    with tempfile.TemporaryDirectory() as root:
        outcomes = stress(Path(root), options.kills, signal.Signals[options.signal])
    print(", ".join(f"{outcomes[name]} {name}" for name in ("old", "new", "lost", "stuck")))
    sys.exit(bool(outcomes["lost"] or outcomes["stuck"]))


if __name__ == "__main__":
    main()
