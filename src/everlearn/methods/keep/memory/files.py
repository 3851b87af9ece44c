"""An entry as the bytes of a safetensors file. Its names are part of the saved format."""

import json
from collections.abc import Mapping
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import safetensors.numpy
import torch

from everlearn.lessons.roster import Details, Roster
from everlearn.methods.keep.memory.entries import (
    Audit,
    Brought,
    Features,
    LedgerEntry,
    LessonSamples,
    LessonSums,
)
from everlearn.stats.moments import Moments
from everlearn.stats.sufficient import symmetric, upper_half
from everlearn.store.records import Blob
from everlearn.tasks.tallies import Answers, DomainErrors

Arrays = Mapping[str, np.ndarray]
_BLOBS = WeakKeyDictionary[LedgerEntry, Blob]()
"""So that an entry that has not changed is neither written out nor hashed again."""


def blob_of(entry: LedgerEntry) -> Blob:
    if entry not in _BLOBS:
        arrays = {name: np.ascontiguousarray(each) for name, each in _arrays_of(entry).items()}
        _BLOBS[entry] = Blob(safetensors.numpy.save(arrays))
    return _BLOBS[entry]


def entry_in(blob: Blob) -> LedgerEntry:
    arrays = safetensors.numpy.load(blob.content)
    facts = json.loads(arrays["facts"].tobytes())
    classes, texts = tuple(facts.pop("classes")), facts.pop("texts", {})
    arrays |= {name: np.array(own, object)[arrays[name]] for name, own in texts.items()}
    facts |= {"roster": Roster(**_under("roster", arrays))}
    facts |= {"brought": Brought(**_under("brought", arrays))}
    entry: LedgerEntry
    if details := _under("details", arrays):
        details["label"] = np.array(classes, object)[details["label"]]
        details.setdefault("domain", np.full(len(details["label"]), "", object))
        features = Features(**_under("features", arrays))
        entry = LessonSamples(**facts, details=Details(**details), features=features)
    else:
        keys = sorted({int(name.partition(".")[0]) for name in _under("groups", arrays)})
        entry = LessonSums(
            **facts,
            classes=classes,
            origin=torch.from_numpy(arrays["origin"]),
            groups={key: _moments_in(_under(f"groups.{key}", arrays)) for key in keys},
            audit=Audit(**_under("audit", arrays)),
            domains=DomainErrors(**_under("domains", arrays)),
            answers=Answers(**_under("answers", arrays)),
            score_ranges=arrays["score_ranges"],
            hidden=arrays["hidden"],
            variance_limits=arrays["variance_limits"],
        )
    _BLOBS[entry] = blob
    return entry


def _arrays_of(entry: LedgerEntry) -> Arrays:
    facts: dict[str, Any] = {"site": entry.site, "renamed": entry.renamed, "classes": entry.classes}
    if isinstance(entry, LessonSums):
        facts["novelty_excess"] = entry.novelty_excess
    arrays: dict[str, Any] = {}
    parts: dict[str, Arrays] = {"roster": vars(entry.roster), "brought": vars(entry.brought)}
    if isinstance(entry, LessonSamples):
        numbers = {name: number for number, name in enumerate(entry.classes)}
        labels = np.array([numbers[label] for label in entry.details.label], np.int32)
        parts["details"] = vars(entry.details) | {"label": labels}
        parts["features"] = vars(entry.features)
    else:
        names = ("origin", "score_ranges", "hidden", "variance_limits")
        arrays |= {name: getattr(entry, name) for name in names}
        parts |= {name: vars(getattr(entry, name)) for name in ("audit", "domains", "answers")}
        parts |= {f"groups.{key}": _arrays_of_moments(g) for key, g in entry.groups.items()}
    arrays |= {f"{part}.{name}": own[name] for part, own in parts.items() for name in own}
    facts["texts"] = {}
    for name in [name for name, array in arrays.items() if array.dtype == object]:
        distinct, arrays[name] = np.unique(arrays[name], return_inverse=True)
        facts["texts"][name] = distinct.tolist()
    return arrays | {"facts": np.frombuffer(json.dumps(facts).encode(), np.uint8)}


def _arrays_of_moments(moments: Moments) -> Arrays:
    tensors = {"classes": moments.classes, "counts": moments.counts, "means": moments.means}
    if moments.dense:
        tensors["upper_half"] = upper_half(moments.scatter)
    else:
        tensors["rows"] = moments.scatter
    return {name: tensor.numpy() for name, tensor in tensors.items()}


def _moments_in(arrays: Arrays) -> Moments:
    tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
    classes, counts, means = tensors["classes"], tensors["counts"], tensors["means"]
    if "rows" in tensors:
        return Moments(classes, counts, means, tensors["rows"])
    return Moments(classes, counts, means, symmetric(tensors["upper_half"], means.shape[1]), True)


def _under(part: str, arrays: Arrays) -> dict[str, Any]:
    start = f"{part}."
    return {name.removeprefix(start): arrays[name] for name in arrays if name.startswith(start)}
