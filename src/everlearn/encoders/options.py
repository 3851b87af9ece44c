"""The options of every encoder. Those left unset are settled at the first lesson."""

from typing import Literal

from pydantic import Field

from everlearn.data.options import ReadingOptions

Depth = Literal["frozen", "adapters", "lora", "last", "all"]
I3dRecipe = Literal["deepmind", "magr"]
ADAPTED = ("adapters", "lora")


class EncoderOptions(ReadingOptions):
    revision: str | None = Field(None, pattern=r"^\w[\w.-]*$")
    """The encoder's commit on the Hugging Face hub. Default: the latest, which is then recorded."""
    depth: Depth | None = None
    """What trains; lora is a low-rank change to a vision transformer's keys and values.
    Default: adapters for labels, the last blocks for scores."""
    descriptors: bool = False
    """Describe each input from several depths and places, with nothing fitted.
    Needs depth=frozen. Default: only for keep."""
    descriptor_version: int = Field(3, ge=1, le=3)
    """Which edition of the descriptors. A model keeps its own."""
    coordinates: int | None = Field(None, ge=0, le=16)
    """How many channels each joint of a skeleton has, or 0 for a sequence that is no skeleton.
    Default: the last axis of arrays shaped (steps, joints, 2 to 4)."""
    adapt: bool = False
    """Average an image's descriptors over eight views, some turned, zoomed or in negative. For
    images unlike photographs, at 4.5 times the cost. Needs descriptors."""
    blocks: int | None = Field(None, ge=1)
    """How many blocks train or get adapters. Default: 5 adapters in a ViT on images, else 1
    pretrained block, or the 2 of the built-in network where there is one."""
    adapters_at: Literal["first", "last"] | None = None
    """Which blocks get adapters. Default: the first in a ViT on images, else the last."""
    adapter_width: int = Field(5, ge=1, le=4096)
    """Units in an adapter's bottleneck, or the rank of lora."""
    width: int = Field(256, ge=2, le=8192)
    """Features that the built-in network gives."""
    size: int | None = Field(None, ge=8, le=2048)
    """Side of the square that pictures are resized to. Default: the encoder's own, up to 224, and
    160 for I3D. With keep, 112 for images of at most 56 pixels."""
    centre_crop: bool = False
    """Keep the middle of each picture, undistorted, instead of resizing all of it."""
    frames: int | None = Field(None, ge=1, le=1024)
    """Frames taken from a video. Default: 64 for I3D, else 16. A module of your own gets this many
    steps of a sequence, by default 64."""
    i3d_recipe: I3dRecipe | None = None
    """How I3D is run. "deepmind", the default, takes the frames in one pass, scaled as in its
    training. "magr" averages ten clips out of 103 frames at 224 pixels, as MAGR's code does."""
    motion_frames: int | None = Field(None, ge=0, le=1024)
    """Further frames, taken where the picture changes most. Default: with keep and an image
    network 7/8 as many as `frames`, else 0, which is about twice as quick."""
    augment: bool | None = None
    """Train on a fresh random crop at each step. Default: only if the first block trains."""
    smallest_crop: float | None = Field(None, gt=0, le=1)
    """Least share of the area that a random crop keeps. Default: 0.6; for MAGR's I3D, 1."""
    flip: bool | None = None
    """Mirror half of the random crops. Default: only for MAGR's I3D."""
    bfloat16: Literal["never", "training", "always"] = "training"
    """When pretrained layers use it, on processors built for it. "always" is about twice as fast
    with keep, but models from unlike machines then merge only nearly exactly."""
