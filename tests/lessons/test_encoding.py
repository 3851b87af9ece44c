import numpy as np
import pytest
import torch
from synthetic import coloured_images, grey_frames
from torch import nn

from everlearn import Learner, benchmark


class Watching(nn.Module):
    """It cannot be cut into stages, as `relu` is no child of it. It notes the values it meets."""

    def __init__(self, largest):
        super().__init__()
        self.convolution, self.note = nn.Conv2d(3, 4, 3), lambda value: largest.append(value)

    def forward(self, pixels):
        self.note(float(pixels.abs().max()))
        return self.convolution(pixels).relu()


@pytest.mark.parametrize("augment", [False, True])
@pytest.mark.parametrize("depth", ["frozen", "adapters", "last", "all"])
@pytest.mark.parametrize("kind", ["image", "video"])
def test_training_and_replay_see_normalised_pixels_as_predicting_does(kind, depth, augment):
    largest, lesson = [], coloured_images(["red", "blue"], each=2)
    if kind == "video":
        lesson = [grey_frames([n, 250], side=8) for n in range(4)], lesson[1]
    options = {"depth": depth, "augment": augment, "epochs": 1, "size": 8, "frames": 2, "width": 4}
    learner = Learner("label", "mer", Watching(largest), options=options)
    learner.learn(lesson).learn(lesson).predict(lesson[0])
    assert 1 < max(largest) < 2.7  # white, on ImageNet's scale; as a byte it is 255


def test_a_benchmark_trains_all_of_a_network_as_learning_does(shallow_vit, tmp_path):
    train, test = (coloured_images(["red", "blue"], seed=seed) for seed in (0, 1))
    options = {"depth": "all", "augment": False, "epochs": 1, "bfloat16": "never"}
    settings = {
        "encoder": shallow_vit,
        "options": options | {"groups": 1},
        "out": tmp_path,
        "report": False,
    }
    benchmark(train, test, scenario="class", methods="finetune", seeds=1, **settings)
    found = np.genfromtxt(tmp_path / "predictions.csv", delimiter=",", names=True)["confidence"]
    learner = Learner("label", "finetune", shallow_vit, options=options).learn(train)
    assert found == pytest.approx([p.confidence for p in learner.predict(test[0])], abs=1e-4)


@pytest.mark.parametrize(("length", "size"), [(5, 2), (16, 2), (1, 2), (2048, 768), (500, 384)])
def test_pooling_equals_torchs_adaptive_pooling(length, size):
    from everlearn.encoders.summaries import _pooled

    values = torch.randn(2, 3, length)
    torch.testing.assert_close(_pooled(values, size), torch.adaptive_avg_pool1d(values, size))
