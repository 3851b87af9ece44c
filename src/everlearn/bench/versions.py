"""The software that a benchmark's figures came from."""

import platform
from functools import cache
from importlib.metadata import version

_PACKAGES = ("everlearn", "torch", "transformers", "timm", "numpy", "scipy", "scikit-learn")
_DECODERS = ("pillow", "av")


@cache
def versions() -> dict[str, str]:
    packages = {name: version(name) for name in (*_PACKAGES, *_DECODERS)}
    return {"python": platform.python_version(), **packages}
