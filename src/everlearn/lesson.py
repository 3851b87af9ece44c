"""One checked batch of training data, as methods see it: no paths, no domains."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from everlearn.cache import TensorCache
from everlearn.data.checks import read_each, settle
from everlearn.data.sample import Problem, Source, Target
from everlearn.encoders.encoder import Encoder
from everlearn.progress import Progress


@dataclass(frozen=True)
class Decoded:
    """A source read to its end. Each input was decoded once."""

    inputs: TensorCache
    targets: list[Target]
    difficulties: list[float]
    skipped: int


@contextmanager
def decode(
    source: Source, encoder: Encoder, skip_bad: bool, progress: Progress
) -> Iterator[Decoded]:
    targets: list[Target] = []
    difficulties: list[float] = []
    problems: list[Problem] = []
    with closing(TensorCache()) as inputs:
        for done, outcome in enumerate(read_each(source, encoder.reader.read), 1):
            if isinstance(outcome, Problem):
                problems.append(outcome)
            else:
                sample, tensor = outcome
                assert sample.target is not None
                inputs.append(tensor)
                targets.append(sample.target)
                difficulties.append(sample.difficulty or 1.0)
            progress("Reading", done, source.count)
        settle(source, problems, len(inputs), skip_bad)
        yield Decoded(inputs, targets, difficulties, len(problems))


class Lesson:
    def __init__(
        self, decoded: Decoded, targets: Tensor, encoder: Encoder, first: bool, progress: Progress
    ) -> None:
        self.targets = targets.to(encoder.device)
        self.difficulty = torch.tensor(decoded.difficulties, device=encoder.device)
        self.first = first
        self._decoded, self._encoder, self._progress = decoded.inputs, encoder, progress
        self._stems = TensorCache()
        self._features: tuple[Tensor, Tensor] | None = None

    def __len__(self) -> int:
        return len(self.targets)

    def close(self) -> None:
        self._stems.close()

    def run_stem(self) -> None:
        """Run the encoder's frozen part now, unless random views would make that useless."""
        if not self._encoder.options.augment:
            for rows in self._in_order("Encoding"):
                for stem in self._encoder.stem(self._decoded.take(rows.tolist())):
                    self._stems.append(stem)

    def inputs(self, rows: Tensor, augment: bool = False) -> Tensor:
        """What the encoder's trainable part takes."""
        if len(self._stems):
            return self._stems.take(rows.tolist()).to(self._encoder.device)
        return self._encoder.stem(self._decoded.take(rows.tolist()), augment)

    def all_inputs(self) -> Iterator[Tensor]:
        return (self.inputs(rows) for rows in self._in_order("Measuring"))

    @torch.no_grad()
    def features(self) -> Tensor:
        """Of the plain view, from the encoder as it is now. Reused while it stays the same."""
        weights = self._encoder.vector()
        if self._features is None or not torch.equal(weights, self._features[0]):
            self._features = weights, torch.cat([self._encoder(x) for x in self.all_inputs()])
        return self._features[1]

    def shuffled(self, batch_size: int) -> Iterator["Batch"]:
        return (Batch(self, rows) for rows in torch.randperm(len(self)).split(batch_size))

    def _in_order(self, activity: str) -> Iterator[Tensor]:
        self._progress(activity, 0, len(self))
        for rows in torch.arange(len(self)).split(self._encoder.reader.batch_size):
            yield rows
            self._progress(activity, int(rows[-1]) + 1, len(self))


@dataclass
class Batch:
    lesson: Lesson
    rows: Tensor

    @cached_property
    def inputs(self) -> Tensor:
        """Fetched on first use, so a step that needs no encoder pays for none."""
        return self.lesson.inputs(self.rows, augment=True)

    @property
    def targets(self) -> Tensor:
        return self.lesson.targets[self.rows]

    @property
    def difficulty(self) -> Tensor:
        return self.lesson.difficulty[self.rows]
