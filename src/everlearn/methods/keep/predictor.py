"""All that `keep` needs in order to answer: a linear model, and the limits of what is familiar."""

import torch
from torch import Tensor

from everlearn.methods.keep.layout import Layout
from everlearn.stats.novelty.angular import AngularNovelty
from everlearn.stats.novelty.mahalanobis import Novelty
from everlearn.stats.novelty.per_feature import PerFeatureNovelty
from everlearn.store.tensors import Stored, buffer, stored


class Predictor(Stored):
    origin: Tensor = buffer("origin", 0, dtype=torch.float64)
    """(features,) their mean. It is as wide as the leading features that were fitted."""
    weights: Tensor = buffer("weights", 0, dtype=torch.float64)
    """(terms, outputs) for a score each, or for a logit per class."""
    bias: Tensor = buffer("bias", 0, dtype=torch.float64)
    penalties: Tensor = buffer("penalties", 0, dtype=torch.float64)
    """(targets, blocks) each relative to the block's total variance."""
    angular: AngularNovelty = stored("angular")
    mahalanobis: Novelty = stored("mahalanobis")
    per_feature: PerFeatureNovelty = stored("per_feature")

    def __init__(self) -> None:
        super().__init__()
        self.angular, self.mahalanobis = AngularNovelty(), Novelty()
        self.per_feature = PerFeatureNovelty()

    def outputs(self, features: Tensor, layout: Layout) -> Tensor:
        fitted = features[:, : len(self.origin)].cpu().double()
        return layout.expansion(fitted, self.origin) @ self.weights + self.bias

    def novelty(self, features: Tensor, layout: Layout) -> Tensor:
        """(n,) above one for an unfamiliar input."""
        if layout.main:
            return self.angular(features[:, layout.main].cpu().double()).float()
        plain = features[:, : layout.plain_width].cpu().double()
        origin, gaps = self.origin[: layout.plain_width], plain.isnan()
        filled = torch.where(gaps, origin, plain)
        distance = self.mahalanobis(filled.float().to(self.mahalanobis.origin.device)).cpu()
        if not len(self.per_feature.limits):
            return distance
        return distance.maximum(self.per_feature(filled - origin, gaps).float())
