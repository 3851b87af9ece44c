"""Random weights that are the same for every model, on every machine and in every release.

NumPy guarantees the stream of `RandomState`, and not that of its newer generators.
"""

import numpy as np
import torch
from torch import Tensor, nn


def gaussian(seed: int, inputs: int, outputs: int) -> Tensor:
    """(inputs, outputs), scaled so that an output varies as much as an input does."""
    draws = np.random.RandomState(seed).standard_normal((inputs, outputs))
    return torch.from_numpy(draws / inputs**0.5).float()


def uniform(seed: int, *shape: int) -> Tensor:
    return torch.from_numpy(np.random.RandomState(seed).random_sample(shape)).float()


class Fixed(nn.Module):
    """A module whose constants follow it to a device, but are neither saved nor fingerprinted."""

    def constant(self, name: str, value: Tensor) -> Tensor:
        self.register_buffer(name, value, persistent=False)
        return value


class Sketch(Fixed):
    """A count sketch: inputs are dealt out with random signs, which keeps inner products."""

    def __init__(self, seed: int, inputs: int, most: int) -> None:
        super().__init__()
        self.width = min(inputs, most)
        padded = -(-inputs // self.width) * self.width
        order = torch.from_numpy(np.random.RandomState(seed).permutation(padded))
        self.order = self.constant("order", order % inputs)
        self.signs = self.constant(
            "signs", (uniform(seed + 1, padded) - 0.5).sign() * (order < inputs)
        )

    def forward(self, values: Tensor) -> Tensor:
        return (values[:, self.order] * self.signs).unflatten(1, (-1, self.width)).sum(1)


class RandomFeatures(Fixed):
    """Random rectified units on a feature's direction, so that a class may have several looks."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.width, self.weights = width, self.constant("weights", gaussian(7, inputs, width))

    def forward(self, features: Tensor) -> Tensor:
        return (features @ self.weights).abs() / features.norm(dim=1, keepdim=True).clamp(min=1e-12)
