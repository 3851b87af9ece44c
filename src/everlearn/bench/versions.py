"""The software that a benchmark's figures came from, by which a finished run is known again."""

import dis
import hashlib
import pickle
import platform
import secrets
import site
import sys
from collections.abc import Iterator
from functools import cache, cached_property
from importlib.metadata import version
from importlib.util import find_spec
from io import BytesIO
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import torch

_PACKAGES = ("everlearn", "torch", "transformers", "timm", "numpy", "scipy", "scikit-learn")
_DECODERS = ("pillow", "av")
_SOURCE = Path(__file__).parents[1]
_PREPARING = ("data", "encoders", "lessons", "motion", "runtime")
_ONLY_SHOWING = ("cli", "demo", "report", "serve")
_CACHED_FUNCTION = type(cache(len))


@cache
def versions() -> dict[str, str]:
    packages = {name: version(name) for name in (*_PACKAGES, *_DECODERS)}
    return {"python": platform.python_version(), **packages}


def _source_digests() -> dict[str, str]:
    """Of each part of everlearn that can change a figure."""
    digests: dict[str, str] = {}
    for path in sorted(_SOURCE.rglob("*.py")):
        if (part := path.relative_to(_SOURCE).parts[0]) not in _ONLY_SHOWING:
            so_far = digests.get(part, "").encode()
            digests[part] = hashlib.sha256(so_far + path.read_bytes()).hexdigest()
    return digests


_AS_IMPORTED = _source_digests()


def software(only_preparing: bool = False) -> object:
    """After an edit, a notebook may be running the old source or the new, so both count."""
    now = _source_digests()
    parts = _PREPARING if only_preparing else sorted(now)
    return versions(), [(_AS_IMPORTED.get(part), now.get(part)) for part in parts]


def code_digest(*classes: type) -> str:
    """Of a user's classes, and of the functions, classes, modules and values that they name.

    Where any of that cannot be examined, no two digests are alike.
    """
    file = BytesIO()
    try:
        _Describer(file, {_package(each.__module__) for each in classes}).dump(classes)
    except Exception:  # pickling runs the objects' own code
        return secrets.token_hex()
    return hashlib.sha256(file.getvalue()).hexdigest()


class _Describer(pickle.Pickler):
    """Writes a user's code by its contents, and a library's by its name. It is never read back."""

    def __init__(self, file: BytesIO, own_packages: set[str]) -> None:
        super().__init__(file)
        self.fast = True  # or equal strings would be written unlike identical ones
        self._own, self._met = own_packages - {"everlearn"} | {"__main__"}, dict[int, object]()

    def persistent_id(self, thing: Any) -> object:
        if isinstance(thing, ModuleType | type | FunctionType):
            return self._definition(thing)
        if isinstance(thing, CodeType):  # without its place in a file
            return thing.co_code, thing.co_names, thing.co_varnames, thing.co_consts
        if isinstance(thing, property):
            return thing.fget, thing.fset
        if isinstance(thing, cached_property):
            return [thing.func]
        if isinstance(thing, staticmethod | classmethod | _CACHED_FUNCTION):
            return [thing.__wrapped__]
        if isinstance(thing, torch.Tensor):
            return [thing.detach().cpu().numpy()]
        return sorted(thing, key=repr) if isinstance(thing, set | frozenset) else None

    def _definition(self, thing: Any) -> object:
        module = thing.__name__ if isinstance(thing, ModuleType) else thing.__module__ or ""
        name, package = getattr(thing, "__qualname__", module), _package(module)
        if package not in self._own and _is_library(package):
            release = getattr(sys.modules.get(package), "__version__", "")
            return f"{module} {name} {release}"
        if id(thing) in self._met:
            return name
        self._met[id(thing)] = thing
        if isinstance(thing, FunctionType):
            cells = [cell.cell_contents for cell in thing.__closure__ or ()]
            named = [*self._named_by(thing.__code__, thing.__globals__)]
            return thing.__code__, thing.__defaults__, thing.__kwdefaults__, cells, named
        members = {
            key: member
            for key, member in vars(thing).items()
            if isinstance(member, FunctionType) or not key.startswith(("__", "_abc_"))
        }
        return getattr(thing, "__bases__", ()), members

    def _named_by(self, code: CodeType, namespace: dict[str, Any]) -> Iterator[object]:
        for step in dis.get_instructions(code):
            if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                yield namespace.get(step.argval)
            elif isinstance(step.argval, CodeType):
                yield from self._named_by(step.argval, namespace)
            elif step.opname == "IMPORT_NAME":
                package = _package(step.argval)
                if package in self._own or not _is_library(package):
                    raise LookupError(f"{step.argval} is imported only once the code runs")


def _package(module: str) -> str:
    return module.partition(".")[0]


def _is_library(package: str) -> bool:
    """Whether it is Python's, ours or installed, and so is not being edited unnoticed."""
    if package == "everlearn" or package in sys.stdlib_module_names:
        return True
    try:
        origin = getattr(find_spec(package), "origin", None)
    except ValueError:  # a notebook, or a file that was run
        return False
    installed = *site.getsitepackages(), site.getusersitepackages()
    return bool(origin) and any(Path(str(origin)).is_relative_to(each) for each in installed)
