"""A model in memory: its record, brought to life as an encoder, a task and a method."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import safetensors.torch
import torch

from everlearn.data.checks import Outcome, screened
from everlearn.data.sample import Problem, Request, Sample, Source
from everlearn.encoders.assembly import plan_encoder
from everlearn.encoders.encoder import Encoder
from everlearn.encoders.readers import PixelReader
from everlearn.errors import EverlearnError, listed
from everlearn.findings import note, report
from everlearn.lessons.encoding import CachedSamples, Fetch, in_batches
from everlearn.lessons.fingerprints import RowHashes, chance_of_a_twin
from everlearn.lessons.folds import keys_of
from everlearn.lessons.review import noting_gaps
from everlearn.lessons.roster import Integers, Rows
from everlearn.methods.base import Additive, BaseMethod, Learnt
from everlearn.methods.keep.memory import privacy
from everlearn.methods.keep.memory.earlier_formats import ledger_in
from everlearn.methods.keep.memory.files import blob_of, entry_in
from everlearn.methods.keep.memory.ledger import Ledger
from everlearn.methods.plugins import saved_method
from everlearn.methods.registry import split_options
from everlearn.methods.validation import ADJUSTABLE
from everlearn.model import extents
from everlearn.model.overlap import report_overlap
from everlearn.predictions import Prediction
from everlearn.remedies import to
from everlearn.runtime.devices import choose_device
from everlearn.runtime.progress import Progress, reported
from everlearn.runtime.randomness import PrivateDraws
from everlearn.store.migrations import EARLIER_LEDGER, FORMAT, migrate_tensors
from everlearn.store.records import Action, LessonRecord, LogEntry, ModelRecord, Snapshot
from everlearn.tasks.base import Task
from everlearn.tasks.registry import untaught_task
from everlearn.tasks.terms import ONE_CLASS

Answer = tuple[torch.Tensor, float]
"""One input's output, on the CPU, and its novelty."""
FINGERPRINTS, SUBJECTS = "fingerprints", "subjects"
_NUMBERS_FOR_CHANCE = 100_000


