"""A benchmark's data: every sample, found to exist, and which of them are for testing."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from everlearn.data.checks import read_each, screened
from everlearn.data.content import read_numbers, read_pictures
from everlearn.data.folders import frame_files
from everlearn.data.inspection import inspect
from everlearn.data.options import ReadingOptions
from everlearn.data.sample import Entry, Problem, Request, Sample, Source
from everlearn.data.sources import open_source
from everlearn.errors import BadSampleError, UnusableDataError, counted, reason
from everlearn.findings import note
from everlearn.runtime.options import InputKind, TaskName
from everlearn.runtime.progress import Progress, reported
from everlearn.tasks.terms import TERMS


@dataclass(frozen=True)
class Listing:
    """What a reader found. Scenarios take classes and domains in this order, or else sorted."""

    origin: str
    task: TaskName
    train: Sequence[Entry]
    test: Sequence[Entry]
    classes: Sequence[str] = ()
    domains: Sequence[str] = ()


@dataclass(frozen=True)
class Collection:
    """A *row* is a position in `samples`."""

    origin: str
    task: TaskName
    kind: InputKind
    input_width: int | None
    input_shape: tuple[int, ...]
    samples: Sequence[Sample]
    train: Sequence[int]
    test: Sequence[int]
    classes: Sequence[str]
    domains: Sequence[str]
    inputs_digest: str
    digest: str
    """Of the inputs and of all that is said about them."""
    reading: Mapping[str, Any]
    """The options that its inputs are read with."""


def list_own_data(train: Any, test: Any, request: Request) -> Listing:
    source = open_source(train, None, request)
    assert source.task is not None
    request = replace(request, task=source.task, columns=source.columns, split="test")
    held_out = [] if test is None else list(open_source(test, None, request).entries)
    return Listing(source.origin, source.task, list(source.entries), held_out)


def _report_overlap(train: Sequence[Sample], test: Sequence[Sample]) -> None:
    inputs = {sample.fold_digest for sample in train}
    subjects = {sample.subject.casefold() for sample in train if sample.subject}
    overlaps = {
        "also in the training data": [s for s in test if s.fold_digest in inputs],
        "of subjects in the training data": [
            s for s in test if s.subject and s.subject.casefold() in subjects
        ],
    }
    for how, samples in overlaps.items():
        if samples:
            cause = f"{counted(len(samples), 'test input')} {how}, which flatters every method"
            note("tested-on-taught", f"{cause}; the first is {samples[0].place}")


def collect(
    listing: Listing, progress: Progress, options: Mapping[str, Any] | None = None
) -> Collection:
    if not listing.train:
        raise UnusableDataError(f"{listing.origin} has no training samples.")
    entries = [*listing.train, *listing.test]
    samples, digests = zip(*read_all(listing.origin, entries, _digest, progress), strict=True)
    # keep orders samples by this, and deals those without a subject into its buckets.
    samples = tuple(
        replace(s, fold_digest=int(d, 16), input_digest=int(d, 16) % 2**64)
        for s, d in zip(samples, digests, strict=True)
    )
    count, given = (
        len(listing.train),
        ReadingOptions.pick(options or {}).model_dump(exclude_unset=True),
    )
    training = Source(listing.origin, listing.task, samples[:count], None)
    _, kind, width, shape, defaults = inspect(training, given)
    _report_overlap(samples[:count], samples[count:])
    classes = listing.classes or sorted({str(sample.target) for sample in samples[:count]})
    domains = listing.domains or sorted({sample.domain or "" for sample in samples[:count]})
    classes = classes if TERMS[listing.task].has_classes else ()
    inputs_digest = digest_of(digests)
    said = [(sample.target, sample.domain, sample.subject) for sample in samples]
    return Collection(
        listing.origin,
        listing.task,
        kind,
        width,
        shape,
        samples,
        range(count),
        range(count, len(samples)),
        classes,
        domains,
        inputs_digest,
        digest_of([inputs_digest, said, count, list(classes), list(domains)]),
        defaults | given,
    )


def decode_all(data: Collection, progress: Progress) -> None:
    """Finds the inputs that exist but cannot be used, without loading an encoder."""

    reading = ReadingOptions.pick(data.reading)

    def decode(sample: Sample) -> None:
        if data.input_width is None:
            list(read_pictures(sample, data.kind, 2, 224, reading))
        elif (width := read_numbers(sample, data.kind, reading).shape[-1]) != data.input_width:
            raise BadSampleError(f"it has {width} features, but most have {data.input_width}")

    read_all(data.origin, data.samples, decode, progress)


def digest_of(description: object) -> str:
    return hashlib.sha256(ascii(description).encode()).hexdigest()[:16]


def read_all(
    origin: str, entries: Sequence[Entry], read: Callable[[Sample], Any], progress: Progress
) -> list[tuple[Sample, Any]]:
    """Nothing is ever skipped: figures from other samples would not be comparable."""
    source = Source(origin, None, entries, None)
    read_ones = reported(read_each(source, read), progress, "Checking", len(entries))
    outcomes = screened(source, read_ones, skip_bad=None)
    return [outcome for outcome in outcomes if not isinstance(outcome, Problem)]


def _digest(sample: Sample) -> str:
    """By content, so that a moved data set resumes and an edited one does not."""
    content = sample.content
    if isinstance(content, np.ndarray):
        parts = [hashlib.sha256(content.tobytes()).hexdigest(), str(content.shape)]
    elif isinstance(content, tuple):
        parts = list(map(_file_digest, content))
    elif content.is_dir():
        parts = list(map(_file_digest, [*frame_files(content), *sorted(content.glob("*.json"))]))
    else:
        parts = [_file_digest(content)]
    return digest_of([parts, sample.start, sample.end])


def _file_digest(path: Path) -> str:
    try:
        if not path.is_file():
            raise BadSampleError(f"there is no such file as {path}")
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise BadSampleError(f"{path} cannot be read: {reason(error)}") from error
