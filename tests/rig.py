"""A method laid open, so that its losses and stored tensors can be checked by hand."""

import numpy as np
import torch
from scipy.special import log_softmax

from everlearn.data.sample import Sample
from everlearn.lessons.encoding import CachedSamples
from everlearn.lessons.lesson import Batch
from everlearn.model.model import Model
from everlearn.model.teaching import Occasion, teach
from everlearn.runtime.progress import silent
from everlearn.store.records import ModelRecord


class Rig:
    def __init__(self, method, *lessons, encoder=None, **options):
        inputs, targets = lessons[0]
        record = ModelRecord(
            task="score" if targets.dtype == float else "label",
            method=method,
            encoder=str(encoder or "features"),
            seed=0,
            options={"epochs": 1, "width": 8, "bfloat16": "never"} | options,
            kind="image" if encoder else "features",
            input_width=None if encoder else inputs.shape[1],
            columns=(),
        )
        self.model = Model(record, "cpu")
        self.method, self.encoder = self.model.method, self.model.encoder
        for lesson in lessons:
            self.teach(lesson)

    @property
    def head(self):
        return self.method.head

    def teach(self, lesson):
        teach(self.model, self._cached(lesson), Occasion("", 0, silent, 0))

    def begin(self, lesson, shake=0.05):
        """Starts a lesson, moves the weights as training would, and gives it as one batch."""
        task = self.model.task.extended(lesson[1].tolist())
        lesson = task.lesson(self._cached(lesson), False, self.encoder, silent)
        self.method.begin_lesson(lesson)
        self.method.epoch = 0
        torch.manual_seed(0)
        with torch.no_grad():
            for weight in self.method.trained_weights().values():
                weight += shake * torch.randn_like(weight)
            if hasattr(self.head, "log_variance"):
                self.head.log_variance.bias.fill_(-200)  # no noise, so that losses can be foreseen
        return Batch(lesson, torch.arange(len(lesson)))

    def inputs(self, inputs):
        return self.encoder.resume(self._prepared(inputs))

    def features(self, inputs):
        return array(self.encoder(self.inputs(inputs)))

    def logits(self, inputs):
        return array(self.head.logits(self.encoder(self.inputs(inputs))))

    def outputs(self, inputs):
        return array(self.method(self.inputs(inputs)))

    def loss(self, batch):
        return self.method.loss(batch).item()

    def _cached(self, lesson):
        samples = [Sample("", "", None, target) for target in lesson[1].tolist()]
        return CachedSamples(self._prepared(lesson[0]).__getitem__, samples)

    def _prepared(self, inputs):
        read = [self.encoder.reader.read(Sample("", "", item)) for item in inputs]
        return self.encoder.prepare(torch.stack(read))


def array(tensor):
    return tensor.detach().numpy().astype(float)


def cross_entropy(logits, classes):
    return -log_softmax(logits, axis=1)[np.arange(len(logits)), np.asarray(classes)].mean()


def unit_rows(rows):
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)
