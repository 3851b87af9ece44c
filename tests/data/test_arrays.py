"""The same lesson, given in each form, makes the same model."""

import weakref

import numpy as np
import pytest
import torch
from PIL import Image
from synthetic import answers, coloured_images, scored_features, write_image_folder, write_table
from torch.utils.data import DataLoader, IterableDataset, Subset, TensorDataset
from torchvision.datasets import ImageFolder
from torchvision.transforms import ToTensor

from everlearn import EverlearnError, Learner

IMAGES, LABELS = coloured_images(["blue", "red"], each=2)


def saved_npz(folder, **arrays):
    np.savez_compressed(folder / "data.npz", **arrays)
    return folder / "data.npz"


def image_table(folder):
    files = sorted(write_image_folder(folder, ["blue", "red"], each=2).glob("*/*"))
    rows = [(f"{file.parent.name}\\{file.name}", file.parent.name) for file in files]
    return write_table(folder / "list.csv", ["path", "label"], rows)


def image_folder(folder):
    return write_image_folder(folder, ["blue", "red"], each=2)


def domain_folder(folder):
    (image_folder(folder / "photo") / "red" / ".DS_Store").touch()
    return folder


class Stream(IterableDataset):
    def __iter__(self):
        return ({"x": x, "label": label} for x, label in zip(IMAGES, LABELS, strict=True))


IMAGE_FORMS = {
    "folder": image_folder,
    "domains": domain_folder,
    "table": image_table,
    "npz": lambda folder: saved_npz(folder, x=IMAGES, label=LABELS),
    "column-major npz": lambda folder: saved_npz(folder, x=np.asfortranarray(IMAGES), label=LABELS),
    "named arrays": lambda _: {"x": IMAGES, "label": LABELS},
    "pillow": lambda _: ([Image.fromarray(pixels) for pixels in IMAGES], list(LABELS)),
    "tensor": lambda _: (torch.tensor(IMAGES).permute(0, 3, 1, 2) / 255, LABELS),
    "pairs": lambda _: list(zip(IMAGES, LABELS, strict=True)),
    "ImageFolder": lambda folder: ImageFolder(image_folder(folder), ToTensor()),
    "Subset": lambda folder: Subset(ImageFolder(image_folder(folder)), range(4)),
    "IterableDataset": lambda _: Stream(),
}


@pytest.mark.parametrize("form", IMAGE_FORMS)
def test_images_in_every_form_give_the_same_model(form, vit, tmp_path):
    given, plain = (
        Learner(encoder=vit).learn(data) for data in (IMAGE_FORMS[form](tmp_path), (IMAGES, LABELS))
    )
    assert answers(given, IMAGES) == answers(plain, IMAGES)


@pytest.mark.parametrize("shape", [(8, 6), (8, 3, 2)], ids=["features", "sequences"])
def test_numbers_in_every_form_give_the_same_model(shape, tmp_path):
    inputs, scores = scored_features(8)
    inputs = inputs.reshape(shape)
    for number, row in enumerate(inputs):
        np.save(tmp_path / f"{number}.npy", row)
    forms = [
        (inputs, scores),
        (inputs.tolist(), scores[:, None]),
        saved_npz(tmp_path, x=inputs, score=scores),
        TensorDataset(torch.tensor(inputs), torch.tensor(scores)),
        ([tmp_path / f"{number}.npy" for number in range(8)], scores),
    ]
    results = [answers(Learner().learn(data), inputs) for data in forms]
    assert results == [results[0]] * len(forms)


def test_a_dataloader_is_refused_as_its_batches_would_pass_for_inputs():
    loader = DataLoader(TensorDataset(*map(torch.tensor, scored_features(8))), batch_size=4)
    with pytest.raises(EverlearnError, match=r"Pass its \.dataset"):
        Learner().learn(loader)


def test_a_dataset_is_not_held_in_memory(vit):
    handed_out, most_alive = [], []

    def images():
        for _ in range(100):
            most_alive.append(sum(image() is not None for image in handed_out))
            handed_out.append(weakref.ref(image := IMAGES[0].copy()))
            yield image, "blue"

    Learner(encoder=vit).learn(images())
    assert max(most_alive) < 20


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"score": [1.0]}, 'no array "x"'),
        ({"x": np.eye(2), "score": [1.0]}, "needs one value for each of the 2 inputs"),
        ({"x": np.eye(2), "score": [1, np.nan]}, "item 1: score is empty or not a number"),
        ({"x": [[1, 2], [3, np.inf]], "score": [1, 2]}, "item 1: it holds an infinite value"),
        ({"x": [[1, 2], [np.nan] * 2], "score": [1, 2]}, "item 1: all its values are missing"),
        ({"x": np.zeros((0, 2)), "score": []}, "is empty"),
        (
            {"x": np.eye(2), "label": np.array(["a", None])},
            "Python objects, which are never loaded",
        ),
    ],
)
def test_a_bad_npz_is_refused_with_its_name_and_the_cause(arrays, message, tmp_path):
    with pytest.raises(EverlearnError, match=rf"data\.npz.*{message}"):
        Learner().learn(saved_npz(tmp_path, **arrays))


def test_a_file_outside_the_folders_layout_is_named(vit, tmp_path):
    Image.fromarray(IMAGES[0]).save(image_folder(tmp_path) / "stray.png")
    with pytest.raises(EverlearnError, match=r"stray\.png: it does not follow"):
        Learner(encoder=vit).learn(tmp_path)


def test_a_dropped_joint_moves_in_a_straight_line():
    steps = np.random.default_rng(0).normal(size=(9, 6, 2))
    learner = Learner().learn(steps, steps[:, :, 0].mean(1))
    gappy, filled = steps[0].copy(), steps[0].copy()
    gappy[:, 0], filled[:, 0] = [np.nan, 1, np.nan, np.nan, 4, np.nan], [1, 1, 2, 3, 4, 4]
    assert answers(learner, [gappy]) == answers(learner, [filled])
    gappy[:, 1] = np.nan
    with pytest.raises(EverlearnError, match="channel 1 is missing at every step"):
        learner.predict([gappy])
