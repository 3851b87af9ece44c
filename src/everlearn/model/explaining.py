"""Why a model gave an answer: how far the answer moves when each part of the input is removed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from everlearn.data.checks import read_each, screened
from everlearn.data.content import read_numbers, span_of_video
from everlearn.data.sample import Problem, Sample, Source
from everlearn.encoders.readers import NumberReader
from everlearn.errors import EverlearnError
from everlearn.lessons.encoding import in_batches
from everlearn.model import occlusion
from everlearn.model.model import Model
from everlearn.predictions import Prediction, columns_of
from everlearn.runtime.progress import Progress, reported

_NEARLY_ALL = 0.8


@dataclass(frozen=True)
class Explanation:
    prediction: Prediction
    reasons: list[dict[str, Any]]
    """Each has a `part` and its `effect`: the answer, less the answer without it. Largest first."""
    read: Tensor | None = None
    """The pictures that the model saw, if they are to be shown."""

    def described(self) -> dict[str, Any]:
        return dict(columns_of(self.prediction)) | {"reasons": self.reasons}


def explain(
    model: Model,
    source: Source,
    names: str | Sequence[str] | None,
    skip_bad: bool,
    progress: Progress,
) -> Iterator[Explanation]:
    reader = model.encoder.reader
    if isinstance(reader, NumberReader) and reader.kind == "features" and not reader.takes_gaps:
        raise EverlearnError(
            "a table cannot be explained through a module of your own, which takes no gaps."
        )
    decode = reader.read if isinstance(reader, NumberReader) else reader.pictures
    outcomes = screened(source, read_each(source, decode), skip_bad)
    for outcome in reported(outcomes, progress, "Explaining", source.count):
        if isinstance(outcome, Problem):
            yield Explanation(model.task.blank(outcome.name), [])
        else:
            yield _explained(model, *outcome, names or model.record.columns)


def _explained(
    model: Model, sample: Sample, read: Tensor, names: str | Sequence[str]
) -> Explanation:
    encoder, task, reasons = model.encoder, model.task, list[dict[str, Any]]()

    def inputs() -> Iterator[tuple[Sample, Tensor]]:
        yield (
            sample,
            read
            if isinstance(encoder.reader, NumberReader)
            else encoder.reader.summarised(read[None])[0],
        )
        for reason, without in _removals(model, sample, read, names):
            reasons.append(reason)
            yield sample, without

    outcomes: Any = in_batches(inputs(), encoder, lambda batch: model.answers(encoder.stem(batch)))
    (output, novelty), *altered = (answer for _, answer in outcomes)
    answer = task.answer_for(output)
    for reason, (other, _) in zip(reasons, altered, strict=True):
        reason["effect"] = answer(sample, output) - answer(sample, other)
    reasons = [reason for reason in reasons if _adds_to_its_parts(reason, reasons)]
    reasons.sort(key=lambda reason: -abs(reason["effect"]))
    pictures = None if isinstance(encoder.reader, NumberReader) else read
    measured = replace(sample, extent=encoder.reader.measured(sample)[1])
    prediction = task.prediction(measured, *model.minding_stillness(measured, (output, novelty)))
    return Explanation(prediction, reasons, pictures)


def _adds_to_its_parts(reason: dict[str, Any], reasons: Sequence[dict[str, Any]]) -> bool:
    """A limb is no reason of its own where one of its joints has nearly all its effect."""
    if "channels" not in reason or len(own := set(reason["channels"])) == 1:
        return True
    within = [each for each in reasons if own > set(each["channels"])]
    return all(abs(each["effect"]) < _NEARLY_ALL * abs(reason["effect"]) for each in within)


def _removals(
    model: Model, sample: Sample, read: Tensor, names: str | Sequence[str]
) -> Iterator[occlusion.Removal]:
    reader = model.encoder.reader
    if reader.kind == "image":
        found = occlusion.of_an_image(read)
    elif not isinstance(reader, NumberReader):
        whole, part = (span_of_video(s, reader.reading) for s in (sample, reader.shown(sample)[0]))
        first, last = ((end - whole.start) / (whole.end - whole.start) for end in part[:2])
        found = occlusion.of_a_video(read, first, last)
    elif reader.kind == "features":
        found = occlusion.of_a_row(read, names)
    else:
        steps = torch.from_numpy(read_numbers(sample, reader.kind, reader.reading))
        channels = reader.reading.channels.split(",") if reader.reading.channels else []
        found = occlusion.of_a_sequence(steps, reader.coordinates, names, channels)
    return ((reason, reader.summarised(each[None])[0]) for reason, each in found)
