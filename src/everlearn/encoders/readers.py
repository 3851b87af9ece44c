"""From a sample to a compact tensor, once, and from that to the views a network sees."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor
from torch.nn import functional

from everlearn.data.content import read_numbers, read_pictures, span_of_video
from everlearn.data.options import ReadingOptions
from everlearn.data.sample import Extent, Sample
from everlearn.data.videos import spread_positions
from everlearn.encoders.backbone import Pixels
from everlearn.encoders.framing import framed, moving_part
from everlearn.encoders.movement import Movement
from everlearn.encoders.reach import reach_of_frames, reach_of_steps
from everlearn.encoders.sequence import STATISTICS_PER_CHANNEL, movement_statistics
from everlearn.errors import BadSampleError
from everlearn.runtime.options import InputKind

_FRAMES_AT_ONCE = 16
_MOST_THREADS = 8
_CANDIDATES_PER_FRAME, _MOTION_SIDE = 4, 32
_WIDEST_CROP_ASPECT = 4 / 3


@dataclass(frozen=True)
class NumberReader:
    kind: InputKind
    input_width: int
    reading: ReadingOptions
    steps: int | None = None
    """A sequence is resampled to this many, instead of being reduced to statistics."""
    takes_gaps: bool = True
    movement: Movement | None = None
    """Describes a sequence further, after its statistics."""
    coordinates: int = 0
    """How many channels each joint has, if the sequences are skeletons."""
    batch_size: int = 512
    threads: int = 0

    @property
    def width(self) -> int:
        return self.input_width * (STATISTICS_PER_CHANNEL if self.kind == "sequence" else 1)

    def read(self, sample: Sample) -> Tensor:
        return self.measured(sample)[0]

    def measured(self, sample: Sample) -> tuple[Tensor, Extent | None]:
        numbers = read_numbers(sample, self.kind, self.reading)
        if numbers.shape[-1] != self.input_width:
            per_step = " per step" if self.kind == "sequence" else ""
            raise BadSampleError(
                f"it has {numbers.shape[-1]} features{per_step}, but the model takes "
                f"{self.input_width}"
            )
        if not self.takes_gaps and np.isnan(numbers).any():
            raise BadSampleError("it has a missing value, which a module of your own cannot take")
        batch = torch.from_numpy(numbers)[None]
        read = self.summarised(batch)[0]
        if self.kind != "sequence" or not self.reading.ignores_idle:
            return read, None
        return read, Extent(len(numbers), float(reach_of_steps(batch, self.coordinates)))

    def summarised(self, batch: Tensor) -> Tensor:
        if self.kind != "sequence":
            return batch.float()
        sequences = framed(batch, self.coordinates, self.reading)
        if self.steps:
            return sequences.resampled(sequences.steps, self.steps)
        plain = movement_statistics(sequences).float()
        return torch.cat([plain, self.movement(sequences)], dim=1) if self.movement else plain

    def identity(self, read: Tensor) -> Tensor:
        """What tells one input from another, and comes out alike on any machine."""
        return read[..., : self.width]

    def view(self, batch: Tensor, augment: bool) -> Tensor:
        return batch


@dataclass(frozen=True)
class PixelReader:
    kind: InputKind
    reading: ReadingOptions
    pixels: Pixels
    canvas: tuple[int, int]
    keep_aspect: bool
    frames: int
    smallest_crop: float
    flip: bool
    motion_frames: int = 0
    """Beside the evenly spaced `frames`, this many more are taken where the picture changes."""

    @property
    def decoded_frames(self) -> int:
        return self.frames * (_CANDIDATES_PER_FRAME if self.motion_frames else 1)

    @property
    def batch_size(self) -> int:
        return max(
            _FRAMES_AT_ONCE * 224**2 // self.pixels.size**2 // (self.frames + self.motion_frames), 1
        )

    @property
    def threads(self) -> int:
        return min(torch.get_num_threads(), _MOST_THREADS)

    def read(self, sample: Sample) -> Tensor:
        return self.summarised(self.pictures(sample)[None])[0]

    def measured(self, sample: Sample) -> tuple[Tensor, Extent | None]:
        read = self.read(sample)
        if self.kind != "video" or not self.reading.ignores_idle:
            return read, None
        start, end, _ = span_of_video(sample, self.reading)
        return read, Extent(end - start, float(reach_of_frames(read[None])))

    def pictures(self, sample: Sample) -> Tensor:
        """(3, height, width), or `decoded_frames` of them."""
        return self.shown(sample)[1]

    def shown(self, sample: Sample) -> tuple[Sample, Tensor]:
        """The part of the sample that counts, and its pictures."""
        if self.kind == "video" and self.reading.ignores_idle:
            return moving_part(sample, self._decoded, self.reading)
        return sample, self._decoded(sample)

    def _decoded(self, sample: Sample) -> Tensor:
        pictures = read_pictures(
            sample, self.kind, self.decoded_frames, max(self.canvas), self.reading
        )
        arrays = [np.asarray(self._resized(picture)) for picture in pictures]
        stack = torch.from_numpy(np.stack(arrays)).permute(0, 3, 1, 2)
        return stack[0] if self.kind == "image" else stack

    def summarised(self, batch: Tensor) -> Tensor:
        """Of each video's decoded frames, the chosen ones, in order."""
        if not self.motion_frames:
            return batch
        step = max(min(self.canvas) // _MOTION_SIDE, 1)
        coarse = functional.avg_pool2d(batch[:, :, 1].float(), step)  # green stands for brightness
        changes = (coarse[:, 1:] - coarse[:, :-1]).abs().mean((2, 3)).double() + 1e-3
        # A cut or a flash would otherwise take all the frames.
        changes = changes.minimum(changes.topk(1 + changes.shape[1] // 20).values[:, -1:])
        passed = changes.cumsum(1) / changes.sum(1, keepdim=True)
        shares = (torch.arange(self.motion_frames) + 0.503) / self.motion_frames  # off any tie
        moving = 1 + (passed[:, None] < shares[:, None]).sum(2)
        even = torch.tensor(spread_positions(self.decoded_frames, self.frames))
        chosen = torch.cat([even.expand(batch.shape[0], -1), moving], dim=1).sort().values
        return batch[torch.arange(batch.shape[0])[:, None], chosen]

    def view(self, batch: Tensor, augment: bool) -> Tensor:
        size = self.pixels.size
        if augment:
            crops = torch.stack([self._random_crop(item.float()) for item in batch])
        else:
            top, left = ((side - size) // 2 for side in self.canvas)
            crops = batch[..., top : top + size, left : left + size].float()
        mean = crops.new_tensor(self.pixels.mean).view(3, 1, 1)
        deviation = crops.new_tensor(self.pixels.deviation).view(3, 1, 1)
        return (crops / 255 - mean) / deviation

    def identity(self, read: Tensor) -> Tensor:
        return read

    def _resized(self, picture: Image.Image) -> Image.Image:
        height, width = self.canvas
        if self.keep_aspect:
            return ImageOps.fit(picture, (width, height), Image.Resampling.BILINEAR)
        return picture.resize((width, height), Image.Resampling.BILINEAR)

    def _random_crop(self, item: Tensor) -> Tensor:
        """One draw for all the frames of a video."""
        size = self.pixels.size
        zoom, stretch, down, across, mirror = torch.rand(5).tolist()
        height = width = size
        if self.smallest_crop < 1:
            area = math.prod(self.canvas) * (1 - zoom * (1 - self.smallest_crop))
            aspect = _WIDEST_CROP_ASPECT ** (2 * stretch - 1)
            height = min(math.ceil(math.sqrt(area / aspect)), self.canvas[0])
            width = min(math.ceil(math.sqrt(area * aspect)), self.canvas[1])
        top = int(down * (self.canvas[0] - height + 1))
        left = int(across * (self.canvas[1] - width + 1))
        window = item[..., top : top + height, left : left + width].reshape(-1, 3, height, width)
        crop = functional.interpolate(window, (size, size), mode="bilinear")
        crop = crop.reshape(*item.shape[:-2], size, size)
        return crop.flip(-1) if self.flip and mirror < 0.5 else crop


Reader = NumberReader | PixelReader
"""`read` gives one shape for every sample, and `view` makes a network's input of a batch.
`measured` also gives the extent of a recording or a video.

`batch_size` inputs are encoded together on a CPU, and `threads` are decoded at once.
"""
