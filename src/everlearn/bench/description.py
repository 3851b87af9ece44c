"""A benchmark described by one TOML file, whose keys are the arguments of `benchmark`."""

import tomllib
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from everlearn.errors import EverlearnError, reason
from everlearn.runtime.options import TaskName


class _Description(BaseModel):
    """What belongs to a machine, such as its device or its plug-ins, stays out of the file."""

    model_config = ConfigDict(extra="forbid")

    train: Path | None = None
    test: Path | None = None
    root: Path | None = None
    out: Path | None = None
    cache: Path | None = None
    scenario: str | list[str] = ""
    methods: str | list[str] = ""
    study: str | list[str] = ""
    studies: str | list[str] = ""
    parts: str | list[str] = ""
    plot: str | list[str] = ""
    options: dict[str, bool | int | float | str] = {}
    sweep: dict[str, list[bool | int | float | str]] = {}
    tune: dict[str, list[bool | int | float | str]] = {}
    seeds: int | list[int] = 0
    trials: int = 0
    tuning_folds: int = 0
    keep_models: bool = False
    report: bool = False
    tensorboard: bool = False
    encoder: str = ""
    preset: str = ""
    task: TaskName | None = None
    path_column: str = ""
    target_column: str = ""
    encoding: str = ""


def read_description(path: Path) -> dict[str, Any]:
    """Only what the file sets. Its paths count from its own folder."""
    try:
        described = _Description(**tomllib.loads(path.read_text("utf-8-sig")))
    except ValidationError as error:
        first = error.errors()[0]
        unknown = f"is no key of a run. There are: {', '.join(_Description.model_fields)}"
        cause = (
            unknown if first["type"] == "extra_forbidden" else f"is wrong: {first['msg'].lower()}"
        )
        raise EverlearnError(f'{path}: "{first["loc"][0]}" {cause}.') from None
    except (OSError, ValueError) as error:
        raise EverlearnError(f"{path} cannot be read: {reason(error)}.") from error
    given = described.model_dump(exclude_unset=True)
    if described.encoder.startswith("."):
        given["encoder"] = Path(described.encoder)
    paths = {k: path.parent / v.expanduser() for k, v in given.items() if isinstance(v, Path)}
    return given | paths
