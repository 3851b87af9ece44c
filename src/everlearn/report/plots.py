"""Each kind of plot. Colours are Okabe and Ito's or viridis, and shapes repeat what they say."""

import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from datetime import date
from functools import wraps
from itertools import cycle
from typing import Any, Concatenate, ParamSpec

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike, NDArray

from everlearn.report.page import Picture
from everlearn.report.text import printable

Arguments = ParamSpec("Arguments")
Series = Mapping[str, tuple[Sequence[Any], Sequence[float]]]
"""By name, the positions and the values."""

_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999")
_MARKERS = "os^DvPX*h<>"
MOST_SERIES, MOST_POINTS = len(_COLOURS), 400
_MOST_ANNOTATED, _LONGEST_NAME = 12, 34
_MOST_STEPS, _MOST_NUMBERED, _BANDS = 4000, 16, ("#fbe3b3", "#d4ecf9")
_STYLE: Any = {
    "font.size": 11,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "legend.fontsize": 9.5,
    # Users' text stays text: no formulas, and the browser finds a font for any script.
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "everlearn",
}


def _drawing(draw: Callable[Concatenate[Axes, Arguments], None]) -> Callable[Arguments, Picture]:
    @wraps(draw)
    def picture(*arguments: Arguments.args, **named: Arguments.kwargs) -> Picture:
        with matplotlib.rc_context(_STYLE), warnings.catch_warnings(action="ignore"):
            figure, svg = Figure((5.2, 4.0), layout="constrained"), io.BytesIO()
            draw(figure.add_subplot(), *arguments, **named)
            figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
        return Picture(svg.getvalue(), "image/svg+xml")

    return picture


@_drawing
def agreement(axes: Axes, true: ArrayLike, predicted: ArrayLike, margins: ArrayLike | None) -> None:
    ends = [np.min([true, predicted]), np.max([true, predicted])]
    axes.plot(ends, ends, "--", color="#555555", linewidth=1)
    axes.errorbar(true, predicted, margins, fmt="o", markersize=4, c=_COLOURS[0], ecolor="#b5d3e7")
    axes.set(xlabel="true score", ylabel="predicted score")


