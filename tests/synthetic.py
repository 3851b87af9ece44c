"""Synthetic inputs whose right answers are known."""

from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

from everlearn.predictions import columns_of

WIDTH = 6
COLOURS = {
    "red": (220, 30, 30),
    "green": (30, 220, 30),
    "blue": (30, 30, 220),
    "yellow": (220, 220, 30),
}


def scored_features(count, low=0.0, high=100.0, seed=0):
    """Features that lie along a line, at a place given by the score."""
    random = np.random.default_rng(seed)
    scores = random.uniform(low, high, count)
    direction = np.linspace(-1, 1, WIDTH)
    return np.outer(scores / 25, direction) + random.normal(0, 0.2, (count, WIDTH)), scores


def labelled_features(classes, each=12, seed=0):
    """A cluster for each class, at a place given by its name."""
    centres = [np.random.default_rng(list(name.encode())).normal(0, 3, WIDTH) for name in classes]
    noise = np.random.default_rng(seed).normal(0, 0.3, (each * len(classes), WIDTH))
    return np.repeat(centres, each, axis=0) + noise, np.repeat(classes, each)


def coloured_images(classes, each=4, seed=0, side=16):
    labels = np.repeat(classes, each)
    noise = np.random.default_rng(seed).integers(-30, 30, (len(labels), side, side, 3))
    colours = np.array([COLOURS[label] for label in labels])
    return (colours[:, None, None] + noise).astype(np.uint8), labels


def write_image_folder(root, classes, each=4, seed=0):
    for number, (pixels, label) in enumerate(
        zip(*coloured_images(classes, each, seed), strict=True)
    ):
        (root / label).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(root / label / f"{number}.png")
    return root


def grey_frames(levels, side=32):
    return np.stack([np.full((side, side, 3), level, np.uint8) for level in levels])


def write_video(path, frames, rate=10, codec="libx264"):
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=rate)
        stream.codec_context.height, stream.codec_context.width = frames.shape[1:3]
        stream.codec_context.gop_size = 7
        for number, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(pixels, format="rgb24")
            frame.pts, frame.time_base = number, Fraction(1, rate)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def write_table(path, header, rows, separator=","):
    lines = [separator.join(map(str, row)) for row in [header, *rows]]
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")
    return path


def write_feature_table(path, features, scores):
    header = [*(f"f{i}" for i in range(features.shape[1])), "score"]
    return write_table(path, header, np.column_stack([features, scores]).round(2).tolist())


def answers(learner, inputs):
    """Predictions without the inputs' names, and without the number behind `unfamiliar`."""
    return [tuple(columns_of(each).values())[1:-1] for each in learner.predict(inputs)]


def close_to(answer, tolerance=1e-4):
    return tuple(x if isinstance(x, str) else pytest.approx(x, abs=tolerance) for x in answer)


def files_of(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def visits(count, seed=0, people=8, width=3):
    """Named arrays of scored rows, each with a subject and an id."""
    inputs, scores = scored_features(count, seed=seed)
    subjects = np.array([f"person-{number % people}" for number in range(count)])
    ids = np.array([f"visit-{seed}-{number}" for number in range(count)])
    return {"x": inputs[:, :width], "score": scores, "subject": subjects, "id": ids}


def rows_where(data, chosen):
    return {key: values[chosen] for key, values in data.items()}


def together(*lessons):
    return {key: np.concatenate([lesson[key] for lesson in lessons]) for key in lessons[0]}


def write_visits(path, data, columns=("speed", "angle", "reach")):
    """The first three columns of the inputs have these names, in any order."""
    features = dict(zip(("speed", "angle", "reach"), data["x"].T, strict=True))
    named = {key: data[key] for key in data if key != "x"} | {key: features[key] for key in columns}
    return write_table(path, named, zip(*named.values(), strict=True))


def assert_same_answers(found, wanted, inputs, tolerance=1e-3):
    assert answers(found, inputs) == [close_to(each, tolerance) for each in answers(wanted, inputs)]


OWN_METHOD = '''
from everlearn.extending import LabelTraining, Method, register

SIGN = -1

class ContraryOptions(LabelTraining):
    factor: int = 1
    """Multiplies the features."""

@register("contrary", stores="nothing", label=ContraryOptions)
class Contrary(Method):
    def predict_from_features(self, features):
        return self.head(SIGN * self.options.factor * features)
'''


def assert_same_verdict(found, wanted):
    figures = wanted.info()["held_out"] or {}
    close = {key: pytest.approx(x, rel=1e-4) for key, x in figures.items() if type(x) is float}
    assert (found.info()["held_out"] or {}) == figures | close
