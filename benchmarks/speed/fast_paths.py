"""Ways to run a frozen encoder on a CPU: their speed, and what they cost in accuracy."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch
from PIL import Image
from sklearn.linear_model import RidgeClassifierCV
from sklearn.model_selection import StratifiedKFold, cross_val_score
from timing import ENCODER, timed
from torch import Tensor, nn
from transformers import AutoModel

from everlearn.encoders.backbone import IMAGENET_DEVIATION, IMAGENET_MEAN
from everlearn.encoders.precision import Arithmetic, choose_arithmetic, computing_in

SIZE, BATCH = 112, 31
Forward = Callable[[Tensor], Tensor]


class Features(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.network = AutoModel.from_pretrained(ENCODER)

    def forward(self, pixels: Tensor) -> Tensor:
        return self.network(pixels).pooler_output


@torch.no_grad()
def compare(data: Path, scratch: Path) -> Iterator[str]:
    files = sorted(data.glob("pacs/train/*/*/*"))
    files = files[: len(files) // BATCH * BATCH]
    pictures = np.stack([Image.open(file).convert("RGB").resize((SIZE, SIZE)) for file in files])
    scaled = (pictures / 255 - IMAGENET_MEAN) / IMAGENET_DEVIATION
    pixels = torch.from_numpy(scaled).float().movedim(-1, 1).contiguous()
    labels, folds = [f.parent.name for f in files], StratifiedKFold(5, shuffle=True, random_state=0)
    plain = 0.0
    for name, forward in _paths(
        Features().eval(), pixels[:: len(pixels) // BATCH][:BATCH], scratch
    ):
        first, _ = timed(forward, pixels[:BATCH])
        seconds, batches = timed(list, map(forward, pixels.split(BATCH)))
        plain, ridge = plain or seconds, RidgeClassifierCV(np.logspace(0, 4, 9))
        accuracy = cross_val_score(ridge, torch.cat(batches).float(), labels, cv=folds).mean()
        yield f"{name}: {plain / seconds:.2f}x, accuracy {accuracy:.3f}, first call {first:.1f} s"


def _paths(network: nn.Module, sample: Tensor, scratch: Path) -> Iterator[tuple[str, Forward]]:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    from onnxruntime import InferenceSession
    from onnxruntime.quantization import quantize_static

    def with_arithmetic(arithmetic: Arithmetic, at_once: int) -> Forward:
        def forward(pixels: Tensor) -> Tensor:
            with computing_in(arithmetic, pixels.device):
                return torch.cat([network(part) for part in pixels.split(at_once)])

        return forward

    def in_runtime(path: Path) -> Forward:
        session = InferenceSession(path, providers=["CPUExecutionProvider"])
        return lambda pixels: torch.from_numpy(session.run(None, {"pixels": pixels.numpy()})[0])

    yield "torch's float32", network
    yield "float32 by oneDNN", with_arithmetic("float32 by oneDNN", BATCH)
    if choose_arithmetic(sample.device, "always", False, False) == "bfloat16":
        yield "bfloat16, one input at a time", with_arithmetic("bfloat16", 1)
    yield "torch.compile", torch.compile(network)
    exact, small = scratch / "float32.onnx", scratch / "int8.onnx"
    torch.onnx.export(network, (sample,), exact, external_data=False, verbose=False)
    yield "ONNX Runtime", in_runtime(exact)
    feeds = iter([{"pixels": sample.numpy()}])
    reader = SimpleNamespace(get_next=lambda: next(feeds, None))
    quantize_static(exact, small, reader, op_types_to_quantize=["MatMul"], per_channel=True)
    yield "ONNX Runtime, static int8", in_runtime(small)
