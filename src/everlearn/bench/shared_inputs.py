"""Inputs decoded and encoded once, as far as no training can change, and shared between runs."""

import logging
import shutil
import tempfile
import time
from collections.abc import Iterable, Iterator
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
from everlearn.bench.versions import versions
from everlearn.data.checks import screened
from everlearn.data.sample import Source
from everlearn.encoders.encoder import Encoder
from everlearn.lessons.encoding import Fetch, cached, decoded, encoded
from everlearn.runtime.files import atomic_output
from everlearn.runtime.progress import Progress, reported

logger = logging.getLogger(__name__)

_KINDS_KEPT = 2
_LARGEST_LASTING_BYTES = 2**30


@dataclass(frozen=True)
class SharedInputs:
    fetch: Fetch
    seconds_each: float


class InputStore:
    """Runs whose encoders differ only in what trains get the same `SharedInputs`."""

    def __init__(self, data: Collection, folder: Path | None, progress: Progress) -> None:
        self._data, self._folder, self._progress = data, folder, progress
        self._kept: dict[str, tuple[SharedInputs, ExitStack]] = {}

    def for_encoder(self, encoder: Encoder) -> SharedInputs:
        options = encoder.options.model_dump(include={"descriptors", "descriptor_version", "adapt"})
        stem = encoder.fingerprint, encoder.split, options, encoder.precision == "always"
        made_by = [encoder.reader, encoder.caches_stem and stem, versions()]
        if (key := digest_of([self._data.inputs_digest, made_by])) not in self._kept:
            if len(self._kept) == _KINDS_KEPT:
                self._kept.pop(next(iter(self._kept)))[1].close()
            caches = ExitStack()
            self._kept[key] = self._recall(key) or self._prepare(encoder, caches, key), caches
        return self._kept[key][0]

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
            logger.warning(
                "%s has no room for %.0f GB of prepared inputs, so each is read whenever it is "
                "used. Point TMPDIR to a larger disk for speed",
                *(tempfile.gettempdir(), size / 1e9),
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
