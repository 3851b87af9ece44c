"""Somewhere other than memory to keep a lesson's decoded inputs."""

import tempfile
from contextlib import suppress

import torch
from torch import Tensor

from everlearn.errors import EverlearnError, reason


class TensorCache:
    """Equally shaped tensors in a nameless temporary file, which even a killed process frees."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._like = torch.empty(0)
        self._count = 0

    def append(self, tensor: Tensor) -> None:
        self._like = tensor = tensor.cpu().contiguous()
        try:
            self._file.seek(self._count * tensor.nbytes)
            self._file.write(tensor.numpy().data)
        except OSError as error:
            raise EverlearnError(
                f"{tempfile.gettempdir()} cannot hold the decoded lesson: {reason(error)}. "
                "Point TMPDIR to a folder with more room."
            ) from error
        self._count += 1

    def take(self, rows: Tensor) -> Tensor:
        batch = self._like.new_empty((len(rows), *self._like.shape))
        for row, destination in zip(rows.tolist(), batch.numpy(), strict=True):
            self._file.seek(row * self._like.nbytes)
            self._file.readinto(destination.data)
        return batch

    def close(self) -> None:
        with suppress(OSError):  # on a full disk, closing fails to write what nobody wants
            self._file.close()
