"""What describing one video costs, against the second edition of the descriptors."""

import os
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from timing import ENCODER, ratio

from everlearn import Learner


def clips(data: Path, scratch: Path) -> Iterator[str]:
    """By processor time. I3D is measured if EVERLEARN_I3D names its weights."""
    videos, encoders = sorted(data.glob("diving/videos/*.mp4"))[:3], {"DINOv2-S": ENCODER}
    if weights := os.environ.get("EVERLEARN_I3D"):
        encoders["I3D"] = f"i3d:{weights}"
    for title, encoder in encoders.items():
        learners = [
            Learner(encoder=encoder, options=options, device="cpu").learn(videos[:2], [1.0, 2.0])
            for options in ({}, {"descriptor_version": 2})
        ]
        seconds = [[_seconds(learner, video) for learner in learners] for video in videos]
        yield ratio(
            f"a clip with {title}, now / edition 2", *map(median, zip(*seconds, strict=True))
        )


def _seconds(learner: Learner, video: Path) -> float:
    started = time.process_time()
    learner.predict([video])
    return time.process_time() - started
