"""Xsens' text files, from MT Manager and from DOT: some facts, then a row for each packet."""

import re

from everlearn.data.options import ReadingOptions
from everlearn.errors import BadSampleError
from everlearn.motion.cells import Text, numbers_of
from everlearn.motion.channels import measurements
from everlearn.motion.clocks import rising, spread_out, usual_step
from everlearn.motion.columns import Table
from everlearn.motion.recording import Recording

_CLOCKS = ("packetcounter", "sampletimefine")
_NO_MEASUREMENT = re.compile(
    r"|packetcounter|sampletime\w*|(utc_)?(year|month|day|hour|minute|second|nano|valid)"
    r"|status\w*|clipcount\w*|rssi"
)
# MT Manager's clock ticks 10,000 times a second, and a DOT's a million times.
_MT_TICK, _DOT_TICK, _LEAST_DOT_TICKS = 1e-4, 1e-6, 1000


def is_xsens(text: Text) -> bool:
    """Anyone may count packets, but nobody else has a SampleTimeFine."""
    cells = {cell.casefold() for _, row in text.head for cell in row[:4]}
    return _CLOCKS[1] in cells or (_CLOCKS[0] in cells and _is_commented(text))


def read_xsens(text: Text, reading: ReadingOptions) -> Recording:
    table = Table.of(text)
    keys = table.keys
    counter, ticks = (
        next((i for i, key in enumerate(keys) if key == name and table.cells[i]), None)
        for name in _CLOCKS
    )
    is_mt = _is_commented(text)
    own = counter if ticks is None or (is_mt and table.rate and counter is not None) else ticks
    if own is None:
        raise BadSampleError(
            "it is an Xsens file with neither a PacketCounter nor a SampleTimeFine"
        )
    used = [i for i in table.measured if not _NO_MEASUREMENT.fullmatch(keys[i])]
    rows, numbers = numbers_of(table.body(), table.titles, [own, *used])
    clock = spread_out(rising(numbers[:, 0], rows, table.titles[own]))
    if own == ticks:
        is_mt = is_mt or usual_step(clock) < _LEAST_DOT_TICKS
        tick: float | None = _MT_TICK if is_mt else _DOT_TICK
    else:
        tick = table.rate and 1 / table.rate
    turning = "radians/s" if is_mt else "degrees/s"
    units = [turning if keys[i].startswith("gyr_") else table.units[i] for i in used]
    found = measurements([table.titles[i] for i in used], numbers[:, 1:], reading, units)
    clock = (clock - clock[0]) * (tick or 1)
    return Recording(found.names, found.values, clock, bool(tick), found.units)


def _is_commented(text: Text) -> bool:
    return any(row[0].startswith("//") for _, row in text.head)