@_drawing
def timeline(
    axes: Axes,
    days: Sequence[date],
    intervals: ArrayLike,
    points: Sequence[tuple[date, Any, float]],
    name: str,
) -> None:
    """`intervals` has a low end, a score and a high end for each day.

    `points` has each single answer's day, score, and the score that was given.
    """
    own_days, answers, given = zip(*points, strict=True)
    axes.plot(np.array(own_days, "datetime64[D]"), answers, ".", color=_COLOURS[7])
    (low, scores, high), x = np.transpose(intervals), np.array(days, "datetime64[D]")
    axes.errorbar(
        x,
        scores,
        np.abs([scores - low, high - scores]),
        fmt="o-",
        c=_COLOURS[0],
        ecolor="#8fbddb",
        capsize=3,
    )
    axes.plot(np.array(own_days, "datetime64[D]"), given, "x", color=_COLOURS[1], markersize=8)
    room = max((x[-1] - x[0]) // 15, np.timedelta64(3, "D"))
    axes.set(xlim=(x[0] - room, x[-1] + room), ylabel=_short(name))
    axes.xaxis.set_major_formatter(ConciseDateFormatter(axes.xaxis.get_major_locator()))
    axes.figure.set_figheight(2.8)  # type: ignore[union-attr]


@_drawing
def cuts(
    axes: Axes,
    clock: NDArray[Any],
    curve: NDArray[Any],
    spans: Sequence[tuple[float, float]],
    unit: str,
) -> None:
    step = -(-len(clock) // _MOST_STEPS)
    axes.plot(clock[::step], curve[::step], color=_COLOURS[0], linewidth=1.2)
    heights = axes.get_xaxis_transform()
    bands = [(start, end - start) for start, end in spans]
    axes.broken_barh(bands, (0, 1), transform=heights, color=_BANDS, linewidth=0, zorder=0)
    every = -(-len(spans) // _MOST_NUMBERED) or 1
    for number in range(0, len(spans), every):
        axes.text(sum(spans[number]) / 2, 1.02, str(number + 1), transform=heights, ha="center")
    axes.set(xlabel=unit, yticks=[])
    axes.figure.set_figheight(2.4)  # type: ignore[union-attr]


@_drawing
def bars(axes: Axes, values: Mapping[str, float], measure: str, form: str) -> None:
    drawn = axes.barh(range(len(values)), list(values.values()), color=_COLOURS[0])
    axes.bar_label(drawn, [format(value, form) for value in values.values()], padding=3)
    axes.set_yticks(range(len(values)), map(_short, values))
    axes.invert_yaxis()
    axes.margins(x=0.12, y=0.02)
    axes.set(xlabel=measure, xticks=[])
    axes.figure.set_figheight(max(1 + 0.26 * len(values), 2.6))  # type: ignore[union-attr]


@_drawing
def reliability(axes: Axes, promised: ArrayLike, kept: ArrayLike, labels: tuple[str, str]) -> None:
    axes.plot([0, 100], [0, 100], "--", color="#555555", linewidth=1)
    axes.plot(100 * np.asarray(promised), 100 * np.asarray(kept), "o-", color=_COLOURS[0])
    axes.set(xlabel=f"{labels[0]} (%)", ylabel=f"{labels[1]} (%)")


@_drawing
def grid(
    axes: Axes,
    shades: NDArray[Any],
    notes: Sequence[Sequence[str]],
    names: Sequence[str],
    labels: tuple[str, str, str],
    lowest: float = 0.0,
) -> None:
    """Shades run from `lowest` to one, and NaN is left blank."""
    mesh = axes.pcolormesh(shades, cmap="viridis", vmin=lowest, vmax=1)
    axes.figure.colorbar(mesh, label=labels[2])
    step = -(-len(names) // 20)
    places, shown = np.arange(len(names))[::step] + 0.5, [_short(n, 16) for n in names[::step]]
    is_wordy = max(map(len, shown)) > 2
    size = 10 if len(shown) <= _MOST_ANNOTATED else 8
    axes.set_xticks(places, shown, rotation=90 * is_wordy, fontsize=size)
    axes.set_yticks(places, shown, fontsize=size)
    axes.invert_yaxis()
    axes.set(xlabel=labels[0], ylabel=labels[1])
    if len(names) <= _MOST_ANNOTATED:
        for row, column in np.argwhere(~np.isnan(shades)):
            colour = "black" if shades[row, column] > (lowest + 1.1) / 2 else "white"
            place = column + 0.5, row + 0.5
            axes.text(*place, notes[row][column], ha="center", va="center", color=colour, size=9)


@_drawing
def lines(axes: Axes, series: Series, labels: tuple[str, str], logarithmic: bool = False) -> None:
    styles = zip(series.values(), cycle(_COLOURS), cycle(_MARKERS))
    handles = [axes.plot(*points, marker=mark, color=colour)[0] for points, colour, mark in styles]
    if logarithmic:
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter(_within_a_decade(axes))
    elif all(isinstance(x, int) for positions, _ in series.values() for x in positions):
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlabel=labels[0], ylabel=labels[1])
    _legend(axes, handles, list(series))


@_drawing
def beliefs(axes: Axes, by_lesson: NDArray[Any]) -> None:
    """From (lessons, inputs, 3): the true score, the mean and the deviation."""
    lessons = np.arange(len(by_lesson)) + 1
    styles = zip(by_lesson.transpose(1, 2, 0), _COLOURS, _MARKERS, strict=False)
    for (true, means, deviations), colour, mark in styles:
        axes.axhline(true[0], linestyle="--", color=colour, linewidth=1)
        axes.errorbar(lessons, means, deviations, marker=mark, color=colour, capsize=3)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlabel="after lesson", ylabel="score")


@_drawing
def feature_map(
    axes: Axes, places: NDArray[Any], targets: NDArray[Any], remembered: NDArray[np.bool_]
) -> None:
    """Coloured by score, or by class where the targets are text."""
    axes.set(xticks=[], yticks=[])
    x, y = places.T
    if targets.dtype.kind == "f":
        scale: dict[str, Any] = {"cmap": "viridis", "vmin": targets.min(), "vmax": targets.max()}
        new, old = ~remembered, remembered
        dots = axes.scatter(x[new], y[new], c=targets[new], s=18, **scale)
        axes.figure.colorbar(dots, label="score")
        stars = axes.scatter(x[old], y[old], c=targets[old], s=110, marker="*", ec="black", **scale)
        if remembered.any():
            _legend(axes, [dots, stars], ["test input", "remembered"])
        return
    classes = np.unique(targets).tolist()
    handles = [
        axes.scatter(x[targets == name], y[targets == name], s=18, color=colour, marker=mark)
        for name, colour, mark in zip(classes, cycle(_COLOURS), cycle(_MARKERS))
    ]
    if len(classes) <= _MOST_ANNOTATED:
        _legend(axes, handles, classes)


def _within_a_decade(axes: Axes) -> str:
    """A short logarithmic axis may hold no power of ten, and then needs its other ticks named."""
    low, high = axes.get_xlim()
    return "{x:.3g}" if high < 5 * low else ""


def _legend(axes: Axes, handles: Sequence[Any], names: Sequence[str]) -> None:
    shown = [_short(name) for name in names]
    columns = max(min(60 // (max(map(len, shown)) + 7), 5), 1)
    axes.figure.legend(handles, shown, loc="outside lower center", ncols=columns)


def _short(name: str, most: int = _LONGEST_NAME) -> str:
    name = printable(name)
    return name if len(name) <= most else f"{name[: most // 2]}…{name[1 - most // 2 :]}"
