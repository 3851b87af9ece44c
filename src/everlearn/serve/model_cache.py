"""The model that answers. It is never changed: a changed copy takes its place once it is saved."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from fastapi import HTTPException

from everlearn.errors import EverlearnError
from everlearn.learner import Learner
from everlearn.serve.jobs import report_progress
from everlearn.store import folder as store
from everlearn.store.manifest import MANIFEST, holds_model
from everlearn.store.records import require_hidden_rows

Stamp = tuple[int, int, int] | None
"""Of the manifest, which every save replaces. None while there is no model."""
Change = Callable[[Learner], object]
_MOVED_ON = (
    "the model has changed since this was planned, so nothing was done. Look at it again first."
)


def state_of(learner: Learner | None) -> str:
    return learner.info()["state"] if learner else "none"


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

    def require_state(self, planned_on: str | None) -> None:
        """Refuses a change that was planned on another state than the present one."""
        if planned_on is not None and planned_on != state_of(self.current()):
            raise HTTPException(409, _MOVED_ON)

    def change(self, change: Change, state: str | None, **if_new: Any) -> Learner:
        with store.exclusive(self.folder):
            self.require_state(state)
            change(learner := self._copy(if_new))
            if state_of(learner) != state_of(self.current()):
                self._adopt(learner)
        return learner

    def undo(self, state: str | None) -> Learner | None:
        with store.exclusive(self.folder):
            self.require_state(state)
            store.undo(self.folder)
            return self.current()

    def draft(self, name: str, change: Change, state: str | None, **if_new: Any) -> Learner:
        """Only the latest is kept: once any is committed, the others would be out of date."""
        self.current()
        self._draft, base = None, self._stamp()
        self.require_state(state)
        change(learner := self._copy(if_new))
        require_hidden_rows(learner.info()["exposure"])
        report_progress("Checked", 0, None)
        self._draft = Draft(name, learner, base)
        return learner

    def commit(self, name: str) -> Learner:
        with store.exclusive(self.folder):
            draft = self._draft
            if not (draft and draft.name == name and draft.base == self._stamp()):
                raise HTTPException(
                    409,
                    "this lesson is no longer waiting: the model has changed, or another lesson "
                    "was checked. Check it again.",
                )
            self._adopt(draft.learner)
        return draft.learner

    def discard(self, name: str) -> None:
        if (draft := self._draft) and draft.name == name:
            self._draft = None

    def _adopt(self, learner: Learner) -> None:
        report_progress("Saving", 0, None)  # the last chance to cancel
        with self._swapping:
            learner.save(self.folder)
            self._hold(self._stamp(), learner)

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
