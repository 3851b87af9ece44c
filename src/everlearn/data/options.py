"""How a model reads its inputs. Those left unset are settled by its first inputs."""

from typing import Literal

from pydantic import Field

from everlearn.runtime.options import Options


class ReadingOptions(Options):
    reader_version: int = Field(3, ge=1, le=3)
    """Which edition of the readers. A model keeps its own. The first counts frames instead of
    time, ignores mirror tags and HDR, and scales each 16-bit image by itself. The third differs
    from the second only for movements."""
    white: float | None = Field(None, gt=0, le=1e15)
    """The level that is white in images of more than 8 bits. Default: the top of 8, 10, 12, 14 or
    16 bits, whichever first holds the first images."""
    time_axis: int | None = Field(None, ge=0, le=3)
    """Which axis of one input's array is time, counting from 0. It is 1 for (channels, steps) and
    for (3, frames, joints). With it set, arrays are never taken for pictures."""
    zeros: Literal["real", "gaps"] = "real"
    """With "gaps", a joint at exactly zero was lost, as is a zero in a sequence without joints."""
    least_confidence: float | None = Field(None, ge=0, le=1)
    """A joint in a recording is a gap unless its confidence is above this. Default: 0.1 for
    OpenPose, else 0.5."""
    channels: str | None = None
    """The channels taken from each recording, with commas. Default: those of most of the first."""
    rate: float | None = Field(None, gt=0, le=1e6)
    """Steps per second to which recordings with times are brought. Default: 30 if the first have 12
    to 250, and otherwise theirs."""
    frame_step: float | None = Field(None, gt=0, le=1e6)
    """Likewise the frames per step, for recordings that only number their frames."""
    unit: str | None = None
    """To which recordings that state theirs are converted, such as mm. Default: the first's."""
    idle: Literal["ignored", "counted"] | None = None
    """Whether standing about, before, between and after the movements of a recording or a video,
    affects its answer. Default: ignored."""
    place: Literal["ignored", "counted"] | None = None
    """Likewise where a skeleton stands, and how large it looks. Default: ignored."""

    @property
    def ignores_idle(self) -> bool:
        return self.reader_version >= 3 and self.idle != "counted"

    @property
    def ignores_place(self) -> bool:
        return self.reader_version >= 3 and self.place != "counted"
