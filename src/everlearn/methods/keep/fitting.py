"""From sufficient statistics to a linear model. They decide all, so order does not matter."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import torch
from torch import Tensor

from everlearn.encoders.encoder import Encoder
from everlearn.methods.keep.penalties import (
    Targets,
    held_out_error,
    minimise_held_out_error,
    starting_penalties,
)
from everlearn.methods.keep.ridge import Design
from everlearn.stats.moments import Moments

_NOTICEABLE_GAIN = 0.02
# Before any data, these parts are expected to tell so much more than another, and a polynomial's
# part so much less than the one before. Chosen on held-out training rows.
_MAIN_SHARE, _KERNEL_SHARE, _SHARE_BESIDE_KERNELS, _FADING = 4.0, 2.0, 0.2, 0.25


@dataclass(frozen=True)
class LinearModel:
    """Outputs are (features - centre) @ weights + bias: the scores, or a logit per class."""

    centre: Tensor
    weights: Tensor
    bias: Tensor

    @classmethod
    def on(cls, design: Design, weights: Tensor, bias: Tensor) -> "LinearModel":
        """From weights for the design's standardised features."""
        return cls(design.centre, design.scale[:, None] * weights, bias)

    def outputs(self, group: Moments) -> Moments:
        """The statistics of the outputs, followed by any scores."""
        width = len(self.weights)
        offset = torch.cat(
            [self.bias - self.centre @ self.weights, torch.zeros(group.columns - width)]
        )
        return group.mapped(
            lambda rows: torch.cat([rows[:, :width] @ self.weights, rows[:, width:]], 1), offset
        )


@dataclass(frozen=True)
class Fit:
    model: LinearModel
    guess: LinearModel
    """What can be said without looking at the input."""
    without: Mapping[int, LinearModel]
    """For each fold, the model of all the others. Empty where nothing could be held out."""
    mean_square: float = 0.0
    """The squared error to expect of a new sample's score."""
    more_data_helps: bool | None = None

    def reordered(self, outputs: Sequence[int]) -> "Fit":
        def picked(model: LinearModel) -> LinearModel:
            return replace(model, weights=model.weights[:, [*outputs]], bias=model.bias[[*outputs]])

        without = {fold: picked(model) for fold, model in self.without.items()}
        return replace(self, model=picked(self.model), guess=picked(self.guess), without=without)


@dataclass(frozen=True)
class Layout:
    """What is known of the features before any data."""

    parts: Sequence[int]
    shares: Sequence[float]
    """How much each part is expected to explain, as a multiple of the noise."""
    families: Sequence[int]
    """Parts with the same number here are expected to need much the same penalty."""
    main: int | None
    """For pictures, the part that is the encoder's own feature."""


def layout_of(encoder: Encoder, main: int | None, polynomials: Sequence[int]) -> Layout:
    """`polynomials` has the widths of the parts that follow the encoder's."""
    count, kernels = len(encoder.parts), encoder.kernel_parts
    shares = [_MAIN_SHARE if part == main else 1.0 for part in range(count)]
    if kernels:
        shares = [_SHARE_BESIDE_KERNELS] * (count - kernels) + [_KERNEL_SHARE] * kernels
    shares += [_FADING**number for number in range(1, len(polynomials) + 1)]
    families = [max(part, count - kernels - 1 if kernels else 0) for part in range(len(shares))]
    if main is not None and encoder.reader.kind == "video":  # maps, the feature, and its changes
        families = [(part >= main) + (part > main) for part in range(count)]
    return Layout([*encoder.parts, *polynomials], shares, families, main)


@dataclass(frozen=True)
class Fitter(ABC):
    layout: Layout
    held_out: bool
    chance_errors: ClassVar[float] = 1e-100
    """A sum of errors so small that a ratio of two of them would be mostly chance."""

    @abstractmethod
    def fit(self, folds: Sequence[Moments], subjects: float) -> Fit: ...

    @abstractmethod
    def errors(self, outputs: Moments) -> Tensor:
        """(cells,) the mean absolute error, or the share of wrong labels, if they are Gaussian."""

    @abstractmethod
    def training_fit(self, outputs: Moments) -> float:
        """The root mean squared error, or an estimate of the accuracy."""

    @abstractmethod
    def sensitivities(self, fit: Fit) -> Tensor:
        """(terms,) how far a unit of each moves the outputs, in units of their usual doubt."""

    def design(self, folds: Sequence[Moments]) -> Design:
        return Design(folds, self.layout.parts, self.layout.main is not None)

    def penalties(
        self, design: Design, targets: Targets, subjects: float
    ) -> tuple[Tensor, float, bool | None]:
        """Those of least held-out error, that error, and whether half the data gives more."""
        start = starting_penalties(design, self.layout.shares)
        design, turned = design.within_span()
        targets = targets.mapped(turned)
        penalties, error = minimise_held_out_error(
            design, targets, start, self.layout.families, subjects
        )
        if (others := len(design.folds) - 1) < 2:
            return penalties, error, None
        with_half = held_out_error(design, targets, penalties, others // 2)[0]
        return penalties, error, bool(with_half > (1 + _NOTICEABLE_GAIN) * error)
