"""Giving near twins, and clips of one recording, one bucket where no subject is named."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from everlearn.lessons.folds import BUCKETS
from everlearn.lessons.roster import Details, Integers, Rows
from everlearn.methods.keep.layout import Layout
from everlearn.stats.twins import twin_groups

ROWS_OF_TWINS = 1.5
"""From so many rows for each subject on, near twins may fool the sums."""
_MOST_COLUMNS = 1024  # a descriptor's are so redundant that some stand for all
# With more rows for each column, twins no longer fool a linear model.
_MOST_ROWS_PER_COLUMN = 200
# Rows of a few columns, or of grades, come close by chance.
_FEWEST_FINE_COLUMNS, _MOST_GRADES = 4, 10


def compared_columns(layout: Layout) -> slice:
    return slice(0, layout.leading_width, math.ceil(layout.leading_width / _MOST_COLUMNS))


def groups_of(features: Tensor, details: Details, layout: Layout) -> Integers:
    """(n,) the first row of each one's group, from their `compared_columns`."""
    classes = torch.from_numpy(np.unique(details.label, return_inverse=True)[1])
    files = np.where(details.file != 0, details.file, -1 - np.arange(len(details)))
    _, firsts, places = np.unique(files, return_index=True, return_inverse=True)
    if not layout.is_descriptor and _count_fine_columns(features) < _FEWEST_FINE_COLUMNS:
        return firsts[places]
    return twin_groups(_standardised(features, layout), classes, firsts[places])


def with_twins_as_subjects(rows: Rows, layout: Layout, seed: int) -> Rows:
    """For rows that are about to be summed, whose twins can never be found again."""
    roster = rows.roster
    unnamed = np.flatnonzero(~roster.has_subject)
    if not 0 < len(unnamed) <= _MOST_ROWS_PER_COLUMN * min(layout.leading_width, 100):
        return rows
    unnamed = unnamed[np.argsort(roster.row_hash[unnamed], kind="stable")]
    own, columns = rows[unnamed], compared_columns(layout)
    features = torch.cat([own.fetch(chunk)[:, columns] for chunk in own.in_chunks()])
    groups = np.unique(groups_of(features, own.details, layout), return_inverse=True)[1]
    if len(unnamed) < ROWS_OF_TWINS * (groups.max() + 1):
        return rows
    # Drawn, as a hash of the rows' values would say something of them.
    subjects = np.random.default_rng(seed).integers(1, 2**62, groups.max() + 1)[groups]
    named = roster.updated(unnamed, subject=subjects, bucket=subjects % BUCKETS, has_subject=True)
    return replace(rows, roster=named)


def _count_fine_columns(features: Tensor) -> int:
    steps = features.nan_to_num().sort(0).values.diff(dim=0)
    return int(((steps > 0).sum(0) >= _MOST_GRADES).sum())


def _standardised(features: Tensor, layout: Layout) -> Tensor:
    """Each block has the same total variance, as in the fit."""
    centred = (features - features.nanmean(0)).nan_to_num().float()
    blocks = torch.repeat_interleave(torch.tensor(layout.feature_blocks))[compared_columns(layout)]
    squares = centred.square().sum(0)
    totals = (
        blocks.bincount(squares)[blocks] if layout.main else squares * blocks.bincount()[blocks]
    )
    return centred * torch.where(totals > 0, totals.float().rsqrt(), 0)
