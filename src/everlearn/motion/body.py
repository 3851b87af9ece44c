"""Recognising a human skeleton, and its limbs, main joints and their angles."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from everlearn.motion.joints import SKELETONS

Joints = NDArray[np.float64]
"""(steps, joints, coordinates)"""

SIDES = ("left", "right")
_CHAINS = {"arm": ("shoulder", "elbow", "wrist"), "leg": ("hip", "knee", "ankle")}
MAIN_JOINTS = (*_CHAINS["arm"], *_CHAINS["leg"])
_ANGLES = {
    "shoulder": ("hip", "elbow"),
    "elbow": ("shoulder", "wrist"),
    "hip": ("shoulder", "knee"),
    "knee": ("hip", "ankle"),
}
"""Each joint's neighbours, between which its angle lies."""
_GOES_WITH = {
    "wrist": re.compile("hand|finger|thumb|pinky|(?<!foot )index"),
    "ankle": re.compile("foot|heel|toe"),
}
_HEAD = re.compile(r"head|nose|eye|(?<![a-z])[lr]?ear|mouth")
_SIDE_FIRST = re.compile(
    r"(left|right|[lr](?= )|[lr](?=sho|elb|wri|hip|kne|ank|big|sma|hee)) ?(.+)"
)
_SIDE_LAST = re.compile(r"(.+?) ?(left|right|(?<= )[lr])")
_FEWEST_JOINTS, _FEWEST_MAIN_JOINTS, _STEPS_EXAMINED = 5, 4, 64
_LONGEST_BONES = 0.7  # of the mean distance between joints; unrelated points give 1


@dataclass(frozen=True)
class Body:
    names: Sequence[str]
    """Of its joints, spelt as in `SKELETONS`."""

    def limbs(self) -> dict[str, list[int]]:
        """The numbers of the joints in each arm and leg, the head and the trunk."""
        limbs: dict[str, list[int]] = {}
        for number, name in enumerate(self.names):
            limbs.setdefault(_limb_of(name), []).append(number)
        return limbs

    def main_joints(self) -> dict[str, list[int]]:
        """Likewise. A wrist takes the hand with it, and an ankle the foot."""
        joints: dict[str, list[int]] = {}
        for number, name in enumerate(self.names):
            if main := _main_joint_of(name):
                joints.setdefault(main, []).append(number)
        return joints

    def pair(self, joint: str) -> list[int] | None:
        """The numbers of the left one and the right one, if it has both."""
        both = [f"{side} {joint}" for side in SIDES]
        return list(map(self.names.index, both)) if set(both) <= set(self.names) else None

    def arms_of_angles(self, joints: Joints) -> dict[str, tuple[Joints, Joints]]:
        """For each main joint with an angle, the vectors to its two neighbours at each step."""
        places = dict(zip(self.names, places_of(joints).swapaxes(0, 1), strict=True))
        vectors = {}
        for joint, neighbours in _ANGLES.items():
            for side in SIDES:
                own, one, other = (f"{side} {each}" for each in (joint, *neighbours))
                if {own, one, other} <= places.keys():
                    vectors[own] = places[one] - places[own], places[other] - places[own]
        return vectors

    def angles(self, joints: Joints) -> dict[str, NDArray[np.float64]]:
        """In degrees at each step. A straight limb has 180."""
        angles = {}
        for name, (one, other) in self.arms_of_angles(joints).items():
            lengths = np.linalg.norm(one, axis=1) * np.linalg.norm(other, axis=1)
            cosines = (one * other).sum(1) / np.where(lengths > 0, lengths, 1)
            angles[name] = np.degrees(np.arccos(cosines.clip(-1, 1)))
        return angles


def recognise(joints: Joints, names: Sequence[str] = ()) -> Body | None:
    """By the joints' names, or else as a known skeleton whose bones are short and symmetric."""
    named = Body(list(map(_spelt, names)))
    if len(named.main_joints()) >= _FEWEST_MAIN_JOINTS:
        return named
    bodies = [Body(each) for each in SKELETONS.values() if len(each) == joints.shape[1]]
    if not bodies or not all(re.search(r"\d", name) for name in names):
        return None
    places = places_of(joints[:: max(len(joints) // _STEPS_EXAMINED, 1)])
    distances = np.median(np.linalg.norm(places[:, :, None] - places[:, None], axis=3), axis=0)

    def bones(body: Body, side: str = "") -> NDArray[np.float64]:
        limbs = (limb for name, limb in sorted(body.limbs().items()) if name.startswith(side))
        return np.array([distances[link] for limb in limbs for link in pairwise(limb)])

    def misfit(body: Body) -> float:
        return bones(body).mean() + 2 * np.abs(bones(body, "left") - bones(body, "right")).mean()

    best = min(bodies, key=misfit)
    return best if bones(best).mean() < _LONGEST_BONES * distances.mean() else None


def coordinates_of(step: Sequence[int]) -> int:
    """How many channels each joint has in a step of this shape, or 0 if it is no skeleton's."""
    is_skeleton = len(step) > 1 and math.prod(step[:-1]) >= _FEWEST_JOINTS and 2 <= step[-1] <= 4
    return step[-1] if is_skeleton else 0


def joints_named_by(channels: Sequence[str], coordinates: int) -> list[str]:
    """From "left_knee_x", "left_knee_y" and so on."""
    return [name.rpartition("_")[0] or name for name in channels[::coordinates]]


def places_of(joints: Joints) -> Joints:
    """Without a last coordinate that says how sure the tool was.

    A fourth always does. A third does if it stays between zero and one and is mostly high, unless
    it is the widest of the three, as the height of a small body would be.
    """
    third, spreads = joints[..., 2:3], joints[..., :3].std(1).mean(0)
    is_a_share = third.size and third.min() >= 0 and third.max() <= 1 and np.median(third) > 0.5
    return joints[..., : 2 if is_a_share and spreads.argmax() < 2 else 3]


def _spelt(name: str) -> str:
    """One spelling for "left_knee", "lknee", "knee_l" and "kneeleft"."""
    words = re.sub(r"[\W_]+", " ", name.casefold()).strip()
    if found := _SIDE_FIRST.fullmatch(words):
        side, joint = found.groups()
    elif found := _SIDE_LAST.fullmatch(words):
        joint, side = found.groups()
    else:
        return words
    return f"{'left' if side[0] == 'l' else 'right'} {joint}"


def _main_joint_of(name: str) -> str | None:
    side, _, joint = name.partition(" ")
    if side not in SIDES:
        return None
    if joint in MAIN_JOINTS:
        return name
    ends = (main for main, words in _GOES_WITH.items() if words.search(joint))
    return next((f"{side} {main}" for main in ends), None)


def _limb_of(name: str) -> str:
    if main := _main_joint_of(name):
        side, joint = main.split()
        return f"{side} {'arm' if joint in _CHAINS['arm'] else 'leg'}"
    return "head" if _HEAD.search(name) else "trunk"
