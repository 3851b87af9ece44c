"""Bringing a model of an earlier format up to the present one, a format at a time.

A record is migrated when its manifest is read. Tensors stay on disk as they were written, under
their own `tensor_format`, and are migrated when they are loaded. No step may change an answer.
"""

import hashlib
import re
from typing import Any

from everlearn.errors import EverlearnError

FORMAT = 4
EARLIER_LEDGER = ("pools.", "cells.")
"""The tensors in which formats 1 to 3 held `keep`'s lessons. They are read when it next changes."""


def require_readable(saved_format: int, origin: object) -> None:
    if saved_format > FORMAT:
        raise EverlearnError(
            f"{origin} was saved by a newer everlearn (format {saved_format}; this one reads up "
            f"to {FORMAT}). Upgrade everlearn."
        )


def migrate_record(record: dict[str, Any], saved_format: int) -> dict[str, Any]:
    for step in (_record_to_format_2, _record_to_format_3, _record_to_format_4)[saved_format - 1 :]:
        record = step(record)
    return record


def migrate_tensors(
    tensors: dict[str, Any], saved_format: int, method: str, options: dict[str, Any]
) -> dict[str, Any]:
    for step in (_tensors_to_format_2, _tensors_to_format_3)[saved_format - 1 :]:
        tensors = step(tensors, method)
    return (
        _predictor_of_format_4(tensors, options)
        if method == "keep" and saved_format < 4
        else tensors
    )


def _predictor_of_format_4(tensors: dict[str, Any], options: dict[str, Any]) -> dict[str, Any]:
    """`keep`'s weights gain a module of their own, and take in its centre and its logits' scale."""
    tensors = dict(tensors)
    origin, centre, weights, bias = map(tensors.pop, ("origin", "centre", "weights", "bias"))
    scale = 0.4 if "priors" in options and not options["held_out"] else 1.0
    parts = {"cones": "angular", "ranges": "per_feature", "novelty": "mahalanobis"}
    for key in list(tensors):
        part, _, name = key.partition(".")
        if part in parts:
            tensors[f"predictor.{parts[part]}.{name}"] = tensor = tensors.pop(key)
        if part == "novelty":
            tensors[key] = tensor.new_zeros(0)
    return tensors | {
        "pools.centre": centre,
        "predictor.origin": origin,
        "predictor.weights": scale * weights,
        "predictor.bias": scale * (bias - centre @ weights),
        "predictor.penalties": bias.new_zeros(0),
    }


def _record_to_format_4(record: dict[str, Any]) -> dict[str, Any]:
    """Format 3 did not say why a lesson was gone, nor which lessons had come from other models."""
    actions = [entry["action"] for entry in record["log"]]
    record = dict(record)
    gone = record.pop("withdrawn", ())
    # An undone lesson leaves the log, and a forgotten one adds to it.
    none_undone = actions.count("learn") == len(record["lessons"]) + len(gone)
    by_people = none_undone and "forget" not in actions and "drop" not in actions
    lessons = [
        row | {"merged": "merge" in actions and row["site"] != record["site"]}
        for row in record["lessons"]
    ]
    options = dict(record["options"])
    if options.get("separate", "lesson") != "lesson":  # those grains had a fixed room
        options["forget_room"] = 1000.0
    return record | {
        "options": options,
        "lessons": lessons,
        "removed": dict.fromkeys(gone, "emptied" if by_people else "forgotten"),
        "lesson_number": len(lessons) + len(gone),
    }


def _record_to_format_3(record: dict[str, Any]) -> dict[str, Any]:
    """Options that format 2 lacked get the values that it behaved by."""
    options: dict[str, Any] = {}
    if record["method"] in ("lae", "icon"):
        options["realign"] = False
    if record["method"] == "ewc":
        options["fisher_batch"] = 1
    if record["method"] in ("l2p", "s-prompts"):
        options["prompt_reach"] = 1.0
    if record["method"] == "l2p":
        options["read_prompts"] = True
    return record | {"options": options | record["options"]}


