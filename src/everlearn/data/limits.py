"""The most that is read. Each is checked from a header or a count, before the memory is spent."""

from dataclasses import dataclass

from everlearn.errors import BadSampleError, EverlearnError


@dataclass(frozen=True)
class Limit:
    most: int
    unit: str

    def check(self, amount: int, origin: object = None) -> None:
        if amount > self.most:
            raise self.refusal(origin)

    def refusal(self, origin: object = None) -> EverlearnError:
        """With an origin, all of that is refused; without, only the sample at hand."""
        cause = f"is past the limit of {self.most:,} {self.unit}"
        return EverlearnError(f"{origin} {cause}.") if origin else BadSampleError(f"it {cause}")


IMAGE_PIXELS = Limit(250_000_000, "pixels")
FRAME_PIXELS = Limit(70_000_000, "pixels in a frame")
FRAMES = Limit(6_000_000, "frames")
ARRAY_NUMBERS = Limit(100_000_000, "numbers in one input")
FEATURES = Limit(16_000, "features")
CLASSES = Limit(5_000, "classes")
ROWS = Limit(2_000_000, "rows")
TABLE_BYTES = Limit(4_000_000_000, "bytes")
WORKBOOK_CELLS = Limit(50_000_000, "cells")
# What cannot be streamed: a workbook, and an .npz file's targets or column-major inputs.
HELD_BYTES = Limit(1_000_000_000, "bytes once decompressed")
STREAMED_BYTES = Limit(50_000_000_000, "bytes once decompressed")
RECORDING_BYTES = Limit(500_000_000, "bytes in a recording")
RECORDING_NUMBERS = Limit(30_000_000, "numbers in a recording")
POSE_FILE_BYTES = Limit(2_000_000, "bytes in one frame's file")
SCORES = Limit(32, "scores for a sample")
