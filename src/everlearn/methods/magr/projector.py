"""The manifold projector, which learns where the encoder has moved old features to."""

from torch import Tensor, nn

from everlearn.store.tensors import Stored, stored

_HIDDEN = 256


class Projector(Stored):
    """P(h) = h + p(h), or p(h) alone without the residual, on features h of shape (n, width)."""

    first: nn.Linear = stored("first")
    second: nn.Linear = stored("second")

    def __init__(self, width: int, residual: bool = True, output_relu: bool = False) -> None:
        super().__init__()
        self.first, self.second = nn.Linear(width, _HIDDEN), nn.Linear(_HIDDEN, width)
        self.residual, self.output_relu = residual, output_relu
        self.reset()

    def reset(self) -> None:
        device = self.first.weight.device
        for layer in (self.first, self.second):
            layer.cpu().reset_parameters()  # only the CPU's generator is seeded
        if self.residual:
            # Start as the identity; behind a ReLU, exact zeros would block every gradient.
            for weight in self.second.parameters():
                nn.init.normal_(weight, std=1e-4 if self.output_relu else 0.0)
        self.to(device)

    def forward(self, features: Tensor) -> Tensor:
        change = self.second(self.first(features).relu())
        change = change.relu() if self.output_relu else change
        return features + change if self.residual else change
