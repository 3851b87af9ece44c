"""A model in memory: its record, brought to life as an encoder, a task and a method."""

import logging
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
import safetensors.torch
import torch

from everlearn.data.checks import Outcome, screened
from everlearn.data.sample import Problem, Request, Sample, Source
from everlearn.encoders.assembly import plan_encoder
from everlearn.encoders.encoder import Encoder
from everlearn.encoders.precision import choose_arithmetic, in_lesson
from everlearn.encoders.readers import PixelReader
from everlearn.errors import EverlearnError, counted, listed
from everlearn.lessons.encoding import CachedSamples, decoded, in_batches
from everlearn.lessons.fingerprints import Matches, RowHashes, chance_of_a_twin, look_up, prints_of
from everlearn.lessons.folds import keys_of
from everlearn.lessons.identifiers import Roster, hashed
from everlearn.lessons.review import noting_gaps
from everlearn.methods.base import Additive, BaseMethod, Learnt
from everlearn.methods.plugins import saved_method
from everlearn.methods.registry import split_options
from everlearn.predictions import Prediction
from everlearn.runtime.devices import choose_device
from everlearn.runtime.progress import Progress, reported
from everlearn.runtime.randomness import PrivateDraws, seeded
from everlearn.runtime.workers import assigned
from everlearn.store.migrations import FORMAT, migrate_tensors
from everlearn.store.records import Action, LessonRecord, LogEntry, ModelRecord, Snapshot, now
from everlearn.tasks.base import Task
from everlearn.tasks.registry import untaught_task

logger = logging.getLogger(__name__)

Answer = tuple[torch.Tensor, float]
"""One input's output, on the CPU, and its novelty."""
_FINGERPRINTS = "fingerprints"
_NUMBERS_FOR_CHANCE = 100_000


