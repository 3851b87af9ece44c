"""What runs share: inputs as far as no training can change them, and a first lesson's steps."""

import shutil
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from everlearn.bench.collection import Collection, decode_all, digest_of
from everlearn.bench.versions import software
from everlearn.data.checks import screened
from everlearn.data.sample import Sample, Source
from everlearn.encoders.encoder import Encoder
from everlearn.findings import note
from everlearn.lessons.encoding import Fetch, cached, decoded, encoded
from everlearn.methods.options import LabelTraining, ScoreTraining
from everlearn.methods.registry import find_method
from everlearn.methods.training import GradientMethod, SharedSteps
from everlearn.model.model import Model
from everlearn.runtime.files import atomic_output
from everlearn.runtime.progress import Progress, reported

_KINDS_KEPT = 2
_LARGEST_LASTING_BYTES = 2**30
_MOST_FIRST_LESSONS, _BYTES_OF_FIRST_LESSONS = 32, 2**29
_STEERING_FIRST_STEPS = {*ScoreTraining.model_fields, *LabelTraining.model_fields} - {
    "encoder_slowdown"
}


@dataclass(frozen=True)
class SharedInputs:
    fetch: Fetch
    seconds_each: float


class InputStore:
    """Runs whose encoders differ only in what trains get the same `SharedInputs`."""

    def __init__(self, data: Collection, folder: Path | None, progress: Progress) -> None:
        self._data, self._folder, self._progress = data, folder, progress
        self._kept: dict[str, tuple[SharedInputs, ExitStack]] = {}
        self._first_steps: dict[str, SharedSteps] = {}

    def for_encoder(self, encoder: Encoder) -> SharedInputs:
        of_the_stem = {"descriptors", "descriptor_version", "adapt", "i3d_recipe"}
        options = encoder.options.model_dump(include=of_the_stem)
        stem = encoder.fingerprint, encoder.split, options, encoder.precision == "always"
        made_by = [encoder.reader, encoder.caches_stem and stem, software(only_preparing=True)]
        if (key := digest_of([self._data.inputs_digest, made_by])) not in self._kept:
            if len(self._kept) == _KINDS_KEPT:
                self._kept.pop(next(iter(self._kept)))[1].close()
            caches = ExitStack()
            self._kept[key] = self._recall(key) or self._prepare(encoder, caches, key), caches
        return self._kept[key][0]

    def share_first_steps(self, model: Model, lesson: Sequence[Sample]) -> float:
        """With runs whose first lesson trains alike. Gives the seconds that this will spare."""
        record, encoder = model.record, model.encoder
        needed = find_method(record.method).starts_plainly
        if needed is None or not needed.items() <= record.options.items():
            return 0.0
        assert isinstance(model.method, GradientMethod)
        samples = [(s.input_digest, s.target, s.difficulty, s.subject) for s in lesson]
        options = [record.options.get(name) for name in sorted(_STEERING_FIRST_STEPS)]
        network = encoder.fingerprint, encoder.options, encoder.device
        key = digest_of([record.seed, samples, options, network])
        model.method.first_steps = steps = self._first_steps.pop(key, SharedSteps())
        room = min(_BYTES_OF_FIRST_LESSONS // (encoder.vector().nbytes + 1), _MOST_FIRST_LESSONS)
        self._first_steps = dict([*self._first_steps.items(), (key, steps)][-1 - room :])
        return steps.seconds

    def close(self) -> None:
        for _, caches in self._kept.values():
            caches.close()

    def _prepare(self, encoder: Encoder, caches: ExitStack, key: str) -> SharedInputs:
        def prepared(rows: Iterable[int]) -> Iterator[Any]:
            source = Source(data.origin, None, (data.samples[row] for row in rows), None)
            return encoded(screened(source, decoded(source, encoder.reader), None), encoder)

        def read_now(rows: Tensor) -> Tensor:
            return torch.stack([tensor for _, tensor in prepared(rows.tolist())])

        data, count, started = self._data, len(self._data.samples), time.perf_counter()
        outcomes = reported(prepared(range(count)), self._progress, "Preparing", count)
        size = count * (first := next(outcomes))[1].nbytes
        if size > shutil.disk_usage(tempfile.gettempdir()).free / 3:
            decode_all(data, self._progress)
            note(
                "benchmark",
                f"{tempfile.gettempdir()} has no room for {size / 1e9:.0f} GB of prepared inputs, "
                "so each is read whenever it is used. Point TMPDIR to a larger disk for speed",
            )
            return SharedInputs(read_now, 0.0)
        fetch = caches.enter_context(cached(chain([first], outcomes))).fetch
        shared = SharedInputs(fetch, (time.perf_counter() - started) / count)
        # Pixels are quick to decode again, and are raw data.
        if self._folder and encoder.caches_stem and size <= _LARGEST_LASTING_BYTES:
            seconds = {"seconds_each": str(shared.seconds_each)}
            with atomic_output(self._folder / f"{key}.safetensors") as path:
                safetensors.torch.save_file({"inputs": fetch(torch.arange(count))}, path, seconds)
        return shared

    def _recall(self, key: str) -> SharedInputs | None:
        if not self._folder:
            return None
        try:
            with safetensors.safe_open(self._folder / f"{key}.safetensors", "pt") as file:
                inputs, seconds = file.get_tensor("inputs"), file.metadata()["seconds_each"]
        except (OSError, safetensors.SafetensorError):
            return None
        return SharedInputs(inputs.__getitem__, float(seconds))
