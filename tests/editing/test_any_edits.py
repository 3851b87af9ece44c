"""Any sequence of lessons, merges and edits, beside a plain list of the rows that should stay."""

from copy import deepcopy

import numpy as np
import pytest
from synthetic import answers, assert_same_verdict, close_to

from everlearn import Learner

SITES = ("north", "south")
STEPS = ("learn", "sheet", "merge", "subject", "id", "correct", "rename", "join", "drop", "lesson")
ALLOWED = {
    "lesson": {"learn", "sheet", "merge", "rename", "join", "lesson", "subject", "id"},
    "sample": {*STEPS},
}
PROBE = np.random.default_rng(0).normal([0, 0, 2023], 1, (8, 3))


class Clinic:
    """A learner, and by id the rows that it should have."""

    def __init__(self, site, task, grain, random):
        self.site, self.task, self.random, self.rows, self.gone = site, task, random, {}, set()
        self.forgotten, self.declined = set(), set()  # rows of its own lessons, and of others'
        self.keeps_rows = grain == "sample"
        self.learner, self.taught = Learner(task, options={"separate": grain}), 0
        self.learn()

    def learn(self, again=False):
        self.taught += 1
        name, random = f"{self.site}-{self.taught}", self.random
        inputs = random.normal([0, 0, 2023], 1, (size := 16 if self.keeps_rows else 48, 3))
        scores = 50 + 8 * inputs[:, 0] + 4 * inputs[:, 0] * inputs[:, 1] + random.normal(size=size)
        gaps = random.random(inputs.shape) < 0.04 * self.keeps_rows  # sums fill a gap for good
        inputs[gaps & ~gaps.all(1, keepdims=True)] = np.nan  # a row of nothing but gaps is bad
        targets = (
            scores if self.task == "score" else [f"c{i}" for i in np.digitize(scores, [44, 50, 56])]
        )
        rows = [
            {
                "x": x,
                self.task: self.present(target),
                "subject": f"{name}-p{random.integers(9)}",
                "id": f"{name}/{i}",
            }
            for i, (x, target) in enumerate(zip(inputs, targets, strict=True))
        ]
        own = [row for row in self.rows.values() if row["site"] == self.site and again]
        own = [row | {self.task: self.present(row[self.task])} for row in own]
        sheet = [(own + rows)[i] for i in random.permutation(len(own + rows))]
        self.learner.learn(as_arrays(sheet, self.task), name=name, site=self.site)
        self.rows |= {
            row["id"]: row | {"site": self.site, "lesson": name, "stamp": (0, 0)} for row in rows
        }

    def present(self, target):
        """A former name stands for the present one, unless a class has it again."""
        info = self.learner.info() if self.rows else {}
        return (
            target
            if target in info.get("classes", [target])
            else info["renamed"].get(target, target)
        )

    def merge(self, other):
        names = {key: self.present(row.get("label")) for key, row in other.rows.items()}
        self.learner.merge(deepcopy(other.learner))
        own = {key for key, row in self.rows.items() if row["site"] == self.site}
        self.gone |= other.gone - (other.forgotten & own) - other.declined
        self.forgotten |= other.forgotten - own
        for key, row in other.rows.items():
            row = row | {"label": names[key]} if self.task == "label" else row
            self.rows[key] = max(self.rows.get(key, row), row, key=lambda each: each["stamp"])
        self.remove(lambda row: row["id"] in self.gone)

    def remove(self, is_meant):
        self.gone |= {key for key, row in self.rows.items() if is_meant(row)}
        self.rows = {key: row for key, row in self.rows.items() if key not in self.gone}

    def edit(self, step, moment):
        row = [*self.rows.values()][self.random.integers(len(self.rows))]
        label, site = row.get("label"), row["site"]
        if step in ("subject", "id", "lesson", "drop"):
            key = "label" if step == "drop" else step

            def is_meant(other):
                return other[key] == row[key] and (step == "drop" or other["site"] == site)

            if all(map(is_meant, self.rows.values())):
                return
            if key != "lesson" and not self.keeps_rows:
                if site != self.site:
                    return
                self.learner.forget(
                    rows=as_arrays([*filter(is_meant, self.rows.values())], self.task)
                )
            else:
                self.learner.forget(**{key: row[key]}, site=None if step == "drop" else site)
            before = dict(self.rows)
            self.remove(is_meant)
            left = {each["lesson"] for each in self.rows.values()}
            for key, each in before.items():
                if step in ("lesson", "drop") and each["lesson"] not in left:
                    (self.forgotten if each["site"] == self.site else self.declined).add(key)
        elif step == "correct":
            target = f"c{moment}x" if label else row["score"] + 20
            self.learner.correct({row["id"]: target})
            self.rows[row["id"]] = row | {self.task: target, "stamp": (moment, row["stamp"][1])}
        else:
            others = sorted({each["label"] for each in self.rows.values()} - {label})
            new = others[0] if step == "join" and others else f"a{moment}"
            self.learner.rename(label, new)
            lessons = {each["lesson"] for each in self.rows.values() if each["label"] == label}
            for key, each in self.rows.items():
                if each["lesson"] in lessons:
                    own = new if each["label"] == label else each["label"]
                    self.rows[key] = each | {"label": own, "stamp": (each["stamp"][0], moment)}


def as_arrays(rows, task):
    return {key: np.array([row[key] for row in rows]) for key in ("x", task, "subject", "id")}


@pytest.mark.parametrize("grain", ALLOWED)
@pytest.mark.parametrize("task", ["score", "label"])
@pytest.mark.parametrize("seed", [740, 5924, 9999, *range(5)])
def test_any_sequence_of_edits_equals_teaching_what_is_left_afresh(task, grain, seed):
    random = np.random.default_rng(seed)
    clinics = [Clinic(site, task, grain, random) for site in SITES]
    steps = sorted(ALLOWED[grain] - ({"rename", "join", "drop"} if task == "score" else set()))
    # Rows pass from a forgotten lesson to a later sheet, which the plain list does not follow.
    steps.remove("sheet" if seed % 2 else "lesson")
    for moment, step in enumerate(["learn", *random.choice([*steps, "merge"], 8), "merge"], 1):
        clinic, other = (clinics[i] for i in random.permutation(2))
        if step in ("learn", "sheet"):
            clinic.learn(again=step == "sheet")
        elif step != "merge":
            clinic.edit(step, moment)
        elif {*clinic.rows, *other.rows} - clinic.gone - other.gone:
            clinic.merge(other)
    fresh = Learner(task, options={"separate": grain}).learn(as_arrays(clinic.rows.values(), task))
    found, known = clinic.learner.info(), "classes" if task == "label" else "score_range"
    assert sum(lesson["n"] for lesson in found["lessons"]) == len(clinic.rows)
    # Sums do not know the next highest score, once the row with the highest is withdrawn.
    assert sorted(found[known]) == sorted(fresh.info()[known]) or (task, grain) == (
        "score",
        "lesson",
    )
    # Scores range over about 40, so 1e-3 is well within 1e-4 of that.
    tolerance = 1e-3 if task == "score" else 1e-4
    assert answers(clinic.learner, PROBE) == [
        close_to(each, tolerance) for each in answers(fresh, PROBE)
    ]
    if grain == "sample":
        assert_same_verdict(clinic.learner, fresh)
