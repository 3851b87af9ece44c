"""The joints' names in the skeletons of common pose tools, in the order of their documentation."""

from collections.abc import Sequence

from everlearn.errors import EverlearnError


def _both(*joints: str) -> list[str]:
    return [f"{side} {joint}" for joint in joints for side in ("left", "right")]


def _side(side: str, *joints: str) -> list[str]:
    return [f"{side} {joint}" for joint in joints]


_ARM, _LEG, _EYE = (
    ("shoulder", "elbow", "wrist"),
    ("hip", "knee", "ankle"),
    ("inner eye", "eye", "outer eye"),
)
SKELETONS = {
    "coco": ["nose", *_both("eye", "ear", *_ARM, *_LEG)],
    "kinect": [
        *("spine base", "spine middle", "neck", "head"),
        *(*_side("left", *_ARM, "hand"), *_side("right", *_ARM, "hand")),
        *(*_side("left", *_LEG, "foot"), *_side("right", *_LEG, "foot"), "spine top"),
        *(*_side("left", "hand tip", "thumb"), *_side("right", "hand tip", "thumb")),
    ],
    # As Brekel's recorder gives a Kinect's body, in the UI-PRMD data set among others.
    "kinect22": [
        *("spine base", "spine middle", "spine top", "neck", "head", "head tip"),
        *(*_side("left", "collar", *_ARM), *_side("right", "collar", *_ARM)),
        *(*_side("left", *_LEG, "foot"), *_side("right", *_LEG, "foot")),
    ],
    "h36m": [
        *("middle hip", *_side("right", *_LEG), *_side("left", *_LEG)),
        *("spine middle", "spine top", "neck", "head"),
        *(*_side("left", *_ARM), *_side("right", *_ARM)),
    ],
    "mediapipe": [
        *("nose", *_side("left", *_EYE), *_side("right", *_EYE)),
        *_both("ear", "mouth corner", *_ARM, "little finger", "index finger", "thumb"),
        *_both(*_LEG, "heel", "toe"),
    ],
    "openpose": [
        *("nose", "neck", *_side("right", *_ARM), *_side("left", *_ARM), "middle hip"),
        *(*_side("right", *_LEG), *_side("left", *_LEG)),
        *("right eye", "left eye", "right ear", "left ear"),
        *(
            *_side("left", "big toe", "small toe", "heel"),
            *_side("right", "big toe", "small toe", "heel"),
        ),
    ],
}
SKELETONS["openpose18"] = [*SKELETONS["openpose"][:8], *SKELETONS["openpose"][9:19]]


def part_names(names: str | Sequence[str] | None, count: int, what: str) -> Sequence[str]:
    """`names` is a skeleton's, or a list."""
    if not names:
        return [f"{what} {number}" for number in range(count)]
    if isinstance(names, str):
        names = SKELETONS.get(names.casefold()) or [name.strip() for name in names.split(",")]
    if len(names) != count:
        raise EverlearnError(
            f"{len(names)} names were given, but there are {count} {what}s. Give a list with "
            f"commas, or one of {', '.join(SKELETONS)}."
        )
    return names
