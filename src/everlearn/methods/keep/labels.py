"""Regularised linear discriminant analysis (LDA), calibrated on held-out folds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from everlearn.methods.keep.calibration import Calibrated, Discriminant, calibrate
from everlearn.methods.keep.draws import PolynomialSpread, Spread
from everlearn.methods.keep.expansion import Expansion
from everlearn.methods.keep.fitting import Fit, Fitter, LinearModel
from everlearn.methods.keep.penalties import (
    STRONGEST,
    Targets,
    maximise_evidence,
    others,
    starting_penalties,
)
from everlearn.methods.keep.ridge import Design
from everlearn.stats.moments import Moments

# Where nothing is held out: real features have heavier tails than the Gaussians that the logits
# assume. Chosen on held-out training rows. Saved models' confidences depend on it.
LOGIT_SCALE = 0.4
# Where no subject can be held out, the log-odds that a class's own mean is given.
_LOG_ODDS_OF_A_PROTOTYPE = 4.0
# The factor and the nats by which a curved border must beat a straight one.
_CLEARLY, _BY_CHANCE = 1.1, 2.0


@dataclass(frozen=True)
class LabelFitter(Fitter):
    equal_priors: bool
    expansion: Expansion
    chance_errors: ClassVar[float] = 3.0

    def fit(self, folds: Sequence[Moments], subjects: float) -> Fit:
        design, classes = self.design(folds), max(int(fold.classes.max()) for fold in folds) + 1
        counts = torch.stack([fold.classes.bincount(fold.counts, classes) for fold in folds])
        sums = design.sums.new_zeros(len(folds), classes, len(design.centre))
        for total, fold in zip(sums, design.folds, strict=True):
            total[fold.classes] = fold.counts[:, None] * fold.means * design.scale
        # The penalties are those that suit a regression on the classes' indicators, each scaled to
        # the same sum of squares.
        sizes, everything = counts.sum(0), range(len(folds))
        targets = Targets(sums.mT / sizes.sqrt(), counts / sizes.sqrt(), (counts / sizes).sum(1))
        commonest = torch.zeros_like(sizes).index_fill(0, sizes.argmax(), 1)
        guess = LinearModel(design.centre, torch.zeros_like(sums[0].T), commonest)

        tested = [design.folds[i] for i in design.tested]
        prior_change = -sizes.log() * self.equal_priors

        def discriminant(chosen: Sequence[int], penalties: Tensor) -> Discriminant:
            present = counts[[*chosen]].sum(0)
            means = sums[[*chosen]].sum(0) / present.clamp(min=1)[:, None]
            return Discriminant.of(
                design.solver(chosen, penalties), present, means, design.mean(chosen)
            )

        def calibrated(penalties: Tensor, spread: Spread) -> Calibrated:
            partial = [discriminant(others(design, i), penalties) for i in design.tested]
            whole = discriminant(everything, penalties)
            return calibrate(whole, partial, tested, design.scale, subjects, spread)

        is_in_two_folds = (counts > 0).sum(0) > 1
        if classes > 1 and counts[design.tested][:, is_in_two_folds].any():
            penalties, _, helps = self.penalties(design, targets, subjects)
            if self.expansion.terms == self.expansion.width:
                best = calibrated(penalties, Spread())
            else:
                # A regression on indicators likes powers even where a straight border is right.
                spread = PolynomialSpread(self.expansion, folds, design.scale)
                is_linear = penalties.new_tensor(design.parts).cumsum(0) <= self.expansion.width
                straight = calibrated(penalties.where(is_linear, STRONGEST), spread)
                curved = calibrated(penalties, spread)
                best = curved if curved.loss * _CLEARLY + _BY_CHANCE < straight.loss else straight
            model, *rest = (
                LinearModel.on(design, w, bias + prior_change) for w, bias in best.models
            )
            without = {fold.fold: each for fold, each in zip(tested, rest, strict=True)}
            return Fit(model, guess, without, more_data_helps=helps)
        if self.held_out and sizes.max() == 1:
            return Fit(self._nearest_prototype(design, sums.sum(0)), guess, {})
        evidence = maximise_evidence(design, targets)
        # Near twins make the evidence ask for no penalty at all, and no fold contradicts it.
        floor = self.held_out * starting_penalties(design, self.layout.shares)
        lda = discriminant(everything, evidence.penalties.maximum(floor))
        # Classes look further apart in the samples that were fitted than they will in new ones.
        shrinking = (
            evidence.fitted_squares / evidence.held_out_squares
            if evidence.held_out_squares > 0
            else 1.0
        )
        if not self.held_out:
            return Fit(
                LinearModel.on(design, shrinking * lda.weights, shrinking * lda.self_terms),
                guess,
                {},
            )
        weights, bias = (LOGIT_SCALE * shrinking * each for each in (lda.weights, lda.self_terms))
        # It is no surer than with one sample of each class.
        scale = min(_scale_for_prototypes(sums.sum(0) / sizes[:, None] @ weights + bias), 1)
        bias = bias + sizes.log() + prior_change
        return Fit(LinearModel.on(design, scale * weights, scale * bias), guess, {})

    def errors(self, outputs: Moments) -> Tensor:
        """A class's leads over its rivals are taken to be independent."""
        covariance, own = outputs.densified().scatter / outputs.count, outputs.classes[:, None]
        variances = covariance.diagonal()
        spreads = (variances[own] + variances - 2 * covariance[own[:, 0]]).clamp(min=1e-30).sqrt()
        chances = torch.special.ndtr((outputs.means.gather(1, own) - outputs.means) / spreads)
        return 1 - chances.scatter(1, own, 1.0).prod(1)

    def training_fit(self, outputs: Moments) -> float:
        return 1 - float(outputs.counts @ self.errors(outputs)) / outputs.count

    def sensitivities(self, fit: Fit) -> Tensor:
        return fit.model.weights.std(1, correction=0)

    def _nearest_prototype(self, design: Design, prototypes: Tensor) -> LinearModel:
        """By distance in the main part, or else the first: nothing tells what to make of more."""
        prototypes = prototypes * (design.part_of == (self.layout.main or 0))
        bias = -prototypes.square().sum(1) / 2
        scale = _scale_for_prototypes(prototypes @ prototypes.T + bias)
        return LinearModel.on(design, scale * prototypes.T, scale * bias)


def _scale_for_prototypes(logits: Tensor) -> float:
    """From each class's logits at its own mean, (classes, classes)."""
    rivals = max(len(logits) - 1, 1)
    mean_lead = float((logits.diagonal()[:, None] - logits).sum()) / rivals / len(logits)
    return (_LOG_ODDS_OF_A_PROTOTYPE + math.log(rivals)) / max(mean_lead, 1e-100)
