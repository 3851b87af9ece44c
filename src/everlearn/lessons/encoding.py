"""The one path from samples to encoded batches, for learning, predicting, shards and `bench`.

Each step turns a stream of outcomes into another, in order. An outcome is a sample with its
tensor, or the problem that stands in its place:

    decoded -> screened -> in_batches(encoder.prepare) -> cached
"""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from everlearn.data.checks import Outcome, read_each
from everlearn.data.sample import Problem, Sample, Source
from everlearn.encoders.encoder import Encoder
from everlearn.encoders.readers import Reader
from everlearn.lessons.cache import TensorCache

Row = TypeVar("Row")
Fetch = Callable[[Tensor], Tensor]
"""From row numbers (n,) to those inputs (n, ...), as `Encoder.prepare` left them."""
_NO_CONTENT = Path()
_BYTES_AT_AN_END = 65_536


@dataclass(frozen=True)
class CachedSamples:
    """The usable samples of a source, whose tensors can be fetched in any order."""

    fetch: Fetch
    samples: Sequence[Sample]
    skipped: int = 0
    known: int = 0
    """How many more were left out as already taught."""

    def __iter__(self) -> Iterator[tuple[Sample, Tensor]]:
        for rows in torch.arange(len(self.samples)).split(64) if self.samples else ():
            yield from zip((self.samples[i] for i in rows.tolist()), self.fetch(rows), strict=True)

    @property
    def digest(self) -> str:
        """Of the decoded inputs and their targets, in any order."""
        return f"{sum(sample.digest for sample in self.samples) % 2**64:016x}"

    def subset(self, rows: Sequence[int]) -> "CachedSamples":
        chosen, samples = torch.tensor(rows, dtype=torch.long), [self.samples[row] for row in rows]
        return replace(self, fetch=lambda positions: self.fetch(chosen[positions]), samples=samples)


def decoded(source: Source, reader: Reader, order: Sequence[int] = ()) -> Iterator[Outcome[Tensor]]:
    """The samples gain their digests, and let go of their content, which may be large.

    `order` sorts a table's columns by name, so that sites agree whatever their own orders.
    """
    places = np.array(order, int) if order else ...
    for outcome in read_each(source, reader.measured, reader.threads):
        if isinstance(outcome, Problem):
            yield outcome
            continue
        sample, (tensor, extent) = outcome
        numbers = reader.identity(tensor).numpy()
        hasher = hashlib.sha256(numbers.tobytes())
        of_input = for_fold = _number(
            hashlib.sha256(numbers[places].tobytes()) if order else hasher
        )
        if reader.kind == "features" and not _are_grades(numbers):
            for_fold = _number(hashlib.sha256(np.sort(numbers).tobytes()))
        hasher.update(ascii(sample.target).encode())
        digests: Any = {
            "digest": _number(hasher),
            "input_digest": of_input,
            "fold_digest": for_fold,
            "file_digest": _file_digest(sample),
        }
        yield replace(sample, content=_NO_CONTENT, extent=extent, **digests), tensor


def _file_digest(sample: Sample) -> int:
    """For a clip, from the size and the ends of its file."""
    path, is_cut = sample.content, sample.start is not None or sample.end is not None
    if not (is_cut and isinstance(path, Path) and path.is_file()):
        return 0
    with path.open("rb") as file:
        hasher = hashlib.sha256(file.read(_BYTES_AT_AN_END))
        size = file.seek(0, os.SEEK_END)
        file.seek(max(size - _BYTES_AT_AN_END, 0))
        hasher.update(file.read() + str(size).encode())
    return _number(hasher) >> 1


def _number(hasher: Any) -> int:
    return int.from_bytes(hasher.digest()[-8:])


def _are_grades(row: NDArray[Any]) -> bool:
    """Rows of ticks, grades or ranks differ in the order of their values, and in little else."""
    return not ((4 * row % 1 > 0) | (np.abs(row) > max(len(row), 10))).any()


def in_batches(
    outcomes: Iterable[Outcome[Tensor]], encoder: Encoder, work: Callable[[Tensor], Iterable[Row]]
) -> Iterator[Outcome[Row]]:
    """Gives each sample its own row of what `work` makes of a batch of their tensors."""
    outcomes = iter(outcomes)
    while chunk := list(islice(outcomes, encoder.batch_size)):
        tensors = [outcome[1] for outcome in chunk if not isinstance(outcome, Problem)]
        rows = iter(_within_memory(work, torch.stack(tensors)) if tensors else ())
        yield from (each if isinstance(each, Problem) else (each[0], next(rows)) for each in chunk)


def encoded(outcomes: Iterable[Outcome[Tensor]], encoder: Encoder) -> Iterator[Outcome[Tensor]]:
    """With all the work done that no training can change."""
    return in_batches(outcomes, encoder, lambda batch: encoder.prepare(batch).cpu())


@contextmanager
def cached(outcomes: Iterable[Outcome[Tensor]]) -> Iterator[CachedSamples]:
    """Holds the tensors on disk for the length of the block."""
    samples, skipped = [], 0
    with closing(TensorCache()) as cache:
        for outcome in outcomes:
            if isinstance(outcome, Problem):
                skipped += 1
            else:
                samples.append(outcome[0])
                cache.append(outcome[1])
        yield CachedSamples(cache.take, samples, skipped)


def _within_memory(work: Callable[[Tensor], Iterable[Row]], batch: Tensor) -> list[Row]:
    """Halves a batch until it fits a GPU, which other programs may be using too."""
    if len(batch) > 1:
        with suppress(torch.OutOfMemoryError):
            return list(work(batch))
        return [row for half in batch.chunk(2) for row in _within_memory(work, half)]
    return list(work(batch))
