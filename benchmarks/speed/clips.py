"""What answering for one video costs, with each encoder."""

import os
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any

from timing import ENCODER

from everlearn import Learner


def clips(data: Path, scratch: Path) -> Iterator[str]:
    """By processor time, taking turns. I3D is measured if EVERLEARN_I3D names its weights."""
    videos = sorted(data.glob("diving/videos/*.mp4"))[:5]
    settings: dict[str, tuple[str, dict[str, Any]]] = {
        "DINOv2-S": (ENCODER, {}),
        "DINOv2-S at 140 px": (ENCODER, {"size": 140}),
    }
    if weights := os.environ.get("EVERLEARN_I3D"):
        settings["I3D"] = f"i3d:{weights}", {}
        settings["I3D by MAGR's recipe"] = f"i3d:{weights}", {"i3d_recipe": "magr"}
    learners = [
        Learner(encoder=encoder, options=options, device="cpu").learn(videos[:2], [1.0, 2.0])
        for encoder, options in settings.values()
    ]
    seconds = [[_seconds(learner, video) for learner in learners] for video in videos]
    for title, own in zip(settings, zip(*seconds, strict=True), strict=True):
        yield f"a clip with {title}: {median(own):.3g} s ({min(own):.3g} to {max(own):.3g})"


def _seconds(learner: Learner, video: Path) -> float:
    started = time.process_time()
    learner.predict([video])
    return time.process_time() - started
