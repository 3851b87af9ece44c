"""How sure the gap between two methods is: a paired bootstrap over the test subjects."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from everlearn.bench.collection import Collection

Numbers = NDArray[Any]
Answers = Mapping[str, Mapping[int, Mapping[int, float | str]]]
"""The scores or labels given in one scenario, by method, by seed and then by row."""
Pair = tuple[Mapping[int, Any], Mapping[int, Any]]
_DRAWS, _DRAWS_AT_ONCE = 2000, 100


def gaps(data: Collection, methods: Sequence[str], each: Sequence[Answers]) -> list[dict[str, Any]]:
    """Each later method's lead over the first, with its 95% interval.

    The figure is `pooled_accuracy` or `rho_avg`, as a mean over the seeds and over the scenarios
    in `each`. Only seeds with the same test rows are compared.
    """
    found = []
    for name in methods[1:]:
        sides = [(answers[name], answers[methods[0]]) for answers in each]
        seeds = [
            seed
            for seed in each[0][name]
            if all(seed in base and own[seed].keys() == base[seed].keys() for own, base in sides)
        ]
        pairs = [(own[seed], base[seed]) for seed in seeds for own, base in sides]
        if pairs and (gap := _gap(data, pairs, len(seeds))):
            found.append({"method": name, "against": methods[0], **gap})
    return found


def _gap(data: Collection, pairs: Sequence[Pair], seeds: int) -> dict[str, Any] | None:
    """The pairs of one seed stand together. One draw of subjects serves them all."""
    owners = {row: data.samples[row].subject or row for own, _ in pairs for row in sorted(own)}
    places = {owner: place for place, owner in enumerate(dict.fromkeys(owners.values()))}
    figure, runs = _accuracy if data.classes else _spearman, []
    for own, base in pairs:
        columns = ((places[owners[r]], data.samples[r].target, own[r], base[r]) for r in own)
        runs.append([*map(np.array, zip(*columns, strict=True))])

    def leads(counts: Numbers) -> Numbers:
        """(seeds, draws) from how often each subject was drawn, (draws, subjects)."""
        with np.errstate(all="ignore"):  # a draw may have a single score
            each = [
                figure(true, own, counts[:, of]) - figure(true, base, counts[:, of])
                for of, true, own, base in runs
            ]
        return np.reshape(each, (seeds, -1, len(counts))).mean(1)

    random, count = np.random.default_rng(0), len(places)
    blocks = (
        random.multinomial(count, np.full(count, 1 / count), _DRAWS_AT_ONCE)
        for _ in range(_DRAWS // _DRAWS_AT_ONCE)
    )
    by_seed, drawn = leads(np.ones((1, count)))[:, 0], np.hstack([*map(leads, blocks)]).mean(0)
    if count < 2 or np.isnan(drawn).mean() > 0.5:
        return None
    low, high = np.nanquantile(drawn, [0.025, 0.975]).tolist()
    by = "subject" if any(isinstance(owner, str) for owner in places) else "sample"
    return {
        "gap": float(by_seed.mean()),
        "low": low,
        "high": high,
        "by": by,
        "n": count,
        "runs": by_seed.tolist(),
    }


def _accuracy(true: Numbers, said: Numbers, weights: Numbers) -> Numbers:
    return weights @ (true == said) / weights.sum(1)


def _spearman(true: Numbers, said: Numbers, weights: Numbers) -> Numbers:
    """(draws,) as if each row were repeated by its weight, (draws, rows)."""
    a, b = (_centred_ranks(values, weights) for values in (true, said))
    return (weights * a * b).sum(1) / np.sqrt((weights * a * a).sum(1) * (weights * b * b).sum(1))


def _centred_ranks(values: Numbers, weights: Numbers) -> Numbers:
    order = values.argsort()
    up_to = np.pad(weights[:, order].cumsum(1), ((0, 0), (1, 0)))
    below = up_to[:, values[order].searchsorted(values, "left")]
    through = up_to[:, values[order].searchsorted(values, "right")]
    return (below + through - up_to[:, -1:]) / 2
