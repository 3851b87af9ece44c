"""A model in memory: its record, brought to life as an encoder, a task and a method."""

import time
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from everlearn.data.checks import read_each, settle
from everlearn.data.sample import Problem, Sample, Source
from everlearn.devices import seeded
from everlearn.encoders.assembly import build_encoder
from everlearn.encoders.readers import PixelReader
from everlearn.errors import EverlearnError
from everlearn.examples import Examples, encoded, gathered, read_of
from everlearn.lesson import Lesson
from everlearn.methods.base import Method
from everlearn.methods.keep.method import Keep
from everlearn.methods.registry import find_method, split_options
from everlearn.parallel import Workers
from everlearn.predictions import Prediction
from everlearn.progress import Progress
from everlearn.shards import encoded_by
from everlearn.store.migrations import FORMAT, migrate_tensors
from everlearn.store.records import LessonRecord, ModelRecord, Snapshot
from everlearn.tasks.base import Task
from everlearn.tasks.label import LabelTask
from everlearn.tasks.score import ScoreTask
from everlearn.training import train


class Model:
    def __init__(
        self, record: ModelRecord, device: torch.device, module: torch.nn.Module | None = None
    ) -> None:
        """Untaught. `restore` gives it a saved state."""
        entry = find_method(record.method)
        options, encoder_options = split_options(record.method, record.task, record.options)
        with seeded(record.seed):
            self.encoder = build_encoder(
                record.encoder,
                record.kind,
                record.input_width,
                encoder_options,
                record.seed,
                module,
            )
            self.method: Method[Any, Any] | Keep = entry.load()(self.encoder, options)
        self.method.place(device)
        self.record = record.model_copy(
            update={
                "options": options.model_dump() | self.encoder.options.model_dump(),
                "fingerprint": self.encoder.fingerprint,
                "preprocessing": self._preprocessing(),
                "stores": entry.stores,
            }
        )

    @property
    def task(self) -> Task:
        return (ScoreTask if self.record.task == "score" else LabelTask)(**self.record.targets)

    def snapshot(self) -> Snapshot:
        state = self.method.state()
        tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in state.items()}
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
        started, reader = time.perf_counter(), self.encoder.reader
        if workers:
            reads = encoded_by(workers, source, self.record, reader.batch_size)
        else:
            reads = map(read_of, read_each(source, reader.read, reader.threads))
        # A Dataset's own transforms may draw random numbers.
        with seeded(seed), gathered(source, reads, skip_bad, progress) as read:
            same = [row.name for row in self.record.lessons if row.digest == read.digest]
            if same and not repeat:
                raise EverlearnError(
                    f'{source.origin} was already taught, as "{same[0]}", and would count twice. '
                    "Pass --repeat if that is meant."
                )
            # Only now, with every input known to be good, does the slow work start.
            with (
                nullcontext(read) if workers else encoded(read, self.encoder, progress) as examples
            ):
                self.teach(examples, name, seed, progress, started)

    def teach(
        self, examples: Examples, name: str, seed: int, progress: Progress, started: float
    ) -> None:
        earlier, device = self.record.lessons, self.encoder.device
        task = self.task.extended(examples.targets)
        targets = task.encode(examples.targets).to(device)
        difficulty = torch.tensor(examples.difficulties, device=device)
        lesson = Lesson(examples.fetch, targets, difficulty, not earlier, self.encoder, progress)
        with seeded(seed, len(earlier) + 1), torch.enable_grad(), self.encoder.in_lesson():
            if lesson.first:
                self.encoder.fit_scale(lesson.all_inputs())
            if isinstance(self.method, Keep):
                error, fits = self.method.learn(lesson)
                task = task.with_error(error)
            else:
                task = task.calibrated(lesson, self.method.head)
                fits = train(self.method, lesson, progress)
        entry = LessonRecord(
            name=name,
            n=len(targets),
            skipped=examples.skipped,
            seed=seed,
            date=datetime.now(UTC).isoformat(timespec="seconds"),
            seconds=round(time.perf_counter() - started, 2),
            arithmetic=self.encoder.arithmetic,
            digest=examples.digest if isinstance(self.method, Keep) else None,
            fit_then=fits[-1],
            **self.task.news(examples.targets),
        )
        self.settle(task, (*earlier, entry), fits)

    def settle(
        self, task: Task, lessons: Sequence[LessonRecord], fits: Sequence[float | None]
    ) -> None:
        """Brings the record up to date with what the method has just learnt."""
        # Laid out as it will be once loaded, or the last digits of its answers would differ.
        for tensor in self.method.state().values():
            tensor.data = tensor.data.contiguous()
        self.record = self.record.model_copy(
            update={
                "targets": task.model_dump(mode="json"),
                "remembered": self.method.remembered(),
                "lessons": tuple(
                    lesson.model_copy(update={"fit_now": fit})
                    for lesson, fit in zip(lessons, fits, strict=True)
                ),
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
            else (outcome[0], task.prediction(*outcome))
            for outcome in self.outputs(source, skip_bad, progress)
        ]

    @torch.no_grad()
    def outputs(
        self, source: Source, skip_bad: bool, progress: Progress
    ) -> Iterator[tuple[Sample, torch.Tensor, bool] | Problem]:
        reader = self.encoder.reader
        problems: list[Problem] = []
        outcomes, done = read_each(source, reader.read, reader.threads), 0
        while chunk := list(islice(outcomes, reader.batch_size)):
            problems += [outcome for outcome in chunk if isinstance(outcome, Problem)]
            # Once the call is bound to fail, the rest is only checked.
            if skip_bad or not problems:
                yield from self._outputs_of(chunk)
            done += len(chunk)
            progress("Predicting", done, source.count)
        settle(source, problems, done - len(problems), skip_bad)

    def answers(self, inputs: torch.Tensor) -> Iterator[tuple[torch.Tensor, bool]]:
        """Each input's output, and whether it is unfamiliar."""
        outputs, strangeness = self.method.answer(inputs)
        return zip(outputs.cpu(), (strangeness > 1).tolist(), strict=True)

    def _outputs_of(
        self, chunk: list[tuple[Sample, torch.Tensor] | Problem]
    ) -> Iterator[tuple[Sample, torch.Tensor, bool] | Problem]:
        good = [outcome[1] for outcome in chunk if not isinstance(outcome, Problem)]
        answers = iter(self.answers(self.encoder.stem(torch.stack(good))) if good else ())
        for outcome in chunk:
            if isinstance(outcome, Problem):
                yield outcome
            else:
                # An array's pixels must not stay alive until the last input is done.
                yield replace(outcome[0], content=Path()), *next(answers)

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
