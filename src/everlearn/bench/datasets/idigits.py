"""iDigits: four separate downloads of digits, each a domain."""

import bz2
import gzip
import io
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
import torch
from scipy.io import loadmat
from sklearn.datasets import load_svmlight_file

from everlearn.bench.collection import Listing
from everlearn.bench.datasets.layout import SPLITS, choose, find, reading
from everlearn.data.sample import Entry, Sample
from everlearn.errors import EverlearnError

_USUAL = ("mnist", "svhn", "mnist-m", "syndigits")

Digits = tuple[Path, Any, Any]
"""The file they came from, the images or their paths, and the labels."""


def read(root: Path, parts: Sequence[str]) -> Listing:
    domains = choose(parts, list(_READERS), _USUAL)
    train, test = (
        [entry for domain in domains for entry in _entries(root, domain, split)] for split in SPLITS
    )
    return Listing(str(root), "label", train, test, list("0123456789"), domains)


def _entries(root: Path, domain: str, split: str) -> list[Entry]:
    path, images, labels = _READERS[domain](root, split)
    if len(images) != len(labels):
        raise EverlearnError(
            f"{path} has {len(images)} images, but there are {len(labels)} labels."
        )
    if wrong := set(labels).difference(range(10)):
        raise EverlearnError(f"{path} comes with the label {min(wrong)}, which is no digit.")
    return [
        Sample(f"{domain}/{split}/{i}", f"{path}, item {i}", image, str(int(label)), domain)
        for i, (image, label) in enumerate(zip(images, labels, strict=True))
    ]


def _mnist(root: Path, split: str) -> Digits:
    stem = "train" if split == "train" else "t10k"
    path, images = _idx(root, f"{stem}-images-idx3-ubyte", axes=3)
    return path, images, _idx(root, f"{stem}-labels-idx1-ubyte", axes=1)[1].tolist()


def _idx(root: Path, name: str, axes: int) -> tuple[Path, Any]:
    path = find(root, name, f"{name}.gz", name.replace("-idx", ".idx"))
    with reading(path), _opened(path) as file:
        magic, *shape = np.frombuffer(file.read(4 * (1 + axes)), ">i4").tolist()
        if magic != 2048 + axes:
            raise ValueError(f"it starts with {magic}, not {2048 + axes}")
        return path, np.frombuffer(file.read(), np.uint8).reshape(shape)


def _mnist_m(root: Path, split: str) -> Digits:
    path = find(root, f"mnist_m_{split}.pt", f"mnist_m_{split}_labels.txt")
    if path.suffix == ".pt":
        return _saved_pair(path)
    with reading(path):
        words = path.read_text("utf-8-sig").split()
        images = [path.with_name(f"mnist_m_{split}") / name for name in words[::2]]
        return path, images, list(map(int, words[1::2]))


def _syndigits(root: Path, split: str) -> Digits:
    path = find(root, f"synth_{split}.pt", f"synth_{split}_32x32.mat", f"synth_{split}.pt.gz")
    return _matlab(path) if path.suffix == ".mat" else _saved_pair(path)


def _usps(root: Path, split: str) -> Digits:
    name = "usps" if split == "train" else "usps.t"
    with reading(path := find(root, f"{name}.bz2")), _opened(path) as file:
        values, labels = load_svmlight_file(file, n_features=256, zero_based=False)
        images = ((values.toarray() + 1) * 127.5).round().astype(np.uint8).reshape(-1, 16, 16)
        return path, images, (labels - 1).tolist()


def _matlab(path: Path) -> Digits:
    """Here label 10 is the digit 0."""
    with reading(path):
        arrays = loadmat(path)
        labels = arrays["y"].ravel()
        return path, np.moveaxis(arrays["X"], -1, 0), np.where(labels == 10, 0, labels).tolist()


def _saved_pair(path: Path) -> Digits:
    with reading(path), _opened(path) as file:
        # Through memory, because torch would read a compressed file's descriptor directly.
        images, labels = torch.load(io.BytesIO(file.read()), "cpu", weights_only=True)
        return path, images.numpy(), labels.tolist()


def _opened(path: Path) -> IO[bytes]:
    openers: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open}
    return openers.get(path.suffix, open)(path, "rb")


_READERS: dict[str, Callable[[Path, str], Digits]] = {
    "mnist": _mnist,
    "svhn": lambda root, split: _matlab(find(root, f"{split}_32x32.mat")),
    "mnist-m": _mnist_m,
    "syndigits": _syndigits,
    "usps": _usps,
}
