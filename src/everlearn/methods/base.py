"""The interface of every method, and the protocol of those whose statistics add."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol, runtime_checkable

import torch
from torch import Tensor

from everlearn.checks.cells import Spread
from everlearn.encoders.encoder import Encoder
from everlearn.encoders.neck import Standardise
from everlearn.methods.keep.layout import Layout
from everlearn.methods.keep.memory.ledger import Addition, Ledger
from everlearn.stats.novelty.mahalanobis import Novelty
from everlearn.store.tensors import Stored, key_of, stored
from everlearn.tasks.base import Task
from everlearn.tasks.verdicts import Estimate


class Learnt(NamedTuple):
    """What a method reports once it has changed."""

    task: Task
    fits: Sequence[float | None] = ()
    """For each lesson so far, the accuracy or error on its own samples, where that can be told."""
    estimates: Sequence[Estimate | None] = ()
    """For each score, or for the labels."""
    unseen: Tensor | None = None
    """The outputs for the lesson in hand, each from a model that has not seen its subject."""


class BaseMethod(Stored, ABC):
    """Whatever must outlast a lesson is a parameter or a buffer, and may grow.

    `inputs` are always the output of the encoder's stem. Predicting must change nothing.
    """

    is_prompted: ClassVar[bool] = False
    """Whether it needs the tokens before the encoder's first block as its inputs."""
    step_losses: Sequence[float] = ()
    """Of the last lesson that this process taught."""
    encoder: Encoder = stored("encoder")
    novelty: Novelty = stored("novelty")

    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.encoder, self.novelty = encoder, Novelty()

    def extract_features(self, inputs: Tensor) -> Tensor:
        """The features (n, width) that its predictions rest on."""
        return self.encoder(inputs)

    @abstractmethod
    def predict_from_features(self, features: Tensor) -> Tensor:
        """Outputs: scores (n,), or class probabilities (n, classes)."""

    def predict_from_inputs(self, inputs: Tensor, features: Tensor) -> Tensor:
        """The outputs again, for a method that needs more than the features to give them."""
        return self.predict_from_features(features)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.predict_from_inputs(inputs, self.extract_features(inputs))

    def predict(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Calibrated outputs, and a novelty (n,) that passes 1 for out-of-distribution inputs."""
        features = self.extract_features(inputs)
        return self.predict_from_inputs(inputs, features), self.novelty_of(features)

    def novelty_of(self, features: Tensor) -> Tensor:
        return self.novelty(features)

    def column_spread(self, count: int) -> Spread | None:
        """Of a table's features, if it knows: in the `count` rows of its ledger or first lesson."""
        units = next((part for part in self.modules() if isinstance(part, Standardise)), None)
        if units is None or len(self.encoder.backbone):
            return None
        deviations = units.scale.masked_fill(units.constant, 0)
        return Spread(units.centre.cpu().double().numpy(), deviations.cpu().double().numpy(), count)

    def remembered(self) -> dict[str, int]:
        """Counts of what is stored beside the weights, named for users."""
        return {}

    def state(self) -> dict[str, Tensor]:
        """The live tensors by their saved keys: all but the pretrained weights that stay frozen."""
        paths = self.state_dict(keep_vars=True).items()
        own = {key_of(self, path): each for path, each in paths if not is_pretrained(path)}
        tuned = self.encoder.tuned_weights()
        return own | {f"encoder.tuned.{name}": weight for name, weight in tuned.items()}

    @torch.no_grad()
    def restore(self, saved: Mapping[str, Tensor]) -> None:
        self.zero_grad()
        for name, tensor in self.state().items():
            tensor.data = saved[name].to(tensor.device, copy=True)

    def place(self, device: torch.device) -> None:
        """Statistics in float64 stay on the CPU, as Apple's GPUs have no such type."""
        for tensor in (*self.parameters(), *self.buffers()):
            if tensor.dtype != torch.float64:
                tensor.data = tensor.data.to(device)


@runtime_checkable
class Additive(Protocol):
    """A method that is a function of a ledger of fixed features, and of nothing else.

    Every edit is then a change to the ledger, and any machine can encode a lesson.
    """

    options: Any
    layout: Layout
    hides_rows: bool
    """Whether its ledger must be sums that give no row back."""

    def has_room_for(self, ledger: Ledger, count: int) -> bool:
        """Whether so many more samples would be stored singly."""

    def remember(self, ledger: Ledger, addition: Addition, task: Task) -> tuple[Ledger, Learnt]:
        """Adds a lesson, and fits the result. `task` already has its classes or scores."""

    def refit(self, ledger: Ledger, task: Task) -> tuple[Ledger, Learnt]:
        """Replaces all that it knows by what follows from the ledger."""


def is_pretrained(path: str) -> bool:
    return path.startswith("encoder.backbone.")
