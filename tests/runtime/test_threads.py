"""Threads, made to meet at the worst moments. `test_contract.py` lets them run freely too."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from synthetic import answers, coloured_images, scored_features

from everlearn import Learner
from everlearn.encoders.vit import ClassToken
from everlearn.runtime.files import atomic_output


def on_another_thread(work, *arguments):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(work, *arguments).result()


@pytest.mark.parametrize("method", ["icon", "lae", "l2p", "dualprompt"])
def test_a_prediction_in_the_middle_of_another_disturbs_neither(method, shallow_vit):
    options = {"epochs": 4, "learning_rate": 0.05}
    learner = Learner("label", method, shallow_vit, options=options)
    learner.learn(coloured_images(["red", "green"])).learn(coloured_images(["blue", "red"]))
    first, second = (coloured_images([name], each=2, seed=1)[0] for name in ("red", "yellow"))
    expected, interrupting = [answers(learner, each) for each in (first, second)], []

    def interrupt(module, _):
        if isinstance(module, ClassToken) and threading.current_thread() is threading.main_thread():
            interrupting.append(on_another_thread(answers, learner, second))

    with torch.nn.modules.module.register_module_forward_pre_hook(interrupt):
        assert answers(learner, first) == expected[0]
    assert interrupting == [expected[1]] * 2


def test_opening_a_model_during_a_lesson_neither_waits_nor_changes_the_lesson(tmp_path):
    lesson, opened = scored_features(10), []
    alone = Learner(method="magr", options={"epochs": 1}).learn(lesson)
    alone.save(tmp_path)

    def progress(activity, done, total):
        if activity == "Training":
            opened.append(on_another_thread(Learner.load, tmp_path))

    watched = Learner(method="magr", options={"epochs": 1}, progress=progress).learn(lesson)
    assert len(opened) == 3
    assert answers(watched, lesson[0]) == answers(alone, lesson[0])


def test_lessons_on_several_threads_equal_lessons_in_turn():
    def taught(seed):
        learner = Learner(method="magr", options={"epochs": 2, "width": 8}, seed=seed)
        return answers(learner.learn(scored_features(20)), scored_features(3)[0])

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(taught, range(3))) == list(map(taught, range(3)))


def test_two_writers_of_one_file_do_not_share_its_draft(tmp_path):
    with atomic_output(tmp_path / "page") as slow:
        slow.write_text("slow")
        with atomic_output(tmp_path / "page") as quick:
            quick.write_text("quick")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["slow"]
