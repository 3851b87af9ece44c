"""The model that answers. It is never changed: a changed copy takes its place once it is saved."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Any

from fastapi import HTTPException

from everlearn.data.options import ReadingOptions
from everlearn.data.sample import Request
from everlearn.errors import EverlearnError
from everlearn.learner import Learner
from everlearn.serve.forms import Columns
from everlearn.serve.jobs import report_progress
from everlearn.store import folder as store
from everlearn.store.manifest import MANIFEST, holds_model
from everlearn.store.records import require_hidden_rows

Stamp = tuple[int, int, int] | None
"""Of the manifest, which every save replaces. None while there is no model."""
Change = Callable[[Learner], object]
Step = tuple[Learner | None, Learner | None]
"""The model before a change and after it. None stands for no model."""
_MOVED_ON = (
    "the model has changed since this was planned, so nothing was done. Look at it again first."
)


def if_taught(learner: Learner | None) -> Learner | None:
    return learner if learner and learner._current else None


def state_of(learner: Learner | None) -> str:
    return taught.info()["state"] if (taught := if_taught(learner)) else "none"


@dataclass(frozen=True)
class Draft:
    """A changed copy that is not saved yet."""

    name: str
    learner: Learner
    base: Stamp


class ModelCache:
    def __init__(self, folder: Path, encoder: str | None, device: str) -> None:
        self.folder, self.encoder, self._device = folder, encoder, device
        self._held: tuple[Stamp, Learner | None] = None, None
        self._swapping = threading.Lock()
        self._draft: Draft | None = None
        self._loader = ThreadPoolExecutor(1)
        self._spare: tuple[Stamp, Future[Learner]] | None = None
        """The copy for the next change, loaded ahead, as that takes as long as a small lesson."""

    def warm_up(self) -> None:
        """Does the slow imports now, and refuses a model or a device that cannot be used."""
        if self.current() is None:
            self._copy({})
            import_module("transformers.models.auto.modeling_auto")
            import_module("transformers.modeling_utils")

    def current(self) -> Learner | None:
        """What is on disk now, whoever saved it."""
        if self._held[0] != self._stamp():
            with self._swapping:
                if self._held[0] != (stamp := self._stamp()):
                    self._hold(stamp, stamp and self._loaded())
        return self._held[1]

    def taught(self) -> Learner:
        if (learner := self.current()) is None:
            raise EverlearnError("the model has had no lesson yet. Teach it first.")
        return learner

    def request(self, form: Columns, with_targets: bool) -> Request:
        """How the model reads data, or how a new one would with the form's choices."""
        new = {"difficulty": True} if form.difficulty else {}
        learner = self.current() or Learner(form.task, options=new, device="cpu")
        targets = form.target_column if with_targets else None
        request = learner._request(
            with_targets,
            form.path_column,
            targets,
            form.encoding,
            form.subject_column,
            form.id_column,
        )
        return replace(request, ignored_columns=tuple(form.ignore_columns))

    def reading(self) -> ReadingOptions:
        learner = self.current()
        return ReadingOptions.pick(learner.info()["options"] if learner else {})

    def require_state(self, planned_on: str | None) -> None:
        """Refuses a change that was planned on another state than the present one."""
        if planned_on is not None and planned_on != state_of(self.current()):
            raise HTTPException(409, _MOVED_ON)

    def change(self, change: Change, state: str | None, **if_new: Any) -> Step:
        with store.exclusive(self.folder):
            before, after = self._changed(change, state, if_new)
            self._adopt(after)
        return before, if_taught(after)

    def draft(self, name: str, change: Change, state: str | None, **if_new: Any) -> Step:
        """Only the latest is kept: once any is committed, the others would be out of date."""
        self.current()
        self._draft, base = None, self._stamp()
        before, after = self._changed(change, state, if_new)
        if if_taught(after):
            require_hidden_rows(after.info()["exposure"])
        report_progress("Checked", 0, None)
        self._draft = Draft(name, after, base)
        return before, if_taught(after)

    def commit(self, name: str) -> None:
        with store.exclusive(self.folder):
            draft = self._draft
            if not (draft and draft.name == name and draft.base == self._stamp()):
                raise HTTPException(
                    409,
                    "nothing was saved: the model has changed since this was checked, or another "
                    "change was checked after it. Check it again.",
                )
            self._adopt(draft.learner)

    def discard(self, name: str) -> None:
        if (draft := self._draft) and draft.name == name:
            self._draft = None

    def _changed(
        self, change: Change, state: str | None, if_new: dict[str, Any]
    ) -> tuple[Learner | None, Learner]:
        self.require_state(state)
        before = self.current()
        change(after := self._copy(if_new))
        return before, after

    def _adopt(self, learner: Learner) -> None:
        if state_of(learner) == state_of(self.current()):
            return
        report_progress("Saving", 0, None)  # the last chance to cancel
        with self._swapping:
            learner.save(self.folder)
            self._hold(self._stamp(), if_taught(learner))

    def _hold(self, stamp: Stamp, learner: Learner | None) -> None:
        if self._spare:
            self._spare[1].cancel()
        self._held, self._draft = (stamp, learner), None
        self._spare = stamp and (stamp, self._loader.submit(self._loaded))

    def _copy(self, if_new: dict[str, Any]) -> Learner:
        with self._swapping:
            spare, self._spare = self._spare, None
        if spare and spare[0] == self._stamp():
            return spare[1].result()
        if holds_model(self.folder):
            return self._loaded()
        return Learner(
            encoder=self.encoder, device=self._device, progress=report_progress, **if_new
        )

    def _loaded(self) -> Learner:
        return Learner.load(
            self.folder, encoder=self.encoder, device=self._device, progress=report_progress
        )

    def _stamp(self) -> Stamp:
        with suppress(FileNotFoundError):
            status = (self.folder / MANIFEST).stat()
            return status.st_ino, status.st_mtime_ns, status.st_size
        return None
