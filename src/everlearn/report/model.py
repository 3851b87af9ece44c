"""The page on one model: what it was taught, what it stores and how well it does."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from PIL import Image, ImageOps

from everlearn.data.content import KIND_NAMES, read_pictures
from everlearn.data.sample import Sample, Source
from everlearn.encoders.readers import Reader
from everlearn.errors import EverlearnError, counted
from everlearn.model.model import Model
from everlearn.report import labels, scores, several_scores, timelines, verdicts, wording
from everlearn.report.page import Page, Picture, Section
from everlearn.runtime.progress import Progress

_MISTAKES_SHOWN, _THUMBNAIL_SIDE = 10, 144


def model_page(
    model: Model,
    info: dict[str, Any],
    source: Source | None,
    thumbnails: bool,
    skip_bad: bool,
    progress: Progress,
) -> Page:
    if thumbnails and (source is None or info["kind"] not in ("image", "video")):
        raise EverlearnError("thumbnails need test data of images or videos.")
    tested = _tested(model, source, thumbnails, skip_bad, progress) if source else []
    advice = "" if tested else " Make this report with data of your own to test it."
    own = Section(
        "What it says of itself", verdicts.verdict(info) + advice, table=verdicts.by_part(info)
    )
    log = Section("How it has changed", table=wording.log(info))
    sections = [own, *tested, _history(info), log, _storage(info)]
    lead = (
        f"It gives a {info['task']} for {KIND_NAMES[info['kind']]}. It has had "
        f"{counted(len(info['lessons']), 'lesson')}, and knows {wording.knowledge(info)}."
    )
    return Page("Report on a model", lead, sections)


def _tested(
    model: Model, source: Source, thumbnails: bool, skip_bad: bool, progress: Progress
) -> list[Section]:
    entries = list(source.entries) if thumbnails else []
    results = model.predict(replace(source, entries=entries or source.entries), skip_bad, progress)
    people = timelines.sections([pair for pair in results if pair[0]]) if source.is_dated else []
    rows = [row for row, (sample, _) in enumerate(results) if sample and sample.target is not None]
    if not rows:
        return people
    samples, predictions = zip(*(results[row] for row in rows), strict=True)
    task = (
        several_scores
        if model.record.score_columns
        else {"score": scores, "label": labels}[model.record.task]
    )
    sections = task.sections(samples, predictions, model.task.metrics(samples, predictions))
    heading, mistakes = task.mistakes(samples, predictions)
    worst = dict(list(mistakes.items())[:_MISTAKES_SHOWN])
    if thumbnails:
        heading, reader = ("picture", *heading), model.encoder.reader
        worst = {i: (_thumbnail(entries[rows[i]], reader), *cells) for i, cells in worst.items()}
    return [*sections, _mistakes(heading, worst), *people]


def _mistakes(heading: Sequence[str], worst: Mapping[int, Sequence[object]]) -> Section:
    if not worst:
        return Section("The worst mistakes", "There were none.")
    advice = "Check these first: a few may be slips in the test data."
    return Section("The worst mistakes", advice, table=[heading, *worst.values()])


def _thumbnail(sample: Any, reader: Reader) -> Picture:
    """A video shows three of its frames."""
    assert isinstance(sample, Sample)
    side, jpeg = _THUMBNAIL_SIDE, io.BytesIO()
    frames = [
        ImageOps.pad(f, (side, side), color="white")
        for f in read_pictures(sample, reader.kind, 3, side, reader.reading)
    ]
    strip = Image.new("RGB", (side * len(frames), side))
    for number, frame in enumerate(frames):
        strip.paste(frame, (number * side, 0))
    strip.save(jpeg, "JPEG")
    return Picture(jpeg.getvalue(), "image/jpeg")


def _history(info: dict[str, Any]) -> Section:
    text = (
        f'Compare "then", just after a lesson, with "now" to see whether it was forgotten. '
        f"{wording.fit_note(info)}"
    )
    return Section(
        "What it was taught",
        "" if verdicts.tests_itself(info) else text,
        table=wording.history(info),
    )


def _storage(info: dict[str, Any]) -> Section:
    text = (
        f"{wording.storage(info)} What it stores is derived from the data, and "
        f"is not anonymous. Its method is {info['method']}, on the encoder {info['encoder']}."
    )
    return Section("What it stores", text)
