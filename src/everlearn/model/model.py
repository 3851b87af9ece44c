"""A model in memory: its record, brought to life as an encoder, a task and a method."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import safetensors.torch
import torch

from everlearn.data import limits
from everlearn.data.checks import Outcome, screened
from everlearn.data.sample import Problem, Sample, Source
from everlearn.encoders.assembly import plan_encoder
from everlearn.encoders.encoder import Encoder
from everlearn.encoders.precision import choose_arithmetic, in_lesson
from everlearn.encoders.readers import PixelReader
from everlearn.errors import EverlearnError
from everlearn.lessons.encoding import CachedSamples, cached, decoded, encoded, in_batches
from everlearn.lessons.shards import encoded_by
from everlearn.methods.base import Additive, BaseMethod, Learnt
from everlearn.methods.registry import find_method, split_options
from everlearn.predictions import Prediction
from everlearn.runtime.devices import choose_device
from everlearn.runtime.progress import Progress, reported
from everlearn.runtime.randomness import PrivateDraws, seeded
from everlearn.runtime.workers import Workers, assigned
from everlearn.store.migrations import FORMAT, migrate_tensors
from everlearn.store.records import LessonRecord, ModelRecord, Snapshot
from everlearn.tasks.base import Task
from everlearn.tasks.registry import TASKS

Answer = tuple[torch.Tensor, bool]
"""One input's output, on the CPU, and whether the input is unfamiliar."""


