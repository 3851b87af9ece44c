"""The public face of the library."""

import dataclasses
import os
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from everlearn.checks.gate import Gate
from everlearn.data.arrays import as_plain
from everlearn.data.inspection import inspect
from everlearn.data.sample import Problem, Request, Source, named_columns
from everlearn.data.sources import open_source
from everlearn.data.tables.corrections import read_corrections
from everlearn.data.values import as_text
from everlearn.encoders.data_parallel import shared_between
from everlearn.encoders.names import DEFAULT_ENCODERS, OWN, lasting_name
from everlearn.errors import EverlearnError, counted
from everlearn.findings import Finding, listening, note
from everlearn.methods.base import Additive
from everlearn.methods.registry import DEFAULT_METHOD, split_options
from everlearn.methods.validation import (
    check_seed,
    implied_task,
    refuse_contradictions,
    target_columns,
    wants_difficulty,
)
from everlearn.model import editing, explaining, handing_on, merging, teaching, withdrawing
from everlearn.model.finding import Identifier
from everlearn.model.model import Model
from everlearn.model.rereading import Wishes
from everlearn.model.rows import predicted
from everlearn.predictions import Prediction
from everlearn.runtime.devices import SEVERAL, choose_device, processes
from everlearn.runtime.extras import require_extra
from everlearn.runtime.files import checked_output
from everlearn.runtime.options import TaskName
from everlearn.runtime.progress import Progress, silent
from everlearn.runtime.workers import cluster
from everlearn.store import folder as store
from everlearn.store.records import ModelRecord, Snapshot, require_hidden_rows
from everlearn.tasks.label import LabelTask
from everlearn.tasks.terms import TERMS