def _tensors_to_format_3(tensors: dict[str, Any], method: str) -> dict[str, Any]:
    import torch

    added = {"node_sums": torch.zeros(0, dtype=torch.float64)} if method in ("lae", "icon") else {}
    return tensors | added


def _record_to_format_2(record: dict[str, Any]) -> dict[str, Any]:
    """Options that format 1 lacked get the values that it behaved by."""
    options: dict[str, Any] = {"descriptor_version": 1, "coordinates": 0, "motion_frames": 0}
    unset = (
        "revision",
        "white",
        "time_axis",
        "least_confidence",
        "channels",
        "rate",
        "frame_step",
        "unit",
    )
    options |= {"reader_version": 1, "zeros": "real", **dict.fromkeys(unset)}
    if "difficulty" in record["options"]:
        options["scale"] = None
    if record["method"] == "keep":
        options |= {"held_out": False, "separate": "lesson"} | (
            {"priors": "equal"} if record["task"] == "label" else {}
        )
    # Every copy of a lesson must get the same key, under whatever name a merge has given it.
    facts = (
        [row.get(key) for key in ("date", "seconds", "n", "digest")] for row in record["lessons"]
    )
    seen = [*map(str, facts)]
    keys = [
        hashlib.sha256(f"{each} {seen[:i].count(each)}".encode()).hexdigest()[:32]
        for i, each in enumerate(seen)
    ]
    site = f"site-{keys[0][:6]}"
    lessons = [
        row | {"key": key, "site": site, "salt": ""}
        for row, key in zip(record["lessons"], keys, strict=True)
    ]
    log = [
        {
            "action": "learn",
            "samples": row["n"],
            "site": site,
            "date": row["date"],
            "key": row["key"],
        }
        for row in lessons
    ]
    added = {"tensor_format": 1, "site": site, "salt": "", "lessons": lessons, "log": log}
    return record | added | {"options": options | record["options"]}


def _tensors_to_format_2(tensors: dict[str, Any], method: str) -> dict[str, Any]:
    """Format 1 used attribute paths as keys, and had no fingerprints and no folds."""
    import torch

    tensors = {re.sub(r"^familiarity\.", "novelty.", key): tensors[key] for key in tensors}
    for key in [*tensors]:
        if scaling := re.fullmatch(r"(encoder\.neck\.\d+)\.centre", key):
            tensors[f"{scaling[1]}.constant"] = torch.zeros_like(tensors[key], dtype=torch.bool)
    tensors["fingerprints"] = torch.zeros(0, dtype=torch.long)
    if "pool_sizes" not in tensors:
        return tensors
    sizes, numbers = tensors.pop("pool_sizes"), tensors.pop("pool_numbers")
    count, terms = len(sizes), len(tensors["weights"])

    def length(columns: int) -> int:
        scatters = torch.where(sizes[:, 2] < 0, columns * (columns + 1) // 2, sizes[:, 2] * columns)
        return int((sizes[:, 1] * (2 + columns) + scatters).sum())

    columns = terms if length(terms) == len(numbers) else terms + 1  # the last is the score
    shapes = [
        (i, 0, 0, classes, columns, rank) for i, (_, classes, rank) in enumerate(sizes.tolist())
    ]
    empty = ("ranges.limits", "ranges.gap_costs", "cones.damping", "cones.axes", "cones.tangents")
    cells = ("shapes", "integers", "targets", "numbers")
    return (
        tensors
        | {key: numbers.new_zeros(0) for key in empty}
        | {f"cells.{key}": numbers.new_zeros(0) for key in cells}
        | {
            "pools.shapes": torch.tensor(shapes),
            "pools.numbers": numbers,
            "pools.lessons": torch.arange(count).repeat_interleave(sizes[:, 0]),
            "pools.sites": torch.zeros(count, dtype=torch.long),
            "pools.origins": numbers.new_zeros(count, len(tensors["origin"])),
            "pools.slots": torch.zeros(count, 250, dtype=torch.bool),
            "pools.audits": numbers.new_zeros(count, 1, 2, 2),
        }
    )
