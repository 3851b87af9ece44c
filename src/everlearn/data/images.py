"""Images, decoded upright and in RGB."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import av
import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError
from pillow_heif import register_heif_opener

from everlearn.data import limits
from everlearn.data.options import ReadingOptions
from everlearn.errors import BadSampleError, reason
from everlearn.findings import note
from everlearn.remedies import to
from everlearn.runtime.overrides import Override

register_heif_opener()
# Pillow's own bound would refuse the 200 megapixels that some phones take.
_OUR_PIXEL_LIMIT = Override(Image, "MAX_IMAGE_PIXELS", limits.IMAGE_PIXELS.most)

# Named, because Pillow would hand some other formats, such as EPS, to outside programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM", "AVIF", "HEIF")
_FULL, _WHITE_IS_ZERO, _DARKEST = 65535, 0, 15
IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jfif", ".mpo", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff"}
    | {".ppm", ".pgm", ".avif", ".heic", ".heif"}
)


class DeepPixels(np.ndarray[Any, Any]):
    """An image's levels, (h, w[, c]), where they have more than 8 bits."""


def read_image(path: Path, side: int, reading: ReadingOptions) -> Image.Image:
    """A large JPEG is decoded at a reduced size, which stays at least twice `side`."""
    with _opened(path) as image:
        image.draft(None, (2 * side, 2 * side))
        if reading.reader_version > 1 and (levels := _deep_levels(image, path)) is not None:
            orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
            image = Image.fromarray(_as_bytes(levels, reading))
            image.getexif()[ExifTags.Base.Orientation] = orientation
        ImageOps.exif_transpose(image, in_place=True)
        return image_from_array(pixels_of(image), reading) if _is_deep(image) else _to_rgb(image)


def peak_of(content: Path | NDArray[Any]) -> float | None:
    """The highest level of an image that has more than 8 bits."""
    if isinstance(content, Path):
        with _opened(content) as image:
            levels = _deep_levels(image, content)
    else:
        levels = content if isinstance(content, DeepPixels) else None
    return None if levels is None else float(np.nan_to_num(_colours(levels)).max())


def white_for(peak: float) -> float:
    """Scanners and microscopes save 10 to 14 bits in 16, which would show as black."""
    return next(white for white in (1, 255, 1023, 4095, 16383, _FULL, peak) if peak <= white)


def pixels_of(image: Image.Image) -> NDArray[Any]:
    """Deep levels stay as they are, until it is known which of them is white."""
    return np.asarray(image).view(DeepPixels) if _is_deep(image) else np.asarray(_to_rgb(image))


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with _OUR_PIXEL_LIMIT, Image.open(path, formats=_FORMATS) as image:
            limits.IMAGE_PIXELS.check(image.width * image.height)
            yield image
    except BadSampleError:
        raise
    except UnidentifiedImageError:
        raise BadSampleError("it is not a readable image") from None
    except Image.DecompressionBombError:
        raise limits.IMAGE_PIXELS.refusal() from None
    except Exception as error:  # each of Pillow's decoders fails in its own way
        raise BadSampleError(f"it is not a readable image: {reason(error)}") from error


def is_animated(path: Path) -> bool:
    with _opened(path) as image:
        return getattr(image, "is_animated", False)


def _is_deep(image: Image.Image) -> bool:
    return image.mode.startswith(("I", "F"))


def _deep_levels(image: Any, path: Path) -> NDArray[Any] | None:
    """(h, w) or (h, w, 4), with white at the top. None for 8 bits."""
    if _is_deep(image):
        levels = np.asarray(image)
        photometric = getattr(image, "tag_v2", {}).get(ExifTags.Base.PhotometricInterpretation)
        return ~levels if photometric == _WHITE_IS_ZERO and levels.dtype.kind == "u" else levels
    if (
        image.format in ("PNG", "TIFF")
        and image.mode in ("RGB", "RGBA")
        and ";16" in str(image.tile[:1])
    ):
        # Pillow keeps only the upper byte of each colour.
        decoder = av.VideoCodecContext.create(image.format.lower(), "r")
        frames = [*decoder.decode(av.Packet(path.read_bytes())), *decoder.decode(None)]
        return frames[0].to_ndarray(format="rgba64le")
    return None


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def _colours(levels: NDArray[Any]) -> NDArray[Any]:
    return levels[..., :3] if levels.ndim == 3 else levels


def _as_bytes(levels: NDArray[Any], reading: ReadingOptions) -> NDArray[np.uint8]:
    levels = np.nan_to_num(np.asarray(levels, np.float32))
    peak, white = float(_colours(levels).max()), reading.white or _FULL
    remedy = to("give a new model another white", options={"white": ...})
    if reading.reader_version == 1:
        white = next(white for white in (1, 255, 1023, 4095, _FULL, peak) if peak <= white)
    elif peak > white:
        cause = f"it has levels above the model's white, {white:g}, which are cut off"
        note("input-mended", cause, remedy)
    elif 0 < _DARKEST * peak < white:
        cause = f"its levels are far below the model's white, {white:g}, so it looks black"
        note("doubtful-input", cause, remedy)
    scale = np.array(
        [255 / white] * 3 + [255 / _FULL] if levels.ndim == 3 else 255 / white, np.float32
    )
    return (levels * scale).clip(0, 255).round().astype(np.uint8)


def image_from_array(pixels: NDArray[Any], reading: ReadingOptions) -> Image.Image:
    """From (h, w) or (h, w, c) bytes, or from torch's (c, h, w), as bytes or floats in [0, 1]."""
    if isinstance(pixels, DeepPixels):
        pixels = _as_bytes(pixels, reading)
    if pixels.dtype != np.uint8:
        if not (pixels.min() >= 0 and pixels.max() <= 1):
            raise BadSampleError(
                "its pixels are neither uint8 nor floats from 0 to 1; leave normalising to "
                "the encoder",
                to("have a new model read it as a movement", options={"time_axis": ...}),
            )
        pixels = (pixels * 255).round().astype(np.uint8)
    if pixels.ndim == 3 and pixels.shape[-1] > 4:
        pixels = pixels.transpose(1, 2, 0)
    if pixels.ndim == 3 and pixels.shape[-1] > 4:
        raise BadSampleError("it has more than four colour channels")
    if pixels.ndim == 3 and pixels.shape[-1] == 1:
        pixels = pixels[..., 0]
    return _to_rgb(Image.fromarray(pixels))
