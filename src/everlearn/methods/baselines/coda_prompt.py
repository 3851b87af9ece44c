"""CODA-Prompt (Smith et al., 2023): each image's prefix is a weighted sum of components."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from everlearn.encoders.encoder import Encoder
from everlearn.lessons.lesson import Lesson
from everlearn.methods.baselines.options import CodaPromptOptions
from everlearn.methods.baselines.prompted import Prompted
from everlearn.store.tensors import Stored, buffer, stored

_PROMPTED_BLOCKS = 5


class Components(Stored):
    """(blocks, components, size): those of earlier lessons frozen, the current lesson's open."""

    frozen: Tensor = buffer("frozen")
    open: nn.Parameter = stored("open")

    def __init__(self, blocks: int, size: int) -> None:
        super().__init__()
        self.frozen = torch.zeros(blocks, 0, size)
        self.open = nn.Parameter(torch.zeros(blocks, 0, size))

    def forward(self) -> Tensor:
        return torch.cat([self.frozen, self.open], dim=1)

    @torch.no_grad()
    def open_more(self, count: int) -> None:
        """The new ones are orthonormal to all before them, while there is room for that."""
        self.frozen = self()
        blocks, known, size = self.frozen.shape
        fresh = torch.randn(blocks, count, size)
        if known + count <= size:
            fresh = torch.linalg.qr(torch.cat([self.frozen.cpu(), fresh], 1).mT).Q.mT[:, known:]
        self.open = nn.Parameter(functional.normalize(fresh, dim=2).contiguous().to(self.frozen))

    def overlap(self) -> Tensor:
        rows = self()
        errors = rows @ rows.mT - torch.eye(rows.shape[1], device=rows.device)
        return errors.square().mean(dim=(1, 2)).sum()


class CodaPrompt(Prompted[CodaPromptOptions]):
    prompts: Components = stored("prompts")
    keys: Components = stored("keys")
    weightings: Components = stored("weightings")

    def __init__(self, encoder: Encoder, options: CodaPromptOptions) -> None:
        super().__init__(encoder, options)
        blocks, width = min(_PROMPTED_BLOCKS, self.prompting.block_count), encoder.width
        self.prompts = Components(blocks, 2 * options.prompt_length * width)
        self.keys, self.weightings = Components(blocks, width), Components(blocks, width)
        self._parts = self.prompts, self.keys, self.weightings

    def begin_lesson(self, lesson: Lesson) -> None:
        for part in self._parts:
            part.open_more(self.options.components)
        super().begin_lesson(lesson)

    def prompted_features(self, tokens: Tensor, queries: Tensor, learning: bool) -> Tensor:
        weighted = queries[:, None] * self.weightings()[:, None]
        shares = torch.cosine_similarity(weighted, self.keys()[:, None], dim=3)
        prefixes = (shares @ self.prompts()).unflatten(2, (-1, self.encoder.width))
        return self.prompting.with_prefixes(tokens, dict(enumerate(prefixes)))

    def penalty(self, queries: Tensor) -> Tensor | float:
        weight = self.options.orthogonality_weight
        return weight and weight * sum(part.overlap() for part in self._parts)

    def remembered(self) -> dict[str, int]:
        return {"prompt_components": self.keys().shape[1]}
