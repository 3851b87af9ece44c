"""How encoders are named, and which is used when the user names none."""

from pathlib import Path

from everlearn.runtime.options import InputKind

BUILT_IN = ("features", "sequence")
OWN = "module:"
"""Starts the name of a module that the user passed in Python."""
DEFAULT_ENCODERS: dict[InputKind, str] = {
    "features": "features",
    "sequence": "sequence",
    "image": "facebook/dinov2-small",
    "video": "facebook/dinov2-small",
}


def lasting_name(name: str) -> str:
    """A name that means the same from any working directory."""
    if name.startswith("i3d:"):
        return f"i3d:{Path(name.removeprefix('i3d:')).expanduser().resolve()}"
    folder = Path(name).expanduser()
    is_local = folder.is_dir() or name.startswith((".", "~"))
    return str(folder.resolve()) if is_local and name not in BUILT_IN else name
