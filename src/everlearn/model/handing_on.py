"""A model that only answers: no ledger, no memory, no hashes and no history."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from everlearn.data.sample import Sample
from everlearn.encoders.readers import PixelReader
from everlearn.errors import EverlearnError, listed
from everlearn.findings import report
from everlearn.methods.keep.memory.entries import LessonSums
from everlearn.methods.keep.memory.privacy import FEWEST_OF_A_KIND
from everlearn.model import extents
from everlearn.model.model import FINGERPRINTS, Model
from everlearn.runtime.randomness import PrivateDraws
from everlearn.store import folder as store
from everlearn.store.manifest import holds_model, read_manifest
from everlearn.store.records import LessonRecord, ModelRecord, Snapshot, now, require_hidden_rows

_BY_CLASS = (
    "predictor.angular.axes",
    "predictor.angular.tangents",
    "predictor.mahalanobis.centres",
)


class _Uses(TorchFunctionMode):
    """Notes every tensor that an operation is given."""

    def __init__(self) -> None:
        super().__init__()
        self.seen: set[int] = set()

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Any,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        self.seen.update(map(id, tree_leaves((args, kwargs))))
        return func(*args, **(kwargs or {}))


def write_folder(model: Model, folder: Path) -> None:
    """It may take the place of an earlier export, but of nothing else."""
    require_hidden_rows(model.record.exposure)
    with store.exclusive(folder):
        if holds_model(folder) and not read_manifest(folder).current.model.answers_only:
            raise EverlearnError(f"{folder} holds a model that was taught. Name a new folder.")
        store.write(folder, answering_only(model), None, replaces=None)


@torch.no_grad()
def answering_only(model: Model) -> Snapshot:
    """Any remembered tensor that answering does not touch is emptied, whatever the method."""
    if model.sample_count < FEWEST_OF_A_KIND:
        raise EverlearnError(
            f"this model has fewer than {FEWEST_OF_A_KIND} samples, which its weights would give "
            "away. Teach it more before you export it."
        )
    with PrivateDraws(0):
        inputs = probes(model, count=2, steps=7)["inputs"]
    reader, uses = model.encoder.reader, _Uses()
    read = torch.stack([reader.read(Sample("", "", item)) for item in inputs.numpy()])
    stem = model.encoder.stem(read)
    with uses:
        model.method.predict(stem)
    state = model.method.state()
    tensors = {
        name: tensor.detach().cpu().contiguous()
        if id(tensor) in uses.seen or name.startswith(("encoder.", "predictor."))
        else torch.zeros(0, dtype=tensor.dtype)
        for name, tensor in state.items()
    }
    if model.has_ledger and not model.record.answers_only:
        tensors |= _without_rare_classes(model, tensors)
    tensors[FINGERPRINTS] = torch.zeros(0, dtype=torch.long)
    return Snapshot(_summary(model), safetensors.torch.save(tensors))


def probes(model: Model, count: int, steps: int) -> dict[str, Tensor]:
    """Random inputs, as the model holds none."""
    reader, record = model.encoder.reader, model.record
    if isinstance(reader, PixelReader):
        frames = (reader.decoded_frames,) if record.kind == "video" else ()
        # Smooth patches lie nearer to real pictures than noise does.
        coarse = 255 * torch.rand(count * reader.decoded_frames, 3, 6, 6)
        pictures = nn.functional.interpolate(coarse, reader.canvas, mode="bilinear")
        inputs = pictures.movedim(1, -1).reshape(count, *frames, *reader.canvas, 3).byte()
    else:
        length = (steps,) if record.kind == "sequence" else ()
        inputs = torch.randn(count, *length, record.input_width or 0)
    difficulty = {"difficulty": 1 + torch.rand(count)} if record.options.get("difficulty") else {}
    return {"inputs": inputs.contiguous(), **difficulty}


def _without_rare_classes(model: Model, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The mean of a class of one or two, by which novelty is measured, is nearly a sample."""
    counts = Counter[str]()
    for entry in model.ledger.entries:
        if isinstance(entry, LessonSums):
            counts.update(dict(zip(entry.classes, entry.class_counts.long().tolist(), strict=True)))
        else:
            counts.update(entry.details.label.tolist())
    classes = model.record.targets.get("classes", ())
    if not (rare := [name for name in classes if counts[name] < FEWEST_OF_A_KIND]):
        return {}
    if len(rare) == len(classes):
        raise EverlearnError(
            f"every class has fewer than {FEWEST_OF_A_KIND} samples, which the model's weights "
            "would give away. Teach it more before you export it."
        )
    report(
        "rare-values",
        listed([f'"{name}"' for name in rare]),
        f"with fewer than {FEWEST_OF_A_KIND} samples, the export does not say what such a class "
        "looks like, so it may call inputs of that class unfamiliar",
    )
    # The earlier formats had these rows in the order of the classes' names.
    names = classes if len(tensors["predictor.penalties"]) else sorted(classes)
    kept = torch.tensor([name not in rare for name in names])
    return {key: tensors[key][kept] for key in _BY_CLASS if len(tensors[key])}


def _summary(model: Model) -> ModelRecord:
    """One lesson stands for all, as a small lesson's own range or classes are its samples'."""
    record = model.record
    known: dict[str, Any] = {
        key: record.targets.get(key) for key in ("classes", "score_range", "score_ranges")
    }
    lesson = LessonRecord(
        name="all lessons",
        site="",
        salt="",
        n=model.sample_count,
        skipped=0,
        seed=record.seed,
        date=now(),
        seconds=0,
        arithmetic=record.lessons[-1].arithmetic,
        new_classes=known["classes"],
        **known,
        **extents.facts_of_all(record.lessons),
    )
    forgotten: dict[str, Any] = {
        "removed": {},
        "renamed": {},
        "remembered": {},
        "site": "",
        "salt": "",
    }
    forgotten |= {"log": (), "undone": (), "withdrawn": (), "lesson_number": 0, "exposure": None}
    update = {"lessons": (lesson,), "answers_only": True, "stores": "nothing"}
    return record.model_copy(update=forgotten | update)