class Model:
    def __init__(
        self, record: ModelRecord, device: str, module: torch.nn.Module | None = None
    ) -> None:
        """Untaught. `restore` gives it a saved state."""
        registration, self.device = saved_method(record.method), device
        options, for_encoder = split_options(record.method, record.task, record.options)
        method = registration.load()
        with PrivateDraws(record.seed):
            inputs = record.kind, record.input_width
            plan = plan_encoder(record.encoder, *inputs, for_encoder, module, record.input_shape)
            self.encoder = Encoder(plan, method.is_prompted)
            self.method: BaseMethod = method(self.encoder, options)
        self.method.place(choose_device(device))
        self.prints: list[RowHashes] = []
        """The fingerprints of each lesson's rows."""
        self.record = record.model_copy(
            update={
                "options": options.model_dump() | self.encoder.options.model_dump(),
                "fingerprint": self.encoder.fingerprint,
                "preprocessing": self._preprocessing(),
                "stores": options.more_stored or registration.stores,
            }
        )

    @property
    def task(self) -> Task:
        untaught = untaught_task(self.record)
        return untaught.model_validate(self.record.targets or untaught)

    @property
    def sample_count(self) -> int:
        return sum(lesson.n for lesson in self.record.lessons)

    def snapshot(self) -> Snapshot:
        tensors = {name: tensor.detach().cpu() for name, tensor in self.method.state().items()}
        tensors[_FINGERPRINTS] = torch.from_numpy(np.concatenate(self.prints))
        return Snapshot(self.record, safetensors.torch.save(tensors))

    def restore(self, snapshot: Snapshot) -> None:
        saved = snapshot.record
        for part, what in (("fingerprint", "weights"), ("preprocessing", "preprocessing")):
            if getattr(saved, part) != getattr(self.record, part):
                raise EverlearnError(
                    f'encoder "{saved.encoder}" differs in its {what} from the one that this '
                    "model was taught with. Pass a copy of the original as --encoder."
                )
        tensors = migrate_tensors(
            safetensors.torch.load(snapshot.tensors), saved.tensor_format, saved.method
        )
        if tensors.keys() != {*self.method.state(), _FINGERPRINTS}:
            raise EverlearnError("the model's manifest was altered: it does not fit its weights.")
        self.method.restore(tensors)
        ends = np.cumsum([lesson.fingerprints for lesson in saved.lessons])
        self.prints = np.split(tensors[_FINGERPRINTS].numpy(), ends[:-1])
        self.record = saved.model_copy(update={"tensor_format": FORMAT})

    def recognise(self, samples: Sequence[Sample], inputs: Iterable[torch.Tensor]) -> Matches:
        """`inputs` are theirs, as decoded. Only a table's first few are looked at."""
        chance = 0.0
        if self.record.kind == "features":
            first = islice(inputs, max(_NUMBERS_FOR_CHANCE // (self.record.input_width or 1), 2))
            chance = chance_of_a_twin(torch.stack([*first]).numpy())
        return look_up(prints_of(samples, self.record.score_columns), self.prints, chance)

    def noting_gaps(
        self, outcomes: Iterable[Outcome[torch.Tensor]], source: Source
    ) -> Iterable[Outcome[torch.Tensor]]:
        return noting_gaps(outcomes, source) if self.record.kind == "features" else outcomes

    def adopt_columns(self, source: Source) -> None:
        """A model that began with arrays keeps the first names that it is taught with."""
        if self._warn_of_position(source, "From now on they are found by these names"):
            self.record = self.record.model_copy(
                update={"columns": source.columns, "began_with_arrays": True}
            )

    def remember_columns(self, request: Request) -> None:
        """So that later tables need no flags."""
        ignored = tuple(dict.fromkeys([*request.usually_ignored, *request.ignored_columns]))
        named = {**request.usual, **request.chosen}
        self.record = self.record.model_copy(
            update={
                "subject_column": named.get("subject"),
                "ignored_columns": ignored,
                "id_column": named.get("id"),
            }
        )

    def teach(
        self,
        cache: CachedSamples,
        name: str,
        seed: int,
        progress: Progress,
        started: float,
        for_real: bool = True,
    ) -> torch.Tensor | None:
        """From samples that are checked and prepared. `started` is when work on them began.

        Gives their outputs from models that have not seen them, where the method has such.
        """
        earlier, encoder = self.record.lessons, self.encoder
        targets: list[Any] = [sample.target for sample in cache.samples]
        task = self.task.extended(targets)
        learnt = Learnt(task, [None] * (len(earlier) + 1))
        if for_real:
            with seeded(seed, len(earlier) + 1), torch.enable_grad(), assigned(in_lesson, True):
                lesson = task.lesson(cache, not earlier, encoder, progress)
                lesson.roster = self._roster(cache.samples, task.encode(targets)[2])
                learnt = self.method.learn(lesson, task)
        trains = encoder.split < len(encoder.backbone)
        arithmetic = choose_arithmetic(encoder.device, encoder.precision, trains, trains)
        entry = LessonRecord(
            name=name,
            site=self.record.site,
            salt=self.record.salt,
            n=len(targets),
            skipped=cache.skipped,
            already_taught=cache.known,
            with_subject=sum(sample.subject is not None for sample in cache.samples),
            fingerprints=len(targets),
            seed=seed,
            date=now(),
            seconds=round(time.perf_counter() - started, 2),
            arithmetic=f"{arithmetic} on {encoder.device.type}",
            digest=cache.digest if isinstance(self.method, Additive) else None,
            fit_then=learnt.fits[-1],
            **self.task.lesson_facts(targets),
        )
        prints = prints_of(cache.samples, self.record.score_columns)
        self.record = self.record.model_copy(
            update={"lesson_number": self.record.lesson_number + 1}
        )
        self.update_record(learnt, (*earlier, entry), [*self.prints, prints])
        self.log("learn", len(targets))
        return learnt.unseen

    def log(self, action: Action, samples: int, removed: int = 0) -> None:
        entry = LogEntry(action=action, samples=samples, removed=removed, site=self.record.site)
        self.record = self.record.model_copy(update={"log": (*self.record.log, entry)})

    def update_record(
        self, learnt: Learnt, lessons: Sequence[LessonRecord], prints: list[RowHashes]
    ) -> None:
        """Brings the record up to date with what the method has just learnt."""
        # Laid out as it will be once loaded, or the last digits of its answers would differ.
        for tensor in self.method.state().values():
            tensor.data = tensor.data.contiguous()
        pairs, self.prints = zip(lessons, learnt.fits, strict=True), prints
        by_subject = sum(row.with_subject for row in lessons) >= 0.9 * sum(row.n for row in lessons)
        remembered, room = self.method.remembered(), self.record.options.get("forget_room")
        if room and "added_lessons" in remembered.keys() - self.record.remembered.keys():
            logger.warning(
                "the room for separate lessons, %g MB, is full. From now on the oldest are added "
                "together, and can no longer be forgotten one by one",
                room,
            )
        figures = learnt.task.held_out(learnt.estimates) if learnt.estimates else None
        self.record = self.record.model_copy(
            update={
                "targets": learnt.task.model_dump(mode="json"),
                "held_out": figures and figures | {"by": "subject" if by_subject else "sample"},
                "remembered": remembered,
                "lesson_number": max(self.record.lesson_number, len(lessons), *_numbers(lessons)),
                "lessons": tuple(row.model_copy(update={"fit_now": fit}) for row, fit in pairs),
            }
        )

    def predict(
        self, source: Source, skip_bad: bool, progress: Progress
    ) -> list[tuple[Sample | None, Prediction]]:
        """In input order. A skipped input has no sample and a blank prediction."""
        task = self.task
        return [self.prediction(each, task) for each in self.outputs(source, skip_bad, progress)]

    @staticmethod
    def prediction(outcome: Outcome[Answer], task: Task) -> tuple[Sample | None, Prediction]:
        if isinstance(outcome, Problem):
            return None, task.blank(outcome.name)
        return outcome[0], task.prediction(outcome[0], *outcome[1])

    def outputs(
        self, source: Source, skip_bad: bool, progress: Progress
    ) -> Iterator[Outcome[Answer]]:
        """Where the source has targets, it also warns of rows that were taught."""
        encoder, samples, inputs = self.encoder, list[Sample](), list[torch.Tensor]()
        self._warn_of_position(source, "Check that they are in the arrays' order")

        def answered(batch: torch.Tensor) -> Iterator[Answer]:
            if len(inputs) * batch[0].numel() < _NUMBERS_FOR_CHANCE:
                inputs.extend(batch)
            return self.answers(encoder.stem(batch))

        outcomes = reported(
            decoded(source, encoder.reader, self.record.column_order),
            progress,
            "Predicting",
            source.count,
        )
        usable = self.noting_gaps(screened(source, outcomes, skip_bad), source)
        for outcome in in_batches(usable, encoder, answered):
            if not isinstance(outcome, Problem) and outcome[0].target is not None:
                samples.append(outcome[0])
            yield outcome
        tuned = {row for row, sample in enumerate(samples) if keys_of(sample) & encoder.tuned_on}
        if samples and (taught := tuned.union(self.recognise(samples, inputs).taught)):
            logger.warning(
                "%s: the model was taught %s of these %s, so the figures flatter it. Test it on "
                "data that it has not seen",
                *(source.origin, f"{len(taught):,}", counted(len(samples), "sample")),
            )

    @torch.no_grad()
    def answers(self, inputs: torch.Tensor) -> Iterator[Answer]:
        """For a batch of the stem's outputs."""
        outputs, novelty = self.method.predict(inputs)
        return zip(outputs.cpu(), novelty.tolist(), strict=True)

    def _roster(self, samples: Sequence[Sample], scores: torch.Tensor) -> Roster:
        record = self.record
        sites = [*dict.fromkeys([*(lesson.site for lesson in record.lessons), record.site])]
        subjects = (s.subject if record.grain != "lesson" else None for s in samples)
        ids = (s.id if record.grain == "sample" else None for s in samples)
        hashes = [torch.tensor(hashed(names, record.salt)) for names in (subjects, ids)]
        difficulty = scores.new_tensor([sample.difficulty or 1.0 for sample in samples])
        return Roster(sites.index(record.site), hashes[0], hashes[1], scores, difficulty)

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

    def _warn_of_position(self, source: Source, advice: str) -> bool:
        if by_position := bool(source.columns and not self.record.columns):
            logger.warning(
                "%s: the model was taught arrays, which have no names, so these columns are read "
                "by position: %s. %s",
                *(source.origin, listed(source.columns), advice),
            )
        return by_position


def _numbers(lessons: Sequence[LessonRecord]) -> list[int]:
    """Those in names like the default ones, which a merge or the user may have given."""
    names = (re.fullmatch(r"lesson-(\d{1,4})", lesson.name) for lesson in lessons)
    return [int(name[1]) for name in names if name]
