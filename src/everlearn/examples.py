"""A source read to its end, with all the work done that no training can change."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from everlearn.cache import TensorCache
from everlearn.data.checks import read_each, settle
from everlearn.data.sample import Problem, Source, Target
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

    def subset(self, rows: Sequence[int]) -> "Examples":
        chosen = torch.tensor(rows)
        return replace(
            self,
            fetch=lambda positions: self.fetch(chosen[positions]),
            targets=[self.targets[row] for row in rows],
            difficulties=[self.difficulties[row] for row in rows],
        )


@contextmanager
def prepare(
    source: Source, encoder: Encoder, skip_bad: bool, progress: Progress
) -> Iterator[Examples]:
    """Every input is decoded and checked before any slow encoding starts."""
    targets: list[Target] = []
    difficulties: list[float] = []
    problems: list[Problem] = []
    with closing(TensorCache()) as decoded, closing(TensorCache()) as encoded:
        for done, outcome in enumerate(read_each(source, encoder.reader.read), 1):
            if isinstance(outcome, Problem):
                problems.append(outcome)
            else:
                sample, tensor = outcome
                assert sample.target is not None
                decoded.append(tensor)
                targets.append(sample.target)
                difficulties.append(sample.difficulty or 1.0)
            progress("Reading", done, source.count)
        settle(source, problems, len(decoded), skip_bad)
        if encoder.options.augment:
            yield Examples(decoded.take, targets, difficulties, len(problems))
            return
        for rows in in_order(len(decoded), encoder, "Encoding", progress):
            for stem in encoder.prepare(decoded.take(rows)):
                encoded.append(stem)
        decoded.close()
        yield Examples(encoded.take, targets, difficulties, len(problems))


def in_order(count: int, encoder: Encoder, activity: str, progress: Progress) -> Iterator[Tensor]:
    progress(activity, 0, count)
    for rows in torch.arange(count).split(encoder.reader.batch_size):
        yield rows
        progress(activity, int(rows[-1]) + 1, count)
