"""Any torch module as the encoder: here a small untrained network, on real 8 x 8 digits."""

import tempfile

import torch
from sklearn.datasets import load_digits
from torch import nn

from everlearn import Learner

torch.manual_seed(0)
network = nn.Sequential(nn.Conv2d(3, 32, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten())

digits = load_digits()
images, labels = (15 * digits.images).astype("uint8"), digits.target
first, second, test = slice(0, 600), slice(600, 1200), slice(1200, None)

with tempfile.TemporaryDirectory() as folder:
    learner = Learner("label", encoder=network, options={"size": 8})
    learner.learn(images[first], labels[first]).save(folder)

    # A model holds no code, so it is given the same module again.
    learner = Learner.load(folder, encoder=network).learn(images[second], labels[second])
print(f"accuracy: {learner.evaluate(images[test], labels[test])['accuracy']:.0%}")
