"""A source read to its end, with all the work done that no training can change."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from everlearn.cache import TensorCache
from everlearn.data import limits
from everlearn.data.checks import settle
from everlearn.data.sample import Problem, Sample, Source, Target
from everlearn.encoders.encoder import Encoder
from everlearn.progress import Progress

Fetch = Callable[[Tensor], Tensor]
"""Gives the inputs in these rows, as `Encoder.prepare` left them."""


@dataclass(frozen=True)
class Examples:
    fetch: Fetch
    targets: Sequence[Target]
    difficulties: Sequence[float]
    skipped: int = 0
    digest: str | None = None
    """Of the decoded inputs and their targets, in any order."""

    def subset(self, rows: Sequence[int]) -> "Examples":
        chosen = torch.tensor(rows)
        return replace(
            self,
            fetch=lambda positions: self.fetch(chosen[positions]),
            targets=[self.targets[row] for row in rows],
            difficulties=[self.difficulties[row] for row in rows],
        )


@dataclass(frozen=True)
class Read:
    tensor: Tensor
    target: Target
    difficulty: float
    digest: int


def read_of(outcome: tuple[Sample, Tensor] | Problem) -> Read | Problem:
    if isinstance(outcome, Problem):
        return outcome
    sample, tensor = outcome
    assert sample.target is not None
    digest = hashlib.sha256(tensor.numpy().tobytes() + ascii(sample.target).encode()).digest()
    return Read(tensor, sample.target, sample.difficulty or 1.0, int.from_bytes(digest))


@contextmanager
def gathered(
    source: Source, outcomes: Iterable[Read | Problem], skip_bad: bool, progress: Progress
) -> Iterator[Examples]:
    """Holds what was read on disk, or refuses the source with all its faults."""
    targets: list[Target] = []
    difficulties: list[float] = []
    problems: list[Problem] = []
    labels: set[str] = set()
    digests = 0
    with closing(TensorCache()) as cache:
        for done, outcome in enumerate(outcomes, 1):
            if isinstance(outcome, Problem):
                problems.append(outcome)
            else:
                cache.append(outcome.tensor)
                targets.append(outcome.target)
                difficulties.append(outcome.difficulty)
                digests += outcome.digest
                if isinstance(outcome.target, str):
                    labels.add(outcome.target)
                    limits.CLASSES.check(len(labels), source.origin)
            progress("Reading", done, source.count)
        settle(source, problems, len(cache), skip_bad)
        yield Examples(cache.take, targets, difficulties, len(problems), f"{digests % 2**64:016x}")


@contextmanager
def encoded(decoded: Examples, encoder: Encoder, progress: Progress) -> Iterator[Examples]:
    if encoder.options.augment or not encoder.split:
        yield decoded
        return
    with closing(TensorCache()) as cache:
        for rows in in_order(len(decoded.targets), encoder.batch_size, "Encoding", progress):
            for stem in encoder.prepare(decoded.fetch(rows)).cpu():
                cache.append(stem)
        yield replace(decoded, fetch=cache.take)


def in_order(count: int, at_once: int, activity: str, progress: Progress) -> Iterator[Tensor]:
    progress(activity, 0, count)
    for rows in torch.arange(count).split(at_once):
        yield rows
        progress(activity, int(rows[-1]) + 1, count)
