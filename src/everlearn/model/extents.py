"""What a lesson remembers of its recordings' extents, to hold later inputs against."""

from collections.abc import Sequence
from statistics import median
from typing import Any

from everlearn.data.sample import Sample

_STILLEST_SHARE = 0.05


def lesson_facts(samples: Sequence[Sample]) -> dict[str, Any]:
    extents = [sample.extent for sample in samples if sample.extent]
    if not extents:
        return {}
    movements = sorted(extent.movement for extent in extents)
    # One recording that failed does not teach stillness.
    stillest = movements[: max(round(_STILLEST_SHARE * len(movements)), 2)]
    return {
        "usual_length": float(f"{median(extent.length for extent in extents):.3g}"),
        "least_movement": float(f"{stillest[-1]:.3g}"),
    }
