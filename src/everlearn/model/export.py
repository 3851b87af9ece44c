"""A model as an ONNX file, which must answer as the model does before it is written."""

import json
import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from everlearn.data.sample import Sample
from everlearn.encoders.reach import reach_of_frames, reach_of_steps
from everlearn.encoders.readers import NumberReader, PixelReader
from everlearn.errors import EverlearnError, reason
from everlearn.model.extents import as_motionless, motionless_below
from everlearn.model.handing_on import probes
from everlearn.model.model import Model
from everlearn.runtime.files import atomic_output
from everlearn.runtime.randomness import PrivateDraws
from everlearn.store.records import Snapshot

_TOLERANCE = 1e-3


class _Graph(nn.Module):
    """From resized pixels or plain numbers to what `predict` gives."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.method, self.task = model.method, model.task
        self.motionless_below = motionless_below(model.record.lessons)

    def forward(self, inputs: Tensor, difficulty: Tensor | None = None) -> tuple[Tensor, ...]:
        reader = self.method.encoder.reader
        if isinstance(reader, NumberReader):
            read = reader.summarised(inputs.double())
            reach = partial(reach_of_steps, inputs.double(), reader.coordinates)
        else:
            read = reader.summarised(inputs.movedim(-1, -3))
            reach = partial(reach_of_frames, read)
        return self.answers(read, reach() if self.motionless_below else None, difficulty)

    def answers(
        self, read: Tensor, reach: Tensor | None, difficulty: Tensor | None = None
    ) -> tuple[Tensor, ...]:
        outputs, novelty = self.method.predict(self.method.encoder.stem(read))
        factor = 1.0 if difficulty is None else difficulty
        if reach is not None:
            is_still = reach < self.motionless_below
            still_outputs, still_novelty = as_motionless(self.task, outputs, novelty, factor)
            outputs = torch.where(is_still, still_outputs.t(), outputs.t()).t()
            novelty = torch.where(is_still, still_novelty, novelty)
        return tuple(self.task.exported(outputs, novelty, factor).values())


@torch.no_grad()
def export(snapshot: Snapshot, module: nn.Module | None, path: Path) -> float:
    """Returns the largest difference from the model, relative where an output exceeds one."""
    options = snapshot.record.options | {"bfloat16": "never"}
    record = snapshot.record.model_copy(update={"options": options})
    model = Model(record, "cpu", module)
    model.restore(Snapshot(record, snapshot.tensors))
    graph = _Graph(model).eval().requires_grad_(False)
    with PrivateDraws(0):
        traced, checked = probes(model, count=2, steps=7), probes(model, count=3, steps=12)
    try:
        content = _serialised(graph, traced, _metadata(model, snapshot.describe()))
        difference = _difference(content, graph, checked)
    except Exception as error:  # the tracer, the translator and the runtime each have their own
        raise EverlearnError(
            f"{record.method} on {record.encoder} cannot be exported: {reason(error)}."
        ) from error
    if not difference <= _TOLERANCE:
        raise EverlearnError(
            f"the exported graph differs from the model by {difference:.2g}, so {path} was not "
            "written."
        )
    with atomic_output(path) as unfinished:
        unfinished.write_bytes(content)
    return difference


def _metadata(model: Model, info: dict[str, Any]) -> dict[str, Any]:
    record, reader = model.record, model.encoder.reader
    preprocessing: dict[str, Any] = {"width": record.input_width, "columns": record.columns}
    if isinstance(reader, PixelReader):
        preprocessing = {
            "height": reader.canvas[0],
            "width": reader.canvas[1],
            "resize": "centre crop" if reader.keep_aspect else "stretch",
            "filter": "bilinear, antialiased",
            "frames": reader.decoded_frames,
            "layout": "uint8 RGB, channels last; the graph normalises",
        }
    wanted = ("task", "method", "kind", "classes", "score_range", "score_ranges")
    return {key: info[key] for key in wanted if key in info} | {"preprocessing": preprocessing}


def _serialised(
    graph: _Graph, inputs_by_name: dict[str, Tensor], metadata: dict[str, Any]
) -> bytes:
    free = {0: "batch", 1: "steps"} if metadata["kind"] == "sequence" else {0: "batch"}
    width = graph.task.score_count or len(metadata["classes"])
    with _quietly():
        program = torch.onnx.export(
            graph,
            tuple(inputs_by_name.values()),
            input_names=list(inputs_by_name),
            output_names=[*graph.task.exported(torch.zeros(1, width), torch.zeros(1), 1.0)],
            dynamic_shapes=[free, {0: "batch"}][: len(inputs_by_name)],
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, which name this machine's folders
    program.model.graph.metadata_props.clear()
    program.model.metadata_props.update({key: json.dumps(metadata[key]) for key in metadata})
    return program.model_proto.SerializeToString()


def _difference(content: bytes, graph: _Graph, inputs_by_name: dict[str, Tensor]) -> float:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    settings = onnxruntime.SessionOptions()
    settings.log_severity_level = 4
    session = onnxruntime.InferenceSession(content, settings, providers=["CPUExecutionProvider"])
    exported: list[NDArray[Any]] = session.run(
        None, {k: v.numpy() for k, v in inputs_by_name.items()}
    )
    inputs, *difficulty = inputs_by_name.values()
    reader = graph.method.encoder.reader
    read, extents = zip(
        *(reader.measured(Sample("", "", item)) for item in inputs.numpy()), strict=True
    )
    reach = torch.tensor([extent.movement if extent else torch.inf for extent in extents])
    expected = graph.answers(torch.stack(read), reach, *difficulty)
    gaps = [
        np.abs(theirs - ours.numpy()) / ours.abs().clamp(min=1).numpy()
        for theirs, ours in zip(exported, expected, strict=True)
    ]
    return float(np.concatenate(gaps, axis=None).max())


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter's remarks concern its own workings, and nothing that a user can change."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
