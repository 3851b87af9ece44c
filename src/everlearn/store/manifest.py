"""`manifest.json`, which says what a model is and which files hold it."""

import hashlib
import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from everlearn.errors import EverlearnError, reason
from everlearn.runtime.files import patiently
from everlearn.store.migrations import FORMAT, migrate_record, require_readable
from everlearn.store.records import ModelRecord, Snapshot, revision

MANIFEST = "manifest.json"
SPARE = "manifest.spare.json"
"""A copy, as the tensors are useless without the classes and options that the manifest holds."""


class State(BaseModel):
    model: ModelRecord
    sha256: str = Field(pattern=r"^[0-9a-f]{64}$")

    @classmethod
    def of(cls, snapshot: Snapshot) -> "State":
        return cls(model=snapshot.record, sha256=snapshot.checksum)

    @property
    def file(self) -> str:
        """Made from the hash, so a manifest cannot point outside its folder."""
        return f"state-{self.sha256[:16]}.safetensors"

    @property
    def revision(self) -> str:
        return revision(self.model, self.sha256)


class Manifest(BaseModel):
    format: int = FORMAT
    current: State
    previous: State | None = None

    def sealed(self) -> bytes:
        content = self.model_dump(mode="json")
        return json.dumps(content | {"sha256": _seal(content)}, indent=2).encode()


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    has_spare = (folder / SPARE).is_file()
    way_back = f" To go back to the last saved state, copy {SPARE} over it." if has_spare else ""
    if not path.is_file():
        if has_spare:
            raise EverlearnError(f"{path} is missing.{way_back}")
        raise EverlearnError(f"{folder} is not an everlearn model: it has no {MANIFEST}.")
    try:
        content = json.loads(patiently(path.read_bytes))
        require_readable(content["format"], folder)
        if content.pop("sha256") != _seal(content):
            raise ValueError
        for state in filter(None, (content["current"], content["previous"])):
            state["model"] = migrate_record(state["model"], content["format"])
        return Manifest.model_validate(content | {"format": FORMAT})
    except EverlearnError:
        raise
    except OSError as error:
        raise EverlearnError(f"{path} cannot be read: {reason(error)}.") from error
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise EverlearnError(f"{path} is damaged, or is not everlearn's.{way_back}") from error


def _seal(content: dict[str, Any]) -> str:
    """Of the content, so that other line ends or indents do no harm."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
