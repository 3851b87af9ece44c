"""Published protocols: a data set's reader, with its paper's scenario and settings."""

import tomllib
from collections.abc import Sequence
from importlib import import_module
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from pydantic import BaseModel, ConfigDict

from everlearn.encoders.options import EncoderOptions
from everlearn.errors import EverlearnError

if TYPE_CHECKING:
    from everlearn.bench.collection import Listing

_FOLDER = files("everlearn.bench") / "presets"


class Preset(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    reader: str
    """A module of `everlearn.bench.datasets`."""
    parts: list[str] = []
    scenario: str
    encoder: str
    methods: list[str]
    options: dict[str, Any]
    method_options: dict[str, dict[str, Any]]

    def options_of(self, method: str) -> dict[str, Any]:
        return self.options | self.method_options.get(method, {})

    def read(self, root: Path, parts: Sequence[str]) -> "Listing":
        if not root.is_dir():
            raise EverlearnError(f"{root}: there is no such folder.")
        reader = import_module(f"everlearn.bench.datasets.{self.reader}")
        return reader.read(root, list(parts) or self.parts)

    def with_encoder(self, name: str | None, root: Path) -> Self:
        """The paper's depth, frames and crops belong to its encoder, and go with it."""
        family, colon, checkpoint = self.encoder.partition(":")
        name = name or (f"{family}:{root / checkpoint}" if colon else family)
        options = self.options
        if name.partition(":")[0] != family:
            options = {k: v for k, v in options.items() if k not in EncoderOptions.model_fields}
        return self.model_copy(update={"encoder": name, "options": options})


def presets() -> dict[str, Preset]:
    """Each paper's file has its settings, and then what differs for each of its data sets."""
    found = {}
    for file in sorted(_FOLDER.iterdir(), key=str):
        paper = tomllib.loads(file.read_text("utf-8"))
        for name, own in paper.pop("presets").items():
            options = paper["options"] | own.get("options", {})
            found[name] = Preset(**paper | own | {"options": options})
    return found


def find_preset(name: str) -> Preset:
    known = presets()
    if name.lower() not in known:
        raise EverlearnError(f'unknown preset "{name}". There are: {", ".join(known)}.')
    return known[name.lower()]
