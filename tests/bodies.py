"""A synthetic person who squats, as a skeleton, as a sensor and on video."""

import numpy as np

from everlearn.motion.joints import SKELETONS

THIGH = SHIN = 0.45
_TRUNK, _ARM = 0.55, 0.28


def cycles(count, steps=40):
    """From rest, at 0, to 1 and back, `count` times."""
    return np.tile(np.sin(np.pi * np.arange(steps) / steps) ** 2, count)


def course(*parts):
    """Joins whole numbers, for as many steps of rest, and arrays. Also gives the arrays' spans."""
    pieces = [np.zeros(part) if isinstance(part, int) else part for part in parts]
    ends = np.cumsum([len(piece) for piece in pieces])
    spans = [
        (end - len(part), end)
        for part, end in zip(parts, ends, strict=True)
        if not isinstance(part, int)
    ]
    return np.concatenate(pieces), spans


def squatting(depths, degrees=90, skeleton="coco", noise=0.002, seed=0, raised=0):
    """(steps, joints, 3) in metres. At a depth of 1 the knees bend by `degrees`.

    `raised` lifts the left arm forwards, by as many degrees at each step.
    """
    lean, lift = np.radians(degrees * depths / 2), np.radians(raised + 0 * depths)

    def towards(angle):
        return np.stack([0 * angle, np.cos(angle), np.sin(angle)], axis=1)

    up, places = towards(0 * lean), {}
    for side, across in (("left", 0.15), ("right", -0.15)):
        own = {"ankle": np.array([across, 0.05, 0]) + 0 * up}
        own["knee"] = own["ankle"] + SHIN * towards(lean)
        own["hip"] = own["knee"] + THIGH * towards(-lean)
        own["shoulder"] = own["hip"] + _TRUNK * up
        arm = _ARM * towards(np.pi - lift * (side == "left"))
        own["elbow"], own["wrist"] = own["shoulder"] + arm, own["shoulder"] + 2 * arm
        places |= {f"{side} {joint}": place for joint, place in own.items()}
    middle = (places["left hip"] + places["right hip"]) / 2

    def place_of(name):
        side = name.split()[0]
        if any(word in name for word in ("hand", "finger", "thumb")):
            return places[f"{side} wrist"] - 0.06 * up
        if any(word in name for word in ("foot", "toe", "heel")):
            return places[f"{side} ankle"] - 0.04 * up
        heights = {"spine base": 0, "middle hip": 0, "spine middle": 0.3, "spine top": _TRUNK}
        return places.get(name, middle + (heights | {"neck": 0.6}).get(name, 0.75) * up)

    joints = np.stack([place_of(name) for name in SKELETONS[skeleton]], axis=1)
    return joints + np.random.default_rng(seed).normal(0, noise, joints.shape)


def sensed(depths, seed=0):
    """(steps, 4): an angle in degrees, gravity along and across a tilting limb, and mere noise."""
    tilt = np.radians(80 * depths)
    channels = np.column_stack([80 * depths, 9.8 * np.cos(tilt), 9.8 * np.sin(tilt), 0 * tilt])
    return channels + np.random.default_rng(seed).normal(0, [0.5, 0.05, 0.05, 1], channels.shape)


def filmed(depths, reach=1.0, side=32):
    """(frames, side, side, 3): a bright block that sinks by up to half of the picture."""
    rows = (np.arange(side) + 0.5) / side
    middles = 0.25 + 0.5 * reach * depths
    block = np.clip((0.15 - np.abs(rows - middles[:, None])) * side, 0, 1)
    frames = 40 + 180 * block[:, :, None] * (np.abs(rows - 0.5) < 0.25)
    return np.repeat(frames[..., None], 3, axis=3).round().astype(np.uint8)
