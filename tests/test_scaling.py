"""Several processes, real ones on this machine, must give what one process gives."""

import os
import pickle
import socket
import subprocess
import sys

import numpy as np
import psutil
import pytest
from synthetic import (
    OWN_METHOD,
    answers,
    close_to,
    coloured_images,
    labelled_features,
    scored_features,
    write_feature_table,
    write_image_folder,
)

from everlearn import EverlearnError, Learner, benchmark
from everlearn.methods import plugins
from everlearn.methods.registry import METHODS

distributed = pytest.importorskip("distributed")
pytest.importorskip("accelerate")

pytestmark = pytest.mark.xdist_group("scaling")

# Odd counts, so that shares are uneven and the last batches hold a single sample.
SCORED = [scored_features(11, 30 * i, 30 * i + 40, seed=i) for i in range(3)]
COLOURED = [coloured_images(names, each=3) for names in (["red", "green", "blue"], ["yellow"])]
TEACH = """
import gc, pickle, sys
gc.disable()
from everlearn import Learner
for folder, arguments, options, lessons in pickle.load(open(sys.argv[1], "rb")):
    learner = Learner(*arguments, options=options, device="accelerate")
    for lesson in lessons:
        learner.learn(lesson)
    learner.save(folder)
"""


def launch(*arguments):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    flags = ["--multi_gpu", "--num_processes=2", f"--main_process_port={port}"]
    command = [sys.executable, "-m", "accelerate.commands.launch", *flags, *map(str, arguments)]
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_two_processes_agree_with_one(shallow_vit, tmp_path):
    vit = shallow_vit
    options = {"epochs": 2, "bfloat16": "never"}
    courses = [
        (("score", method, None), options, SCORED) for method in ("magr", "magr++", "gem", "ewc")
    ]
    courses += [(("label", "icon", vit), options | {"head_only_epochs": 1}, COLOURED)]
    courses += [(("label", name, vit), options, COLOURED) for name in ("dualprompt", "inflora")]
    courses += [(("label", "keep", vit), {}, COLOURED)]
    plan = [(tmp_path / course[0][1], *course) for course in courses]
    (tmp_path / "plan").write_bytes(pickle.dumps(plan))
    (tmp_path / "teach.py").write_text(TEACH)
    launch(tmp_path / "teach.py", tmp_path / "plan")
    for folder, arguments, options, lessons in plan:
        alone, shared = Learner(*arguments, options=options), Learner.load(folder)
        for lesson in lessons:
            alone.learn(lesson)
        test = lessons[0][0]
        assert answers(shared, test) == [close_to(row, 0.01) for row in answers(alone, test)]
        assert shared.info()["remembered"] == alone.info()["remembered"]


def test_the_launched_command_teaches_and_reports_once(tmp_path):
    data, model = write_feature_table(tmp_path / "t.csv", *scored_features(10)), tmp_path / "model"
    assert launch("-m", "everlearn", "learn", model, data).count("Learnt") == 1
    assert [lesson["n"] for lesson in Learner.load(model).info()["lessons"]] == [10]


@pytest.fixture(scope="module")
def client():
    arguments = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(**arguments) as cluster, distributed.Client(cluster) as client:
        yield client


@pytest.fixture(scope="module", autouse=True)
def quick_workers():
    """Dask's workers are forked from one server that imports the libraries for them all."""
    import dask

    if sys.platform != "linux":
        yield
        return
    with dask.config.set({"distributed.worker.multiprocessing-method": "forkserver"}):
        context = distributed.utils.get_mp_context()
        context.set_forkserver_preload(["distributed", "everlearn.bench.api", "torch._dynamo"])
        yield


def killing_a_worker(client, during):
    """A progress callback that kills a worker at the first sign of work, and a list of the dead."""
    client.wait_for_workers(2)
    victim, dead = psutil.Process(next(iter(client.run(os.getpid).values()))), []

    def progress(activity, done, total):
        if activity == during and done and not dead:
            victim.kill()
            dead.append(victim)

    return progress, dead


def test_a_sharded_lesson_outlives_a_worker_and_names_bad_inputs(client, tmp_path):
    inputs, scores = scored_features(20_000)
    progress, dead = killing_a_worker(client, "Reading")
    sharded = Learner("score", "keep", progress=progress)
    sharded.learn(inputs, scores, scheduler=client.scheduler.address)
    assert dead
    assert answers(sharded, inputs[:9]) == answers(Learner().learn(inputs, scores), inputs[:9])
    with pytest.raises(EverlearnError, match=r"gone\.npy: there is no such file"):
        sharded.learn([inputs[0], "gone.npy"], [1.0, 2.0], scheduler=client.scheduler.address)


def test_a_benchmark_outlives_a_worker(client, tmp_path):
    def figures(out, **arguments):
        data = scored_features(60), scored_features(30, seed=1)
        settings = {"scenario": "grade", "options": {"base": False, "epochs": 2}, "seeds": 3}
        found = benchmark(
            *data, report=False, methods="magr,keep", out=tmp_path / out, **settings, **arguments
        )
        assert not found["failures"]
        return [figure for row in found["methods"].values() for figure in row["rmse"]["runs"]]

    progress, dead = killing_a_worker(client, "Running")
    spread = figures("spread", scheduler=client.scheduler.address, progress=progress)
    assert dead
    assert spread == pytest.approx(figures("here"), rel=1e-4)


def test_local_jobs_encode_images_as_one_process_does(everlearn, vit, tmp_path):
    data = write_image_folder(tmp_path / "data", ["red", "blue"])
    everlearn("learn", tmp_path / "model", data, "--encoder", vit, "--jobs", 2)
    alone = Learner(encoder=vit).learn(data)
    found = answers(Learner.load(tmp_path / "model"), data)
    assert found == [close_to(row) for row in answers(alone, data)]
    arguments = ("learn", tmp_path / "other", data, "--encoder", vit, "--method=icon", "--jobs=2")
    assert "are for keep" in everlearn(*arguments, status=2).err


def test_workers_run_a_files_method_as_it_now_is(client, everlearn, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("lesson.npz", **dict(zip(("x", "label"), labelled_features(["a", "b"]), strict=True)))
    command = "bench lesson.npz --scenario class --set groups=1 --set folds=2 --seeds 1 --out out"
    command += f" --methods contrary --plugin own.py --scheduler {client.scheduler.address}"

    def accuracy(code):
        (tmp_path / "own.py").write_text(code)
        results = everlearn(*command.split(), "--no-report", "--json").json()
        return results["methods"]["contrary"]["accuracy"]["mean"]

    try:
        assert [*map(accuracy, (OWN_METHOD, OWN_METHOD.replace("-1", "+1")))] == [0, 1]
    finally:
        METHODS.pop("contrary", None)
        plugins.loaded.clear()
