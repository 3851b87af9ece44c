"""Adapting a pretrained encoder once, so that exact lessons can go on from better features."""

import os
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from everlearn.data.checks import screened
from everlearn.data.inspection import inspect
from everlearn.data.sample import Request, Sample, named_columns
from everlearn.data.sources import open_source
from everlearn.encoders.names import DEFAULT_ENCODERS, lasting_name
from everlearn.encoders.tuned import Tuning, write_tuned
from everlearn.errors import EverlearnError
from everlearn.lessons.encoding import CachedSamples, cached, decoded, encoded, in_batches
from everlearn.lessons.folds import FOLDS, bucket_of, keys_of, subject_key
from everlearn.methods.validation import check_seed, implied_task
from everlearn.model.model import Model
from everlearn.model.teaching import Occasion, teach
from everlearn.runtime.options import TaskName
from everlearn.runtime.progress import Progress, reported, silent, titled
from everlearn.store.records import ModelRecord, random_key
from everlearn.tasks.terms import TERMS

_TRAINING = {
    "depth": "last",
    "blocks": 4,
    "epochs": 6,
    "batch_size": 16,
    "learning_rate": 1e-3,
    "pretrained_rate": 5e-5,
}
_READING = ("size", "centre_crop", "frames", "motion_frames", "white", "i3d_recipe")
_ONE_HELD_OUT_IN, _FEWEST_SUBJECTS = 4, 5


