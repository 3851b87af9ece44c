"""Between samples, which have names, and a ledger's rows, which have only hashes of them."""

import time
from collections.abc import Callable, Collection, Iterable, Sequence

import numpy as np
from torch import Tensor

from everlearn.data.sample import Sample
from everlearn.lessons.fingerprints import inputs_of, prints_of
from everlearn.lessons.folds import bucket_of
from everlearn.lessons.identifiers import hashed
from everlearn.lessons.roster import INPUT_BITS, Details, Integers, Mask, Roster, Rows
from everlearn.store.records import LessonRecord, ModelRecord, Withdrawal

_CHECK = 0xFFFF


def rows_of(
    samples: Sequence[Sample],
    record: ModelRecord,
    fetch: Callable[[Integers], Tensor],
    is_tuned: Callable[[Sample], bool] = lambda _: False,
) -> Rows:
    """As the model's site would know them. They have no keys and no lesson yet."""
    zeros = np.zeros(len(samples), np.int64)
    roster = Roster(
        key=zeros,
        lesson=zeros,
        subject=hashed((sample.subject for sample in samples), record.salt),
        id=hashed((sample.id for sample in samples), record.salt),
        row_hash=prints_of(samples, record.score_columns),
        input_bits=np.full(len(samples), INPUT_BITS, np.int8),
        bucket=np.array([bucket_of(sample) for sample in samples], np.int16),
        has_subject=np.array([sample.subject is not None for sample in samples], bool),
        tuned=np.array([is_tuned(sample) for sample in samples], bool),
        altered=zeros.astype(bool),
    )
    return Rows(roster, details_of(samples, record), fetch)


def details_of(samples: Sequence[Sample], record: ModelRecord) -> Details:
    is_label, targets = record.task == "label", [sample.target for sample in samples]
    scores = 0 if is_label else len(record.score_columns) or 1
    return Details(
        label=np.array(targets if is_label else [""] * len(samples), object),
        scores=np.array([] if is_label else targets, float).reshape(len(samples), scores),
        difficulty=np.array([sample.difficulty or 1.0 for sample in samples]),
        corrected=np.zeros(len(samples), np.int64),
        file=np.array([sample.file_digest for sample in samples], np.int64),
        start=np.array([sample.start or 0.0 for sample in samples]),
        end=np.array([sample.end or np.inf for sample in samples]),
        domain=np.array([sample.domain or "" for sample in samples], object),
    )


def sites_of(roster: Roster, lessons: Iterable[LessonRecord]) -> np.ndarray:
    sites = {lesson.number: lesson.site for lesson in lessons}
    numbers, places = np.unique(roster.lesson, return_inverse=True)
    return np.array([sites[number] for number in numbers.tolist()], object)[places]


def are_withdrawn(
    roster: Roster, sites: np.ndarray | str, withdrawals: Iterable[Withdrawal]
) -> Mask:
    found = np.zeros(len(roster), bool)
    for withdrawal in withdrawals:
        if not withdrawal.is_lifted:
            found |= _covered(withdrawal, roster) & (sites == withdrawal.site)
    return found


def with_withdrawals(
    record: ModelRecord, roster: Roster, subjects: Collection[int], ids: Collection[int]
) -> ModelRecord:
    """`roster` has the rows that are gone. Those of these hashes are noted, to keep them out."""
    moment, new = time.time_ns(), []
    # A path such as cats/1.jpg may be used again for another picture.
    checks = (inputs_of(roster.row_hash) & _CHECK).tolist()
    rows = zip(
        sites_of(roster, record.lessons),
        roster.subject.tolist(),
        roster.id.tolist(),
        checks,
        strict=True,
    )
    for site, subject, id, check in rows:
        if subject and subject in subjects:
            new.append(Withdrawal(site=site, hash=subject, moment=moment))
        elif id and id in ids:
            check = None if record.kind == "features" else check
            new.append(Withdrawal(site=site, hash=id, check=check, moment=moment))
    return record.model_copy(update={"withdrawn": latest([*record.withdrawn, *new])})


def readmitting(record: ModelRecord, roster: Roster) -> ModelRecord:
    """A lifted withdrawal stays on record, or a merge with an older copy would renew it."""
    lifted = {"is_lifted": True, "moment": time.time_ns()}
    withdrawals = (
        each.model_copy(update=lifted)
        if each.site == record.site and not each.is_lifted and _covered(each, roster).any()
        else each
        for each in record.withdrawn
    )
    return record.model_copy(update={"withdrawn": tuple(withdrawals)})


def latest(withdrawals: Iterable[Withdrawal]) -> tuple[Withdrawal, ...]:
    in_order = sorted(withdrawals, key=lambda each: each.moment)
    return tuple({(each.site, each.hash, each.check): each for each in in_order}.values())


def _covered(withdrawal: Withdrawal, roster: Roster) -> Mask:
    has_id = roster.id == withdrawal.hash
    if withdrawal.check is not None:
        has_id &= (inputs_of(roster.row_hash) & _CHECK == withdrawal.check) | (
            roster.input_bits == 0
        )
    return has_id | (roster.subject == withdrawal.hash)