class Model:
    def __init__(
        self, record: ModelRecord, device: str, module: torch.nn.Module | None = None
    ) -> None:
        """Untaught. `restore` gives it a saved state."""
        registration, self.device = saved_method(record.method), device
        options, for_encoder = split_options(record.method, record.task, record.options)
        method, options, self._module = registration.load(), options.settled(record.kind), module
        with PrivateDraws(record.seed):
            inputs = record.kind, record.input_width
            plan = plan_encoder(record.encoder, *inputs, for_encoder, module, record.input_shape)
            self.encoder = Encoder(plan, method.is_prompted)
            self.method: BaseMethod = method(self.encoder, options)
        self.method.place(choose_device(device))
        self.prints: list[RowHashes] = []
        """The fingerprints of each lesson's rows, where there is no ledger to hold them."""
        self.subjects = np.zeros(0, np.int64)
        """Likewise the hashes of their subjects."""
        self.has_ledger = isinstance(self.method, Additive)
        self._ledger: Ledger | Snapshot = Ledger()
        self.record = record.model_copy(
            update={
                "options": options.model_dump() | self.encoder.options.model_dump(),
                "fingerprint": self.encoder.fingerprint,
                "preprocessing": self._preprocessing(),
                "stores": options.stores or registration.stores,
            }
        )

    @property
    def task(self) -> Task:
        untaught = untaught_task(self.record)
        return untaught.model_validate(self.record.targets or untaught)

    @property
    def sample_count(self) -> int:
        return sum(lesson.n for lesson in self.record.lessons)

    @property
    def additive(self) -> Additive:
        assert self.has_ledger
        return self.method  # type: ignore[return-value]

    @property
    def ledger(self) -> Ledger:
        """It is unpacked when first needed, which answering never does."""
        if isinstance(saved := self._ledger, Snapshot):
            if saved.record.tensor_format < 4:
                self._ledger = ledger_in(_tensors_of(saved), saved.record, self.additive.layout)
            else:
                self._ledger = Ledger(tuple(map(entry_in, saved.entries)))
        assert isinstance(self._ledger, Ledger)
        return self._ledger

    @ledger.setter
    def ledger(self, ledger: Ledger) -> None:
        self._ledger = ledger

    def require_ledger(self, purpose: str) -> Ledger:
        self.require_changeable()
        if not self.has_ledger:
            raise EverlearnError(
                f"a model taught with {self.record.method} cannot {purpose}, as its lessons are "
                "mixed into its weights. One created with the method keep can."
            )
        return self.ledger

    def require_changeable(self) -> None:
        if self.record.answers_only:
            raise EverlearnError(
                "this model was exported to give answers only, and has nothing of its lessons. "
                "Change the model that it was exported from."
            )

    def with_options(self, options: dict[str, Any]) -> "Model":
        """An untaught one, with this one's record."""
        return Model(self.record.model_copy(update={"options": options}), self.device, self._module)

    def snapshot(self) -> Snapshot:
        tensors = {name: tensor.detach().cpu() for name, tensor in self.method.state().items()}
        tensors[FINGERPRINTS] = torch.from_numpy(np.concatenate([np.zeros(0, int), *self.prints]))
        if len(self.subjects):
            tensors[SUBJECTS] = torch.from_numpy(self.subjects)
        entries = tuple(map(blob_of, self.ledger.entries))
        return Snapshot(self.record, safetensors.torch.save(tensors), entries)

    def restore(self, snapshot: Snapshot) -> None:
        saved = snapshot.record
        for part, what in (("fingerprint", "weights"), ("preprocessing", "preprocessing")):
            if getattr(saved, part) != getattr(self.record, part):
                raise EverlearnError(
                    f'encoder "{saved.encoder}" differs in its {what} from the one that this '
                    "model was taught with.",
                    to("use a copy of the original", encoder=...),
                )
        tensors = {
            k: v for k, v in _tensors_of(snapshot).items() if not k.startswith(EARLIER_LEDGER)
        }
        self.subjects = tensors.pop(SUBJECTS, torch.zeros(0, dtype=torch.long)).numpy()
        if tensors.keys() != {*self.method.state(), FINGERPRINTS}:
            raise EverlearnError("the model's manifest was altered: it does not fit its weights.")
        self.method.restore(tensors)
        if self.has_ledger:
            self._ledger = snapshot
        else:
            ends = np.cumsum([lesson.fingerprints for lesson in saved.lessons])
            self.prints = np.split(tensors[FINGERPRINTS].numpy(), ends[:-1])
        self.record = saved.model_copy(update={"tensor_format": FORMAT})
        self.adjust({})

    def adjust(self, options: Mapping[str, Any]) -> None:
        """Takes on options that may change after the first lesson. It fits nothing."""
        record = self.record
        parsed = split_options(record.method, record.task, record.options | dict(options))[0]
        chosen = parsed.model_dump(include=set(ADJUSTABLE))
        if self.has_ledger:
            self.additive.options = self.additive.options.model_copy(update=chosen)
        if any(record.options.get(key) != chosen[key] for key in options):
            self.record = record.model_copy(update={"options": record.options | chosen})
            task = self.task.settled(record.held_out, self.sample_count, self.record.options)
            self.record = self.record.model_copy(update={"targets": task.model_dump(mode="json")})

    def chance_of_a_twin(self, read: CachedSamples) -> float:
        """That two unrelated samples have the same input. It goes by a table's first rows."""
        if self.record.kind != "features" or not read.samples:
            return 0.0
        first = islice(read, max(_NUMBERS_FOR_CHANCE // (self.record.input_width or 1), 2))
        return chance_of_a_twin(torch.stack([row for _, row in first]).numpy())

    def features_of(
        self, fetch: Fetch, is_prepared: bool = True
    ) -> Callable[[Integers], torch.Tensor]:
        """From a source of inputs, as `Encoder.prepare` or else the reader left them."""
        encoder = self.encoder

        @torch.no_grad()
        def features(rows: Integers) -> torch.Tensor:
            batches = map(
                fetch, torch.from_numpy(rows).split(2048 if is_prepared else encoder.batch_size)
            )
            inputs = map(encoder.resume if is_prepared else encoder.stem, batches)
            return torch.cat([self.method.extract_features(each).cpu() for each in inputs])

        return features

    def as_summed(self, rows: Rows) -> Rows:
        """With the model's own answer for each score that was filled in when they were taught."""
        details, filled = rows.details, np.isnan(rows.details.scores) & rows.roster.altered[:, None]
        if not filled.any():
            return rows
        features = rows.fetch(np.arange(len(rows))).to(self.encoder.device)
        answers = self.method.predict_from_features(features).numpy() * details.difficulty[:, None]
        return replace(
            rows, details=replace(details, scores=np.where(filled, answers, details.scores))
        )

    def was_tuned_on(self, sample: Sample) -> bool:
        tunings = self.encoder.tuned_on.items()
        return any(not keys.isdisjoint(keys_of(sample, salt)) for salt, keys in tunings)

    def renaming(self) -> Callable[[Sample], Sample]:
        """Gives a sample the present name of its class."""
        classes = self.record.targets.get("classes", ())
        names = {old: new for old, new in self.record.renamed.items() if old not in classes}

        def renamed(sample: Sample) -> Sample:
            is_renamed = isinstance(sample.target, str) and sample.target in names
            return replace(sample, target=names[str(sample.target)]) if is_renamed else sample

        return renamed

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

    def remember_columns(self, request: Request, source: Source) -> None:
        """So that later tables are read alike."""
        ignored = tuple(dict.fromkeys([*request.usually_ignored, *request.ignored_columns]))
        named = {**request.usual, **request.chosen}
        found = None if source.subject_column == "subject" else source.subject_column
        self.record = self.record.model_copy(
            update={
                "subject_column": found or named.get("subject"),
                "ignored_columns": ignored,
                "id_column": named.get("id"),
            }
        )

    def log(
        self,
        action: Action,
        samples: int,
        *,
        removed: int = 0,
        corrected: int = 0,
        before: Ledger | None = None,
        moment: int | None = None,
    ) -> None:
        """`before` is the earlier ledger, and `moment` the mark on the rows that were edited."""
        hides_rows = bool(before) and self.additive.hides_rows
        entry = LogEntry(
            action=action,
            samples=samples,
            removed=removed,
            corrected=corrected,
            joins_sums=hides_rows and not privacy.may_stand_beside(before or Ledger(), self.ledger),
            site=self.record.site,
        )
        entry = entry.model_copy(update={"key": str(moment)}) if moment else entry
        self.record = self.record.model_copy(update={"log": (*self.record.log, entry)})

    def update_record(self, learnt: Learnt, lessons: Sequence[LessonRecord]) -> None:
        """Brings the record up to date with what the method has just learnt."""
        # Laid out as it will be once loaded, or the last digits of its answers would differ.
        for tensor in self.method.state().values():
            tensor.data = tensor.data.contiguous()
        options, count = self.record.options, sum(row.n for row in lessons)
        by_subject = sum(row.with_subject for row in lessons) >= 0.9 * count
        figures = learnt.task.held_out(learnt.estimates, options) if learnt.estimates else None
        hides_rows = self.has_ledger and self.additive.hides_rows
        self.record = self.record.model_copy(
            update={
                "targets": learnt.task.settled(figures, count, options).model_dump(mode="json"),
                "held_out": figures and figures | {"by": "subject" if by_subject else "sample"},
                "remembered": self.method.remembered() | self.ledger.counts(),
                "exposure": privacy.exposure(self.ledger) if hides_rows else None,
                "lesson_number": max(self.record.lesson_number, len(lessons), *_numbers(lessons)),
                "lessons": tuple(lessons),
            }
        )

    def predict(
        self, source: Source, skip_bad: bool, progress: Progress
    ) -> list[tuple[Sample | None, Prediction]]:
        """In input order. A skipped input has no sample and a blank prediction."""
        task = self.task
        return [self.prediction(each, task) for each in self.outputs(source, skip_bad, progress)]

    def prediction(self, outcome: Outcome[Answer], task: Task) -> tuple[Sample | None, Prediction]:
        if isinstance(outcome, Problem):
            return None, task.blank(outcome.name)
        sample, answer = outcome
        return sample, task.prediction(sample, *answer)

    def minding_stillness(self, sample: Sample, answer: Answer) -> Answer:
        if not extents.is_motionless(sample, self.record.lessons):
            return answer
        outputs, novelty = extents.as_motionless(
            self.task, answer[0][None], torch.tensor(answer[1]), sample.difficulty or 1.0
        )
        return outputs[0], float(novelty)

    def outputs(
        self, source: Source, skip_bad: bool, progress: Progress
    ) -> Iterator[Outcome[Answer]]:
        """Where the source has targets, it also warns of rows that were taught."""
        encoder, samples, inputs = self.encoder, list[Sample](), list[torch.Tensor]()
        self._warn_of_position(source, "Check that they are in the arrays' order")
        if self.record.targets.get("surest", 1) is None:
            note("one-class", ONE_CLASS.format(*self.record.targets["classes"]))

        def answered(batch: torch.Tensor) -> Iterator[Answer]:
            if len(inputs) * batch[0].numel() < _NUMBERS_FOR_CHANCE:
                inputs.extend(batch)
            return self.answers(encoder.stem(batch))

        outcomes = reported(
            extents.decoded_with_remarks(source, encoder.reader, self.record),
            progress,
            "Predicting",
            source.count,
        )
        usable = self.noting_gaps(screened(source, outcomes, skip_bad), source)
        renamed = self.renaming()
        for outcome in in_batches(usable, encoder, answered):
            if isinstance(outcome, Problem):
                yield outcome
                continue
            sample, answer = outcome
            if sample.target is not None:
                sample = renamed(sample)
                samples.append(sample)
            yield sample, self.minding_stillness(sample, answer)
        if samples:
            report_overlap(self, source, samples, inputs)

    @torch.no_grad()
    def answers(self, inputs: torch.Tensor) -> Iterator[Answer]:
        """For a batch of the stem's outputs."""
        outputs, novelty = self.method.predict(inputs)
        return zip(outputs.cpu(), novelty.tolist(), strict=True)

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
            report(
                "by-position",
                source.origin,
                "the model was taught arrays, which have no names, so these columns are read by "
                f"position: {listed(source.columns)}. {advice}",
                columns=source.columns,
            )
        return by_position


def _tensors_of(snapshot: Snapshot) -> dict[str, torch.Tensor]:
    record, tensors = snapshot.record, safetensors.torch.load(snapshot.tensors)
    return migrate_tensors(tensors, record.tensor_format, record.method, record.options)


def _numbers(lessons: Sequence[LessonRecord]) -> list[int]:
    """Those in names like the default ones, which a merge or the user may have given."""
    names = (re.fullmatch(r"lesson-(\d{1,4})", lesson.name) for lesson in lessons)
    return [int(name[1]) for name in names if name]