def tune(
    folder: str | os.PathLike[str],
    data: Any,
    targets: Any = None,
    *,
    task: TaskName | None = None,
    encoder: str | os.PathLike[str] | None = None,
    options: Mapping[str, Any] | None = None,
    seed: int = 0,
    device: str = "auto",
    skip_bad: bool = False,
    path_column: str | None = None,
    target_column: str | None = None,
    subject_column: str | None = None,
    encoding: str | None = None,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Train an encoder's last blocks once, for any model to use as its `encoder`.

    A quarter of the subjects is held out, to test whether the tuning helped.

    Args:
        folder: A new folder for the tuned encoder.
        data, targets: Images or videos with one target each, in any form that `Learner.learn`
            takes. About 30 subjects or more are needed.
        encoder: The name or the folder of the pretrained network to start from.
        options: Options of the method `finetune`, such as `blocks` and `epochs`.
        task, seed, device, progress: As for `Learner`.
        skip_bad, path_column, target_column, subject_column, encoding: As for `Learner.learn`.

    Returns:
        How `keep` does on the held-out samples "before" and "after", by the "metric", and a
        "verdict": "helped", "harmed" or "no clear difference". "tuned_on" and "n" count the samples
        on each side, and "by" says whether subjects or single samples were held out.

    Example:
        >>> print(tune("tuned", "photos/week1", options={"epochs": 1})["verdict"])
        >>> learner = Learner(encoder="tuned")
    """
    out, progress = Path(folder), progress or silent
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise EverlearnError(f"{out} already exists. Choose a new folder for the encoder.")
    chosen = named_columns(path=path_column, target=target_column, subject=subject_column)
    request = Request(task=implied_task(task, None), chosen=chosen, encoding=encoding)
    source = open_source(data, targets, request)
    source, kind, width, shape, defaults = inspect(source, options or {})
    if width is not None or source.score_columns or source.task is None:
        raise EverlearnError(
            f"{source.origin}: only images or videos, with one target, can tune an encoder."
        )
    settings = defaults | dict(options or {})
    record = ModelRecord(
        task=source.task,
        method="keep",
        encoder=lasting_name(os.fspath(encoder)) if encoder else DEFAULT_ENCODERS[kind],
        seed=check_seed(seed),
        options={key: settings[key] for key in (*_READING, "revision") if key in settings},
        kind=kind,
        input_width=None,
        input_shape=shape,
        columns=(),
    )
    plain = Model(record, device)
    reading = {key: value for key, value in plain.record.options.items() if key in _READING}
    # On videos, the first two blocks from the end are the small network's, which is not kept.
    training = _TRAINING | ({"blocks": 6} if kind == "video" else {}) | settings | reading
    pupil = Model(record.model_copy(update={"method": "finetune", "options": training}), device)
    if not pupil.encoder.tuned_weights():
        raise EverlearnError(
            "with these options no pretrained weight trains. Use depth=last or all, and more "
            "blocks."
        )
    outcomes = reported(decoded(source, plain.encoder.reader), progress, "Reading", source.count)
    with cached(screened(source, outcomes, skip_bad)) as read:
        taught, tested = _split(read, source.origin)
        before = _errors(plain, taught, tested, titled(progress, "before"))
        _teach(pupil, taught, progress)
        salt = random_key()
        keys = {key for sample in taught.samples for key in keys_of(sample, salt)}
        fixed = {
            key: value for key, value in reading.items() if "frames" not in key or kind == "video"
        }
        tuning = Tuning(
            base=record.encoder,
            salt=salt,
            base_fingerprint=plain.record.fingerprint,
            revision=plain.record.options["revision"],
            reading={key: value for key, value in fixed.items() if value is not None},
        )
        write_tuned(out, tuning, pupil.encoder.tuned_weights(), keys)
        adapted = Model(record.model_copy(update={"encoder": str(out.resolve())}), device)
        after = _errors(adapted, taught, tested, titled(progress, "after"))
    outcome = _outcome(source.task, taught.samples, tested.samples, before, after)
    write_tuned(
        out, tuning.model_copy(update={"outcome": outcome}), pupil.encoder.tuned_weights(), keys
    )
    return outcome


def _split(read: CachedSamples, origin: str) -> tuple[CachedSamples, CachedSamples]:
    """By whole buckets, so that no subject is on both sides."""
    held = np.array([bucket_of(sample) // FOLDS % _ONE_HELD_OUT_IN == 0 for sample in read.samples])
    taught, tested = (read.subset(np.flatnonzero(rows).tolist()) for rows in (~held, held))
    if min(len({*map(subject_key, part.samples)}) for part in (taught, tested)) < _FEWEST_SUBJECTS:
        raise EverlearnError(
            f"{origin} has too few subjects to tune on some and test on the others. It takes "
            "about 30."
        )
    return taught, tested


def _teach(model: Model, samples: CachedSamples, progress: Progress) -> None:
    with ExitStack() as caches:
        if model.encoder.caches_stem:
            stems = reported(
                encoded(samples, model.encoder), progress, "Encoding", len(samples.samples)
            )
            samples = caches.enter_context(cached(stems))
        teach(model, samples, Occasion("", model.record.seed, progress, time.perf_counter()))


def _errors(
    model: Model, taught: CachedSamples, tested: CachedSamples, progress: Progress
) -> np.ndarray:
    """For each tested sample, its absolute error, or one for a wrong label."""
    _teach(model, taught, progress)
    encoder, task = model.encoder, model.task
    answers = in_batches(
        reported(tested, progress, "Testing", len(tested.samples)),
        encoder,
        lambda batch: model.answers(encoder.stem(batch)),
    )
    pairs: Any = answers
    return np.array(
        [_error(sample.target, task.prediction(sample, *answer)) for sample, answer in pairs]
    )


def _error(target: Any, prediction: Any) -> float:
    return float(
        target != prediction.label if isinstance(target, str) else abs(target - prediction.score)
    )


def _outcome(
    task: TaskName,
    taught: Sequence[Sample],
    tested: Sequence[Sample],
    before: np.ndarray,
    after: np.ndarray,
) -> dict[str, Any]:
    """The gain is judged against its standard error over subjects."""
    subjects = np.unique(np.array([*map(subject_key, tested)], np.uint64), return_inverse=True)[1]
    gain = (before - after).mean()
    noise = np.linalg.norm(np.bincount(subjects, before - after - gain)) / len(tested)
    verdict = (
        "no clear difference" if abs(gain) <= 1.645 * noise else "helped" if gain > 0 else "harmed"
    )
    is_label = TERMS[task].has_classes
    figures = [float(1 - each.mean() if is_label else each.mean()) for each in (before, after)]
    return {
        "tuned_on": len(taught),
        "n": len(tested),
        "by": "subject" if all(sample.subject for sample in tested) else "sample",
        "metric": "accuracy" if is_label else "mae",
        "before": figures[0],
        "after": figures[1],
        "verdict": verdict,
    }
