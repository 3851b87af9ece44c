"""`manifest.json`, which says what a model is and which files hold it."""

import hashlib
import json
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field
from pydantic_core import to_json

from everlearn.errors import EverlearnError, reason
from everlearn.runtime.files import patiently
from everlearn.store.journal import Journal
from everlearn.store.migrations import FORMAT, migrate_record, require_readable
from everlearn.store.records import ModelRecord, Snapshot, revision

MANIFEST = "manifest.json"
SPARE = "manifest.spare.json"
"""A copy, as the tensors are useless without the classes and options that the manifest holds."""


class File(BaseModel):
    sha256: str = Field(pattern=r"^[0-9a-f]{64}$")
    size: int | None = None
    """In bytes. It tells a file that is still being copied from a damaged one."""

    @property
    def name(self) -> str:
        return name_of(self.sha256)


class State(File):
    """The file of its weights, and those of its ledger's entries."""

    model: ModelRecord
    entries: list[File] = []

    @classmethod
    def of(cls, snapshot: Snapshot) -> "State":
        own, *entries = ({"sha256": b.checksum, "size": len(b.content)} for b in snapshot.blobs)
        return cls.model_validate(own | {"model": snapshot.record, "entries": entries})

    @property
    def files(self) -> list[File]:
        return [self, *self.entries]

    @property
    def revision(self) -> str:
        return revision(self.model, [file.sha256 for file in self.files])


class Manifest(BaseModel):
    format: int = FORMAT
    saves: int = 0
    """How often the folder has been saved, which tells the later of two manifests."""
    current: State
    previous: State | None = None

    @cached_property
    def files(self) -> dict[str, int | None]:
        """The size of each."""
        states = filter(None, (self.current, self.previous))
        return {file.name: file.size for state in states for file in state.files}

    @property
    def can_undo(self) -> bool:
        return self.previous is not None or self.current.model.is_first_state

    def sealed(self) -> bytes:
        content = self.model_dump(mode="json")
        return to_json(content | {"sha256": _seal(content)}, indent=2, inf_nan_mode="constants")


def name_of(checksum: str) -> str:
    """Made from the hash, so a manifest cannot point outside its folder."""
    return f"state-{checksum[:16]}.safetensors"


def holds_model(folder: Path) -> bool:
    return (folder / MANIFEST).is_file() or (folder / SPARE).is_file()


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    if not path.is_file():
        states = {state.name for state in folder.glob("state-*.safetensors")}
        # Those in its own journal were left by a first lesson, or its undoing, that was killed.
        if holds_model(folder) or (states and states - Journal(folder).files):
            raise unfinished(folder, f"{path} is missing")
        raise EverlearnError(f"{folder} is not an everlearn model: it has no {MANIFEST}.")
    if manifest := parse_manifest(path):
        return manifest
    if (folder / SPARE).is_file():
        raise unfinished(folder, f"{path} is damaged, though {SPARE} holds a copy")
    raise EverlearnError(f"{path} is damaged, or is not everlearn's.")


def read_spare(folder: Path) -> Manifest | None:
    return parse_manifest(folder / SPARE)


def parse_manifest(path: Path) -> Manifest | None:
    """None if it is missing or damaged."""
    try:
        return _parsed(patiently(path.read_bytes), path.parent)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise EverlearnError(f"{path} cannot be read: {reason(error)}.") from error


@lru_cache(maxsize=2)  # a save reads it, and its spare, several times
def _parsed(text: bytes, folder: Path) -> Manifest | None:
    try:
        content = json.loads(text)
        require_readable(content["format"], folder)
        if content.pop("sha256") != _seal(content):
            return None
        for state in filter(None, (content["current"], content["previous"])):
            state["model"] = migrate_record(state["model"], content["format"])
        return Manifest.model_validate(content | {"format": FORMAT})
    except EverlearnError:
        raise
    except (ValueError, KeyError, TypeError, RecursionError):
        return None


def unfinished(folder: Path, cause: str) -> EverlearnError:
    return EverlearnError(
        f"{cause}. If the folder is being synced or copied, wait until all its files have "
        f"arrived, and try again. If no more will come, run `everlearn repair {folder}`."
    )


def _seal(content: dict[str, Any]) -> str:
    """Of the content, so that other line ends or indents do no harm."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