class Learner:
    """A model that is taught in lessons and keeps none of their raw data.

    Whatever is left unset is chosen from the first lesson. A call that changes the learner returns
    it, and nothing is written until `save`.

    Args:
        task: "score" or "label".
        method: How it learns and what it remembers. The default is "keep".
        encoder: The name or the folder of a pretrained network, or a torch module of your own.
        options: Settings of the method and the encoder, as `everlearn methods` lists them.
        seed: The seed of all that is random in a lesson.
        device: A torch device such as "cpu", "auto" for the best one, or "accelerate" for several.
        progress: A function that is called with an activity, a count and a total.

    Example:
        >>> learner = Learner(task="label", options={"size": 112}).learn("photos/week1")
        >>> learner.save("pets")
    """

    _unaccepted: list[Finding] | None = None
    """While it only checks a lesson, the findings that would stop it."""

    def __init__(
        self,
        task: TaskName | None = None,
        method: str | None = None,
        encoder: str | os.PathLike[str] | nn.Module | None = None,
        *,
        options: Mapping[str, Any] | None = None,
        seed: int = 0,
        device: str = "auto",
        progress: Progress | None = None,
    ) -> None:
        self._task, self._method = implied_task(task, method), method
        self._module = encoder if isinstance(encoder, nn.Module) else None
        self._encoder = _name_of(encoder)
        self._options, self._seed = dict(options or {}), check_seed(seed)
        if self._task:
            split_options(method or DEFAULT_METHOD, self._task, self._options)
        choose_device(device)  # refuses at once one that cannot be used
        self._device, self._progress = device, progress or silent
        self._model: Model | None = None
        self._current: Snapshot | None = None
        self._previous: Snapshot | None = None
        self._revisions: set[str] = set()

    @classmethod
    def load(
        cls,
        folder: str | os.PathLike[str],
        *,
        encoder: str | os.PathLike[str] | nn.Module | None = None,
        device: str = "auto",
        progress: Progress | None = None,
    ) -> Self:
        """Open a saved model.

        Args:
            folder: The model's folder.
            encoder: Another copy of the model's pretrained weights, or the module of your own that
                it was taught with.
            device, progress: As for `Learner`.

        Example:
            >>> learner = Learner.load("model", device="cpu")
        """
        current, previous = store.read(Path(folder))
        learner = cls(encoder=encoder, device=device, progress=progress)
        learner._revisions.add(current.revision)
        if learner._encoder:
            current = current.with_encoder(learner._encoder)
            previous = previous and previous.with_encoder(learner._encoder)
        learner._current, learner._previous = current, previous
        learner._model = learner._restored(current)
        return learner

    def __repr__(self) -> str:
        if self._current is None:
            return f"<Learner: {self._method or DEFAULT_METHOD}, untaught>"
        record = self._current.record
        lessons = counted(len(record.lessons), "lesson")
        return f"<Learner: {record.task} with {record.method} on {record.encoder}, {lessons}>"

    def __getstate__(self) -> dict[str, Any]:
        """For scikit-learn and `copy`. The snapshots hold all that was learnt."""
        return vars(self) | {"_model": None, "_progress": silent}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        try:
            choose_device(self._device)
        except EverlearnError:  # it was pickled on a machine with other devices
            self._device = "auto"
        self._model = self._restored(self._current) if self._current else None

    def learn(
        self,
        data: Any,
        targets: Any = None,
        *,
        name: str | None = None,
        seed: int | None = None,
        skip_bad: bool = False,
        repeat: bool = False,
        replace: str | None = None,
        readmit: bool = False,
        accept: str | Sequence[str] = (),
        options: Mapping[str, Any] | None = None,
        path_column: str | None = None,
        target_column: str | Sequence[str] | None = None,
        subject_column: str | None = None,
        id_column: str | None = None,
        site: str | None = None,
        ignore_columns: str | Sequence[str] = (),
        encoding: str | None = None,
        jobs: int = 1,
        scheduler: str | None = None,
    ) -> Self:
        """Teach one lesson.

        Rows that were taught before are left out, and those that have changed correct the model.
        A slip that would spoil the model raises an error, and lesser findings are logged.
        The first lesson's choices of columns hold for the later ones.

        Args:
            data: The path of a table or a folder, a DataFrame, a dictionary of arrays, a torch
                Dataset, or the inputs alone.
            targets: The scores or labels, where `data` is the inputs alone.
            name: The lesson's name. The default is "lesson-1", "lesson-2" and so on.
            seed: A seed for this lesson, in place of the model's.
            skip_bad: Go on without the inputs that cannot be used, instead of raising an error.
            repeat: Teach every row as new, even if the model has it already.
            replace: The name of a lesson whose place this one takes.
            readmit: Take back subjects and samples that were withdrawn.
            accept: The codes of findings that should not stop the lesson.
            options: Options to change with the lesson. After the first, only those of `set` can.
            path_column: A table's column of files, if it is not "path".
            target_column: Its column of targets, if that is not "score" or "label". Name several
                at the first lesson for a model of several scores.
            subject_column: Its column of people or objects, each of which is held out as a whole.
            id_column: Its column of ids, by which rows are known again.
            site: Where this and later lessons are taught.
            ignore_columns: Columns to leave out.
            encoding: The table's text encoding, if it is not UTF-8.
            jobs: How many local processes encode a lesson for `keep`.
            scheduler: The address of a Dask cluster that encodes it instead.

        Example:
            >>> learner.learn("week2.csv", name="week 2").save("model")
        """
        started, replace = time.perf_counter(), None if replace is None else as_text(replace)
        name = self._lesson_name(name, replace)
        ignored = (ignore_columns,) if isinstance(ignore_columns, str) else tuple(ignore_columns)
        request = self._request(
            True, path_column, target_column, encoding, subject_column, id_column
        )
        request = dataclasses.replace(request, ignored_columns=ignored)
        gate = self._gate(accept)
        with gate.holding():
            source, model = open_source(data, targets, request), self._model
        if (subject_column or id_column or ignored) and not source.is_table:
            raise EverlearnError(
                f"{source.origin} is no table, so it has no columns to choose. Arrays give their "
                'subjects and ids as arrays named "subject" and "id".'
            )
        if model is None:
            source, model = self._new_model(source, request, self._options | dict(options or {}))
        if replace is not None:
            model.require_ledger("replace a lesson")
        seed = model.record.seed if seed is None else check_seed(seed)
        team = processes() if self._device == SEVERAL else None
        can_shard = isinstance(model.method, Additive) and not team and self._module is None
        if (jobs > 1 or scheduler) and not can_shard:
            raise EverlearnError(
                "jobs and a scheduler are for keep with a named encoder, and not for accelerate "
                "launch."
            )
        with (
            cluster(jobs, scheduler) as workers,
            shared_between(team.num_processes if team else 1),
            self._changing(model),
        ):
            wishes = Wishes(gate, skip_bad, repeat, readmit, replace)
            occasion = teaching.Occasion(
                name, seed, self._progress, started, self._unaccepted is not None
            )
            model.record = model.record.model_copy(
                update={"site": as_text(site) or model.record.site}
            )
            model.adjust(refuse_contradictions(model.record, None, None, options or {}))
            teaching.learn(model, source, wishes, occasion, workers)
            model.remember_columns(request, source)
            model.record = model.record.model_copy(update={"accepted": gate.remembered})
        if model.record.stores == "raw":
            note("raw-inputs", f"{model.record.method} keeps raw inputs in the model")
        return self

    def check(self, data: Any, targets: Any = None, **settings: Any) -> dict[str, Any]:
        """Say what `learn` would find, and change nothing.

        Args:
            data, targets: As for `learn`.
            settings: Any keywords of `learn`.

        Returns:
            What `info` would say after the lesson. It also has each `Finding` under "findings", and
            those that would stop the lesson under "stopped_by". Of the methods, only `keep` is
            fitted, so only it gives a figure and names doubtful targets.

        Example:
            >>> learner.check("week2.csv")["stopped_by"]
            []
        """
        trial = copy(self)
        trial._progress = self._progress
        trial._unaccepted, findings = [], list[Finding]()
        with listening(findings.append, passes_on=True):
            info = trial.learn(data, targets, **settings).info()
        return info | {"findings": findings, "stopped_by": trial._unaccepted}

    def forget(
        self,
        lesson: str | None = None,
        *,
        subject: Any = None,
        id: Any = None,
        label: str | None = None,
        site: str | None = None,
        rows: Any = None,
        products: bool = False,
    ) -> Self:
        """Withdraw one kind of thing from a `keep` model. This cannot be undone.

        Args:
            lesson: The lesson to withdraw. With `subject`, `id` or `label`, it says where to look.
            subject: One subject or several. An empty list withdraws nothing.
            id: The id of one sample, or of several.
            label: A class.
            site: The site at which to look.
            rows: Data that was taught, shown again so that it can be taken out of a table's sums.
                `subject` or `id` then picks some of it.
            products: Turn a model of a table into plain sums, which give no row back.

        Example:
            >>> learner.forget(subject=["p1", "p2"]).save("model")
        """
        model, options = self._taught()[0], {"subject": _texts(subject), "id": _texts(id)}
        lesson, site, label = (None if x is None else as_text(x) for x in (lesson, site, label))
        named: list[tuple[Identifier, list[str]]] = [
            (what, names) for what in ("subject", "id") if (names := options[what]) is not None
        ]
        choices = [bool(named) or rows is not None, label is not None, products]
        is_placed = lesson is not None or site is not None
        if len(named) > 1 or sum(choices) > 1 or not (any(choices) or lesson is not None):
            raise EverlearnError(
                "name one thing to forget: a lesson, subjects, ids, a class, rows or products."
            )
        if is_placed and (products or rows is not None):
            raise EverlearnError("rows and products are forgotten with no lesson and no site.")
        if named and not named[0][1]:
            return self
        if products:
            plain = withdrawing.without_products(model)
            if plain is not model:
                self._model, self._current, self._previous = plain, plain.snapshot(), None
            return self
        with self._changing(model):
            if rows is not None:
                source = open_source(rows, None, self._request(True, None, None, None))
                withdrawing.forget_rows(model, source, next(iter(named), None), self._progress)
            elif named:
                withdrawing.forget_named(model, *named[0], lesson, site)
            elif label is not None:
                withdrawing.forget_class(model, label, lesson, site)
            else:
                withdrawing.forget_lesson(model, lesson or "", site)
        return self

    def correct(
        self,
        table: Any,
        *,
        lesson: str | None = None,
        site: str | None = None,
        id_column: str | None = None,
        target_column: str | None = None,
        encoding: str | None = None,
        accept: str | Sequence[str] = (),
    ) -> Self:
        """Change the scores or labels of samples that a `keep` model holds.

        Args:
            table: A table of ids and their new targets, or a dictionary from id to target.
            lesson: The lesson in which to look for the ids.
            site: The site at which to look for them.
            id_column, target_column, encoding, accept: As for `learn`.

        Example:
            >>> learner.correct({"visit-3": 6.5}).save("model")
        """
        request = self._request(True, None, target_column, encoding, id_column=id_column)
        with self._changing(model := self._taught()[0]):
            read = partial(read_corrections, table, request)
            editing.correct(model, read, lesson, site, self._gate(accept))
        return self

    def rename(self, old: str, new: str) -> Self:
        """Rename a class. Later lessons may still use its old name.

        Args:
            old: The class's present name.
            new: Its new name. If that is a class already, a `keep` model joins the two.

        Example:
            >>> Learner.load("animals").rename("cat", "kitten").info()["classes"]
            ['kitten', 'dog']
        """
        with self._changing(model := self._taught()[0]):
            editing.rename(model, as_text(old), as_text(new))
        return self

    def set(self, **options: Any) -> Self:
        """Change the options that need no new lesson.

        Args:
            options: Any of `scale`, `priors`, `passing` and `misses`. None clears `scale` or
                `passing`.

        Example:
            >>> learner.set(scale="0..10").save("model")
        """
        with self._changing(model := self._taught()[0]):
            editing.set_options(model, options)
        return self

    def merge(
        self, *others: "Learner", repeat: bool = False, accept: str | Sequence[str] = ()
    ) -> Self:
        """Take on the lessons of other `keep` models, as if they had been taught here.

        A lesson that several models have counts once, with the withdrawals and corrections of all.

        Args:
            others: The other learners, which do not change.
            repeat: Count every lesson of every model, even one that they share.
            accept: As for `learn`.

        Example:
            >>> learner.merge(Learner.load("other-site")).save("both")
        """
        with self._changing(model := self._taught()[0]):
            merging.merge(model, self._merge_plan(others, repeat), self._gate(accept))
        return self

    def check_merge(self, *others: "Learner", repeat: bool = False) -> dict[str, Any]:
        """Say what `merge` would do, and change nothing.

        Args:
            others, repeat: As for `merge`.

        Returns:
            Lists of lessons under "adds" and "removes", each with its "name", its "site" and its
            number of samples "n". "changes" is false if the merge would do nothing at all, and
            "warnings" has those that it would give.

        Example:
            >>> learner.check_merge(Learner.load("other-site"))["changes"]
            True
        """
        return self._merge_plan(others, repeat).describe()

    def predict(
        self,
        inputs: Any,
        *,
        skip_bad: bool = False,
        path_column: str | None = None,
        encoding: str | None = None,
    ) -> list[Prediction]:
        """Answer for each input.

        Args:
            inputs: Files, a folder, arrays, or any data that `learn` takes. Targets are ignored.
            skip_bad: Give an input that cannot be used an empty answer, and raise no error.
            path_column, encoding: As for `learn`.

        Returns:
            A `ScorePrediction`, `ScoresPrediction` or `LabelPrediction` for each input, in order.

        Example:
            >>> for answer in learner.predict("week2.csv"):
            ...     print(answer.input, answer.score, answer.low, answer.high)
        """
        model = self._taught()[0]
        source = open_source(inputs, None, self._request(False, path_column, None, encoding))
        return [prediction for _, prediction in model.predict(source, skip_bad, self._progress)]

    def predict_rows(
        self,
        inputs: Any,
        with_columns: str | Sequence[str] = (),
        *,
        review: bool = False,
        repetitions: bool = False,
        like: Any = None,
        skip_bad: bool = False,
        path_column: str | None = None,
        encoding: str | None = None,
    ) -> list[dict[str, Any]]:
        """Answer as the rows of a table, with the times of any clips.

        Args:
            inputs, skip_bad: As for `predict`.
            with_columns: Columns to copy from a table of inputs.
            review: Put first the inputs that are most worth labelling.
            repetitions: Take each input as a whole set, and give each repetition in it a row.
            like: An example of one repetition, by which the others are found.
            path_column, encoding: As for `learn`.

        Returns:
            A dictionary for each row that `everlearn predict` would write.

        Example:
            >>> for row in learner.predict_rows("sets.csv", "subject", repetitions=True):
            ...     print(row["subject"], row["start"], row["end"], row["score"])
        """
        names = (with_columns,) if isinstance(with_columns, str) else tuple(with_columns)
        request = dataclasses.replace(
            self._request(False, path_column, None, encoding), copied_columns=names
        )
        model, source = self._taught()[0], open_source(inputs, None, request)
        if not repetitions and like is None:
            return predicted(model, source, names, skip_bad, review, self._progress)
        clips, columns = self._as_repetitions(source, like, encoding, skip_bad)
        if not columns:
            return []
        return predicted(model, clips, names, skip_bad, review, self._progress, columns)

    def changes(
        self,
        data: Any,
        *,
        date_column: str = "date",
        repetitions: bool = False,
        skip_bad: bool = False,
        path_column: str | None = None,
        encoding: str | None = None,
    ) -> list[dict[str, Any]]:
        """Say whether each subject's score has changed between visits, in each domain.

        Args:
            data: A table of inputs, each with a subject and a date. A row is one repetition.
            date_column: Its column of dates. The rows of one day are a visit.
            repetitions: Take each row as a whole set, and cut it into repetitions first.
            skip_bad, path_column, encoding: As for `learn`.

        Returns:
            For each pair of visits, its "subject", "domain" and "target", the dates "from" and
            "to", the "change" in the mean score, the "smallest_change" that could be told from
            noise, and "is_real". The last two are None where each visit has one recording.

        Example:
            >>> for each in learner.changes("sets.csv", repetitions=True):
            ...     print(each["subject"], each["change"], each["is_real"])
        """
        from everlearn.report.timelines import changes

        request = self._request(True, path_column, None, encoding)
        source = self._tested(data, request, date_column, repetitions, skip_bad)
        assert source is not None
        results = self._taught()[0].predict(source, skip_bad, self._progress)
        return changes([pair for pair in results if pair[0]])

    def explain(
        self,
        inputs: Any,
        output: str | os.PathLike[str] | None = None,
        *,
        names: str | Sequence[str] | None = None,
        skip_bad: bool = False,
        path_column: str | None = None,
        encoding: str | None = None,
    ) -> list[dict[str, Any]]:
        """Say which parts of each input moved its answer.

        Args:
            inputs, skip_bad: As for `predict`.
            output: An HTML page to write, which shows the inputs.
            names: The names of the joints, channels or columns, or of a skeleton's layout.
            path_column, encoding: As for `learn`.

        Returns:
            For each input, the fields of its prediction and "reasons". Each reason has a "part" and
            its "effect", which is the answer less the answer without that part. The largest is
            first.

        Example:
            >>> for reason in learner.explain(["new.npy"])[0]["reasons"]:
            ...     print(reason["part"], reason["effect"])
        """
        from everlearn.report.explanations import explanations_page

        path, (model, current) = output and checked_output(output, ".html", ".htm"), self._taught()
        source = open_source(inputs, None, self._request(False, path_column, None, encoding))
        found = explaining.explain(model, source, names, skip_bad, self._progress)
        explanations = [each if path else dataclasses.replace(each, read=None) for each in found]
        if path:
            explanations_page(explanations, current.describe()).write(Path(path))
        return [each.described() for each in explanations]

    def probabilities(self, inputs: Any) -> NDArray[np.float64]:
        """Give the chance of every class, for a model of labels.

        Args:
            inputs: As for `predict`.

        Returns:
            A row for each input, and a column for each of `info()["classes"]`.

        Example:
            >>> Learner.load("animals").probabilities(["a.jpg"]).shape
            (1, 2)
        """
        model = self._taught()[0]
        if not isinstance(task := model.task, LabelTask):
            raise EverlearnError("this model gives scores, which have no probabilities.")
        source = open_source(inputs, None, self._request(False, None, None, None))
        outputs = model.outputs(source, False, self._progress)
        rows = torch.stack([each[1][0] for each in outputs if not isinstance(each, Problem)])
        return task.probabilities(rows.double()).numpy()

    def evaluate(
        self,
        data: Any,
        targets: Any = None,
        *,
        skip_bad: bool = False,
        path_column: str | None = None,
        target_column: str | None = None,
        encoding: str | None = None,
    ) -> dict[str, Any]:
        """Measure the model on data with known targets. The model does not change.

        Args:
            data, targets, skip_bad, path_column, target_column, encoding: As for `learn`.

        Returns:
            The task's metrics by name, such as "spearman" and "mae", or "accuracy".

        Example:
            >>> print(learner.evaluate("week2.csv")["mae"])
        """
        model = self._taught()[0]
        request = dataclasses.replace(
            self._request(True, path_column, target_column, encoding), split="test"
        )
        results = model.predict(open_source(data, targets, request), skip_bad, self._progress)
        samples, predictions = zip(*(pair for pair in results if pair[0]), strict=True)
        return model.task.metrics(samples, predictions)

    def report(
        self,
        output: str | os.PathLike[str],
        data: Any = None,
        *,
        thumbnails: bool = False,
        date_column: str | None = None,
        repetitions: bool = False,
        plots: str | os.PathLike[str] | None = None,
        skip_bad: bool = False,
        path_column: str | None = None,
        target_column: str | None = None,
        encoding: str | None = None,
    ) -> None:
        """Write a self-contained HTML page on the model.

        Args:
            output: The page's path.
            data: Data to test the model on. Where it has subjects and dates, each person is also
                followed over time, as by `changes`.
            thumbnails: Show the inputs of the worst mistakes.
            date_column, repetitions: As for `changes`.
            plots: A folder in which to save each plot as SVG.
            skip_bad, path_column, target_column, encoding: As for `learn`.

        Example:
            >>> learner.report("report.html", "week2.csv")
        """
        from everlearn.report.model import model_page

        path, (model, current) = checked_output(output, ".html", ".htm"), self._taught()
        request = self._request(True, path_column, target_column, encoding)
        source = self._tested(data, request, date_column, repetitions, skip_bad)
        page = model_page(model, current.describe(), source, thumbnails, skip_bad, self._progress)
        page.write(path, plots)

    def export(self, output: str | os.PathLike[str]) -> float:
        """Write a model that only answers, for handing on.

        Args:
            output: A new folder, or a file whose name ends in ".onnx".

        Returns:
            How far its answers were from the model's: 0 for a folder, and at most 1e-3 for ONNX.

        Example:
            >>> learner.export("for-the-gym")
            0.0
        """
        model, path = self._taught()[0], Path(output)
        if path.suffix.lower() != ".onnx":
            handing_on.write_folder(model, path)
            return 0.0
        path = checked_output(output, ".onnx")
        require_extra("export", "onnx", "onnxruntime", "onnxscript")
        from everlearn.model.export import export

        return export(handing_on.answering_only(model), self._module, path)

    def info(self) -> dict[str, Any]:
        """Describe the model.

        Returns:
            Its "task", "method", "encoder" and "options", its "classes" or "score_range", its
            "lessons" and "log", its size in "bytes", and its test of itself under "held_out".

        Example:
            >>> learner.info()["method"]
            'keep'
        """
        return self._taught()[1].describe()

    def undo(self) -> Self:
        """Take back the last change, unless it was a withdrawal.

        Only one earlier state is kept. Taking back the first lesson leaves an untaught learner.

        Example:
            >>> len(learner.learn("week2.csv").undo().info()["lessons"])
            1
        """
        model, current = self._taught()
        if self._previous:
            previous = self._previous.after_undoing(current.record)
            model.restore(previous)
            self._current, self._previous = previous, None
        elif current.record.is_first_state:
            self._model, self._current = None, None
        else:
            raise EverlearnError(store.NOTHING_TO_UNDO)
        return self

    def save(self, folder: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the model in one step, so that a crash leaves the old model or the new one.

        Once the first lesson has been undone, this takes the saved model out of its folder.

        Args:
            folder: A new or empty folder, or one that holds this model.
            overwrite: Replace a model there that has lessons which this learner has not had.

        Example:
            >>> learner.save("other-site", overwrite=True)
        """
        if not self._revisions:
            self._taught()
        if self._current:
            require_hidden_rows(self._current.record.exposure)
        if self._device != SEVERAL or processes().is_main_process:
            replaces = None if overwrite and self._current else self._revisions
            store.write(Path(folder), self._current, self._previous, replaces)
        if self._current:
            self._revisions.add(self._current.revision)

    @contextmanager
    def _changing(self, model: Model) -> Iterator[None]:
        """Either the whole change is made, or none of it. One that changes nothing is no step."""
        model.require_changeable()
        before = model.record
        try:
            yield
            if model.record is before:
                return
            changed = model.snapshot()
        except BaseException:
            if self._current:
                model.restore(self._current)
            raise
        self._previous = None if changed.record.log[-1].is_permanent else self._current
        self._model, self._current = model, changed

    def _gate(self, accept: str | Sequence[str]) -> Gate:
        return Gate(
            accept, self._current.record.accepted if self._current else {}, self._unaccepted
        )

    def _tested(
        self,
        data: Any,
        request: Request,
        date_column: str | None,
        repetitions: bool,
        skip_bad: bool,
    ) -> Source | None:
        request = dataclasses.replace(request, split="test")
        if not TERMS[self._taught()[0].record.task].has_classes:
            request = dataclasses.replace(request, date_column=date_column or "date")
        source = None if data is None else open_source(data, None, request)
        if date_column and not (source and source.is_dated):
            raise EverlearnError(
                "following people takes a model of scores, and a table with a subject column and "
                f'"{date_column}".'
            )
        if source and repetitions:
            source = self._as_repetitions(source, None, None, skip_bad)[0]
            if not source.count:
                raise EverlearnError(f"{source.origin}: no repetition was found in any input.")
        return source

    def _as_repetitions(
        self, source: Source, like: Any, encoding: str | None, skip_bad: bool
    ) -> tuple[Source, list[dict[str, Any]]]:
        from everlearn.model.sets import as_repetitions

        return as_repetitions(self._taught()[0], source, like, encoding, skip_bad, self._progress)

    def _merge_plan(self, others: Sequence["Learner"], repeat: bool) -> merging.Plan:
        return merging.plan(self._taught()[0], [other._taught()[0] for other in others], repeat)

    def _restored(self, snapshot: Snapshot) -> Model:
        model = Model(snapshot.record, self._device, self._module)
        model.restore(snapshot)
        return model

    def _taught(self) -> tuple[Model, Snapshot]:
        if self._model is None or self._current is None:
            raise EverlearnError("this learner has had no lesson yet. Call learn() first.")
        return self._model, self._current

    def _lesson_name(self, name: str | None, replaced: str | None) -> str:
        """Never taken from the data's path, which may name a person."""
        name = as_text(name) or replaced
        record = self._current.record if self._current else None
        taken = [lesson.name for lesson in record.lessons] if record else []
        if name in taken and name != replaced:
            raise EverlearnError(f'the model already has a lesson named "{name}".')
        numbered = (f"lesson-{n}" for n in count(record.lesson_number + 1 if record else 1))
        return name or next(candidate for candidate in numbered if candidate not in taken)

    def _request(
        self,
        with_targets: bool,
        path_column: str | None,
        target_column: str | Sequence[str] | None,
        encoding: str | None,
        subject_column: str | None = None,
        id_column: str | None = None,
    ) -> Request:
        record = self._current.record if self._current else None
        single, several = target_columns(target_column, record, self._task)
        return Request(
            with_targets=with_targets,
            with_difficulty=wants_difficulty(record.options if record else self._options),
            task=record.task if record else "score" if several else self._task,
            kind=record.kind if record else None,
            columns=record.columns if record else (),
            chosen=named_columns(
                path=path_column, target=single, subject=subject_column, id=id_column
            ),
            usual=record.usual_columns if record else {},
            score_columns=several,
            encoding=encoding,
            usually_ignored=record.ignored_columns if record else (),
        )

    def _new_model(
        self, source: Source, request: Request, options: dict[str, Any]
    ) -> tuple[Source, Model]:
        task = source.task
        assert task is not None
        method = self._method or DEFAULT_METHOD
        split_options(method, task, options)
        source, kind, input_width, shape, defaults = inspect(source, options)
        record = ModelRecord(
            task=task,
            method=method,
            encoder=self._encoder or DEFAULT_ENCODERS[kind],
            seed=self._seed,
            options=defaults | options,
            kind=kind,
            input_width=input_width,
            input_shape=shape,
            columns=source.columns,
            path_column=request.chosen.get("path"),
            target_column=request.chosen.get("target"),
            score_columns=source.score_columns,
        )
        model = Model(record, self._device, self._module)
        if source.score_columns and not isinstance(model.method, Additive):
            raise EverlearnError(f"{method} learns one score. For several, use the method keep.")
        return source, model


def _name_of(encoder: str | os.PathLike[str] | nn.Module | None) -> str | None:
    if isinstance(encoder, nn.Module):
        return OWN + type(encoder).__name__
    return None if encoder is None else lasting_name(os.fspath(encoder))


def _texts(given: Any) -> list[str] | None:
    """From one name or any number of them."""
    if given is None:
        return None
    given = as_plain(given)
    is_several = isinstance(given, Iterable) and not isinstance(given, str | bytes)
    return list(map(as_text, given if is_several else [given]))
