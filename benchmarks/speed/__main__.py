"""Measure each ratio of docs/performance.md, with both sides in one run.

    python benchmarks/speed DATA [MEASURE...]

DATA is as for results.sh. All of it takes about 80 minutes on one core.
"""

import argparse
import logging
import tempfile
from functools import partial
from pathlib import Path

import clips
import fast_paths
import growth
import overhead
import peer
import plain_loops

MEASURES = {
    "images": partial(overhead.keep, kind="images"),
    "videos": partial(overhead.keep, kind="videos"),
    "clips": clips.clips,
    "small-lessons": overhead.small_lessons,
    "commands": overhead.quick_commands,
    "icon": plain_loops.icon,
    "magr": plain_loops.magr,
    "avalanche": peer.avalanche,
    "samples": growth.samples,
    "long-video": growth.long_video,
    "lessons": growth.lessons,
    "after-many-samples": growth.after_many_samples,
    "after-many-lessons": growth.after_many_lessons,
    "fast-paths": fast_paths.compare,
}

parser = argparse.ArgumentParser(
    description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
)
parser.add_argument("data", type=Path)
parser.add_argument("measures", nargs="*", help=", ".join(MEASURES))
options = parser.parse_args()
logging.disable(logging.WARNING)
for name in options.measures or MEASURES:
    with tempfile.TemporaryDirectory() as scratch:
        for line in MEASURES[name](options.data.resolve(), Path(scratch)):
            print(line, flush=True)