class Model:
    def __init__(
        self, record: ModelRecord, device: str, module: torch.nn.Module | None = None
    ) -> None:
        """Untaught. `restore` gives it a saved state."""
        registration, self._device = find_method(record.method), device
        options, for_encoder = split_options(record.method, record.task, record.options)
        method = registration.load()
        with PrivateDraws(record.seed):
            inputs = record.kind, record.input_width
            plan = plan_encoder(record.encoder, *inputs, for_encoder, module)
            self.encoder = Encoder(plan, method.is_prompted)
            self.method: BaseMethod = method(self.encoder, options)
        self.method.place(choose_device(device))
        self.record = record.model_copy(
            update={
                "options": options.model_dump() | self.encoder.options.model_dump(),
                "fingerprint": self.encoder.fingerprint,
                "preprocessing": self._preprocessing(),
                "stores": registration.stores,
            }
        )

    @property
    def task(self) -> Task:
        return TASKS[self.record.task](**self.record.targets)

    def snapshot(self) -> Snapshot:
        tensors = {name: tensor.detach().cpu() for name, tensor in self.method.state().items()}
        return Snapshot(self.record, safetensors.torch.save(tensors))

    def restore(self, snapshot: Snapshot) -> None:
        saved = snapshot.record
        for part, what in (("fingerprint", "weights"), ("preprocessing", "preprocessing")):
            if getattr(saved, part) != getattr(self.record, part):
                raise EverlearnError(
                    f'encoder "{saved.encoder}" differs in its {what} from the one that this '
                    "model was taught with. Pass a copy of the original as --encoder."
                )
        tensors = migrate_tensors(safetensors.torch.load(snapshot.tensors), saved.tensor_format)
        if tensors.keys() != self.method.state().keys():
            raise EverlearnError("the model's manifest was altered: it does not fit its weights.")
        self.method.restore(tensors)
        self.record = saved.model_copy(update={"tensor_format": FORMAT})

    def learn(
        self,
        source: Source,
        name: str,
        seed: int,
        skip_bad: bool,
        repeat: bool,
        progress: Progress,
        workers: Workers | None,
    ) -> None:
        """On failure the weights are in no useful state; the caller restores a snapshot."""
        started, encoder = time.perf_counter(), self.encoder
        outcomes = decoded(source, encoder.reader)
        if workers:
            outcomes = encoded_by(workers, source, self.record, self._device, encoder.batch_size)
        outcomes = _within_class_limit(
            reported(outcomes, progress, "Reading", source.count), source
        )
        # A Dataset's own transforms may draw random numbers.
        with seeded(seed), ExitStack() as caches:
            lesson = read = caches.enter_context(cached(screened(source, outcomes, skip_bad)))
            digest = read.digest
            same = [row.name for row in self.record.lessons if row.digest == digest]
            if same and not repeat:
                raise EverlearnError(
                    f'{source.origin} was already taught, as "{same[0]}", and would count twice. '
                    "Pass --repeat if that is meant."
                )
            # Only now, with every input known to be good, does the slow work start.
            if encoder.caches_stem and not workers:
                stems = reported(encoded(read, encoder), progress, "Encoding", len(read.samples))
                lesson = replace(caches.enter_context(cached(stems)), skipped=read.skipped)
            self.teach(lesson, name, seed, progress, started)

    def teach(
        self, cache: CachedSamples, name: str, seed: int, progress: Progress, started: float
    ) -> None:
        """From samples that are checked and prepared. `started` is when work on them began."""
        earlier, encoder = self.record.lessons, self.encoder
        targets: list[Any] = [sample.target for sample in cache.samples]
        task = self.task.extended(targets)
        with seeded(seed, len(earlier) + 1), torch.enable_grad(), assigned(in_lesson, True):
            learnt = self.method.learn(task.lesson(cache, not earlier, encoder, progress), task)
        trains = encoder.split < len(encoder.backbone)
        arithmetic = choose_arithmetic(encoder.device, encoder.precision, trains, trains)
        entry = LessonRecord(
            name=name,
            n=len(targets),
            skipped=cache.skipped,
            seed=seed,
            date=datetime.now(UTC).isoformat(timespec="seconds"),
            seconds=round(time.perf_counter() - started, 2),
            arithmetic=f"{arithmetic} on {encoder.device.type}",
            digest=cache.digest if isinstance(self.method, Additive) else None,
            fit_then=learnt.fits[-1],
            **self.task.lesson_facts(targets),
        )
        self.update_record(learnt, (*earlier, entry))

    def update_record(self, learnt: Learnt, lessons: Sequence[LessonRecord]) -> None:
        """Brings the record up to date with what the method has just learnt."""
        # Laid out as it will be once loaded, or the last digits of its answers would differ.
        for tensor in self.method.state().values():
            tensor.data = tensor.data.contiguous()
        pairs = zip(lessons, learnt.fits, strict=True)
        self.record = self.record.model_copy(
            update={
                "targets": learnt.task.model_dump(mode="json"),
                "remembered": self.method.remembered(),
                "lessons": tuple(row.model_copy(update={"fit_now": fit}) for row, fit in pairs),
            }
        )

    def predict(
        self, source: Source, skip_bad: bool, progress: Progress
    ) -> list[tuple[Sample | None, Prediction]]:
        """In input order. A skipped input has no sample and a blank prediction."""
        task = self.task
        return [
            (None, task.blank(outcome.name))
            if isinstance(outcome, Problem)
            else (outcome[0], task.prediction(outcome[0], *outcome[1]))
            for outcome in self.outputs(source, skip_bad, progress)
        ]

    def outputs(
        self, source: Source, skip_bad: bool, progress: Progress
    ) -> Iterator[Outcome[Answer]]:
        encoder = self.encoder
        outcomes = reported(decoded(source, encoder.reader), progress, "Predicting", source.count)
        usable = screened(source, outcomes, skip_bad)
        return in_batches(usable, encoder, lambda batch: self.answers(encoder.stem(batch)))

    @torch.no_grad()
    def answers(self, inputs: torch.Tensor) -> Iterator[Answer]:
        """For a batch of the stem's outputs."""
        outputs, novelty = self.method.predict(inputs)
        return zip(outputs.cpu(), (novelty > 1).tolist(), strict=True)

    def _preprocessing(self) -> dict[str, Any]:
        reader = self.encoder.reader
        if not isinstance(reader, PixelReader):
            return {}
        return {
            "resize": list(reader.canvas),
            "crop": reader.pixels.size,
            "mean": list(reader.pixels.mean),
            "deviation": list(reader.pixels.deviation),
        }


def _within_class_limit(outcomes: Iterable[Outcome[Any]], source: Source) -> Iterator[Outcome[Any]]:
    """So that a column of names, mistaken for labels, is refused before all of it is read."""
    labels: set[str] = set()
    for outcome in outcomes:
        if not isinstance(outcome, Problem) and isinstance(outcome[0].target, str):
            labels.add(outcome[0].target)
            limits.CLASSES.check(len(labels), source.origin)
        yield outcome
