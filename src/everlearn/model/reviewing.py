"""Holding a lesson's targets and inputs against each other, and against what was taught."""

from collections.abc import Iterator

import numpy as np
import torch

from everlearn.checks.cells import Numbers
from everlearn.data.sample import Source
from everlearn.encoders.readers import NumberReader
from everlearn.findings import Finding
from everlearn.lessons import review
from everlearn.lessons.encoding import CachedSamples
from everlearn.model import restating
from everlearn.model.model import Model
from everlearn.model.rereading import Known
from everlearn.tasks.registry import untaught_task
from everlearn.tasks.verdicts import FEWEST_SAMPLES

_ROWS_AT_ONCE = 20_000


def findings_on(
    model: Model, new: CachedSamples, source: Source, known: Known | None
) -> Iterator[Finding]:
    task, taught, reader = model.task, model.sample_count, model.encoder.reader
    # A lesson that is being replaced may be the slip, and has shaped the present fit.
    if is_replacing := known is not None and known.ledger is not model.ledger:
        assert known
        task, taught = restating.task_of(model, known.ledger), len(known.ledger)
    if known and known.corrected_samples:
        yield from task.review(known.corrected_samples, source.origin, taught)
    if not new.samples:
        return
    is_fitted = bool(taught) and not is_replacing
    yield from task.review(
        new.samples, source.origin, taught, _expected(model, new) if is_fitted else None
    )
    if not isinstance(reader, NumberReader) or reader.steps:
        return
    blocks = review.blocks(new, reader.width)
    if reader.kind != "features":
        yield from review.review_sequences(blocks, source)
        return
    copies = task.copies_of_the_target if taught < FEWEST_SAMPLES else None
    if is_fitted and not model.has_ledger:  # its units are those of its first lesson
        first = model.record.lessons[0]
        task, taught = untaught_task(model.record).extended(first.telling_targets), first.n
    spread = model.method.column_spread(taught) if is_fitted else None
    yield from review.review_table(blocks, source, spread, task.is_familiar, copies)


@torch.no_grad()
def _expected(model: Model, new: CachedSamples) -> Numbers | None:
    """The present scores of a table's rows, which unlike pictures cost nothing to encode."""
    if not (model.has_ledger and model.record.kind == "features" and model.task.score_count):
        return None
    rows, features = np.arange(len(new.samples)), model.features_of(new.fetch, False)
    chunks = np.split(rows, range(_ROWS_AT_ONCE, len(rows), _ROWS_AT_ONCE))
    return torch.cat([model.method.predict_from_features(features(own)) for own in chunks]).numpy()
