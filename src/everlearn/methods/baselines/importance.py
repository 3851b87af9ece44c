"""How much each weight matters to earlier lessons, which EWC and SI both keep."""

from collections.abc import Iterator, Mapping

import torch
from torch import Tensor, nn


class Importance(nn.Module):
    def __init__(self, weights: Mapping[str, Tensor]) -> None:
        super().__init__()
        for name, weight in weights.items():
            self.register_buffer(name.replace(".", "/"), torch.zeros_like(weight))

    def __iter__(self) -> Iterator[Tensor]:
        return self.buffers()

    @torch.no_grad()
    def anchor(self, weights: Mapping[str, Tensor]) -> None:
        """Hold the weights to their present values. A head's new rows have no importance."""
        self.weights = list(weights.values())
        self.anchors = [weight.clone() for weight in self.weights]
        for (name, known), weight in zip(list(self.named_buffers()), self.weights, strict=True):
            setattr(self, name, torch.cat([known, torch.zeros_like(weight[len(known) :])]))

    @torch.no_grad()
    def pull(self, strength: float) -> None:
        """Adds the gradient of strength * sum(importance * (weight - anchor)^2)."""
        for importance, weight, anchor in zip(self, self.weights, self.anchors, strict=True):
            if weight.grad is not None:
                weight.grad.addcmul_(importance, weight - anchor, value=2 * strength)
