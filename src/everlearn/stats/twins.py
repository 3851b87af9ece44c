"""Finding near twins, such as pictures of one object, among samples that name no subject.

Two samples are twins if they are far closer to each other than to their k-th neighbours. No fixed
distance would do: one that links the exposures of a tile also links all the handwritten ones.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from torch import Tensor

# For small and for large groups: k, and the most that twins' squared distance may be of the k-th
# neighbour's. Chosen on training rows whose subjects are known.
_SCALES = ((12, 0.7), (60, 0.15))
_FEWEST_GROUPS = 3  # a larger share of a class is a kind of sample, and no single subject
_CHANCE_TWINS, _CLEARLY = 1.0, 1.2
_LEAST_DENSITY = 0.25
_MOST_APART = 0.4  # of the mean squared distance between any two; one style of a class is further
_FEWEST_COMPARED, _MOST_COMPARED = 6, 4096


class _Neighbours(NamedTuple):
    rows: Tensor
    """(n,)"""
    nearest: Tensor
    """(n, some) the rows of each one's nearest, in order."""
    squares: Tensor
    """(n, some) their squared distances."""
    dimensions: float


def twin_groups(points: Tensor, classes: Tensor, linked: NDArray[np.int64]) -> NDArray[np.int64]:
    """(n,) for each row, the first row of its group. Twins have one class.

    `linked` gives each row one that is known to share its group, which may be itself.
    """
    count = len(points)
    pools = (part for own in classes.unique() for part in _parts(points, classes == own))
    found = [_neighbours(points, pool) for pool in pools if len(pool) >= _FEWEST_COMPARED]
    furthest = _MOST_APART * 2 * float(points.var(0, correction=0).sum())
    links = (_links(found, count, *scale, furthest) for scale in _SCALES)
    groups = _components(np.hstack([[np.arange(count), linked], *links]), count)
    return np.unique(groups, return_index=True)[1][groups]


def _components(links: NDArray[np.int64], count: int) -> NDArray[np.int64]:
    graph = coo_array((np.ones(links.shape[1]), tuple(links)), shape=(count, count))
    return connected_components(graph, directed=False)[1]


def _parts(points: Tensor, chosen: Tensor) -> Iterator[Tensor]:
    """Halves the chosen rows along a long axis until each part can be compared within itself."""
    rows = chosen.nonzero()[:, 0]
    if len(rows) <= _MOST_COMPARED:
        yield rows
        return
    centred = points[rows] - points[rows].mean(0)
    order = (centred @ (centred.T @ (centred @ centred[0]))).argsort(stable=True)
    for half in rows[order].chunk(2):
        yield from _parts(points, torch.zeros_like(chosen).index_fill_(0, half, True))


def _neighbours(points: Tensor, rows: Tensor) -> _Neighbours:
    centred = points[rows] - points[rows].mean(0)
    products = centred @ centred.T
    lengths = products.diagonal()
    squares = (lengths[:, None] + lengths - 2 * products).clamp_(min=0).fill_diagonal_(math.inf)
    nearest = squares.topk(min(_SCALES[-1][0], len(rows) - 1), largest=False)
    participation_ratio = lengths.sum().square() / products.square().sum().clamp(min=1e-30)
    dimensions = max(float(participation_ratio), 1)
    return _Neighbours(rows, rows[nearest.indices], nearest.values, dimensions)


def _links(
    pools: list[_Neighbours], count: int, most: int, closeness: float, furthest: float
) -> NDArray[np.int64]:
    """(2, links) or none, unless there are clearly more than an even scatter would have."""
    reach, links, by_chance = torch.zeros(count), [torch.zeros(2, 0, dtype=torch.long)], 0.0
    for rows, nearest, squares, dimensions in pools:
        k, power = min(most, len(rows) // _FEWEST_GROUPS), dimensions / 2
        reach[rows] = squares[:, k - 1]
        # In an even scatter, the number of neighbours grows as the squared distance to this power.
        share = min(closeness, (_CHANCE_TWINS / k) ** (1 / power))
        limits = share * reach[nearest[:, :k]].minimum(reach[rows, None])
        row, rank = (squares[:, :k] < limits.clamp(max=furthest)).nonzero().T
        links.append(torch.stack([rows[row], nearest[row, rank]]))
        by_chance += len(rows) * k * share**power
    found = torch.cat(links, dim=1).numpy()
    # Samples along a line link into a long chain, in which few are close to each other.
    groups = _components(found, count)
    sizes, own_links = (
        np.bincount(groups),
        np.bincount(groups[found[0]], minlength=groups.max() + 1),
    )
    is_a_chain = (sizes > most) & (own_links < _LEAST_DENSITY * sizes * (sizes - 1))
    found = found[:, ~is_a_chain[groups[found[0]]]]
    is_clear = found.shape[1] > _CLEARLY * by_chance + 2 * math.sqrt(by_chance)
    return found if is_clear else found[:, :0]
