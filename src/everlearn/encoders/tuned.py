"""The folder that `tune` writes: a pretrained network's name, and the tensors that changed."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import safetensors.torch
import torch
from pydantic import BaseModel
from torch import Tensor, nn

from everlearn.encoders.backbone import Backbone
from everlearn.encoders.fingerprint import fingerprint_of, names_by_content
from everlearn.errors import EverlearnError, reason
from everlearn.store.access import prepare_new
from everlearn.store.journal import write_file

DESCRIPTION, _TENSORS, _KEYS = "tuned.json", "tuned.safetensors", "tuned_on"


class Tuning(BaseModel):
    format: Literal[1] = 1
    base: str
    salt: str = ""
    """Of the hashes by which it knows the samples and subjects that tuned it."""
    base_fingerprint: str | None
    revision: str | None = None
    reading: dict[str, Any]
    """The options that its pictures were read with, by which they are known again."""
    outcome: dict[str, Any] = {}


def write_tuned(folder: Path, tuning: Tuning, weights: dict[str, Tensor], keys: set[int]) -> None:
    """`weights` are named by their original values. The description is written last."""
    tensors = {name: weight.detach().cpu().contiguous() for name, weight in weights.items()}
    tensors[_KEYS] = torch.tensor(sorted(keys))
    try:
        prepare_new(folder)
        write_file(folder / _TENSORS, safetensors.torch.save(tensors))
        write_file(folder / DESCRIPTION, tuning.model_dump_json(indent=2).encode())
    except OSError as error:
        raise EverlearnError(f"{folder} cannot be written: {reason(error)}.") from error


def read_tuning(folder: Path) -> Tuning:
    return Tuning.model_validate_json((folder / DESCRIPTION).read_bytes())


@torch.no_grad()
def with_tuned_weights(base: Backbone, folder: Path, tuning: Tuning) -> Backbone:
    stages, tensors = nn.ModuleList(base.stages), safetensors.torch.load_file(folder / _TENSORS)
    names = names_by_content(stages)
    if fingerprint_of(names.values()) != tuning.base_fingerprint:
        raise EverlearnError(
            f'{folder} was tuned from other weights than "{tuning.base}" has here.'
        )
    for name, weight in stages.named_parameters():
        weight.copy_(tensors.get(names[name], weight))
    tuned_on = {**base.tuned_on}
    tuned_on[tuning.salt] = tuned_on.get(tuning.salt, frozenset()).union(tensors[_KEYS].tolist())
    return replace(base, fixed_options=tuning.reading, tuned_on=tuned_on)
