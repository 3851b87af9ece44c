"""Identifying pretrained weights by their values, whatever their file or their keys are called."""

import hashlib
from collections import Counter
from collections.abc import Iterable

from torch import nn


def names_by_content(backbone: nn.Module) -> dict[str, str]:
    """From each floating-point tensor's key to a name made of its hash."""
    seen: Counter[str] = Counter()
    names = {}
    for name, tensor in backbone.state_dict().items():
        if tensor.is_floating_point():
            digest = hashlib.sha256(tensor.contiguous().numpy().tobytes()).hexdigest()[:16]
            names[name] = f"{digest}-{seen[digest]}"
            seen[digest] += 1
    return names


def fingerprint_of(names: Iterable[str]) -> str | None:
    """None for an encoder with no pretrained weights."""
    joined = " ".join(sorted(names))
    return hashlib.sha256(joined.encode()).hexdigest() if joined else None
