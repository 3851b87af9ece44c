"""Write the present format's models, from synthetic data: python tests/saved/make.py CASE...

Run it once, when the format is raised, for the main methods, for `pickles` and for the cases whose
saved form has changed. The models of a released format never change.
"""

import json
import pickle
import sys
from dataclasses import asdict
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parent))

from synthetic import answers, coloured_images, grey_frames, scored_features  # noqa: E402

from everlearn import Learner, tune  # noqa: E402
from everlearn.store import folder as store  # noqa: E402
from everlearn.store.migrations import FORMAT  # noqa: E402


def features(seed):
    inputs, scores = scored_features(20, 20 * seed, 20 * seed + 40, seed)
    return {"x": inputs, "score": scores, "subject": np.arange(20) // 2 + 10 * seed}


def sequences(seed):
    random = np.random.default_rng(seed)
    sizes = random.uniform(1, 5, 20)
    swings = sizes[:, None, None] * np.sin(np.arange(12)[:, None] + np.arange(2))
    return {"x": swings + random.normal(0, 0.2, swings.shape), "score": sizes}


def visits(seed):
    lesson = features(seed)
    lesson["x"][::7, 1] = np.nan
    return lesson | {"x": lesson["x"][:, :3], "id": np.arange(20) + 20 * seed}


def several_scores(seed):
    lesson = features(seed)
    scores = np.column_stack([lesson["score"], 100 - lesson["score"]])
    scores[::3, 1], lesson["x"][::5, 2] = np.nan, np.nan
    return lesson | {"x": lesson["x"][:, :3], "score": scores}


def skeletons(seed):
    lesson = sequences(seed)
    return {"x": lesson["x"][:6, :, None] * np.arange(5)[:, None], "score": lesson["score"][:6]}


def images(seed):
    classes = [["red", "green"], ["blue", "red"], ["yellow"], ["green", "blue"]][seed]
    return dict(zip(("x", "label"), coloured_images(classes, seed=seed), strict=True))


def videos(seed):
    ends = np.random.default_rng(seed).integers(20, 250, 6)
    return {"x": np.stack([grey_frames([10, end], side=16) for end in ends]), "score": ends / 10}


CASES = {
    "keep-features": (features, {}),
    "keep-subjects": (visits, {"separate": "subject"}),
    "keep-samples": (visits, {"separate": "sample"}),
    "keep-sequences": (sequences, {}),
    "keep-images": (images, {}),
    "keep-scores": (several_scores, {}),
    "keep-skeletons": (skeletons, {}),
    "keep-larger_images": (images, {"size": 120}),
    "keep-videos": (videos, {"frames": 2}),
    "magr-features": (features, {"width": 8}),
    "magr++-features": (features, {"width": 8}),
    "inflora-images": (images, {"bfloat16": "never", "adapter_width": 2}),
    "icon-images": (images, {"bfloat16": "never"}),
    "l2p-images": (images, {"bfloat16": "never"}),
}


def save_without_paths(learner, folder):
    learner.save(folder)
    states = store.read(folder)
    name = Path(states[0].record.encoder).name
    store.write(folder, *(state.with_encoder(name) for state in states), replaces=None)
    (folder / ".lock").unlink(missing_ok=True)


def write(case, folder):
    data, options = CASES[case]
    encoder = HERE / "format-1/tiny-vit" if data in (images, videos) else None
    learner = Learner(None, case.partition("-")[0], encoder, options=options)
    inputs, expected = data(3)["x"][:4], {}
    expected["after_undo"] = answers(learner.learn(data(0)), inputs)
    expected["saved"] = answers(learner.learn(data(1)), inputs)
    save_without_paths(learner, folder / "model")
    np.savez_compressed(folder / "inputs.npz", x=inputs)
    np.savez_compressed(folder / "next-lesson.npz", **data(2))
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")


def write_tuned(folder):
    lesson, options = (
        coloured_images(["red", "green"], each=25),
        {"blocks": 1, "pretrained_rate": 0.01},
    )
    tune(folder, lesson, encoder=HERE / "format-1/tiny-vit", options=options)
    expected = answers(Learner(method="ncm", encoder=folder).learn(images(0)), images(3)["x"])
    (folder / "nearest-means.json").write_text(json.dumps(expected) + "\n")
    description = json.loads((folder / "tuned.json").read_text()) | {"base": "tiny-vit"}
    (folder / "tuned.json").write_text(json.dumps(description, indent=2) + "\n")


def write_pickles(path):
    random, pickled = np.random.default_rng(0), {}
    inputs = random.normal(size=(24, 3))
    scores = inputs[:, 0] + inputs[:, 1]
    for task, method, targets, options in (
        ("score", "keep", scores, {}),
        ("label", "icon", np.where(scores > 0, "high", "low"), {"width": 8}),
    ):
        learner = Learner(task, method, options=options)
        learner.learn(inputs[:12], targets[:12]).learn(inputs[12:], targets[12:])
        asked = random.normal(size=(3, 3)).tolist()
        pickled[method] = learner, asked, [*map(asdict, learner.predict(asked))]
    path.write_bytes(pickle.dumps(pickled))


if __name__ == "__main__":
    root = HERE.resolve() / f"format-{FORMAT}"
    for name in sys.argv[1:]:
        if name == "tuned-encoder":
            write_tuned(root / name)
        elif name == "pickles":
            write_pickles(root / "learners.pickle")
        else:
            write(name, root / name)
