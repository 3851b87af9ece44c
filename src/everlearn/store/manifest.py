"""`manifest.json`, which says what a model is and which files hold it."""

import json
from pathlib import Path

from pydantic import BaseModel, Field

from everlearn.errors import EverlearnError, reason
from everlearn.store.records import ModelRecord, Snapshot, revision

FORMAT = 1
MANIFEST = "manifest.json"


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


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    if not path.is_file():
        raise EverlearnError(f"{folder} is not an everlearn model: it has no {MANIFEST}.")
    try:
        content = json.loads(path.read_bytes())
        if content["format"] > FORMAT:
            raise EverlearnError(
                f"{folder} was saved by a newer everlearn (format {content['format']}; this one "
                f"reads up to {FORMAT}). Upgrade everlearn."
            )
        return Manifest.model_validate(content)
    except EverlearnError:
        raise
    except OSError as error:
        raise EverlearnError(f"{path} cannot be read: {reason(error)}.") from error
    except (ValueError, KeyError, TypeError) as error:
        raise EverlearnError(f"{path} is damaged, or is not everlearn's.") from error
