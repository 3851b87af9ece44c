"""Every method, described without importing it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any, Literal

from everlearn.encoders.options import EncoderOptions
from everlearn.errors import EverlearnError
from everlearn.methods.baselines import options as baseline
from everlearn.methods.icon.options import IconOptions
from everlearn.methods.keep.options import KeepLabel, KeepScore
from everlearn.methods.magr.options import MagrOptions, MagrPlusOptions
from everlearn.methods.options import LabelTraining, ScoreTraining
from everlearn.remedies import to
from everlearn.runtime.options import Options, TaskName, require_known
from everlearn.tasks.terms import TERMS

Stores = Literal["nothing", "statistics", "features", "raw"]


@dataclass(frozen=True)
class Registration:
    """What is known of a method without importing it."""

    summary: str
    stores: Stores
    options: Mapping[TaskName, type[Options]]
    """By task, so this also says which tasks the method does."""
    location: str | type
    """Module and class, below `everlearn.methods`, or a user's own class."""
    encoder_defaults: Mapping[str, Any] = field(default_factory=dict)
    starts_plainly: Mapping[str, Any] | None = None
    """The settings under which its first lesson takes the very steps of fine-tuning, if any."""

    def load(self) -> Any:
        if isinstance(self.location, type):
            return self.location
        module, name = self.location.split(":")
        return getattr(import_module(f"everlearn.methods.{module}"), name)


_PLAIN: Mapping[TaskName, type[Options]] = {"score": ScoreTraining, "label": LabelTraining}
_WHOLE_STEPS = {"inner_steps": 1, "within_rate": 1, "across_rate": 1}
_FROZEN: dict[str, Any] = {"depth": "frozen"}
# Prompts act from the first block on, as adapters do, and get the same random crops.
_PROMPTED = {"depth": "frozen", "augment": True}

