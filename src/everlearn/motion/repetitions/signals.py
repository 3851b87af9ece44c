"""Skeletons, sensors and videos as one kind of signal, in which distance means movement."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from everlearn.motion.body import MAIN_JOINTS, Body, Joints, places_of

Numbers = NDArray[np.float64]
_MOST_FEATURES = 48
_GLITCH_STEPS = 5
_FEWEST_PAIRS = 4
# The smallest repetitions, as root mean squares over joints in body radii, and over pixels.
_LEAST_OF_A_BODY, _LEAST_OF_A_PICTURE = 0.03, 0.004


@dataclass(frozen=True)
class Signal:
    values: Numbers
    """(steps, features)"""
    least: float = 0.0
    """A smaller movement is sway or noise. It is zero where the unit is unknown."""
    flexion: Numbers | None = None
    """(steps,) how bent a person's elbows, hips and knees are, in body radii."""
    whereabouts: Numbers | None = None
    """(steps, k) where a skeleton is, in body radii, and the logarithm of how large it looks."""


def of_a_skeleton(joints: Joints, body: Body | None) -> Signal:
    """Its posture, whatever the camera's distance, and as one more joint its centre."""
    places = places_of(joints)
    pairs = [pair for pair in map(body.pair, MAIN_JOINTS) if pair] if body else []
    is_paired = len(pairs) >= _FEWEST_PAIRS
    chosen = places[:, np.ravel(pairs)] if is_paired else places
    chosen = ndimage.median_filter(chosen, (_GLITCH_STEPS, 1, 1), mode="nearest")
    centres = chosen.mean(1, keepdims=True)
    radii = np.sqrt(np.square(chosen - centres).sum(2).mean(1))
    usual_radius = np.median(radii) or 1.0
    radii = radii.clip(usual_radius / 10)[:, None, None]
    postures = (chosen - centres) / radii
    if is_paired:
        # Left and right then count alike, whether they take turns or a tracker swaps them.
        left, right = postures[:, ::2], postures[:, 1::2]
        postures = np.hstack([np.minimum(left, right), np.maximum(left, right)])
    features = [postures.reshape(len(places), -1), centres[:, 0] / usual_radius]
    values = np.hstack(features) / np.sqrt(chosen.shape[1])
    flexion = _flexion(places / radii, body) if body else None
    whereabouts = np.hstack([centres[:, 0] / usual_radius, np.log(radii[:, 0])])
    return Signal(_narrowed(values), _LEAST_OF_A_BODY, flexion, whereabouts)


def of_channels(channels: Numbers) -> Signal:
    """Each channel has the same say, as their units differ."""
    spreads = channels.std(0) + 1e-6 * np.abs(channels).mean(0)  # against rounding noise
    standard = (channels - channels.mean(0)) / np.where(spreads > 0, spreads, 1)
    return Signal(_narrowed(standard / np.sqrt(channels.shape[1])))


def of_thumbnails(frames: NDArray[np.uint8]) -> Signal:
    """From (frames, side, side). Blurring makes a limb's path straighter among the pixels."""
    blurred = ndimage.gaussian_filter(frames / np.float32(255), (0, 1, 1))
    pixels = blurred.reshape(len(frames), -1)
    return Signal(
        _narrowed(pixels / np.sqrt(pixels.shape[1], dtype=np.float32)), _LEAST_OF_A_PICTURE
    )


def _flexion(places: Joints, body: Body) -> Numbers:
    """How much longer the way through each joint is than the straight one.

    Unlike an angle, it is small and steady where a limb points at the camera.
    """
    detours = np.zeros(len(places))
    for name, (one, other) in body.arms_of_angles(places).items():
        if not name.endswith("shoulder"):
            through = np.linalg.norm(one, axis=1) + np.linalg.norm(other, axis=1)
            detours += through - np.linalg.norm(one - other, axis=1)
    return detours / 2


def _narrowed(values: NDArray[Any]) -> Numbers:
    """Centred, and if wide, along its leading axes, by a randomised SVD (Halko et al., 2011)."""
    centred = values - values.mean(0)
    if values.shape[1] <= _MOST_FEATURES:
        return centred.astype(np.float64)
    axes = np.random.default_rng(0).normal(size=(values.shape[1], _MOST_FEATURES))
    for _ in range(2):
        axes = np.linalg.qr(centred.T @ (centred @ axes.astype(values.dtype)))[0]
    return (centred @ axes).astype(np.float64)
