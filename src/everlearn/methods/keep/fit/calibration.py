"""From a ridge regression on indicators to probabilities that hold for new subjects.

Linear discriminant analysis (LDA) is a linear map of that regression's outputs (Hastie, Buja and
Tibshirani, 1995). It is too sure of itself, and unfair to small classes, so a multinomial logistic
regression with a few parameters is fitted to the held-out outputs.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from everlearn.methods.keep.fit.search import Point, minimise

# Until held-out samples say otherwise, the log-odds that a class's own mean is given.
_LOG_ODDS_OF_A_PROTOTYPE = 4.0
# A calibration on few subjects is itself in doubt. Chosen on held-out training rows.
_SUBJECTS_FOR_HALF_BELIEF = 6
_MIXING, _MOST_TRIALS = 3, 40


class HeldOut(NamedTuple):
    outputs: Tensor
    """(n, classes) the ridge's, less their mean."""
    classes: Tensor
    weights: Tensor


@dataclass(frozen=True)
class Discriminant:
    """LDA's logits are outputs @ to_logits + intercepts, before the priors."""

    to_logits: Tensor
    intercepts: Tensor
    """(classes,) minus half of each class mean's squared Mahalanobis length."""
    prototypes: Tensor
    """(classes, classes) the ridge's centred outputs for each class's mean."""
    priors: Tensor

    @classmethod
    def of(cls, penalised_squares: Tensor, priors: Tensor, count: int) -> "Discriminant":
        """The within-class scatter is the total less that between classes, so Woodbury applies."""
        roots = (priors * count).sqrt()
        unexplained = penalised_squares / roots.outer(roots) + roots.outer(roots) / count
        shares, axes = torch.linalg.eigh(unexplained)
        to_logits = count * (axes / shares.abs().clamp(min=1e-14) @ axes.T) / roots.outer(roots)
        prototypes = (axes * (1 - shares) @ axes.T) * roots / roots[:, None]
        return cls(to_logits, -(prototypes @ to_logits).diagonal() / 2, prototypes, priors)

    def terms(self, outputs: Tensor) -> Tensor:
        """(3, n, classes) LDA's logits, their intercepts alone, and the ridge's outputs."""
        intercepts = self.intercepts.expand_as(outputs)
        terms = torch.stack([outputs @ self.to_logits + intercepts, intercepts, outputs])
        return terms - terms.mean(2, keepdim=True)


def calibrated(
    discriminant: Discriminant, held_out: HeldOut, subjects: float
) -> tuple[Tensor, Tensor]:
    """(classes, classes) and (classes,), which make logits of the ridge's centred outputs.

    The weights of the held-out samples add up to the number of subjects that they stand for.
    """
    classes, log_priors = len(discriminant.priors), discriminant.priors.log()
    if not len(held_out.classes):
        logits = discriminant.terms(discriminant.prototypes)[0]
        lead = float(logits.diagonal().mean()) * classes / max(classes - 1, 1)
        scale = (_LOG_ODDS_OF_A_PROTOTYPE + math.log(max(classes - 1, 1))) / max(lead, 1e-100)
        scale = scale if lead > 1e-9 else 0.0  # the classes' means are all alike
        return scale * discriminant.to_logits, scale * discriminant.intercepts + log_priors
    terms = discriminant.terms(held_out.outputs)
    spreads = terms.square().mean((1, 2)).sqrt()[[0, 0, 2]]
    units = torch.where(spreads > 1e-12, 1 / spreads, 0)
    setting = _most_probable(terms * units[:, None, None], log_priors, held_out)
    lda, intercept, ridge = _mixing(setting) * units
    mixing = lda * discriminant.to_logits + ridge * torch.eye(classes)
    bias = (lda + intercept) * discriminant.intercepts + setting[_MIXING:] + log_priors
    moderation = 1 / (1 + (_SUBJECTS_FOR_HALF_BELIEF / max(subjects - 1, 1)) ** 2)
    return moderation * mixing, moderation * (bias - bias.mean())


def _mixing(setting: Tensor) -> Tensor:
    """(3,) the weight of each term. The first parameter is the log of an inverse temperature."""
    return (1 + setting[0]).exp() * torch.cat([setting.new_ones(1), setting[1:_MIXING]])


def _most_probable(terms: Tensor, log_priors: Tensor, held_out: HeldOut) -> Tensor:
    """The mixing parameters and the classes' offsets, under a standard normal prior."""
    _, classes, weights = held_out
    flat, rows, total = terms.flatten(1), torch.arange(len(classes)), 1 + float(weights.sum())

    def objective(point: Point) -> tuple[float, Point]:
        setting = torch.from_numpy(point)
        mixing = _mixing(setting)
        logits = (mixing @ flat).view_as(terms[0]) + (log_priors + setting[_MIXING:])
        log_chances = logits.log_softmax(1)
        by_logit = log_chances.exp() * weights[:, None]
        by_logit[rows, classes] -= weights
        by_term = flat @ by_logit.flatten()
        gradient = torch.cat([(mixing @ by_term)[None], mixing[0] * by_term[1:], by_logit.sum(0)])
        value = setting @ setting / 2 - weights @ log_chances[rows, classes]
        return float(value) / total, (gradient + setting).numpy() / total

    # Held out, a sample lowers its own class's output. A negative weight would profit from that.
    bounds = [(-10, 10), (-1, 10), (0, 10), *[(-10, 10)] * len(log_priors)]
    return torch.from_numpy(
        minimise(objective, np.zeros(len(bounds)), bounds, _MOST_TRIALS, 1e-7)[0]
    )
