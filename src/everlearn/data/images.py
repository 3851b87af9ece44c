"""Images, decoded upright and in RGB."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError
from pillow_heif import register_heif_opener

from everlearn.data import limits
from everlearn.errors import BadSampleError, reason

register_heif_opener()
# Pillow's own bound would refuse the 200 megapixels that some phones take.
if Image.MAX_IMAGE_PIXELS is not None:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, limits.IMAGE_PIXELS.most)

# Named, because Pillow would hand some other formats, such as EPS, to outside programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM", "AVIF", "HEIF")
IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jfif", ".mpo", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff"}
    | {".ppm", ".pgm", ".avif", ".heic", ".heif"}
)


def read_image(path: Path, side: int) -> Image.Image:
    """A large JPEG is decoded at a reduced size, which stays at least twice `side`."""
    try:
        with Image.open(path, formats=_FORMATS) as image:
            limits.IMAGE_PIXELS.check(image.width * image.height)
            image.draft(None, (2 * side, 2 * side))
            ImageOps.exif_transpose(image, in_place=True)
            return to_rgb(image)
    except BadSampleError:
        raise
    except UnidentifiedImageError:
        raise BadSampleError("it is not a readable image") from None
    except Image.DecompressionBombError:
        raise limits.IMAGE_PIXELS.refusal() from None
    except Exception as error:  # each of Pillow's decoders fails in its own way
        raise BadSampleError(f"it is not a readable image: {reason(error)}") from error


def is_animated(path: Path) -> bool:
    try:
        with Image.open(path, formats=_FORMATS) as image:
            return getattr(image, "is_animated", False)
    except Exception as error:
        raise BadSampleError("it is not a readable image") from error


def to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # converting would clip deep grey to white
        image = Image.fromarray(_as_bytes(np.asarray(image)))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def _as_bytes(grey: NDArray[Any]) -> NDArray[np.uint8]:
    """Scanners and microscopes save 10 or 12 bits in 16, which would show as black."""
    grey = np.nan_to_num(grey.astype(np.float32))
    peak = grey.max()
    white = next(white for white in (1, 255, 1023, 4095, 65535, peak) if peak <= white)
    return (grey.clip(0) * (255 / white)).round().astype(np.uint8)


def image_from_array(pixels: NDArray[Any]) -> Image.Image:
    """From (h, w) or (h, w, c) bytes, or from torch's (c, h, w), as bytes or floats in [0, 1]."""
    if pixels.dtype != np.uint8:
        if not (pixels.min() >= 0 and pixels.max() <= 1):
            raise BadSampleError(
                "its pixels are neither uint8 nor floats from 0 to 1; leave normalising to "
                "the encoder"
            )
        pixels = (pixels * 255).round().astype(np.uint8)
    if pixels.ndim == 3 and pixels.shape[-1] > 4:
        pixels = pixels.transpose(1, 2, 0)
    if pixels.ndim == 3 and pixels.shape[-1] > 4:
        raise BadSampleError("it has more than four colour channels")
    if pixels.ndim == 3 and pixels.shape[-1] == 1:
        pixels = pixels[..., 0]
    return to_rgb(Image.fromarray(pixels))