METHODS = {
    "magr": Registration(
        "Replays a few features per lesson, corrected for the encoder's drift.",
        "features",
        {"score": MagrOptions},
        "magr.method:Magr",
        starts_plainly={},
    ),
    "magr++": Registration(
        "MAGR in stages, with the encoder's shallow layers held steady.",
        "features",
        {"score": MagrPlusOptions},
        "magr.plus:MagrPlus",
        starts_plainly={},
    ),
    "icon": Registration(
        "Steers adapters away from earlier lessons' changes, and grows its classifier.",
        "statistics",
        {"label": IconOptions},
        "icon.method:Icon",
    ),
    "keep": Registration(
        "Ridge regression or LDA on fixed features, in any order of lessons. Can be corrected.",
        "features",
        {"score": KeepScore, "label": KeepLabel},
        "keep.method:Keep",
        _FROZEN | {"descriptors": True},
    ),
    "joint": Registration(
        "Keeps every input and starts again on all of them: the upper bound.",
        "raw",
        _PLAIN,
        "baselines.joint:Joint",
        starts_plainly={},
    ),
    "finetune": Registration(
        "Trains on each lesson and guards nothing: the lower bound.",
        "nothing",
        _PLAIN,
        "training:GradientMethod",
        starts_plainly={},
    ),
    "base-only": Registration(
        "A control: learns the first lesson and ignores the rest.",
        "nothing",
        _PLAIN,
        "baselines.base_only:BaseOnly",
        starts_plainly={},
    ),
    "frozen": Registration(
        "A control: fine-tunes the head alone.",
        "nothing",
        _PLAIN,
        "training:GradientMethod",
        _FROZEN,
    ),
    "ewc": Registration(
        "Holds weights in place by their Fisher information.",
        "statistics",
        {"score": baseline.EwcScore, "label": baseline.EwcLabel},
        "baselines.ewc:Ewc",
        starts_plainly={},
    ),
    "si": Registration(
        "Holds weights in place by how much they lowered the loss.",
        "statistics",
        {"score": baseline.SiScore, "label": baseline.SiLabel},
        "baselines.si:Si",
    ),
    "lwf": Registration(
        "Holds outputs on new inputs to the previous model's.",
        "nothing",
        {"score": baseline.LwfScore, "label": baseline.LwfLabel},
        "baselines.lwf:Lwf",
        starts_plainly={},
    ),
    "mer": Registration(
        "Replays a few inputs per lesson, with partial steps.",
        "raw",
        {"score": baseline.MerScore, "label": baseline.MerLabel},
        "baselines.mer:Mer",
        starts_plainly=_WHOLE_STEPS,
    ),
    "derpp": Registration(
        "Replays a few inputs per lesson, with their old outputs.",
        "raw",
        {"score": baseline.DerppScore, "label": baseline.DerppLabel},
        "baselines.derpp:Derpp",
        starts_plainly={},
    ),
    "slca": Registration(
        "Slows the encoder, and realigns the head on stored Gaussians.",
        "statistics",
        {"score": baseline.SlcaScore, "label": baseline.SlcaLabel},
        "baselines.slca:Slca",
    ),
    "topic": Registration(
        "Replays inputs picked by a neural gas, and holds their features.",
        "raw",
        {"score": baseline.TopicOptions},
        "baselines.topic:Topic",
        starts_plainly={},
    ),
    "gem": Registration(
        "Turns each step so that it harms no stored lesson.",
        "raw",
        {"score": baseline.GemOptions},
        "baselines.gem:Gem",
        starts_plainly={},
    ),
    "feature-mer": Registration(
        "Replays a few features per lesson, uncorrected.",
        "features",
        {"score": baseline.FeatureMerOptions},
        "baselines.feature_mer:FeatureMer",
        starts_plainly=_WHOLE_STEPS,
    ),
    "nc-fscil": Registration(
        "Freezes the encoder after the first lesson, and replays features.",
        "features",
        {"score": baseline.NcFscilOptions},
        "baselines.nc_fscil:NcFscil",
    ),
    "lae": Registration(
        "Predicts with adapters and with their moving average.",
        "nothing",
        {"label": baseline.LaeOptions},
        "baselines.lae:Lae",
    ),
    "inflora": Registration(
        "Adds a low-rank change per lesson, in directions that earlier inputs left unused.",
        "statistics",
        {"label": baseline.InfLoraOptions},
        "baselines.inflora:InfLora",
        {"depth": "lora", "blocks": 64, "adapter_width": 10},
    ),
    "l2p": Registration(
        "Picks prompts from a pool for each image.",
        "statistics",
        {"label": baseline.L2pOptions},
        "baselines.l2p:L2p",
        _PROMPTED,
    ),
    "s-prompts": Registration(
        "Keeps a prompt and a head per lesson.",
        "statistics",
        {"label": baseline.SPromptsOptions},
        "baselines.s_prompts:SPrompts",
        _PROMPTED,
    ),
    "dualprompt": Registration(
        "Keeps a general prompt, and an expert prompt per lesson.",
        "statistics",
        {"label": baseline.DualPromptOptions},
        "baselines.dualprompt:DualPrompt",
        _PROMPTED,
    ),
    "coda-prompt": Registration(
        "Mixes prompt components for each image.",
        "statistics",
        {"label": baseline.CodaPromptOptions},
        "baselines.coda_prompt:CodaPrompt",
        _PROMPTED,
    ),
    "ncm": Registration(
        "Answers with the nearest class mean.",
        "statistics",
        {"label": LabelTraining},
        "baselines.ncm:Ncm",
        _FROZEN,
    ),
    "ranpac": Registration(
        "Solves a ridge regression on random features.",
        "statistics",
        {"label": baseline.RanpacOptions},
        "baselines.ranpac:Ranpac",
        _FROZEN,
    ),
}
DEFAULT_METHOD = "keep"


def find_method(name: str) -> Registration:
    require_known("method", name, METHODS)
    return METHODS[name]


def split_options(
    method: str, task: TaskName, settings: Mapping[str, Any]
) -> tuple[Options, EncoderOptions]:
    """Check the user's flat settings, and deal them to the method and the encoder."""
    known = option_names(method, task)
    for key in set(settings).difference(known):
        able = [name for name, entry in METHODS.items() if task in entry.options]
        if others := [name for name in able if key in option_names(name, task)]:
            raise EverlearnError(
                f'{method} has no option "{key}".', to("choose one that has", method=others[0])
            )
        require_known("option", key, known)
    entry = find_method(method)
    defaults = {"depth": TERMS[task].depth, **entry.encoder_defaults}
    return _options(method, task).pick(settings), EncoderOptions.pick(defaults | dict(settings))


def option_names(method: str, task: TaskName) -> list[str]:
    return [*_options(method, task).model_fields, *EncoderOptions.model_fields]


def _options(method: str, task: TaskName) -> type[Options]:
    by_task = find_method(method).options
    if task not in by_task:
        raise EverlearnError(f'method "{method}" does not do the {task} task.')
    return by_task[task]
