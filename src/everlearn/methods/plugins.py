"""Users' own methods, from a file or an installed package. Only what a user names is run."""

import pickle
import runpy
from collections.abc import Iterable
from importlib.metadata import EntryPoints, entry_points
from pathlib import Path
from traceback import TracebackException

from everlearn.errors import EverlearnError, reason
from everlearn.methods.registry import METHODS, Registration, find_method
from everlearn.remedies import to

loaded: list[str] = []
"""What another process must load in order to know the same methods."""


def installed() -> EntryPoints:
    """Listing them runs none."""
    return entry_points(group="everlearn.methods")


def load_plugin(name: str) -> None:
    """Runs a Python file, or imports an entry point, so that its methods are registered."""
    before, is_file = dict(METHODS), name.casefold().endswith(".py")
    if not (Path(name).is_file() if is_file else name in installed().names):
        raise EverlearnError(
            f'plug-in "{name}" is neither a Python file that exists nor an installed entry point.'
        )
    try:
        runpy.run_path(name) if is_file else installed()[name].load()
    except Exception as error:
        raise EverlearnError(
            f'plug-in "{name}" cannot be loaded: {reason(error)}.{_traceback(error)}'
        ) from error
    if before == METHODS if is_file else name not in METHODS:
        wanted = "any method" if is_file else "a method of that name"
        raise EverlearnError(f'plug-in "{name}" does not register {wanted}.')
    loaded.append(str(Path(name).absolute()) if is_file else name)


def _traceback(error: Exception) -> str:
    """Without the frames of the loading itself."""
    if isinstance(error, EverlearnError):
        return ""
    report = TracebackException.from_exception(error)
    report.stack[:] = [
        frame for frame in report.stack[1:] if not frame.filename.startswith("<frozen")
    ]
    return "\n" + "".join(report.format()).rstrip()


def named_method(name: str) -> Registration:
    """For a name that the user gave, and never for one that was read from a model."""
    if name not in METHODS and name in installed().names:
        load_plugin(name)
    return find_method(name)


def saved_method(name: str) -> Registration:
    """For a name that was read from a model, which must not be able to choose what runs."""
    if name not in METHODS:
        raise EverlearnError(
            f"this model's method, {name}, is a plug-in. If you trust its code, import it first.",
            to("have a command import its file or entry point", plugin=...),
        )
    return METHODS[name]


def packed(methods: Iterable[str]) -> bytes:
    """For workers. The code of a file or a notebook goes along; a package they import."""
    import cloudpickle  # a part of Dask

    own = {name: METHODS[name] for name in methods if not isinstance(METHODS[name].location, str)}
    return cloudpickle.dumps(own)


def unpack(methods: bytes) -> None:
    METHODS.update(pickle.loads(methods))
