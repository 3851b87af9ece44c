"""The software that a benchmark's figures came from."""

import hashlib
import inspect
import platform
from functools import cache
from importlib.metadata import version
from pathlib import Path
from types import CodeType

_PACKAGES = ("everlearn", "torch", "transformers", "timm", "numpy", "scipy", "scikit-learn")
_DECODERS = ("pillow", "av")


@cache
def versions() -> dict[str, str]:
    packages = {name: version(name) for name in (*_PACKAGES, *_DECODERS)}
    return {"python": platform.python_version(), **packages}


def code_digest(method: type) -> str:
    """Of the files that define a method and its bases. A notebook's class has only its bytecode."""
    hasher = hashlib.sha256()
    for owner in method.__mro__:
        if owner.__module__.partition(".")[0] in ("torch", "builtins", "typing", "abc"):
            continue
        functions = [each for each in vars(owner).values() if inspect.isfunction(each)]
        files = {Path(function.__code__.co_filename) for function in functions}
        if owner.__module__.count(".") > 2 and owner.__module__.startswith("everlearn."):
            files = {*Path(inspect.getfile(owner)).parent.glob("*.py")}  # it has a folder
        for path in sorted(filter(Path.is_file, files)):
            hasher.update(path.read_bytes())
        for function in functions:
            hasher.update(repr(_contents(function.__code__)).encode())
    return hasher.hexdigest()


def _contents(code: object) -> object:
    """Without its place in a file or in memory."""
    if isinstance(code, CodeType):
        return code.co_code, code.co_names, [*map(_contents, code.co_consts)]
    return sorted(map(repr, code)) if isinstance(code, frozenset) else code
