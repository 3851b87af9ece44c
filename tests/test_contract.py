"""What every registered method owes its users, on every task that it does."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property

import numpy as np
import pytest
import safetensors.numpy
import torch
from synthetic import (
    answers,
    close_to,
    coloured_images,
    files_of,
    scored_features,
    write_image_folder,
    write_table,
)

from everlearn import EverlearnError, Learner
from everlearn.methods.registry import METHODS

CLASSES = [["red", "green"], ["blue"], ["green", "yellow"], ["red", "blue"], ["yellow"]]
# Small enough to be quick, and to bring every part of a method into play within five lessons.
QUICK = {"epochs": 2, "head_only_epochs": 1, "clusters": 2, "ema_decay": 0.9}
QUICK |= {"projections": 64, "alignment_passes": 1, "alignment_samples": 8, "within_rate": 0.5}


class Course:
    def __init__(self, method, task, encoder):
        known = METHODS[method].options[task].model_fields
        self.options = {key: value for key, value in QUICK.items() if key in known}
        self.options |= {"width": 32, "bfloat16": "never"}
        self.method, self.task, self.encoder = method, task, encoder
        if task == "score":
            self.lessons = [scored_features(12, 20 * i, 20 * i + 30, seed=i) for i in range(4)]
            self.test, self.encoder = scored_features(9, seed=9)[0], None
        else:
            self.lessons = [coloured_images(names, seed=i) for i, names in enumerate(CLASSES)]
            self.test = coloured_images(["red", "green", "blue"], each=3, seed=9)[0]

    def untaught(self, **arguments):
        return Learner(self.task, self.method, self.encoder, options=self.options, **arguments)

    @cached_property
    def _uninterrupted(self):
        """One learner's pickle and answers after each lesson, so that each is taught only once."""
        learner = self.untaught()
        taught = (learner.learn(lesson) for lesson in self.lessons)
        return [(pickle.dumps(each), answers(each, self.test)) for each in taught]

    def learner(self, lessons):
        return pickle.loads(self._uninterrupted[lessons - 1][0])

    def answers(self, lessons):
        return self._uninterrupted[lessons - 1][1]


@pytest.fixture(
    scope="module",
    params=[
        pytest.param((name, task), marks=pytest.mark.xdist_group(f"{name}-{task}"))
        for name, entry in METHODS.items()
        for task in entry.options
    ],
    ids="-".join,
)
def course(request, shallow_vit):
    return Course(*request.param, shallow_vit)


def test_resuming_equals_an_uninterrupted_run(course, tmp_path):
    course.learner(1).save(tmp_path)
    for lesson in course.lessons[1:]:
        torch.rand(3)  # the caller's random state must not matter
        Learner.load(tmp_path).learn(lesson).save(tmp_path)
    assert answers(Learner.load(tmp_path), course.test) == course.answers(len(course.lessons))


def test_a_prediction_depends_on_its_input_alone(course):
    learner = course.learner(3)
    together = answers(learner, course.test)
    alone = [answers(learner, course.test[[i]])[0] for i in range(len(course.test))]
    backwards = answers(learner, course.test[::-1])[::-1]
    for expected, *others in zip(together, alone, backwards, strict=True):
        assert others == [close_to(expected)] * 2
    assert answers(learner, course.test) == together


def test_predicting_and_evaluating_leave_later_lessons_alone(course):
    watched = course.learner(2)
    watched.evaluate(course.lessons[3])
    watched.learn(course.lessons[2])
    assert answers(watched, course.test) == course.answers(3)


def test_a_lesson_with_a_bad_input_changes_nothing(course):
    learner = course.learner(2)
    before = answers(learner, course.test), learner.info()
    inputs, targets = course.lessons[2]
    with pytest.raises(EverlearnError, match=r"gone\.png: there is no such file"):
        learner.learn([*inputs[:-1], "gone.png"], targets)
    assert (answers(learner, course.test), learner.info()) == before


def test_a_lesson_interrupted_at_its_last_step_changes_nothing(course, tmp_path):
    reports, stop_at = [], None

    def progress(*report):
        reports.append(report)
        if len(reports) == stop_at:
            raise KeyboardInterrupt

    course.learner(2).save(tmp_path)
    learner = Learner.load(tmp_path, progress=progress)
    learner.learn(course.lessons[2]).undo()
    stop_at = 2 * len(reports)
    with pytest.raises(KeyboardInterrupt):
        learner.learn(course.lessons[2])
    assert answers(learner, course.test) == course.answers(2)
    assert answers(learner.learn(course.lessons[2]), course.test) == course.answers(3)


