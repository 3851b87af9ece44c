"""A second device, simulated. `test_contract.py` runs every method on it too."""

import pickle
from functools import partial

import numpy as np
import pytest
import torch
from simulated_device import DeviceFaultError, SimulatedDevice
from synthetic import answers, close_to, coloured_images, grey_frames, scored_features
from torch import nn
from torch.nn import functional

from everlearn import Learner
from everlearn.data.sample import Sample
from everlearn.encoders.precision import computing_in
from everlearn.lessons import shards
from everlearn.runtime.workers import Workers

IMAGES = coloured_images(["red", "blue"], each=3)
VIDEOS = [grey_frames([start, 200]) for start in (0, 50, 150)], [1.0, 2, 3]


@pytest.mark.parametrize(
    "misuse",
    [
        lambda there: there + torch.ones(5),
        lambda there: torch.ones(5)[there.long()],
        lambda there: there.double(),
        lambda there: there.to(torch.ones(1, dtype=torch.float64)),
        lambda there: there.numpy(),
        lambda there: nn.init.uniform_(there),
        lambda there: torch.randn(1, device=there.device),
        lambda there: functional.adaptive_avg_pool1d(there[None], 2),
    ],
)
def test_the_simulation_refuses_what_the_device_would(misuse, second_device):
    with pytest.raises(DeviceFaultError):
        misuse(2 * torch.ones(5).to("mps"))


@pytest.mark.parametrize(
    ("family", "lesson", "options"),
    [
        *((family, IMAGES, {}) for family in ("dinov2_with_registers", "clip", "convnext")),
        *((family, IMAGES, {"size": 48}) for family in ("timm:test_resnet", "timm:test_vit")),
        ("resnet", IMAGES, {"size": 20}),  # maps of 5 x 5, which a 2 x 2 grid does not divide
        ("shallow-vit", IMAGES, {"size": 24}),
        *((family, VIDEOS, {"frames": 2}) for family in ("shallow-vit", "resnet", "xclip")),
        ("own", IMAGES, {"size": 8}),
        (None, ([np.outer(np.arange(5), [n, 1]) for n in range(4)], [1.0, 2, 3, 5]), {}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.parametrize("method", ["keep", "finetune"])
def test_each_family_answers_as_on_the_cpu(
    method, family, lesson, options, tiny_encoder, second_device
):
    encoder = nn.Conv2d(3, 4, 3) if family == "own" else family and tiny_encoder(family)
    options = options | {"bfloat16": "never"} | ({} if method == "keep" else {"epochs": 1})
    here, there = (
        answers(Learner(None, method, encoder, options=options, device=d).learn(lesson), lesson[0])
        for d in ("cpu", "mps")
    )
    assert second_device.operations
    assert there == [close_to(answer, 1e-3) for answer in here]


@pytest.mark.parametrize("options", [{"size": 120}, {"size": 24, "descriptor_version": 1}])
def test_further_views_and_wide_maps_need_nothing_that_the_device_lacks(
    shallow_vit, second_device, options
):
    options = options | {"adapt": True}
    learner = Learner(encoder=shallow_vit, options=options, device="mps").learn(IMAGES)
    assert learner.evaluate(IMAGES)["accuracy"] == 1


def test_auto_takes_the_accelerator_and_a_pickle_opens_without_it(monkeypatch):
    inputs, scores = scored_features(10)
    with monkeypatch.context() as patch, SimulatedDevice():
        patch.setattr(torch.mps, "recommended_max_memory", lambda: 0)
        patch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device("mps"))
        learners = [Learner(device=device).learn(inputs, scores) for device in ("auto", "mps")]
        expected, pickles = answers(learners[0], inputs), list(map(pickle.dumps, learners))
    assert learners[0].info()["lessons"][0]["arithmetic"].endswith("on mps")
    assert [answers(pickle.loads(each), inputs) for each in pickles] == [expected] * 2


def test_workers_encode_on_the_device_that_was_asked_for(second_device, monkeypatch):
    record = Learner().learn(scored_features(3))._model.record
    monkeypatch.setattr(Workers, "map", lambda _, work, items: map(work, items))
    source = type("Source", (), {"entries": [Sample("", "", np.ones(6), 1.0)]})
    for device in ("cpu", "mps"):
        before = second_device.operations
        assert len(list(shards.encoded_by(Workers(None, 1), source, record, device, 1))) == 1
        assert (second_device.operations > before) == (device == "mps")


class Counting(nn.Module):
    """Notes the size of each batch, and has room for only so many inputs."""

    def __init__(self, sizes, room):
        super().__init__()
        self.note, self.room = lambda size: sizes.append(size), room

    def forward(self, inputs):
        if len(inputs) > self.room:
            raise torch.OutOfMemoryError
        self.note(len(inputs))
        return inputs


def test_batches_grow_with_the_devices_memory_and_shrink_when_it_runs_out(second_device):
    lesson, largest, results = scored_features(2100), {}, []
    for device, room in (("cpu", 9999), ("mps", 9999), ("mps", 300)):
        sizes = []
        learner = Learner(encoder=Counting(sizes, room), device=device).learn(lesson)
        results.append(answers(learner, lesson[0])[::300])
        largest[device, room] = max(sizes)
    assert list(largest.values()) == [512, 4 * 512, 256]
    assert results[1:] == [[close_to(answer) for answer in results[0]]] * 2


@pytest.mark.parametrize(("library", "name"), [("cudnn", "conv"), ("cuda", "matmul")])
def test_a_callers_tf32_is_set_aside_and_then_left_as_it_was(library, name, request):
    operation = getattr(getattr(torch.backends, library), name)
    request.addfinalizer(partial(setattr, operation, "fp32_precision", operation.fp32_precision))
    operation.fp32_precision = "tf32"
    first, second = (computing_in("float32", torch.device("cuda")) for _ in range(2))
    first.__enter__(), second.__enter__(), first.__exit__(None, None, None)  # as two threads may
    assert operation.fp32_precision == "ieee"
    second.__exit__(None, None, None)
    assert operation.fp32_precision == "tf32"
