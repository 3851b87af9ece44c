"""Bringing a model of an earlier format up to the present one, a format at a time.

A record is migrated when its manifest is read. Tensors stay on disk as they were written, under
their own `tensor_format`, and are migrated when they are loaded. No step may change an answer.
"""

from typing import Any, TypeVar

FORMAT = 2

Tensor = TypeVar("Tensor")


def migrate_record(record: dict[str, Any], saved_format: int) -> dict[str, Any]:
    for step in (_record_to_format_2,)[saved_format - 1 :]:
        record = step(record)
    return record


def migrate_tensors(tensors: dict[str, Tensor], saved_format: int) -> dict[str, Tensor]:
    for step in (_tensors_to_format_2,)[saved_format - 1 :]:
        tensors = step(tensors)
    return tensors


def _record_to_format_2(record: dict[str, Any]) -> dict[str, Any]:
    """Options that format 1 lacked get the values that it behaved by."""
    options = {"descriptor_version": 1} | record["options"]
    return record | {"tensor_format": 1, "options": options}


def _tensors_to_format_2(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Format 1 used attribute paths as keys."""
    renamed = {
        "familiarity.columns": "novelty.columns",
        "familiarity.origin": "novelty.origin",
        "familiarity.whitening": "novelty.whitening",
        "familiarity.centres": "novelty.centres",
    }
    return {renamed.get(key, key): tensor for key, tensor in tensors.items()}
