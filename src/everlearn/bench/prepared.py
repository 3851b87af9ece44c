"""Inputs decoded and encoded once, as far as no training can change, and shared between runs."""

import logging
import shutil
import tempfile
import time
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from everlearn.bench.collection import Collection, digest_of, refuse
from everlearn.bench.versions import versions
from everlearn.cache import TensorCache
from everlearn.data.checks import read_each
from everlearn.data.sample import Problem, Source
from everlearn.encoders.encoder import Encoder
from everlearn.examples import Fetch
from everlearn.files import writing
from everlearn.progress import Progress

logger = logging.getLogger(__name__)

_KINDS_KEPT = 2
_LARGEST_LASTING_BYTES = 2**30


@dataclass(frozen=True)
class Prepared:
    fetch: Fetch
    seconds_each: float


class Preparer:
    """Runs whose encoders differ only in what trains get the same `Prepared`."""

    def __init__(self, data: Collection, folder: Path | None, progress: Progress) -> None:
        self._data, self._folder, self._progress = data, folder, progress
        self._kept: dict[str, tuple[Prepared, TensorCache]] = {}

    def for_encoder(self, encoder: Encoder) -> Prepared:
        key = self._key(encoder)
        if key not in self._kept:
            if len(self._kept) == _KINDS_KEPT:
                self._kept.pop(next(iter(self._kept)))[1].close()
            cache = TensorCache()
            prepared = self._recall(key) or self._prepare(encoder, cache, key)
            self._kept[key] = prepared, cache
        return self._kept[key][0]

    def close(self) -> None:
        for _, cache in self._kept.values():
            cache.close()

    def _key(self, encoder: Encoder) -> str:
        options = encoder.options
        stem = (
            encoder.fingerprint,
            encoder.split,
            options.descriptors,
            options.adapt,
            options.bfloat16 == "always",
        )
        return digest_of(
            [self._data.inputs_digest, encoder.reader, options.augment or stem, versions()]
        )

    def _prepare(self, encoder: Encoder, cache: TensorCache, key: str) -> Prepared:
        data, started = self._data, time.perf_counter()
        count, room = len(data.samples), shutil.disk_usage(tempfile.gettempdir()).free / 3
        source = Source(data.origin, None, data.samples, None)
        outcomes = read_each(source, encoder.reader.read, encoder.reader.threads)
        problems: list[Problem] = []
        done = size = 0
        self._progress("Preparing", 0, count)
        while chunk := list(islice(outcomes, encoder.reader.batch_size)):
            problems += [outcome for outcome in chunk if isinstance(outcome, Problem)]
            if not problems and size <= room:
                tensors = [outcome[1] for outcome in chunk if not isinstance(outcome, Problem)]
                for item in encoder.prepare(torch.stack(tensors)):
                    size = item.nbytes * count
                    cache.append(item)
            done += len(chunk)
            self._progress("Preparing", done, count)
        refuse(data.origin, problems)
        if size > room:
            logger.warning(
                "%s has no room for %.0f GB of prepared inputs, so each is read whenever it is "
                "used. Point TMPDIR to a larger disk for speed",
                *(tempfile.gettempdir(), size / 1e9),
            )
            return Prepared(lambda rows: self._read_now(encoder, rows), 0.0)
        prepared = Prepared(cache.take, (time.perf_counter() - started) / count)
        # Pixels are quick to decode again, and are raw data.
        if self._folder and not encoder.options.augment and size <= _LARGEST_LASTING_BYTES:
            tensors_by_name = {"inputs": cache.take(torch.arange(count))}
            seconds = {"seconds_each": str(prepared.seconds_each)}
            with writing(self._folder / f"{key}.safetensors") as path:
                safetensors.torch.save_file(tensors_by_name, path, seconds)
        return prepared

    def _read_now(self, encoder: Encoder, rows: Tensor) -> Tensor:
        samples = (self._data.samples[row] for row in rows.tolist())
        return encoder.prepare(torch.stack([encoder.reader.read(s) for s in samples])).cpu()

    def _recall(self, key: str) -> Prepared | None:
        if not self._folder:
            return None
        try:
            with safetensors.safe_open(self._folder / f"{key}.safetensors", "pt") as file:
                inputs, seconds = file.get_tensor("inputs"), file.metadata()["seconds_each"]
        except (OSError, safetensors.SafetensorError):
            return None
        return Prepared(inputs.__getitem__, float(seconds))
