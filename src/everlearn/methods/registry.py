"""Every method, described without importing it."""

from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Literal

from everlearn.encoders.options import EncoderOptions
from everlearn.errors import EverlearnError
from everlearn.methods.icon.options import IconOptions
from everlearn.methods.magr.options import MagrOptions
from everlearn.methods.options import LabelTraining, ScoreTraining, Training
from everlearn.options import TaskName, require_known

Stores = Literal["nothing", "statistics", "features", "raw"]


@dataclass(frozen=True)
class Entry:
    summary: str
    stores: Stores
    options: Mapping[TaskName, type[Training]]
    """By task, so this also says which tasks the method does."""
    location: str

    def load(self) -> Any:
        module, name = self.location.split(":")
        return getattr(import_module(module), name)


METHODS = {
    "finetune": Entry(
        "Trains on each lesson and guards nothing: the lower bound.",
        "nothing",
        {"score": ScoreTraining, "label": LabelTraining},
        "everlearn.methods.finetune:Finetune",
    ),
    "icon": Entry(
        "Steers adapters away from earlier lessons' changes, and grows its classifier.",
        "statistics",
        {"label": IconOptions},
        "everlearn.methods.icon.method:Icon",
    ),
    "magr": Entry(
        "Replays a few features per lesson, corrected for the encoder's drift.",
        "features",
        {"score": MagrOptions},
        "everlearn.methods.magr.method:Magr",
    ),
}
DEFAULT_METHODS: dict[TaskName, str] = {"score": "magr", "label": "icon"}


def find_method(name: str) -> Entry:
    require_known("method", name, METHODS)
    return METHODS[name]


def split_options(
    method: str, task: TaskName, settings: Mapping[str, Any]
) -> tuple[Training, EncoderOptions]:
    """Check the user's flat settings, and deal them to the method and the encoder."""
    by_task = find_method(method).options
    if task not in by_task:
        raise EverlearnError(f'method "{method}" does not do the {task} task.')
    for key in settings:
        require_known("option", key, [*by_task[task].model_fields, *EncoderOptions.model_fields])
    depth = {"depth": "last" if task == "score" else "adapters"}
    return by_task[task].pick(settings), EncoderOptions.pick(depth | dict(settings))
