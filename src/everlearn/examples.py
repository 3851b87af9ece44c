"""A source read to its end, with all the work done that no training can change."""

import hashlib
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


@contextmanager
def prepare(
    source: Source, encoder: Encoder, skip_bad: bool, progress: Progress
) -> Iterator[Examples]:
    """Every input is decoded and checked before any slow encoding starts."""
    targets: list[Target] = []
    difficulties: list[float] = []
    problems: list[Problem] = []
    digests = 0
    with closing(TensorCache()) as decoded, closing(TensorCache()) as encoded:
        for done, outcome in enumerate(read_each(source, encoder.reader.read), 1):
            if isinstance(outcome, Problem):
                problems.append(outcome)
            else:
                sample, tensor = outcome
                assert sample.target is not None
                decoded.append(tensor)
                targets.append(sample.target)
                content = tensor.numpy().tobytes() + ascii(sample.target).encode()
                digests += int.from_bytes(hashlib.sha256(content).digest())
                difficulties.append(sample.difficulty or 1.0)
            progress("Reading", done, source.count)
        settle(source, problems, len(decoded), skip_bad)
        examples = Examples(
            decoded.take, targets, difficulties, len(problems), f"{digests % 2**64:016x}"
        )
        if encoder.options.augment:
            yield examples
            return
        for rows in in_order(len(decoded), encoder.reader.batch_size, "Encoding", progress):
            for stem in encoder.prepare(decoded.take(rows)):
                encoded.append(stem)
        decoded.close()
        yield replace(examples, fetch=encoded.take)


def in_order(count: int, at_once: int, activity: str, progress: Progress) -> Iterator[Tensor]:
    progress(activity, 0, count)
    for rows in torch.arange(count).split(at_once):
        yield rows
        progress(activity, int(rows[-1]) + 1, count)
