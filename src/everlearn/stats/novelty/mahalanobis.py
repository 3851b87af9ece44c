"""Out-of-distribution detection, by the Mahalanobis distance from the nearest class mean."""

from collections.abc import Sequence
from statistics import median

import torch
from scipy.special import chdtri
from torch import Tensor

from everlearn.stats.moments import Moments, joined
from everlearn.stats.sufficient import SufficientStatistics
from everlearn.store.tensors import Stored, buffer

_MOST_COLUMNS = 512
# Added to each standardised variance, or a direction that never varied would count without bound.
_SHRINKAGE = 0.1
_FALSE_ALARMS = 0.001
# In many dimensions a Gaussian's distances are nearly all equal, and real ones are not.
_LEAST_MARGIN = 2.5


def watched_columns(width: int) -> Tensor:
    return torch.linspace(0, width - 1, min(width, _MOST_COLUMNS)).round().long()


class Novelty(Stored):
    columns: Tensor = buffer("columns", 0)
    origin: Tensor = buffer("origin", 0)
    whitening: Tensor = buffer("whitening", 0)
    """Scaled so that the limit lies at a distance of one."""
    centres: Tensor = buffer("centres", 0)

    def fit(self, statistics: SufficientStatistics, width: int) -> None:
        """The features are the first `width` columns of the statistics."""
        columns = watched_columns(width)
        means, scatter = statistics.means[:, columns], statistics.scatter[columns][:, columns]
        self.fit_on(SufficientStatistics(statistics.counts, means, scatter), columns)

    def fit_on(
        self,
        statistics: SufficientStatistics,
        columns: Tensor,
        folds: Sequence[Moments] = (),
        excess: float = 0.0,
    ) -> None:
        """From the statistics of these columns of the features alone, and of any folds of them.

        New samples are known to lie further out than the statistics foresee by the share `excess`.
        """
        (whitening, shares), origin = _whitening(statistics), statistics.centre
        usual = _foreseen(statistics, shares) * (1 + excess)
        if len(folds) > 2:  # which near twins cannot fool
            usual = max(usual, held_out_distance(folds))
        chi_square_dof = max(
            float(shares.sum().square() / shares.square().sum().clamp(min=1e-12)), 1.0
        )
        limit = usual * max(chdtri(chi_square_dof, _FALSE_ALARMS) / chi_square_dof, _LEAST_MARGIN)
        whitening = whitening / limit**0.5
        centres = (statistics.means - origin) @ whitening
        device = self.origin.device
        self.columns, self.origin = columns.to(device), origin.float().to(device)
        self.whitening, self.centres = whitening.float().to(device), centres.float().to(device)

    def forward(self, features: Tensor) -> Tensor:
        """From features (n, width) to (n,), above one for an unfamiliar input."""
        if not len(self.centres):
            return features.new_zeros(features.shape[0])
        places = (features[:, self.columns] - self.origin) @ self.whitening
        gaps = self.centres.square().sum(1) - 2 * places @ self.centres.T
        return places.square().sum(1) + gaps.amin(1)


def _whitening(statistics: SufficientStatistics) -> tuple[Tensor, Tensor]:
    """(width, width), and the variance (width,) that it leaves the samples along each axis."""
    scale, residual_dof = (
        statistics.inverse_norms,
        max(statistics.count - len(statistics.counts), 1),
    )
    covariance = scale[:, None] * statistics.scatter * scale * statistics.count / residual_dof
    variances, axes = torch.linalg.eigh(covariance)
    # A few samples say little about the directions that they do not span.
    shrunk = variances.clamp(min=0) + _SHRINKAGE + 1 / residual_dof
    return scale[:, None] * axes * (statistics.count / shrunk).sqrt(), variances.clamp(
        min=0
    ) / shrunk


def foreseen_distance(statistics: SufficientStatistics) -> float:
    """The mean squared distance of a new sample, if all are independent."""
    return _foreseen(statistics, _whitening(statistics)[1])


def _foreseen(statistics: SufficientStatistics, shares: Tensor) -> float:
    """A new sample lies further out than those that were fitted, as in leave-one-out."""
    fitted, residual_dof = float(shares.sum()), max(statistics.count - len(statistics.counts), 1)
    return max(fitted / max(1 - fitted / residual_dof, 1e-3), 1.0)


def held_out_distance(folds: Sequence[Moments]) -> float:
    """The median, over the folds, of each one's mean squared distance from the others' classes."""
    distances = []
    for fold in folds:
        others = joined([other for other in folds if other is not fold])
        whitening = _whitening(others.summed())[0]
        between = torch.cdist(fold.means @ whitening, others.means @ whitening).square().amin(1)
        within = (whitening * fold.scatter_times(whitening)).sum()
        distances.append(float(within + fold.counts @ between) / fold.count)
    return median(distances)
