"""Timing a call or a process."""

import csv
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

ENCODER = "facebook/dinov2-small"


def timed(work: Callable[..., Any], *arguments: Any, **named: Any) -> tuple[float, Any]:
    started = time.perf_counter()
    result = work(*arguments, **named)
    return time.perf_counter() - started, result


def python(*arguments: object) -> tuple[float, float]:
    """The seconds and peak gigabytes of a new process. Its rusage would count ours too."""
    started, peak = time.perf_counter(), 0
    process = psutil.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            peak = max(peak, process.memory_info().rss)
        time.sleep(0.005)
    assert process.returncode == 0, arguments
    return time.perf_counter() - started, peak / 1e9


def everlearn(*arguments: object) -> tuple[float, float]:
    return python("-m", "everlearn", *arguments)


def thinned(table: Path, step: int, folder: Path) -> Path:
    """A copy with every `step`-th row, to keep the slow side of a ratio to minutes."""
    with table.open() as source, (folder / table.name).open("w") as copy:
        header, *rows = csv.reader(source)
        csv.writer(copy).writerows([header, *([table.parent / p, *r] for p, *r in rows[::step])])
    return folder / table.name


def ratio(title: str, first: float, second: float, unit: str = "s") -> str:
    return f"{title}: {first:.3g} {unit} / {second:.3g} {unit} = {first / second:.2f}"
