"""What the first few inputs say about a new model: their kind, their width and how to read them."""

import math
from collections import Counter, deque
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import islice
from statistics import median_low
from typing import Any, NamedTuple

from everlearn.data.checks import read_each, screened
from everlearn.data.content import Measures, measure
from everlearn.data.images import white_for
from everlearn.data.options import ReadingOptions
from everlearn.data.sample import Entry, Problem, Source
from everlearn.runtime.options import InputKind

_SAMPLES_INSPECTED = 15
# Cameras and motion sensors share one rate, so that it matters not which of them comes first.
_COMMON_RATE, _USUAL_RATES = 30.0, (11.5, 250)


class Findings(NamedTuple):
    source: Source
    """It still yields the inputs that were looked at."""
    kind: InputKind
    width: int | None
    shape: tuple[int, ...]
    """Of the largest of those images, or of a step of those sequences."""
    defaults: dict[str, Any]
    """The reading options that they settle."""


def inspect(source: Source, options: Mapping[str, Any]) -> Findings:
    """Goes by most of the first inputs, so that an odd one is the one that gets named."""
    read = partial(measure, reading=ReadingOptions.pick(options))
    ahead, entries = _looking_ahead(iter(source.entries))
    outcomes = read_each(replace(source, entries=ahead), read)
    first = [
        *islice((each[1] for each in outcomes if not isinstance(each, Problem)), _SAMPLES_INSPECTED)
    ]
    source = replace(source, entries=entries)
    if not first:
        list(screened(source, read_each(source, read), None))  # which refuses it

    def sort(each: Measures) -> object:
        return each.kind, each.width, frozenset(each.channels)

    commonest = Counter(map(sort, first)).most_common(1)[0][0]
    alike = [each for each in first if sort(each) == commonest]
    found: dict[str, Any] = {"channels": ",".join(alike[0].channels)}
    for key in ("rate", "frame_step", "unit"):
        if values := [*filter(None, (getattr(each, key) for each in alike))]:
            found[key] = values[0] if key == "unit" else float(f"{median_low(values):.3g}")
    if _USUAL_RATES[0] <= found.get("rate", 0) <= _USUAL_RATES[1]:
        found["rate"] = _COMMON_RATE
    if peaks := [each.peak for each in alike if each.peak is not None]:
        found["white"] = white_for(max(peaks))
    shape = max((each.shape for each in alike), key=math.prod)
    return Findings(
        source, alike[0].kind, alike[0].width, shape, {k: v for k, v in found.items() if v}
    )


def _looking_ahead(entries: Iterator[Entry]) -> tuple[Iterator[Entry], Iterator[Entry]]:
    """Like `itertools.tee`, which would hold on to dozens of inputs after they have been read."""
    seen = deque[Entry]()

    def ahead() -> Iterator[Entry]:
        for entry in entries:
            seen.append(entry)
            yield entry

    def again() -> Iterator[Entry]:
        while seen:
            yield seen.popleft()
        yield from entries

    return ahead(), again()
