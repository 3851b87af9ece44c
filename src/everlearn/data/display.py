"""A decoded frame as a player shows it: turned, mirrored, and with its HDR tone-mapped."""

from typing import Any

import av
import numpy as np
from numpy.typing import NDArray
from PIL import Image

_PQ, _HLG, _BT2020 = 16, 18, 9  # the codes of ITU-T H.273
_REFERENCE_WHITE, _HLG_PEAK = 203.0, 1000.0  # in nits, as in ITU-R BT.2408
_LUMINANCE = np.array([0.2627, 0.6780, 0.0593], np.float32)
_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], np.float32
)
_KNEE, _GAMMA = 0.5, 2.4


def turned(frame: av.VideoFrame) -> Image.Image:
    """The first edition of the readers does no more."""
    return frame.to_image().rotate(frame.rotation, expand=True)


def as_shown(frame: av.VideoFrame, side: int) -> Image.Image:
    """An HDR frame is also reduced, but stays at least twice `side`."""
    picture = _tone_mapped(frame, side) if frame.color_trc in (_PQ, _HLG) else frame.to_image()
    matrix: Any = frame.side_data.get("DISPLAYMATRIX")
    # The matrix takes a point (x, y) to (a x + c y, b x + d y).
    a, b, _, c, d = (
        np.frombuffer(bytes(matrix), np.int32)[:5].tolist() if matrix else (1, 0, 0, 0, 1)
    )
    if a * d >= b * c:
        return picture.rotate(frame.rotation, expand=True)
    if abs(b) > abs(a):
        return picture.transpose(Image.Transpose.TRANSPOSE if b > 0 else Image.Transpose.TRANSVERSE)
    return picture.transpose(
        Image.Transpose.FLIP_LEFT_RIGHT if a < 0 else Image.Transpose.FLIP_TOP_BOTTOM
    )


def _tone_mapped(frame: av.VideoFrame, side: int) -> Image.Image:
    """Light up to half of reference white stays as it is. Brighter light is eased towards white."""
    step = max(min(frame.width, frame.height) // (2 * side), 1)
    reduced = frame.reformat(
        frame.width // step, frame.height // step, "rgb48le", interpolation="AREA"
    )
    signal = reduced.to_ndarray() / np.float32(65535)
    light = (_pq_nits if frame.color_trc == _PQ else _hlg_nits)(signal) / _REFERENCE_WHITE
    light = (light @ _TO_BT709.T if frame.color_primaries == _BT2020 else light).clip(0)
    brightest = light.max(2, keepdims=True).clip(_KNEE)
    eased = 1 - (1 - _KNEE) ** 2 / (brightest + 1 - 2 * _KNEE)
    return Image.fromarray(
        (255 * (light * eased / brightest) ** (1 / _GAMMA)).round().astype(np.uint8)
    )


def _pq_nits(signal: NDArray[Any]) -> NDArray[Any]:
    """The PQ EOTF of ITU-R BT.2100."""
    power = signal ** (32 / 2523)
    return 10_000 * ((power - 107 / 128).clip(0) / (2413 / 128 - 2392 / 128 * power)) ** (
        8192 / 1305
    )


def _hlg_nits(signal: NDArray[Any]) -> NDArray[Any]:
    """The inverse OETF of ITU-R BT.2100's HLG, and then its OOTF."""
    bright = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
    scene = np.where(signal <= 0.5, signal**2 / 3, bright)
    return _HLG_PEAK * (scene @ _LUMINANCE)[..., None] ** 0.2 * scene