def test_threads_predict_at_once_while_a_copy_is_taught(course):
    learner = course.learner(3)
    pupil = copy.deepcopy(learner)
    with ThreadPoolExecutor(4) as pool:
        lesson = pool.submit(pupil.learn, course.lessons[3])
        found = list(pool.map(lambda _: answers(learner, course.test), range(3)))
    assert found == [course.answers(3)] * 3
    assert answers(lesson.result(), course.test) == course.answers(4)
    assert learner._model.snapshot().tensors == learner._current.tensors


def test_a_second_device_gives_what_the_cpu_gives(course, tmp_path, request):
    expected = [close_to(answer, 1e-3) for answer in course.answers(2)]
    device = request.getfixturevalue("second_device")
    course.untaught(device="mps").learn(course.lessons[0]).save(tmp_path)
    learner = Learner.load(tmp_path, device="mps").learn(course.lessons[1])
    assert answers(learner, course.test) == expected
    assert device.operations


def test_undo_restores_the_earlier_model(course, tmp_path):
    course.learner(3).save(tmp_path)
    undone = Learner.load(tmp_path).undo()
    assert answers(undone, course.test) == course.answers(2)
    undone.learn(course.lessons[2])
    assert answers(undone, course.test) == course.answers(3)


def test_lessons_of_one_sample_work(course, tmp_path):
    learner = course.untaught()
    for inputs, targets in course.lessons:
        learner.learn(inputs[:1], targets[:1])
    if learner.info()["exposure"]:  # too few rows of a table for sums to hide them
        learner.learn(inputs[1:], targets[1:])
    learner.save(tmp_path)
    results = answers(Learner.load(tmp_path), course.test)
    assert results == answers(learner, course.test)
    assert np.isfinite([result[-2] for result in results]).all()


def test_an_input_unlike_any_lesson_is_flagged(course):
    learner = course.learner(len(course.lessons))
    strange = course.test.copy()
    if course.task == "score":
        strange += 30 * np.random.default_rng(0).normal(size=strange.shape)
    else:
        strange[:, :8], strange[:, 8:, :8] = 0, 255
    assert np.mean([row.unfamiliar for row in learner.predict(strange)]) > 0.6
    assert np.mean([row.unfamiliar for row in learner.predict(course.test)]) < 0.25


def test_no_input_is_found_in_the_saved_folder(course, tmp_path):
    data, model = tmp_path / "patient-4711", tmp_path / "model"
    data.mkdir()
    inputs, targets = course.lessons[0]
    if course.task == "label":
        lesson = write_image_folder(data, CLASSES[0])
    else:
        for number, row in enumerate(inputs):
            np.save(data / f"{number}.npy", row)
        rows = [(data / f"{number}.npy", score) for number, score in enumerate(targets)]
        lesson = write_table(data / "scores.csv", ["path", "score"], rows)
    course.untaught().learn(lesson).learn(course.lessons[1]).save(model)

    assert b"patient-4711" not in b"".join(files_of(model).values())
    assert {path.suffix for path in model.glob("[!.]*")} == {".json", ".safetensors"}
    tensors = [
        t for f in model.glob("*.safetensors") for t in safetensors.numpy.load_file(f).values()
    ]
    found = any(_holds(tensor, item) for tensor in tensors for item in inputs)
    assert found == (METHODS[course.method].stores == "raw")


def test_the_search_for_inputs_sees_through_a_change_of_layout_and_scale():
    image = coloured_images(["red"], each=1)[0][0]
    assert _holds(np.stack([image.transpose(2, 0, 1)] * 2) / 255 - 0.5, image)


def _holds(tensor, item):
    """Whether some row is the item, up to scale, offset and the place of the colour axis."""
    if tensor.size == 0 or tensor.size % item.size:
        return False
    rows = tensor.reshape(-1, item.size).astype(float)
    rows = rows - rows.mean(1, keepdims=True)
    layouts = np.stack([item.ravel(), np.moveaxis(item, -1, 0).ravel()]) - item.mean()
    lengths = np.outer(np.linalg.norm(rows, axis=1), np.linalg.norm(layouts, axis=1))
    return bool((rows @ layouts.T > (1 - 1e-7) * lengths + 1e-30).any())
