"""Saying when test data, or its subjects, were taught, so that the figures flatter the model."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch

from everlearn.data.sample import Sample, Source
from everlearn.errors import counted
from everlearn.findings import report
from everlearn.lessons.fingerprints import chance_of_a_twin, look_up, prints_of
from everlearn.lessons.identifiers import hashed
from everlearn.model.recognising import recognise
from everlearn.model.rostering import rows_of

if TYPE_CHECKING:
    from everlearn.model.model import Model


def report_overlap(
    model: "Model", source: Source, samples: Sequence[Sample], inputs: Sequence[torch.Tensor]
) -> None:
    if taught := _count_taught(model, samples, inputs):
        report(
            "tested-on-taught",
            source.origin,
            f"the model was taught {taught:,} of these {counted(len(samples), 'sample')}, so "
            "the figures flatter it. Test it on data that it has not seen",
        )
    elif known := _count_of_taught_subjects(model, samples):
        report(
            "tested-on-taught",
            source.origin,
            f"{known:,} of these {counted(len(samples), 'sample')} are of subjects that the "
            "model was taught, so the figures flatter what it does for new subjects",
        )


def _count_taught(model: "Model", samples: Sequence[Sample], inputs: Sequence[torch.Tensor]) -> int:
    """`inputs` are those of the first samples."""
    stack = torch.stack(list(inputs)) if model.record.kind == "features" else torch.zeros(0)
    chance = chance_of_a_twin(stack.numpy()) if len(stack) else 0.0
    taught = np.array([model.was_tuned_on(sample) for sample in samples])
    if not model.has_ledger:
        taught[
            look_up(prints_of(samples, model.record.score_columns), model.prints, chance).taught
        ] = True
        return int(taught.sum())
    rows = rows_of(samples, model.record, model.features_of(stack.__getitem__, False))
    own_ids = np.array([sample.has_own_id for sample in samples])
    found = recognise(model.ledger, model.record, rows, own_ids, chance, len(stack) == len(samples))
    is_same = found.known & ~found.replaced & ~found.unverified & (not found.changed_sums)
    return int((taught | is_same).sum())


def _count_of_taught_subjects(model: "Model", samples: Sequence[Sample]) -> int:
    """A clip that names no subject has that of its recording."""
    subjects = hashed((sample.subject for sample in samples), model.record.salt)
    files = np.array([sample.file_digest for sample in samples])
    taught = [model.subjects]
    if model.has_ledger and model.ledger.entries:
        taught = [model.ledger.roster.subject, *(e.details.file for e in model.ledger.samples)]
    known = np.setdiff1d(np.concatenate(taught), [0])
    return int((np.isin(subjects, known) | np.isin(files, known)).sum())
